//! Builds one client from kubectl's global flags and the kubeconfig.
//!
//! ```text
//! flags + kubeconfig ──► settings ──► credentials (files, exec, oidc) ──┐
//!                           └───────► transport (tls, proxy) ───────────┴──► session ──► kube::Client
//! ```
//!
//! kube's own loader and HTTP stack differ from client-go in ways that change who a request is sent
//! as, so both are assembled here. `docs/connecting.md` states the rules.

mod credential;
mod credential_source;
mod document;
mod exec;
mod failure;
mod flags;
mod kubeconfig;
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
mod nss;
mod oidc;
mod proxy;
mod report;
mod session;
mod settings;
mod tls;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use kube::client::ConfigExt;
use tower::ServiceBuilder;

use self::report::Reporter;
use self::session::Reauthenticator;
use self::settings::{ConnectionSettings, InClusterConfig};
use crate::text::clean::clean;

pub(crate) use self::failure::CertificateHints;
pub use self::failure::TransportFailure;
pub use self::failure::explain;
pub use self::flags::ConnectFlags;
pub(crate) use self::transport::{Endpoint, Transport};

/// A client that never retries by itself, with the namespace and context that it uses.
#[derive(Clone)]
pub struct Connection {
    /// The client repeats a request in one case only: once after a 401, with fresh credentials.
    pub client: kube::Client,
    pub namespace: String,
    /// The kubeconfig context, if one is in use.
    pub context: Option<String>,
    /// The deadline for one request, which the caller enforces; `None` waits for ever.
    pub request_timeout: Option<Duration>,
    /// The flags that point a suggested command at the same cluster as the same user.
    /// The flags hold neither the namespace nor a secret, and are not yet quoted for a shell.
    pub repeat_flags: Vec<String>,
    reporter: Arc<Reporter>,
    warnings_as_errors: bool,
}

impl Connection {
    /// Whether the run must fail because the server warned under `--warnings-as-errors`.
    pub(crate) fn warnings_are_fatal(&self) -> bool {
        self.warnings_as_errors && self.reporter.has_warned()
    }
}

/// The kubeconfig or the flags cannot be used, or they yield no credentials.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

/// Builds the client without sending a request to the API server. The login happens here, so that no
/// request's deadline cuts off a credential plugin that is waiting for the user.
pub async fn connect(flags: &ConnectFlags) -> Result<Connection, ConnectError> {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    nss::use_built_in_services();
    build(flags).await.map_err(|error| ConnectError(clean(&format!("{error:#}"))))
}

/// The names of the entries in a kubeconfig.
pub(crate) struct Names {
    pub contexts: Vec<String>,
    pub clusters: Vec<String>,
    pub users: Vec<String>,
}

/// Reads the names from the kubeconfig files, without logging in or needing a current context.
pub(crate) fn names(flags: &ConnectFlags) -> anyhow::Result<Names> {
    let entries = kubeconfig::load(flags.kubeconfig.as_deref())?;
    Ok(Names {
        contexts: entries.contexts.into_keys().collect(),
        clusters: entries.clusters.into_keys().collect(),
        users: entries.users.into_keys().collect(),
    })
}

async fn build(flags: &ConnectFlags) -> anyhow::Result<Connection> {
    let entries = kubeconfig::load(flags.kubeconfig.as_deref())?;
    let settings = ConnectionSettings::resolve(&entries, flags, InClusterConfig::detect())?;
    let reporter = Arc::new(Reporter::new(flags.verbosity, flags.unattended));

    let mut config = kube::Config::new(settings.server.clone());
    config.auth_info = settings.user.clone();
    let impersonation = config.extra_headers_layer().map_err(|_| {
        anyhow::anyhow!("cannot impersonate: a user, group, UID or extra is not valid in an HTTP header")
    })?;
    let sessions = Reauthenticator::open(&settings, flags.unattended, reporter.clone()).await?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(impersonation)
        .service_fn(move |request| sessions.clone().send(request));

    Ok(Connection {
        client: kube::Client::new(service, &settings.namespace),
        repeat_flags: flags.to_repeat(settings.context.as_deref()),
        namespace: settings.namespace,
        context: settings.context,
        request_timeout: flags.request_timeout(),
        reporter,
        warnings_as_errors: flags.warnings_as_errors == Some(true),
    })
}
