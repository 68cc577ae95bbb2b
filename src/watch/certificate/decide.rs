//! Decides the next action on the certificate, from the Secret, the webhook configuration and the time.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::pair::{Name, Pair, Pem};
use crate::k8s::body::Body;
use crate::k8s::json::Json;

/// Renewal starts early enough for someone to notice the warnings if it fails.
pub(crate) const RENEW_BEFORE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, PartialEq)]
pub(crate) enum CertificateAction {
    /// Put a new certificate in the Secret.
    Issue(Why),
    /// Apply these JSON patch operations to the webhook configuration.
    Trust(Vec<Value>),
    /// Serve the Secret's certificate, which is valid and trusted.
    Serve(Pair),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Why {
    /// The Secret has no certificate, or the certificate or its key is damaged.
    Missing,
    Renamed,
    Expiring,
}

/// The host names and CA bundles that the API server uses to call the webhooks of one configuration.
pub(crate) struct Callers {
    pub names: Vec<Name>,
    /// Each webhook's `caBundle`, with the newest certificate first.
    bundles: Vec<Vec<CertificateDer<'static>>>,
}

impl Callers {
    pub(crate) fn of(configuration: &Value) -> Result<Self> {
        let webhooks = configuration.items("/webhooks");
        ensure!(!webhooks.is_empty(), "it has no webhook");
        let names = webhooks.iter().map(|webhook| name(webhook.at("/clientConfig")));
        let names = names.collect::<Option<_>>().context("its clientConfig has no valid host name")?;
        let bundle = |webhook| {
            CertificateDer::pem_slice_iter(&bytes(webhook, "/clientConfig/caBundle")).flatten().collect()
        };
        Ok(Self { names, bundles: webhooks.iter().map(bundle).collect() })
    }

    pub(crate) fn accept(&self, pair: &Pair, now: SystemTime) -> bool {
        self.bundles.iter().all(|bundle| bundle.contains(&pair.certificate))
            && pair.covers(&self.names)
            && pair.is_valid_at(now)
    }
}

pub(crate) fn next(secret: &Value, callers: &Callers, now: SystemTime) -> CertificateAction {
    let Some(pair) = Pair::parse(&bytes(secret.data(), "/tls.crt"), &bytes(secret.data(), "/tls.key")) else {
        return CertificateAction::Issue(Why::Missing);
    };
    if !pair.covers(&callers.names) {
        return CertificateAction::Issue(Why::Renamed);
    }
    if !pair.is_valid_at(now) || !pair.is_valid_at(now + RENEW_BEFORE) {
        return CertificateAction::Issue(Why::Expiring);
    }
    let lacking =
        callers.bundles.iter().enumerate().filter(|(_, bundle)| !bundle.contains(&pair.certificate));
    let operations = Vec::from_iter(lacking.map(|(index, bundle)| {
        // The previous certificate stays in the bundle, because replicas are still serving it.
        let bundle: String = [&pair.certificate].into_iter().chain(bundle.first()).map(pem).collect();
        let path = format!("/webhooks/{index}/clientConfig/caBundle");
        json!({"op": "add", "path": path, "value": BASE64_STANDARD.encode(bundle)})
    }));
    if operations.is_empty() { CertificateAction::Serve(pair) } else { CertificateAction::Trust(operations) }
}

/// Returns a merge patch that stores the certificate and its key in the Secret.
pub(crate) fn stored(pem: &Pem) -> Value {
    let [certificate, key] = [&pem.certificate, &pem.key].map(|text| BASE64_STANDARD.encode(text));
    json!({"data": {"tls.crt": certificate, "tls.key": key}})
}

/// Returns the host name that the API server expects in the certificate.
fn name(client: &Value) -> Option<Name> {
    let host = match client.text("/url") {
        Some(url) => url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned(),
        None => format!("{}.{}.svc", client.text("/service/name")?, client.text("/service/namespace")?),
    };
    host.trim_end_matches('.').to_owned().try_into().ok()
}

fn bytes(object: &Value, pointer: &str) -> Vec<u8> {
    object.text(pointer).and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default()
}

fn pem(certificate: &CertificateDer) -> String {
    pem::encode(&pem::Pem::new("CERTIFICATE", certificate.to_vec()))
}
