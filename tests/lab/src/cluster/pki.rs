//! One certificate authority per lab, and the one certificate that all its servers present.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Result, anyhow};
use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::{ClientConfig, RootCertStore, ServerConfig, pki_types::PrivateKeyDer};

pub(crate) struct Pki {
    pub authority_pem: String,
    pub certificate_pem: String,
    pub key_pem: String,
    pub client: ClientConfig,
    pub server: Arc<ServerConfig>,
}

impl Pki {
    /// The certificate is good for loopback and for `address`.
    pub fn generate(address: Ipv4Addr) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "lab-ca");
        let authority = CertifiedIssuer::self_signed(authority, key_pair()?)?;
        // rustls refuses a server certificate that is its own authority.
        let key = key_pair()?;
        let names = [Ipv4Addr::LOCALHOST.to_string(), address.to_string()];
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;

        #[allow(
            deprecated,
            reason = "ring is the provider that kube builds, and these keys live for minutes"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?;
        Ok(Self {
            authority_pem: authority.pem(),
            certificate_pem: certificate.pem(),
            key_pem: key.serialize_pem(),
            client,
            server: Arc::new(server),
        })
    }

    /// The authority as kubeconfigs and webhook configurations hold it.
    pub fn bundle(&self) -> String {
        STANDARD.encode(&self.authority_pem)
    }
}

/// rcgen's default is P-384, whose handshakes would take a good part of the tests' processor time.
pub(crate) fn key_pair() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

pub(crate) fn token() -> Result<String> {
    let mut secret = [0; 16];
    SystemRandom::new().fill(&mut secret).map_err(|_| anyhow!("the system has no randomness to give"))?;
    Ok(hex(&secret))
}

pub(crate) fn sha256(data: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, data).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
