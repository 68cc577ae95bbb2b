//! TLS 1.3 between two movers. Each end derives both keys from one secret, and trusts only the other's key.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

pub(super) const SENDER: &str = "sender";
const RECEIVER: &str = "receiver";
/// A shorter secret could be guessed.
const SHORTEST_SECRET: usize = 32;
/// What comes before the seed of an Ed25519 key in PKCS #8 (RFC 8410, section 7).
const KEY_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(super) fn sender(secret: &[u8]) -> anyhow::Result<Arc<ServerConfig>> {
    let verifier = WebPkiClientVerifier::builder_with_provider(trusting(secret, RECEIVER)?, provider());
    let (certificate, key) = identity(secret, SENDER)?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier.build()?)
        .with_single_cert(vec![certificate], key)?;
    Ok(Arc::new(config))
}

pub(super) fn receiver(secret: &[u8]) -> anyhow::Result<Arc<ClientConfig>> {
    let (certificate, key) = identity(secret, RECEIVER)?;
    let config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(trusting(secret, SENDER)?)
        .with_client_auth_cert(vec![certificate], key)?;
    Ok(Arc::new(config))
}

#[expect(deprecated, reason = "ring is the only provider in the binary")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(super) fn trusting(secret: &[u8], role: &str) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add(identity(secret, role)?.0)?;
    Ok(Arc::new(roots))
}

fn identity(secret: &[u8], role: &str) -> anyhow::Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
    anyhow::ensure!(secret.len() >= SHORTEST_SECRET, "the secret has fewer than {SHORTEST_SECRET} bytes");
    let seed = blake3::derive_key(&format!("kubectl-volume mover key of the {role}"), secret);
    let key = PrivatePkcs8KeyDer::from([KEY_PREFIX, &seed].concat());
    let pair = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&key, &rcgen::PKCS_ED25519)?;
    let certificate = rcgen::CertificateParams::new([role.to_owned()])?.self_signed(&pair)?;
    Ok((certificate.der().clone(), key.into()))
}
