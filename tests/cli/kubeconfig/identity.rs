//! Which server is asked, about which namespace, and as whom.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::bench::Bench;
use super::pki::named;
use super::server::{Reply, Server};

#[test]
fn a_kubeconfig_list_is_merged_and_flags_choose_from_it() {
    let mut bench = Bench::new();
    let other = Server::tls(&bench.authority.issue(&named("127.0.0.1")), &bench.authority, Reply::forbid);
    let first = json!({
        "current-context": "",
        "contexts": [{"name": "other", "context": {"cluster": "other", "user": "other"}}],
        "clusters": [{"name": "other", "cluster": {"server": other.url, "certificate-authority": "../ca.crt"}}],
        "users": [{"name": "main", "user": {"tokenFile": "token"}}, {"name": "other", "user": {"token": "o"}}],
    });
    bench.write("first/config", &first.to_string());
    bench.write("first/token", "from-file\n");
    bench.write("empty", "");
    bench.environment.push(("KUBECONFIG", "missing::empty:first/config:config".into()));

    let caller = bench.agree("");
    assert_eq!(caller.namespace, "shop");
    assert_eq!(caller.headers, ["authorization: Bearer from-file"]);
    assert_eq!(bench.agree_at(&other, "--context other").namespace, "default");
    assert_eq!(bench.agree_at(&other, "--cluster=other -n a -n b").namespace, "b");
    assert_eq!(bench.agree("--user=other --context= --namespace=").headers, ["authorization: Bearer o"]);
    assert_eq!(bench.agree("--kubeconfig=config").headers, ["authorization: Bearer hush"]);
}

#[test]
fn the_home_folder_is_the_default_and_flags_alone_are_enough() {
    let mut bench = Bench::new();
    bench.environment.push(("KUBECONFIG", String::new()));
    bench.plugin_says("", "no cluster is configured");
    let flags = format!("-s {} --certificate-authority=ca.crt --token=mine", bench.server.url);
    assert_eq!(bench.agree(&flags).headers, ["authorization: Bearer mine"]);

    bench.write(".kube/config", &bench.read("config").replace("ca.crt", "../ca.crt"));
    assert_eq!(bench.agree("").namespace, "shop");
}

#[test]
fn every_stored_credential_is_presented() {
    let bench = Bench::new();
    let (ann, bob) = (bench.authority.issue(&named("ann")), bench.authority.issue(&named("bob")));
    bench.write("bob.crt", &bob.pem());
    bench.write("bob.key", &bob.key_pem());
    bench.write("token", "from-file");

    bench.set_user(json!({"username": "ann", "password": "pw", "token": ""}));
    assert_eq!(bench.agree("").headers, ["authorization: Basic YW5uOnB3"]);
    assert_eq!(bench.agree("--username=bob --password=pw").headers, ["authorization: Basic Ym9iOnB3"]);

    bench.set_user(json!({"client-certificate": "bob.crt", "client-key": "bob.key"}));
    assert_eq!(bench.agree("").certificate, Some(bob.der()));

    let [certificate, key] = [ann.pem(), ann.key_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    bench.set_user(json!({"client-certificate-data": certificate, "client-key-data": key}));
    assert_eq!(bench.agree("--token=too").certificate, Some(ann.der()));
    let caller = bench.plugin_at(&bench.server, "--client-certificate=bob.crt --client-key=bob.key");
    assert_eq!(caller.certificate, Some(bob.der()));
    bench.plugin_says("--client-key=bob.key", "does not belong to the client certificate");

    bench.set_user(json!({"token": "inline", "tokenFile": "token"}));
    assert_eq!(bench.plugin_at(&bench.server, "").headers, ["authorization: Bearer from-file"]);
}

#[test]
fn the_token_flag_outranks_a_plugin_and_a_provider() {
    let bench = Bench::new();
    for user in [
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}}),
        json!({"auth-provider": {"name": "oidc", "config": {"idp-issuer-url": bench.server.url, "client-id": "c"}}}),
    ] {
        bench.set_user(user);
        assert_eq!(bench.agree("--token=mine").headers, ["authorization: Bearer mine"]);
    }
}

#[test]
fn impersonation_comes_from_the_kubeconfig_and_the_flags() {
    let bench = Bench::new();
    bench.set_user(
        json!({"token": "t", "as": "ann", "as-groups": ["a"], "as-user-extra": {"x.io/why": ["1", "2"]}}),
    );
    assert_eq!(bench.agree("").headers.len(), 5);
    let headers = bench.agree("--as=bob --as-uid=7 --as-group=b,c --as-group=d").headers;
    assert!(headers.contains(&"impersonate-user: bob".into()), "{headers:?}");
    let headers = bench.plugin_at(&bench.server, "--as-user-extra=team=db").headers;
    assert!(headers.contains(&"impersonate-extra-team: db".into()), "{headers:?}");
}

#[test]
fn credentials_are_never_sent_over_plain_http() {
    let bench = Bench::new();
    let plain = Server::plain(Reply::forbid);
    for address in [plain.url.clone(), plain.address.to_string()] {
        let caller = bench.agree_at(&plain, &format!("--server={address} --token=t --as=ann"));
        assert_eq!(caller.headers, ["impersonate-user: ann"]);
    }
}

#[test]
fn what_kubectl_refuses_is_refused_with_its_cause() {
    let bench = Bench::new();
    bench.both_refuse("--context=mian", "no context \"mian\"; did you mean \"main\"?");
    bench.both_refuse("--cluster=nowhere", "no cluster \"nowhere\"");
    bench.both_refuse("--user=nobody", "no user \"nobody\"");
    bench.both_refuse("--kubeconfig=missing", "cannot read the kubeconfig missing");
    bench.both_refuse("--as-group=admins", "add --as");
    bench.both_refuse("--certificate-authority=missing", "cannot read certificate-authority missing");
    bench.both_refuse("--certificate-authority=config", "is not a PEM certificate");
    bench.both_refuse("--certificate-authority=ca.crt --insecure-skip-tls-verify", "exclude each other");
    bench.both_refuse("--client-certificate=ca.crt", "without a client-key");
    for (user, words) in [
        (json!({"token": "hush", "username": "ann"}), "both a token and a username"),
        (json!({"tokenFile": "missing"}), "cannot read the token file"),
        (json!({"auth-provider": {"name": "gcp"}}), "gke-gcloud-auth-plugin"),
    ] {
        bench.set_user(user);
        bench.both_refuse("", words);
    }
}

#[test]
fn a_broken_kubeconfig_does_not_fall_through_to_the_next() {
    let mut bench = Bench::new();
    bench.write("broken", "users:\n- name: main\n  user: {token: hush\n");
    bench.environment.push(("KUBECONFIG", "broken:config".into()));
    bench.both_refuse("", "cannot read the kubeconfig broken");
}

#[test]
fn kubes_debugging_variables_change_nothing() {
    let mut bench = Bench::new();
    bench.environment.push(("KUBE_RS_DEBUG_IMPERSONATE_USER", "root".into()));
    assert_eq!(bench.agree("").headers, ["authorization: Bearer hush"]);
}

#[test]
fn every_flag_in_kubectl_options_is_accepted() {
    let bench = Bench::new();
    let options = bench.ns.kubectl(&["options"]);
    let lines = options.lines().filter(|line| line.starts_with("    -"));
    let flags: Vec<_> = lines.filter_map(|line| line.split_once("--")?.1.strip_suffix(':')).collect();
    assert!(flags.len() > 20, "{options}");
    // Each at its default, which changes nothing. The lists have no such spelling.
    let flags = flags.iter().map(|flag| format!("--{} ", flag.replace('\'', "").replace("[]", "a=b")));
    assert_eq!(
        bench.plugin_at(&bench.server, &format!("{}--as=ann", flags.collect::<String>())).namespace,
        "shop"
    );
}

#[test]
fn a_sloppy_kubeconfig_is_read_as_kubectl_reads_it() {
    let bench = Bench::new();
    let config = "
current-context: main
preferences:
extensions: [{name: bare}]
contexts:
- {name: main, context: {cluster: main, user: main, namespace: ''}}
- {name: no-cluster, context: {namespace: shop}}
clusters:
- {name: main, cluster: {server: 'URL', insecure-skip-tls-verify: yes, certificate-authority: ''}}
users:
- {name: main, user: {<<: {as: ann}, token: first, token: last}}
- {name: '', user: null}
- {name: old, user: {auth-provider: {name: gcp, config: null}}}
- {name: sso, user: {exec: {command: sso, env: null, provideClusterInfo: null, interactiveMode: ''}}}
---
current-context: ignored";
    bench.write("config", &config.replace("URL", &bench.server.url));
    assert_eq!(bench.agree("").headers, ["authorization: Bearer last", "impersonate-user: ann"]);
}
