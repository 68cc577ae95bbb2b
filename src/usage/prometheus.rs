//! The flags that say where Prometheus is, how to log in, and which of its series are this cluster's.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::{HeaderName, HeaderValue};

#[derive(clap::Args, Clone, Debug)]
pub(crate) struct PrometheusArgs {
    /// Read used space from this Prometheus instead of the kubelets, which needs no `get nodes/proxy`
    #[arg(long, value_name = "URL")]
    prometheus: Option<Prometheus>,
    /// Use only the series with this label, such as cluster=prod; can be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "prometheus", value_parser = label)]
    prometheus_label: Vec<(String, String)>,
    /// Send Prometheus the bearer token in this file
    #[arg(long, value_name = "FILE", requires = "prometheus", hide_short_help = true)]
    prometheus_token_file: Option<PathBuf>,
    /// Send Prometheus the header 'NAME: VALUE', or each line of @FILE; can be repeated
    #[arg(long, value_name = "HEADER", requires = "prometheus", hide_short_help = true)]
    prometheus_header: Vec<Header>,
    /// Trust only the certificate authority in this PEM file for Prometheus
    #[arg(long, value_name = "FILE", requires = "prometheus", hide_short_help = true)]
    prometheus_ca_file: Option<PathBuf>,
}

impl PrometheusArgs {
    pub(crate) fn server(&self) -> Option<Prometheus> {
        Some(Prometheus {
            url: self.prometheus.as_ref()?.url.clone(),
            labels: self.prometheus_label.clone(),
            token_file: self.prometheus_token_file.clone(),
            headers: self.prometheus_header.clone(),
            ca_file: self.prometheus_ca_file.clone(),
        })
    }
}

/// A Prometheus server. The cluster's credentials are never sent there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prometheus {
    pub url: http::Uri,
    pub labels: Vec<(String, String)>,
    pub token_file: Option<PathBuf>,
    pub headers: Vec<Header>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub(crate) enum Header {
    Given(HeaderName, HeaderValue),
    InFile(PathBuf),
}

impl FromStr for Prometheus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXAMPLE: &str = "give the server's base URL, such as http://prometheus.monitoring:9090";
        let url: http::Uri = text.parse().map_err(|_| EXAMPLE)?;
        if !matches!(url.scheme_str(), Some("http" | "https")) || url.query().is_some() {
            return Err(EXAMPLE);
        }
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err(
                "a user name or password in the URL is not supported; put an Authorization header in \
                        a file, and give it with --prometheus-header @FILE",
            );
        }
        Ok(Self { url, ..Self::default() })
    }
}

impl fmt::Display for Prometheus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl FromStr for Header {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(file) = text.strip_prefix('@') {
            return Ok(Self::InFile(file.into()));
        }
        let (name, value) = header(text).ok_or("write it as in 'X-Scope-OrgID: shop', or as @FILE")?;
        Ok(Self::Given(name, value))
    }
}

/// Reads `NAME: VALUE`.
pub(crate) fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// The value may be empty, which picks the series that lack the label.
fn label(text: &str) -> Result<(String, String), &'static str> {
    const EXAMPLE: &str = "write it as in cluster=prod";
    let (name, value) = text.split_once('=').ok_or(EXAMPLE)?;
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_name || value.starts_with('~') {
        return Err(EXAMPLE);
    }
    Ok((name.to_owned(), value.trim_matches('"').to_owned()))
}
