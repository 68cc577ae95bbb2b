//! The ways into a lab: commands, users, proxies and webhooks.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Output, Stdio},
    sync::{Mutex, mpsc},
};

use lab::{Admission, Grant, Verdict};

use crate::*;

fn kubectl(ns: &Namespace, kubeconfig: &Path, args: &str) -> Command {
    let mut command = ns.command("kubectl");
    command.env("KUBECONFIG", kubeconfig).args(args.split(' '));
    command
}

fn run(ns: &Namespace, kubeconfig: &Path, args: &str) -> Output {
    kubectl(ns, kubeconfig, args).output().expect("kubectl runs")
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[test]
fn commands_see_only_the_lab() {
    let ns = Lab::shared().namespace("environment");
    let env = String::from_utf8(ns.command("env").output().unwrap().stdout).unwrap();
    let names: Vec<_> = env.lines().filter_map(|line| Some(line.split_once('=')?.0)).collect();
    assert_eq!(names, ["HOME", "KUBECACHEDIR", "KUBECONFIG", "PATH"]);
    let context =
        ns.kubectl(&["config", "view", "-o=jsonpath={.current-context} {.contexts[*].context.namespace}"]);
    assert_eq!(context, format!("lab {}", ns.name()));
}

#[test]
fn both_helms_reach_the_cluster() {
    let ns = Lab::shared().namespace("helm");
    for major in [3, 4] {
        let version = ns.helm(major).args(["version", "--short"]).output().unwrap();
        assert!(version.stdout.starts_with(format!("v{major}.").as_bytes()), "{version:?}");
        let list = ns.helm(major).args(["list", "-o", "json"]).output().unwrap();
        assert_eq!(list.stdout, b"[]\n", "{list:?}");
    }
}

#[test]
fn a_user_has_just_the_rights_granted() {
    let ns = Lab::shared().namespace("users");
    let (viewer, editor) = (ns.user(&[Grant::ClusterRole("view")]), ns.user(&[Grant::ClusterRole("edit")]));
    let may = |user: &lab::User, args| run(&ns, user.kubeconfig(), args).status.success();
    assert!(may(&viewer, "get pvc"));
    assert!(!may(&viewer, "create configmap a"));
    assert!(may(&editor, "create configmap a"));
    assert!(!may(&editor, "get pv"));
    let proxy = ns.proxy_as(&viewer, |_| Verdict::Forward);
    run(&ns, proxy.kubeconfig(), "delete configmap a");
    assert_eq!(proxy.writes()[0].status, Some(403));
}

#[test]
fn a_proxy_carries_out_each_verdict_and_records_it() {
    let ns = Lab::shared().namespace("verdicts");
    let proxy = ns.proxy(|request| match request.path.rsplit('/').next() {
        Some("lost") => Verdict::LoseAnswer,
        Some("dropped") => Verdict::Drop,
        Some("refused") => Verdict::refuse(409, "not today"),
        _ => Verdict::Forward,
    });
    let cases =
        [("passed", true, true), ("lost", false, true), ("dropped", false, false), ("refused", false, false)];
    for (name, answered, written) in cases {
        ns.create(config_map(name));
        let output = run(&ns, proxy.kubeconfig(), &format!("delete --raw {}", ns.path("configmap", name)));
        assert_eq!(output.status.success(), answered, "{name}: {output:?}");
        assert_eq!(ns.try_get("configmap", name).is_none(), written, "{name}");
    }
    let statuses: Vec<_> = proxy.writes().iter().map(|write| write.status).collect();
    assert_eq!(statuses, [Some(200), Some(200), None, Some(409)]);
}

#[test]
fn a_request_goes_through_although_its_sender_is_killed_while_the_rule_blocks() {
    let ns = Lab::shared().namespace("blocked");
    ns.create(config_map("a"));
    let ((arrived, arrival), (release, released)) = (mpsc::channel(), mpsc::channel());
    let (inside, released) = (ns.clone(), Mutex::new(released));
    let proxy = ns.proxy(move |request| {
        if !request.is_write() {
            return Verdict::Forward;
        }
        arrived.send(inside.get("configmap", "a")["data"].clone()).unwrap();
        released.lock().unwrap().recv().unwrap();
        let (inside, arrived) = (inside.clone(), arrived.clone());
        Verdict::forward_then(move || arrived.send(inside.get("configmap", "a")["data"].clone()).unwrap())
    });
    let mut client =
        kubectl(&ns, proxy.kubeconfig(), r#"patch configmap a -p {"data":{"k":"v"}}"#).spawn().unwrap();
    assert_eq!(arrival.recv().unwrap(), Value::Null);
    client.kill().unwrap();
    client.wait().unwrap();
    release.send(()).unwrap();
    assert_eq!(arrival.recv().unwrap(), json!({"k": "v"}));
    assert_eq!(proxy.writes()[0].body, json!({"data": {"k": "v"}}));
}

#[test]
fn watches_stream_through_a_proxy() {
    let ns = Lab::shared().namespace("streams");
    let proxy = ns.proxy(|_| Verdict::Forward);
    let mut command =
        kubectl(&ns, proxy.kubeconfig(), "get configmaps --watch -o name --request-timeout 150s");
    let mut watcher = command.stdout(Stdio::piped()).spawn().unwrap();
    lab::eventually("kubectl watches", || proxy.requests().iter().any(lab::Request::is_watch));
    ns.create(config_map("news"));
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "configmap/news"));
    assert!(watcher.try_wait().unwrap().is_none(), "the line came only when the watch had ended");
    watcher.kill().unwrap();
    watcher.wait().unwrap();
}

#[test]
#[should_panic(expected = "from the rule")]
fn a_panic_in_a_rule_fails_the_test() {
    let ns = Lab::shared().namespace("panics");
    let proxy = ns.proxy(|_| panic!("from the rule"));
    run(&ns, proxy.kubeconfig(), "delete --raw /nothing");
}

#[test]
fn webhooks_act_at_once_in_their_namespace_only_and_until_dropped() {
    let (ns, other) = (Lab::shared().namespace("webhooks"), Lab::shared().namespace("webhooks"));
    let _mutating = ns.mutating_webhook("configmap", |review| {
        let mut object = review.object.clone();
        object["data"] = json!({"by": review.user});
        Admission::Replace(object)
    });
    assert_eq!(ns.create(config_map("a"))["data"]["by"], "admin");

    let validating =
        ns.validating_webhook("configmap", |review| Admission::Deny(format!("no {}", review.operation)));
    assert!(ns.try_create(config_map("b")).unwrap_err().message.ends_with("no CREATE"));
    assert_eq!(other.create(config_map("b"))["data"], Value::Null);
    drop(validating);
    ns.create(config_map("b"));
}
