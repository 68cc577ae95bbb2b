//! Chooses the proxy for a server, by the rules of Go's `httpproxy` package.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ipnet::IpNet;

/// The kubeconfig's `proxy-url` is used whatever the environment says.
pub(crate) fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>> {
    if let Some(url) = proxy_url {
        return parse("the kubeconfig's proxy-url", url, server).map(Some);
    }
    let variable = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|value| !value.is_empty())
    };
    let (name, default_port) =
        if server.scheme_str() == Some("https") { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(default_port);

    let loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let exemptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if loopback || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    variable(name).map(|url| parse(name, &url, server)).transpose()
}

/// Parses a proxy URL. The error message omits the URL, which may hold a password.
fn parse(origin: &str, url: &str, server: &Uri) -> Result<Intercept> {
    let proxy = Matcher::builder().all(url.to_owned()).build().intercept(server);
    proxy
        .filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
        .with_context(|| format!("{origin} is not an http, https or socks5 URL"))
}

/// Whether a `NO_PROXY` entry matches the host. hyper-util's matcher is not used: it knows neither ports nor
/// `*.domain`, and lets `.domain` match the domain itself.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        _ if entry.parse::<IpAddr>().is_ok() => entry,
        Some((name, only_port)) if only_port.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    match (name, address) {
        ("", _) => false,
        ("*", _) => true,
        (_, Some(address)) => name.parse() == Ok(address),
        (_, None) => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(parent) => host.ends_with(&format!(".{parent}")),
            None => host == name || host.ends_with(&format!(".{name}")),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn via(server: &str, proxy_url: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let environment = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|v| v.1.to_owned());
        let proxy = choose(&server.parse().unwrap(), proxy_url, environment)?;
        Ok(proxy.map(|proxy| proxy.uri().host().unwrap().to_owned()))
    }

    #[test]
    fn the_variable_follows_the_scheme_and_spares_loopback() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "tls:3128"), ("HTTP_PROXY", "http://plain")];
        assert_eq!(via("https://api", None, &variables).unwrap().unwrap(), "tls");
        assert_eq!(via("http://api", None, &variables).unwrap().unwrap(), "plain");
        for server in ["https://localhost:6443", "https://127.0.0.2", "https://[::1]:6443"] {
            assert_eq!(via(server, None, &variables).unwrap(), None);
        }
    }

    #[test]
    fn proxy_url_outranks_the_environment() {
        let proxy = via("https://localhost", Some("socks5://mine:1080"), &[("NO_PROXY", "*")]);
        assert_eq!(proxy.unwrap().unwrap(), "mine");
        let error = via("https://api", Some("ftp://ann:hush@mine"), &[]).unwrap_err().to_string();
        assert_eq!(error, "the kubeconfig's proxy-url is not an http, https or socks5 URL");
    }

    #[test]
    fn no_proxy_matches_as_in_go() {
        for (server, direct, proxied) in [
            (
                "https://a.b.test",
                "* b.test .b.test *.b.test A.B.test:443 x,b.test",
                ".a.b.test b.test:80 est ,",
            ),
            ("https://10.1.2.3:6443", "10.0.0.0/8 10.1.2.3 10.1.2.3:6443", "10.2.0.0/16 10.1.2.3:443 2.3"),
            ("https://[fd00::1]", "fd00::/8 fd00:0::1 [fd00::1]:443", "fd00::2 [fd00::1]:1"),
        ] {
            let is_direct =
                |list| via(server, None, &[("HTTPS_PROXY", "p"), ("no_proxy", list)]).unwrap().is_none();
            direct.split(' ').for_each(|list| assert!(is_direct(list), "{server} with {list}"));
            proxied.split(' ').for_each(|list| assert!(!is_direct(list), "{server} with {list}"));
        }
    }
}
