//! Turns a chain of HTTP, TLS and socket errors into one sentence.

use std::error::Error;
use std::io;

use rustls::{AlertDescription, CertificateError};

use crate::text::clean::clean;

/// The reason why a request got no answer from the API server.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct TransportFailure {
    /// One short sentence for the user.
    pub message: String,
    /// Whether a retry can help. A retry may help after a reset connection, but not with a bad certificate.
    pub transient: bool,
}

/// What to do about a server's certificate, which depends on where its settings come from.
#[derive(Clone, Copy)]
pub(crate) struct CertificateHints {
    pub wrong_name: &'static str,
    pub unknown_authority: &'static str,
}

impl CertificateHints {
    pub(crate) const KUBECONFIG: Self = Self {
        wrong_name: "check the address, or set --tls-server-name",
        unknown_authority: "check certificate-authority in the kubeconfig",
    };
}

/// Explains any error other than `kube::Error::Api`.
pub fn explain(error: &kube::Error) -> TransportFailure {
    if let Some(failure) = find::<TransportFailure>(error) {
        return failure.clone();
    }
    let cause = root_cause(error);
    match error {
        kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::ReadEvents(_) => {
            TransportFailure::transient(&format!("the server's answer broke off: {cause}"))
        }
        kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => TransportFailure::permanent(&format!(
            "the answer is not that of a Kubernetes API server: {cause}"
        )),
        _ => TransportFailure::permanent(&format!("cannot make the request: {cause}")),
    }
}

impl TransportFailure {
    pub(crate) fn permanent(message: &str) -> Self {
        Self { message: clean(message), transient: false }
    }

    fn transient(message: &str) -> Self {
        Self { transient: true, ..Self::permanent(message) }
    }

    pub(crate) fn of_request(
        server: &str,
        hints: CertificateHints,
        error: &hyper_util::client::legacy::Error,
    ) -> Self {
        if let Some(error) = find::<rustls::Error>(error) {
            return Self::of_tls(server, hints, error);
        }
        let cause = root_cause(error);
        if find::<hyper::Error>(error).is_some_and(hyper::Error::is_parse) {
            return Self::permanent(&format!("{server} does not answer in HTTP; should it be https://?"));
        }
        if !error.is_connect() {
            // rustls appends a link to its own manual, which is removed here.
            let cause = cause.to_string();
            let cause = cause.split(": https://").next().unwrap_or_default();
            return Self::transient(&format!("lost the connection to {server}: {cause}"));
        }
        // hyper-util keeps the types of these errors private, so only their text can be matched.
        let says = |words| chain(error).any(|link| link.to_string().contains(words));
        if says("proxy authorization required") || says("credentials not accepted") {
            Self::permanent(&format!("cannot reach {server}: the proxy wants a valid user name and password"))
        } else if says("tunnel error: unsuccessful") {
            Self::transient(&format!("cannot reach {server}: the proxy did not open the connection"))
        } else if says("dns error") {
            Self::transient(&format!("cannot reach {server}: the host name does not resolve"))
        } else {
            Self::transient(&format!("cannot reach {server}: {cause}"))
        }
    }

    fn of_tls(server: &str, hints: CertificateHints, error: &rustls::Error) -> Self {
        use AlertDescription as Alert;
        Self::permanent(&match error {
            rustls::Error::InvalidCertificate(error) => {
                format!("the certificate of {server} {}", flaw(error, hints))
            }
            rustls::Error::AlertReceived(Alert::CertificateExpired) => {
                format!("{server} says that the client certificate has expired: log in again")
            }
            rustls::Error::AlertReceived(
                Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::UnknownCA
                | Alert::CertificateUnknown,
            ) => format!("{server} wants a client certificate that it trusts"),
            rustls::Error::InvalidMessage(_) => {
                format!("{server} does not answer in TLS; is the port right?")
            }
            // The server may be starting, or the connection was damaged in transit, so a retry can help.
            other => return Self::transient(&format!("TLS with {server} failed: {other}")),
        })
    }
}

fn flaw(error: &CertificateError, hints: CertificateHints) -> String {
    match error {
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => "has expired".into(),
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            "is not valid yet; is this machine's clock right?".into()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            format!("is for another name: {}", hints.wrong_name)
        }
        // A re-created cluster has a new authority under the old name, which gives a bad signature.
        error if *error == CertificateError::BadSignature || lacks_trusted_issuer(error) => {
            format!("is not signed by a trusted authority: {}", hints.unknown_authority)
        }
        other => format!("is not valid: {other}"),
    }
}

/// Returns the innermost error's text, without the number that the operating system adds.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let text = chain(error).last().unwrap_or(error).to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

fn find<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    chain(error).find_map(<dyn Error>::downcast_ref)
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // `io::Error::source` skips the wrapped error, and the wrapped error is the one from rustls.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    })
}

/// Whether a certificate failed only because its issuer is not trusted.
/// webpki checks the validity dates before it reports either of the two errors below.
pub(crate) fn lacks_trusted_issuer(error: &CertificateError) -> bool {
    match error {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_body_may_be_retried_and_a_foreign_answer_may_not() {
        let reset = explain(&kube::Error::ReadEvents(io::Error::other(io::Error::other("reset"))));
        assert_eq!((&*reset.message, reset.transient), ("the server's answer broke off: reset", true));
        let html = serde_json::from_str::<u8>("<html>").unwrap_err();
        assert!(!explain(&kube::Error::SerdeError(html)).transient);
    }

    #[test]
    fn a_bad_certificate_stays_permanent_inside_kubes_error() {
        let failure = TransportFailure::of_tls(
            "https://api",
            CertificateHints::KUBECONFIG,
            &CertificateError::Expired.into(),
        );
        let failure = explain(&kube::Error::Service(failure.into()));
        assert_eq!(
            (&*failure.message, failure.transient),
            ("the certificate of https://api has expired", false)
        );
    }
}
