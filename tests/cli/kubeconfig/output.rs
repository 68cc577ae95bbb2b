//! What the client says about itself, to the server and to the user.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::bench::{Bench, block_on};
use super::server::Reply;
use crate::support::{Terminal, volume_via};

#[test]
fn requests_name_the_plugin_and_its_version() {
    let bench = Bench::new();
    bench.plugin("");
    let agent = bench.server.take()[0].header("user-agent").unwrap().to_owned();
    assert!(agent.starts_with(concat!("kubectl-volume/", env!("CARGO_PKG_VERSION"), " (")), "{agent}");
}

#[test]
fn a_warning_is_shown_once_and_cannot_steer_the_terminal() {
    let bench = Bench::answering(|request| {
        let reply = Reply::forbid(request).header(r#"Warning: 299 - "old API", 299 - "old API""#);
        reply.header("Warning: 299 - \"\u{9b}2J\"").header(r#"Warning: 110 - "stale""#)
    });
    let warnings = |stderr: String| -> Vec<String> {
        stderr.lines().filter(|line| line.starts_with("Warning")).map(str::to_owned).collect()
    };
    assert_eq!(warnings(bench.plugin("")), ["Warning: old API", r"Warning: \u{9b}2J"]);
    assert_eq!(warnings(bench.kubectl("")), ["Warning: old API"]);
}

#[test]
fn warnings_are_fatal_only_on_request() {
    let bench =
        Bench::answering(|_| Reply::json(200, &json!({"items": []})).header(r#"Warning: 299 - "old API""#));
    let run = |line| volume_via(&bench.ns, &bench.path("config"), line);
    run("status").exits(0).says("Warning: old API");
    run("status --warnings-as-errors").exits(1).says("--warnings-as-errors is set");
}

#[test]
fn completion_keeps_a_credential_plugin_quiet() {
    let bench = Bench::new();
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >"$HOME/told"; echo "Visit this page" >&2; exit 1"#;
    bench.set_user(json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable",
        "command": "sh", "args": ["-c", script],
    }}));
    let line = r#"__complete status --kubeconfig="$HOME/config" --request-timeout=2m pvc/"#;
    let screen = Terminal::open(&bench.ns, line).exits(0);
    assert_eq!(screen.split_whitespace().collect::<Vec<_>>(), [":4", "exit=0"]);
    assert!(bench.read("told").contains(r#""interactive":false"#));
}

#[test]
fn verbosity_logs_requests_and_never_credentials() {
    let bench = Bench::new();
    let request = format!("GET {}/api", bench.server.url);
    assert!(!bench.plugin("").contains(&request));
    let log = bench.plugin("-v=6");
    assert!(log.contains(&request) && log.contains("403 Forbidden in") && !log.contains("masked"), "{log}");
    for flags in ["-v 10", "-v10 --username=ann --password=hush"] {
        let log = bench.plugin(flags);
        assert!(
            log.contains("authorization: <masked>") && !log.contains("hush") && !log.contains("Basic"),
            "{log}"
        );
    }
}

#[test]
fn answers_are_compressed_unless_that_is_turned_off() {
    let bench = Bench::answering(|request| {
        if request.header("accept-encoding") != Some("gzip") {
            return Reply::bytes(200, b"plain".to_vec());
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(b"compressed").unwrap();
        Reply::bytes(200, gzip.finish().unwrap()).header("Content-Encoding: gzip")
    });
    for (flags, expected) in [("", "compressed"), ("--disable-compression", "plain")] {
        let request = http::Request::get("/").body(Vec::new()).unwrap();
        let text = block_on(async { bench.client(flags).await.client.request_text(request).await });
        assert_eq!(text.unwrap(), expected);
    }
}

#[test]
fn kubectl_reads_our_yaml_as_it_was_meant() {
    let bench = Bench::new();
    let texts = "on OFF y N 1_000 0777 0o7 0X1F 0b1 1e3 +.5 1_0.5 12:30 2026-01-02 ~ << = 10Gi .NaN -.inf";
    let data: serde_json::Map<_, _> = texts.split(' ').map(|text| (text.into(), text.into())).collect();
    let object = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "no"}, "data": data});
    bench.write("object.yaml", &kubectl_volume::yaml::to_string(&object).unwrap());
    let file = bench.path("object.yaml");
    let read = bench.ns.kubectl(&[
        "patch",
        "--local",
        "--type=merge",
        "-p={}",
        "-ojson",
        "-f",
        file.to_str().unwrap(),
    ]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&read).unwrap(), object);
}
