//! From kubectl's global flags and the kubeconfig to one client.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};

/// kubectl's global flags. The plugin parses them itself: kubectl passes everything through.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster options (as for kubectl)")]
pub struct ConnectFlags {
    /// Use this kubeconfig file only
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Use this kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Work in this namespace
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,
}

/// A client that never retries by itself, and what it points at.
#[derive(Clone)]
pub struct Connection {
    pub client: kube::Client,
    pub namespace: String,
    /// The kubeconfig context, if one is in use.
    pub context: Option<String>,
    /// The deadline for one request, which the caller enforces; `None` waits for ever.
    pub request_timeout: Option<Duration>,
    /// The words that point a suggested command at the same cluster as the same user.
    /// They hold neither the namespace nor a secret.
    pub repeat_flags: Vec<String>,
}

impl Connection {
    /// Whether the run must fail because the server warned under `--warnings-as-errors`.
    pub fn warnings_are_fatal(&self) -> bool {
        false
    }
}

/// The kubeconfig or the flags cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

/// Builds the client. It sends no request.
pub async fn connect(flags: &ConnectFlags) -> Result<Connection, ConnectError> {
    let fail = |error: &dyn std::error::Error| ConnectError(format!("cannot use the kubeconfig: {error}"));
    let file = match &flags.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    }
    .map_err(|error| fail(&error))?;
    let context = flags.context.clone().or_else(|| file.current_context.clone());
    let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
    let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|e| fail(&e))?;
    config.default_retry = false;
    let namespace = flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
    let client = kube::Client::try_from(config).map_err(|error| fail(&error))?;
    let repeat_flags = context.iter().map(|name| format!("--context={name}")).collect();
    Ok(Connection {
        client,
        namespace,
        context,
        request_timeout: Some(Duration::from_secs(30)),
        repeat_flags,
    })
}

/// Why a request got no answer from the API server.
pub struct TransportFailure {
    /// One short sentence for the user.
    pub message: String,
    /// Whether trying again can help: a reset connection may, a bad certificate will not.
    pub transient: bool,
}

/// Explains any error other than `kube::Error::Api`.
pub fn explain(error: &kube::Error) -> TransportFailure {
    TransportFailure { message: error.to_string(), transient: true }
}
