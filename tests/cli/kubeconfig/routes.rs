//! The way to the server: TLS, proxies and path prefixes.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread;

use serde_json::json;

use super::bench::{Bench, block_on, post};
use super::pki::{Authority, Pair, expired, named};
use super::server::{Reply, Request, Server, listen};

/// Only a proxy can reach this name.
const HIDDEN: &str = "api.invalid";

fn relay(mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
    io::copy(&mut server, &mut client).map(drop)
}

/// Connects `ann:p@ss` to this server, whatever she asks for.
fn http_proxy(server: SocketAddr) -> SocketAddr {
    listen(move |mut client| {
        let request = Request::read(&mut BufReader::new(&client))?;
        if request.header("proxy-authorization") != Some("Basic YW5uOnBAc3M=") {
            return client.write_all(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n");
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        relay(client, server)
    })
}

fn hidden_server(bench: &Bench) -> Server {
    Server::tls(&bench.authority.issue(&named(HIDDEN)), &bench.authority, Reply::forbid)
}

#[test]
fn https_proxy_is_used_with_its_password_but_not_for_loopback() {
    let mut bench = Bench::new();
    let hidden = hidden_server(&bench);
    let proxy = http_proxy(hidden.address);
    let flags = format!("--server=https://{HIDDEN}");
    bench.environment.push(("HTTPS_PROXY", format!("http://ann:p%40ss@{proxy}")));
    assert_eq!(bench.agree_at(&hidden, &flags).namespace, "shop");
    assert_eq!(bench.agree("").namespace, "shop");

    bench.environment.push(("HTTPS_PROXY", format!("http://ann:hush@{proxy}")));
    bench.plugin_says(&flags, "the proxy wants a valid user name and password");
}

#[test]
fn proxy_url_is_used_despite_no_proxy() {
    let mut bench = Bench::new();
    let behind = Server::tls(&bench.authority.issue(&named("127.0.0.1")), &bench.authority, Reply::forbid);
    let mut cluster = bench.cluster();
    cluster["proxy-url"] = format!("http://ann:p%40ss@{}", http_proxy(behind.address)).into();
    bench.set_cluster(cluster);
    bench.environment.push(("NO_PROXY", "*".into()));
    assert_eq!(bench.agree_at(&behind, "").namespace, "shop");
}

#[test]
fn a_socks_proxy_gets_the_password_and_resolves_the_name() {
    let bench = Bench::new();
    let hidden = hidden_server(&bench);
    let (sender, asked) = mpsc::channel();
    let server = hidden.address;
    let proxy = listen(move |mut client| {
        // Skips some bytes and reads one length-prefixed field (RFC 1928 and 1929).
        let field = |mut stream: &TcpStream, skip: usize| {
            let mut head = vec![0; skip + 1];
            stream.read_exact(&mut head)?;
            let mut text = String::new();
            stream.take(head[skip].into()).read_to_string(&mut text).map(|_| text)
        };
        field(&client, 1)?;
        client.write_all(&[5, 2])?;
        let (user, password) = (field(&client, 1)?, field(&client, 0)?);
        client.write_all(&[1, 0])?;
        let host = field(&client, 4)?;
        client.read_exact(&mut [0; 2])?;
        sender.send(format!("{user}:{password}@{host}")).map_err(io::Error::other)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        relay(client, server)
    });
    bench.set_cluster(json!({"server": format!("https://{HIDDEN}"), "certificate-authority": "ca.crt",
                             "proxy-url": format!("socks5://ann:pw@{proxy}")}));
    bench.agree_at(&hidden, "");
    let asked: Vec<_> = asked.try_iter().collect();
    assert!(asked.len() >= 2 && asked.iter().all(|line| *line == format!("ann:pw@{HIDDEN}")), "{asked:?}");
}

#[test]
fn a_path_in_the_server_address_is_kept() {
    let bench = Bench::new();
    bench.plugin(&format!("--server={}/k8s/clusters/c-1/", bench.server.url));
    let targets: Vec<_> = bench.server.take().into_iter().map(|request| request.target).collect();
    assert!(targets.iter().any(|target| target.starts_with("/k8s/clusters/c-1/api")), "{targets:?}");
}

#[test]
fn the_certificate_must_name_the_server_or_the_tls_server_name() {
    let bench = Bench::new();
    let hidden = hidden_server(&bench);
    bench.set_cluster(
        json!({"server": hidden.url, "certificate-authority": "ca.crt", "tls-server-name": HIDDEN}),
    );
    bench.agree_at(&hidden, "");
    // --server drops the configured name.
    let flags = format!("--server={}", hidden.url);
    assert!(bench.kubectl(&flags).contains("x509"));
    bench.plugin_says(&flags, "is for another name");
    bench.agree_at(&hidden, &format!("{flags} --tls-server-name={HIDDEN}"));
}

#[test]
fn an_untrusted_server_is_refused_unless_checks_are_off() {
    let bench = Bench::new();
    bench.write("ca.crt", &Authority::new().pem());
    bench.both_refuse("", "is not signed by a trusted authority");
    bench.both_refuse("--insecure-skip-tls-verify=false", "is not signed by a trusted authority");
    bench.agree("--insecure-skip-tls-verify");
}

#[test]
#[cfg(target_os = "linux")]
fn without_an_authority_the_systems_roots_are_trusted() {
    let mut bench = Bench::new();
    bench.set_cluster(json!({"server": bench.server.url}));
    bench.write("other.crt", &Authority::new().pem());
    bench.environment.push(("SSL_CERT_FILE", "other.crt".into()));
    bench.both_refuse("", "is not signed by a trusted authority");
    bench.environment.push(("SSL_CERT_FILE", "ca.crt".into()));
    bench.agree("");
}

#[test]
fn a_server_may_be_its_own_authority_but_is_still_checked() {
    let bench = Bench::new();
    for (params, configured, flaw) in [
        (named("127.0.0.1"), true, None),
        (named("127.0.0.1"), false, Some("is not signed by a trusted authority")),
        (named(HIDDEN), true, Some("is for another name")),
        (expired("127.0.0.1"), true, Some("has expired")),
    ] {
        let own = Pair::own_authority(params);
        let server = Server::tls(&own, &bench.authority, Reply::forbid);
        bench.write("own.crt", &if configured { own.pem() } else { bench.authority.pem() });
        bench.set_cluster(json!({"server": server.url, "certificate-authority": "own.crt"}));
        match flaw {
            None => drop(bench.agree_at(&server, "")),
            Some(words) => {
                assert!(bench.kubectl("").contains("x509"));
                bench.plugin_says("", words);
            }
        }
    }
}

#[test]
fn a_rotated_authority_file_is_followed() {
    let bench = Bench::new();
    bench.write("ca.crt", &Authority::new().pem());
    block_on(async {
        let connection = bench.client("").await;
        assert!(post(&connection).await.is_err());
        bench.write("ca.crt", &bench.authority.pem());
        assert_eq!(post(&connection).await.unwrap(), 403);
    });
}
