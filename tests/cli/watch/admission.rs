//! A new size in a manifest.

use lab::{Driver, Lab};

use super::*;

pub fn manifest(class: &str, size: &str) -> Value {
    let mut manifest = db(2, class).manifest();
    manifest["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = size.into();
    manifest
}

pub fn apply(ns: &Namespace, manifest: &Value, flags: &[&str]) -> Output {
    let file = ns.home().join("set.json");
    std::fs::write(&file, manifest.to_string()).unwrap();
    let mut kubectl = ns.command(ns.lab().kubectl_path());
    kubectl.args(["apply", "--validate=false", "-f"]).arg(file).args(flags).output().unwrap().into()
}

/// `db` must exist.
pub fn admitting(ns: &Namespace, flags: &str) -> (Watcher, Installation) {
    ns.await_ready("db");
    let installation = Installation::new(ns, &format!("--admission {flags}"));
    let watcher = installation.start();
    installation.admit(&watcher);
    (watcher, installation)
}

/// The wish has been met, and no trace of it is left.
#[track_caller]
pub fn await_settled(ns: &Namespace, size: &str) {
    ns.wait_for("statefulset", "db", &format!("has settled at {size}"), |set| {
        let is_clean = !set["metadata"]["annotations"].to_string().contains("kubectl-volume.io");
        is_clean && set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] == size
    });
}

fn applying_resizes(flags: &[&str]) {
    let ns = Lab::shared().namespace("apply");
    let deploy = |size| apply(&ns, &manifest("standard", size), flags).exits(0);
    deploy("1Gi");
    let _running = admitting(&ns, "--settle=1s");
    let before = identities(&ns);

    deploy("2Gi").says("the resize of \"data\" from 1Gi to 2Gi has begun");

    await_settled(&ns, "2Gi");
    assert_resized(&ns, "db", "2Gi");
    assert_eq!((deploy("2Gi").stderr, identities(&ns)), (String::new(), before));

    deploy("1Gi").says("volumes cannot shrink, so \"data\" stays at 2Gi");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn kubectl_apply_resizes() {
    applying_resizes(&[]);
}

#[test]
fn server_side_apply_resizes() {
    applying_resizes(&["--server-side"]);
}

#[test]
fn a_blocker_rejects_the_update_and_a_dry_run_or_another_change_is_as_without_it() {
    let ns = Lab::shared().namespace("reject");
    apply(&ns, &manifest("standard", "1Gi"), &[]).exits(0);
    let (watcher, _installation) = admitting(&ns, "--allow=large");
    let refused = |manifest: &Value| apply(&ns, manifest, &[]).exits(1);

    refused(&manifest("standard", "50Gi")).says("more than 10 times").says("kubectl-volume.io/allow=large");
    refused(&manifest("rounding", "2Gi")).says("updates to statefulset spec");
    let mut meant = manifest("standard", "50Gi");
    meant["metadata"]["annotations"] = json!({ALLOW: "large"});
    apply(&ns, &meant, &["--dry-run=server"]).exits(0).says("has begun");
    let spec = json!({"hard": {"requests.storage": "3Gi"}});
    ns.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disk"}, "spec": spec}),
    );
    ns.wait_for("resourcequota", "disk", "is counted", |quota| quota["status"]["used"].is_object());
    refused(&manifest("standard", "2Gi")).says("resourcequota/disk");
    watcher.await_metric(r#"kubectl_volume_admission_reviews_total{verdict="rejected"} 2"#);
    assert_resized(&ns, "db", "1Gi");

    let label = |value: Value| {
        ns.patch(
            "namespace",
            ns.name(),
            json!({"metadata": {"labels": {"kubectl-volume.io/admission": value}}}),
        )
    };
    let is_admitted = || apply(&ns, &manifest("standard", "1100Mi"), &["--dry-run=server"]).code == Some(0);
    label(Value::Null);
    eventually("an unlabelled namespace gets the server's refusal", || !is_admitted());
    label("enabled".into());
    eventually("a labelled one does not", is_admitted);
    drop(watcher);
    refused(&manifest("standard", "1100Mi")).says("updates to statefulset spec");
}

#[test]
fn the_command_line_and_an_operator_still_get_the_servers_refusal() {
    let ns = running("own", db(1, "standard"));
    let _running = admitting(&ns, "");
    volume(&ns, "resize db 2Gi -y").exits(0).says("while its pods keep running");
    assert_resized(&ns, "db", "2Gi");

    ns.patch(
        "statefulset",
        "db",
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "db-operator"}}}),
    );
    let templates = manifest("standard", "3Gi")["spec"]["volumeClaimTemplates"].take();
    let refusal =
        ns.try_patch("statefulset", "db", json!({"spec": {"volumeClaimTemplates": templates}})).unwrap_err();
    assert!(refusal.message.contains("updates to statefulset spec"), "{refusal:?}");
}

#[test]
fn going_back_calls_off_a_pending_wish_but_a_restart_does_not() {
    for flags in [&[][..], &["--server-side"]] {
        let ns = Lab::shared().namespace("back");
        let deploy = |size| apply(&ns, &manifest("standard", size), flags).exits(0);
        deploy("1Gi");
        let (watcher, _installation) = admitting(&ns, "--settle=1h");
        deploy("2Gi");
        await_status(&ns, "waiting", "once the deploy has settled");
        apply(&ns, &manifest("standard", "1Gi"), &[flags, &["--dry-run=server"]].concat()).exits(0);

        ns.kubectl(&["rollout", "restart", "sts/db"]);
        assert_eq!(ns.get("statefulset", "db")["metadata"]["annotations"][WISH], "data=2Gi");
        deploy("2Gi").says("has not finished");
        deploy("1Gi").says("is cancelled");

        await_settled(&ns, "1Gi");
        assert_eq!(capacities(&ns), ["2Gi"; 2]);
        let log = watcher.log();
        assert!(log.iter().all(|line| line["dry_run"] != true), "{log:#?}");
    }
}

#[test]
fn lowering_a_size_that_failed_recovers_without_any_annotation() {
    let ns = Lab::shared().namespace("lower");
    let class = ns.class(Driver::Disk, &[("maxSize", "4Gi")]);
    let deploy = |size| apply(&ns, &manifest(&class, size), &[]).exits(0);
    deploy("1Gi");
    let _running = admitting(&ns, "--settle=0");
    let before = identities(&ns);
    deploy("8Gi");
    await_status(&ns, "blocked", "above the maximum");

    deploy("3Gi").says("3Gi starts its recovery");

    await_settled(&ns, "3Gi");
    assert_resized(&ns, "db", "3Gi");
    assert_eq!(identities(&ns), before);
}

#[test]
fn a_gitops_tool_need_not_be_paused_since_its_source_has_the_size() {
    let ns = Lab::shared().namespace("gitops");
    let deploy = |size| {
        let mut manifest = manifest("standard", size);
        manifest["metadata"]["annotations"] =
            json!({"argocd.argoproj.io/tracking-id": "shop:apps/StatefulSet:shop/db"});
        apply(&ns, &manifest, &["--server-side", "--field-manager=argocd-controller"]).exits(0)
    };
    deploy("1Gi");
    let _running = admitting(&ns, "--settle=0");

    let diff = ["--server-side", "--field-manager=argocd-controller", "--dry-run=server"];
    apply(&ns, &manifest("standard", "2Gi"), &diff).exits(0).says("IncludeMutationWebhook=true");
    apply(&ns, &manifest("standard", "50Gi"), &diff).exits(1).says("(Forbidden)");
    deploy("2Gi").says("has begun");

    await_settled(&ns, "2Gi");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_caller_that_does_not_know_the_sets_uid_learns_nothing() {
    let ns = running("stranger", db(2, "standard"));
    let watcher = Installation::new(&ns, "--admission").start();
    let ask = |uid: &str| {
        let [old, new] = ["1Gi", "50Gi"].map(|size| {
            let mut set = manifest("standard", size);
            set["metadata"]["uid"] = json!(uid);
            set
        });
        let request = json!({"operation": "UPDATE", "kind": {"kind": "StatefulSet"}, "namespace": ns.name(), "oldObject": old, "object": new});
        let file = ns.home().join("review.json");
        std::fs::write(&file, json!({"request": request}).to_string()).unwrap();
        let server = format!("--server=https://127.0.0.1:{}", watcher.port("--admission-port").unwrap());
        ns.kubectl(&[
            "create",
            "--raw=/mutate",
            "-f",
            file.to_str().unwrap(),
            &server,
            "--insecure-skip-tls-verify",
            "--token=none",
        ])
    };

    assert!(ask(uid(&ns.get("statefulset", "db"))).contains("the present 1Gi"));
    assert!(!ask("a-guess").contains("Gi"));
}
