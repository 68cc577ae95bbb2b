//! A Prometheus that holds several clusters, or wants credentials.

use std::fs;

use lab::{Namespace, eventually};
use serde_json::json;

use super::prometheus::{Figure, Prometheus};
use crate::kubeconfig::pki::{Authority, named};
use crate::kubeconfig::server::{Reply, Request, Server};
use crate::support::*;
use crate::watch::{AUTOGROW, Installation, annotate};

#[test]
fn a_claim_does_not_grow_for_its_namesake_in_another_cluster() {
    let ns = running("namesake", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    let node = ns.get("pod", "db-0")["spec"]["nodeName"].take();
    let report = |figures: &[(&str, u64)]| {
        let labels =
            Vec::from_iter(figures.iter().map(|(labels, _)| labels.replace("NODE", &node.to_string())));
        let figure = |(labels, &(_, percent)): (_, &(_, u64))| Figure {
            labels,
            ..Figure::new("data-db-0", 1024, percent)
        };
        prometheus.report(&Vec::from_iter(labels.iter().map(String::as_str).zip(figures).map(figure)));
    };
    let line = format!("resize db --if-used 80% +1Gi --prometheus {} -y", prometheus.url);
    let await_refusal = |words: &str| {
        eventually(words, || volume(&ns, &line).exits(1).stderr.contains(words));
        volume(&ns, &line).says("--prometheus-label");
    };

    report(&[(r#"node="elsewhere","#, 99)]);
    await_refusal("its series is from elsewhere");
    report(&[(r#"site="here",node=NODE,"#, 5), (r#"site="there",node=NODE,"#, 99)]);
    await_refusal("site=here and site=there disagree");
    report(&[(r#"cluster="ours",node=NODE,"#, 5), (r#"cluster="theirs",node=NODE,"#, 99)]);
    await_refusal("several clusters, with cluster=ours and cluster=theirs");
    let status = format!("status --usage --prometheus {}", prometheus.url);
    assert!(!volume(&ns, &status).says("several clusters").stdout.contains("99%"));
    volume(&ns, &format!("{status} --prometheus-label cluster=ours")).says(" 5%");
    volume(&ns, &format!("{line} --prometheus-label cluster=ours")).exits(0).says("nothing to do");
    volume(&ns, &format!("{line} --prometheus-label cluster=typo")).exits(1).says("Check --prometheus-label");
    assert_eq!(request(&ns, "data-db-0"), "1Gi");

    report(&[(r#"cluster="ours",node=NODE,"#, 99), (r#"cluster="theirs",node=NODE,"#, 5)]);
    annotate(&ns, AUTOGROW, "by=1Gi,max=2Gi");
    let flags = format!("--allow=autogrow --usage-interval=1s --prometheus={}", prometheus.url);
    let _watcher = Installation::new(&ns, &format!("{flags} --prometheus-label=cluster=ours")).start();
    eventually("the claim has grown", || capacity(&ns, "data-db-0") == "2Gi");
}

fn save(ns: &Namespace, name: &str, content: &str) -> String {
    let path = ns.home().join(name);
    fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

#[test]
fn it_is_reached_with_a_token_headers_and_a_private_authority_on_a_system_without_certificates() {
    let ns = running("hosted", db(1, "standard"));
    let authority = Authority::new();
    let server = Server::tls(&authority.issue(&named("127.0.0.1")), &authority, |request: &Request| {
        let sent = ["authorization", "x-scope-orgid", "x-api-key"].map(|name| request.header(name));
        if request.target != "/prometheus/api/v1/query" || sent != ["Bearer s3cret", "shop", "k3y"].map(Some)
        {
            return Reply::status(401, "Unauthorized");
        }
        Reply::json(200, &json!({"data": {"result": []}}))
    });
    let run = |url: &str, flags: &str| {
        let mut command =
            command(&ns, &format!("resize db --if-used 80% +1Gi -y --prometheus {url} {flags}"));
        command.env("SSL_CERT_FILE", save(&ns, "none.pem", "")).env("SSL_CERT_DIR", ns.home().join("none"));
        Output::from(command.output().unwrap()).exits(1)
    };
    let url = format!("{}/prometheus/", server.url);
    let trust = format!("--prometheus-ca-file {}", save(&ns, "ca.pem", &authority.pem()));
    let login = format!(
        "--prometheus-token-file {} --prometheus-header 'X-Scope-OrgID: shop' --prometheus-header @{}",
        save(&ns, "token", "s3cret\n"),
        save(&ns, "headers", "X-API-Key: k3y\r\n\r\n")
    );

    run(&url, &login).says("not signed by a trusted authority: give its authority with --prometheus-ca-file");
    run(&url, &trust).says("401. Check --prometheus-token-file");
    run(&url, &format!("{trust} --prometheus-token-file missing")).says("cannot read missing");
    run(&url, &format!("{trust} {login}")).says("there is no recent figure");
    let plain = Server::plain(|_: &Request| Reply::status(418, "Reached"));
    run(&plain.url, "").says("HTTP status 418");

    let print =
        format!("watch --allow autogrow --print-manifests --image x --home {} --prometheus {url}", ns.name());
    let printed = volume(&ns, &format!("{print} {trust} {login}")).exits(0);
    assert!(!printed.stdout.contains("s3cret") && !printed.stdout.contains("k3y"), "{printed}");
    paste_all(&ns, &Output { stdout: String::new(), stderr: printed.stderr, code: None });
    let pod = documents(&printed.stdout).pop().unwrap()["spec"]["template"]["spec"].take();
    let secret = ns.get("secret", text(&pod, "/volumes/0/secret/secretName"));
    let (directory, arguments) =
        (text(&pod, "/containers/0/volumeMounts/0/mountPath"), &pod["containers"][0]["args"]);
    let keys = Vec::from_iter(secret["data"].as_object().unwrap().keys());
    assert_eq!(keys, ["ca.crt", "headers-1", "token"]);
    assert!(
        keys.iter().all(|key| arguments.to_string().contains(&format!("{directory}/{key}\""))),
        "{arguments}"
    );
    volume(&ns, &format!("{print} --prometheus-header 'Authorization: Basic eDp5'")).exits(2).says("@FILE");
}
