//! Sets up the trusted authorities and the client certificate, accepting what Go's TLS accepts.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use kube::client::ConfigExt;
use kube::config::Cluster;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, SignatureScheme};

use super::failure::lacks_trusted_issuer;
use super::kubeconfig::read_pem;

/// A client certificate and its key.
#[derive(Clone)]
pub(crate) struct Identity(pub Arc<CertifiedKey>);

impl Identity {
    pub(crate) fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self> {
        let chain = certificates(certificate).context("the client certificate is not a PEM certificate")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .context("the client key is not an unencrypted PEM key")?;
        let key = rustls::crypto::ring::sign::any_supported_type(&key).map_err(|_| {
            anyhow!("the client key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })?;
        let pair = CertifiedKey::new(chain, key);
        // Only a key mismatch is refused here; the server judges other errors. rustls cannot parse the
        // version 1 certificates that `openssl x509 -req` makes, but Kubernetes accepts them.
        let mismatch = Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch));
        ensure!(pair.keys_match() != mismatch, "the client key does not belong to the client certificate");
        Ok(Self(Arc::new(pair)))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty())
}

/// Trusts the cluster's certificate authority, or else the system's root certificates.
pub(crate) fn trust(cluster: &Cluster) -> Result<ClientConfig> {
    let (data, path) =
        (cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
    let roots = read_pem("certificate-authority", data, path)?
        .map(|pem| certificates(&pem).context("the certificate authority is not a PEM certificate"))
        .transpose()?;
    let insecure = cluster.insecure_skip_tls_verify == Some(true);
    ensure!(
        !(insecure && roots.is_some()),
        "a certificate authority and insecure-skip-tls-verify exclude each other: keep one"
    );

    let mut config = kube::Config::new(http::Uri::default());
    config.accept_invalid_certs = insecure;
    // An empty list avoids loading the system's root certificates, which a container may not have.
    config.root_cert = (insecure || roots.is_some()).then(Vec::new);
    let mut tls = config.rustls_client_config().or_else(|_| with_public_roots(config))?;
    if let Some(roots) = roots {
        let provider = tls.crypto_provider().clone();
        let at_start = Roots::new(roots, provider.clone())
            .context("the certificate authority holds no valid certificate")?;
        let authority = Authority { at_start, file: path.map(Into::into), provider };
        tls.dangerous().set_certificate_verifier(Arc::new(authority));
    }
    Ok(tls)
}

/// Trusts Mozilla's root certificates, for a system that has none, such as this project's image.
fn with_public_roots(mut config: kube::Config) -> Result<ClientConfig> {
    config.root_cert = Some(Vec::new());
    let mut tls = config.rustls_client_config()?;
    let roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    let verifier =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), tls.crypto_provider().clone());
    tls.dangerous().set_certificate_verifier(verifier.build()?);
    Ok(tls)
}

/// A verifier that, like Go, also accepts a server certificate that is itself one of the configured roots.
#[derive(Debug)]
struct Authority {
    at_start: Roots,
    file: Option<PathBuf>,
    provider: Arc<CryptoProvider>,
}

impl Authority {
    /// Reads the CA file for each new connection, so that a long run survives a rotation of the authority.
    fn in_file(&self) -> Option<Roots> {
        let pem = std::fs::read(self.file.as_ref().filter(|file| file.is_file())?).ok()?;
        Roots::new(certificates(&pem)?, self.provider.clone())
    }
}

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    verifier: Arc<WebPkiServerVerifier>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Option<Self> {
        let mut store = rustls::RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider).build().ok()?;
        Some(Self { certificates, verifier })
    }
}

impl ServerCertVerifier for Authority {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let in_file = self.in_file();
        let roots = in_file.as_ref().unwrap_or(&self.at_start);
        match roots.verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(error))
                if lacks_trusted_issuer(&error)
                    && roots.certificates.iter().any(|root| root == certificate) =>
            {
                rustls::client::verify_server_name(&certificate.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.at_start.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.at_start.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.at_start.verifier.supported_verify_schemes()
    }
}
