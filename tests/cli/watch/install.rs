//! The printed manifests. `scenarios/watch` runs them as pods.

use std::collections::BTreeSet;
use std::process::Command;

use lab::{Admission, Lab, StatefulSet, Verdict};

use super::*;

const EVERYTHING: &str = "--admission --allow=recover,rollback,restart,large";

/// Without a cluster or a kubeconfig.
fn print(flags: &str) -> Output {
    let mut command = Command::new(BINARY);
    command
        .env_clear()
        .args(shlex::split(flags).unwrap())
        .args(["--print-manifests", "--image=example.test/volume:1"]);
    Output::from(command.output().unwrap()).exits(0)
}

fn printed(flags: &str) -> String {
    print(flags).stdout
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A line for each verb on each resource.
fn rights(flags: &str) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for role in documents(&printed(&format!("watch --home=home {flags}"))) {
        let place = role["metadata"]["namespace"].as_str().unwrap_or("cluster");
        for rule in items(&role["rules"]) {
            let only = rule["resourceNames"][0].as_str().map_or("", |_| "/own");
            let resource = text(rule, "/resources/0");
            rights.extend(
                items(&rule["verbs"]).map(|verb| format!("{place}: {} {resource}{only}", text(verb, ""))),
            );
        }
    }
    rights
}

#[test]
fn the_manifests_for_one_namespace() {
    insta::assert_snapshot!(printed("watch -n shop --admission"));
}

#[test]
fn each_flag_adds_just_its_own_rights() {
    let plain = rights("-n shop");
    let added = |flag| Vec::from_iter(rights(&format!("-n shop {flag}")).difference(&plain).cloned());
    assert_eq!(added("--allow=large"), [""; 0]);
    assert_eq!(added("--allow=autogrow"), ["cluster: get nodes/proxy", "shop: get pods/log"]);
    assert_eq!(added("--allow=autogrow --prometheus=http://prometheus:9090"), ["shop: get pods/log"]);
    assert_eq!(added("--allow=recover"), ["default: create events", "shop: watch resourcequotas"]);
    assert_eq!(
        added("--allow=restart"),
        [
            "cluster: list persistentvolumes",
            "cluster: list volumeattachments",
            "cluster: watch persistentvolumes",
            "cluster: watch volumeattachments",
            "shop: create pods/eviction",
        ]
    );
    assert_eq!(
        added("--allow=rollback"),
        [
            "cluster: list csinodes",
            "cluster: list persistentvolumes",
            "cluster: list storageclasses",
            "cluster: list volumeattachments",
            "cluster: patch persistentvolumes",
            "cluster: watch nodes",
            "cluster: watch persistentvolumes",
            "cluster: watch volumeattachments",
            "shop: create persistentvolumeclaims",
            "shop: delete persistentvolumeclaims",
        ]
    );

    let mut dry = rights("-n shop --dry-run --allow=recover,rollback,restart");
    dry.retain(|right| ![": get ", ": list ", ": watch "].iter().any(|verb| right.contains(verb)));
    assert_eq!(Vec::from_iter(dry), ["shop: create events"]);

    let widened = rights(&format!("-n shop {EVERYTHING}"))
        .into_iter()
        .map(|it| it.replace("shop:", "cluster:").replace("default:", "cluster:"));
    assert_eq!(rights(&format!("-A {EVERYTHING}")), widened.collect());
}

#[test]
fn a_dry_run_has_the_rights_to_plan_a_rollback() {
    let (ns, _) = stuck_db("dry-rollback", lopsided_db());
    annotate(&ns, ALLOW, "rollback");

    let _watcher = Installation::new(&ns, "--dry-run --allow=rollback --grace=1s").start();

    assert!(await_event(&ns, "DryRun").contains("`kubectl volume rollback "));
}

#[test]
fn printing_warns_of_a_home_that_is_watched() {
    for flags in ["-n shop --home=shop", "-A --home=shop"] {
        let output = print(&format!("watch {flags}")).says("--home shop is").says("can forge journals");
        assert!(!output.stdout.contains("forge"));
    }
    for flags in
        ["-n shop", "-n shop --home=ops", "-A", "-A --home=kubectl-volume", "-A --home=ops --dry-run"]
    {
        assert_eq!(print(&format!("watch {flags}")).stderr, "", "{flags}");
    }
}

#[test]
fn starting_warns_of_a_home_that_is_watched() {
    let ns = Lab::shared().namespace("watched-home");
    // Without rights it ends by itself, just after its first lines.
    volume_via(&ns, ns.user(&[]).kubeconfig(), &format!("watch --home={} --port=0", ns.name()))
        .exits(1)
        .says(&format!("--home {} is the namespace that is watched", ns.name()));
}

#[test]
fn the_pods_arguments_mean_what_the_installers_did() {
    let unusual = "--grace=90s --settle=1h --lease-seconds=7 --port=81 --admission-port=444";
    for flags in ["-A --dry-run", "-n shop", &format!("-n shop {EVERYTHING} {unusual}")] {
        let first = printed(&format!("watch --home=ops {flags}"));
        let deployment = documents(&first).pop().unwrap();
        let arguments = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
        let line = shlex::try_join(arguments.map(|word| text(word, ""))).unwrap();

        assert_eq!(printed(&line.replace("$(POD_IP)", "127.0.0.1")), first);
        let durations = ["--grace=1m 30s", "--settle=1h", "--lease-seconds=7"];
        assert_eq!(durations.map(|word| line.contains(word)), [flags.contains(unusual); 3]);
    }
}

#[test]
fn its_pods_are_admitted_to_a_restricted_namespace() {
    let ns = Lab::shared().namespace("restricted");
    let manifests = Manifests::print(&ns, lab::IMAGE, EVERYTHING);

    manifests.pipe_to("apply");

    let home = &manifests.home;
    eventually("both pods exist", || home.list("pods").len() == 2);
    let careless = home.try_create(bare_pod("careless", mounting(&[]))).unwrap_err();
    assert!(careless.message.contains("violates PodSecurity \"restricted"), "{careless}");
}

#[test]
fn removing_it_leaves_a_home_that_the_user_chose() {
    let ns = Lab::shared().namespace("own-home");
    let manifests = Manifests::print(&ns, lab::IMAGE, &format!("--home={} {EVERYTHING}", ns.name()));
    manifests.pipe_to("create");

    manifests.pipe_to("delete");

    assert_eq!(piped(&ns, "get --ignore-not-found", &manifests.yaml).exits(0).stdout, "");
    assert_eq!(ns.get("namespace", ns.name())["status"]["phase"], "Active");
}

/// The lab's webhook takes the conditions, and fails closed, so an error in one shows.
fn calls_the_webhook_only_when_needed(lab: &Lab) {
    let ns = lab.namespace("conditions");
    db(0, "standard").create(&ns);
    StatefulSet::new("bare").replicas(0).create(&ns);
    let hook = ns.mutating_webhook("statefulset", |review| {
        if review.dry_run { Admission::Deny("called".into()) } else { Admission::Allow }
    });
    let ours = documents(&printed("watch -A --admission")).into_iter().find(|it| it["webhooks"].is_array());
    let conditions = &ours.unwrap()["webhooks"][0]["matchConditions"];
    let patch = json!([{"op": "add", "path": "/webhooks/1/matchConditions", "value": conditions}]);
    ns.patch("mutatingwebhookconfiguration", hook.name(), patch);
    let is_called = |set: &str, options: &str, patch: &Value| {
        let path = format!("{}?dryRun=All{options}", ns.path("statefulset", set));
        let refusal = ns.request("PATCH", &path, Some(patch.clone())).err().map(|error| error.message);
        assert!(
            refusal.iter().all(|why| why.ends_with("called") || why.contains("updates to statefulset spec")),
            "{refusal:?}"
        );
        refusal.is_some_and(|why| why.ends_with("called"))
    };
    let scale = json!({"spec": {"replicas": 1}});
    let templates = |list: &Value| json!({"spec": {"volumeClaimTemplates": list}});
    let larger = StatefulSet::new("db").template("data", "2Gi", "standard").manifest();
    let grow = templates(&larger["spec"]["volumeClaimTemplates"]);
    eventually("the conditions are in effect", || !is_called("db", "", &scale));

    assert!(is_called("db", "", &grow));
    assert!(is_called("db", "&fieldManager=helm", &grow));
    assert!(!is_called("db", "&fieldManager=kubectl-volume", &grow));
    assert!(!is_called("db", "&fieldManager=volume-plugin", &grow));
    assert!(is_called("db", "", &templates(&Value::Null)));
    assert!(is_called("bare", "", &grow));
    assert!(!is_called("bare", "", &scale));
    annotate(&ns, SIZE, "2Gi");
    assert!(!is_called("db", "", &scale));
    annotate(&ns, WISH, "data=2Gi");
    assert!(is_called("db", "", &scale));
    assert!(!is_called("db", "&fieldManager=kubectl-volume", &scale));
}

#[test]
fn the_server_calls_the_webhook_only_when_needed() {
    calls_the_webhook_only_when_needed(Lab::shared());
}

#[test]
fn the_oldest_server_calls_the_webhook_only_when_needed() {
    calls_the_webhook_only_when_needed(Lab::legacy());
}

#[test]
fn its_rights_for_all_namespaces_are_enough_for_each_job() {
    let lab = Lab::start(lab::Version::CURRENT).unwrap();
    let [offline, failed, stuck] = ["offline", "failed", "stuck"].map(|hint| lab.namespace(hint));
    lopsided_db().create(&stuck);
    fragile_db(1, "offline").start(&offline);
    db(1, "standard").start(&failed);
    fail_expansion(&failed, "data-db-0", "1000Gi");
    let volume = await_stuck(&stuck, "data-db-0", "wal-db-0");
    for (ns, allowance) in [(&offline, "restart"), (&failed, "recover"), (&stuck, "rollback")] {
        annotate(ns, ALLOW, allowance);
    }
    annotate(&offline, SIZE, "2Gi");
    let elsewhere = lab.namespace("elsewhere");
    let proxy = elsewhere.proxy(|_| Verdict::Forward);

    let installation = Installation::new(&elsewhere, "-A --allow=recover,rollback,restart --grace=1s");
    let _watcher = installation.start_via(proxy.kubeconfig());

    assert_eq!(stuck.pod("db-0").await_ready()["spec"]["nodeName"], "node-b");
    eventually("the claim has recovered", || capacity(&failed, "data-db-0") == "2Gi");
    offline.wait_for("statefulset", "db", "has the new size", |set| {
        text(set, "/spec/volumeClaimTemplates/0/spec/resources/requests/storage") == "2Gi"
    });
    eventually("every run has ended", || ![&offline, &failed, &stuck].into_iter().any(has_journal));
    assert_parked(&stuck, &volume);
    let refused = proxy.requests().into_iter().filter(|request| request.status == Some(403));
    assert_eq!(Vec::from_iter(refused.map(|request| request.to_string())), [""; 0]);
}

#[test]
fn its_rights_let_it_see_that_a_kustomization_elsewhere_forces() {
    let (ns, flux) = (running("forced", db(1, "standard")), Lab::shared().namespace("flux"));
    let kind = ["kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization"];
    crate::fit::managers::custom(&flux, kind, "apps", json!({"force": true}));
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": flux.name()});
    assert_force_blocks_growth(&ns, &labels);
}
