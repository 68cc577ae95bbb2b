//! Pooled HTTP connections to one server, direct or through a proxy.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::TryFutureExt;
use futures::future::BoxFuture;
use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use kube::config::Cluster;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};
use tower_http::decompression::{Decompression, DecompressionBody};

use super::failure::{CertificateHints, TransportFailure};
use super::tls::{self, Identity};

/// This limit is shorter than a request's default deadline, so that the more exact error comes first.
const CONNECT_LIMIT: Duration = Duration::from_secs(20);
/// The TCP keep-alive interval, as in client-go.
/// It keeps load balancers from silently dropping an idle watch.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub(crate) type Answer = Response<DecompressionBody<Incoming>>;
type Connector = BoxCloneSyncService<Uri, Box<dyn Socket>, BoxError>;

/// The settings for reaching a server that do not depend on the user's identity.
pub(crate) struct Endpoint {
    trust: ClientConfig,
    server_name: Option<ServerName<'static>>,
    proxy: Option<Intercept>,
    compress: bool,
    /// The server and the proxy, for messages.
    label: String,
    hints: CertificateHints,
}

#[derive(Clone)]
pub(crate) struct Transport {
    client: Decompression<Client<Connector, Body>>,
    label: String,
    hints: CertificateHints,
}

impl Endpoint {
    pub(crate) fn new(server: &Uri, cluster: &Cluster) -> Result<Self> {
        let proxy =
            super::proxy::choose(server, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
        let uses_tls = |uri: &Uri| uri.scheme_str() == Some("https");
        let trust = if uses_tls(server) || proxy.as_ref().is_some_and(|proxy| uses_tls(proxy.uri())) {
            tls::trust(cluster)?
        } else {
            // TLS is never used here, so the kubeconfig's certificate authority need not even exist.
            tls::trust(&Cluster { insecure_skip_tls_verify: Some(true), ..Cluster::default() })?
        };
        let server_name = cluster.tls_server_name.as_ref().map(|name| {
            ServerName::try_from(name.clone())
                .ok()
                .with_context(|| format!("tls-server-name {name:?} is not a host name"))
        });
        let label = match &proxy {
            Some(proxy) => format!("{} through the proxy {}", origin(server), origin(proxy.uri())),
            None => origin(server),
        };
        let compress = cluster.disable_compression != Some(true);
        Ok(Self {
            trust,
            server_name: server_name.transpose()?,
            proxy,
            compress,
            label,
            hints: CertificateHints::KUBECONFIG,
        })
    }

    pub(crate) fn with_hints(self, hints: CertificateHints) -> Self {
        Self { hints, ..self }
    }

    /// Creates a connection pool for one identity, because a connection keeps the
    /// certificate it was opened with.
    pub(crate) fn transport(&self, identity: Option<&Identity>) -> Transport {
        let mut tls = self.trust.clone();
        tls.resumption = rustls::client::Resumption::disabled();
        if let Some(Identity(pair)) = identity {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair.clone()));
        }
        let secured = with_tls(self.route(), tls, self.server_name.clone());
        let connector = tower::service_fn(move |uri| {
            let connecting = tokio::time::timeout(CONNECT_LIMIT, secured.clone().oneshot(uri));
            async { connecting.await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))? }
        });
        // hyper moves a request to a new connection only if nothing was written to the stale connection.
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(Connector::new(connector));
        let client = Decompression::new(client).no_br().no_deflate().no_zstd().gzip(self.compress);
        Transport { client, label: self.label.clone(), hints: self.hints }
    }

    /// Returns the connector for the byte stream to the server, before the server's TLS is added.
    fn route(&self) -> Connector {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEP_ALIVE));
        let Some(proxy) = &self.proxy else { return erase(tcp) };
        let address = proxy.uri().clone();
        if matches!(address.scheme_str(), Some("socks5" | "socks5h")) {
            // The default SOCKS port is 1080, but the connector would try port 80.
            let address = match (address.port(), address.host()) {
                (None, Some(host)) => format!("socks5://{host}:1080").parse().unwrap_or(address),
                _ => address,
            };
            let socks = SocksV5::new(address, tcp);
            return erase(match proxy.raw_auth() {
                Some((user, password)) => socks.with_auth(user.to_owned(), password.to_owned()),
                None => socks,
            });
        }
        let tunnel = Tunnel::new(address, with_tls(erase(tcp), self.trust.clone(), None));
        erase(match proxy.basic_auth() {
            Some(credentials) => tunnel.with_auth(credentials.clone()),
            None => tunnel,
        })
    }
}

impl Transport {
    pub(crate) fn send(
        &self,
        mut request: Request<Body>,
    ) -> BoxFuture<'static, Result<Answer, TransportFailure>> {
        let agent = format!("{AGENT} ({}/{})", std::env::consts::OS, std::env::consts::ARCH);
        request.headers_mut().extend(HeaderValue::try_from(agent).map(|agent| (USER_AGENT, agent)));
        let Self { client, label, hints } = self.clone();
        Box::pin(
            client.oneshot(request).map_err(move |error| TransportFailure::of_request(&label, hints, &error)),
        )
    }
}

/// Adds TLS to the route for `https` addresses, and leaves `http` addresses unencrypted.
fn with_tls(route: Connector, tls: ClientConfig, name: Option<ServerName<'static>>) -> Connector {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = name {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    erase(builder.enable_http1().wrap_connector(route))
}

fn origin(uri: &Uri) -> String {
    let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", uri.scheme_str().unwrap_or_default(), uri.host().unwrap_or_default())
}

/// The stream type that all routes share, so that the HTTP client is compiled only once.
trait Socket: hyper::rt::Read + hyper::rt::Write + Send + Unpin {}

impl<T: hyper::rt::Read + hyper::rt::Write + Send + Unpin> Socket for T {}

impl Connection for Box<dyn Socket> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

fn erase<C>(connector: C) -> Connector
where
    C: tower::Service<Uri, Response: Socket + 'static, Error: Into<BoxError>, Future: Send + 'static>,
    C: Clone + Send + Sync + 'static,
{
    let boxed = connector.map_response(|stream| Box::new(stream) as Box<dyn Socket>);
    Connector::new(boxed.map_err(Into::into))
}
