//! The three jobs, by annotation.

use lab::{Driver, Lab, StatefulSet};

use super::*;

#[test]
fn a_size_grows_the_claims_and_the_template_and_touches_no_other_workload() {
    let ns = running("size", fragile_db(2, "standard"));
    StatefulSet::new("other").template("data", "1Gi", "standard").start(&ns);
    let (before, other) = (identities(&ns), ns.get("statefulset", "other"));
    let installation = Installation::new(&ns, "--allow=recover,rollback,restart,large");
    let proxy = ns.proxy(|_| lab::Verdict::Forward);
    let watcher = installation.start_via(proxy.kubeconfig());
    assert!(text(&watcher.log()[0], "/message").contains("it may grow the claims"), "{:?}", watcher.log());

    annotate(&ns, SIZE, "2Gi");

    await_status(&ns, "ok", "data=2Gi");
    assert_eq!((capacities(&ns), template(&ns, "db")), (vec!["2Gi".into(); 2], "2Gi".into()));
    assert_eq!(identities(&ns), before);
    assert_no_operation(&ns, &installation);
    assert_eq!(ns.get("statefulset", "other")["metadata"]["annotations"], other["metadata"]["annotations"]);
    assert!(!proxy.writes().iter().any(|write| write.path.contains("other")));
    assert_eq!(events(&ns, "ResizeFinished").len(), 2);
    watcher.await_metric(r#"kubectl_volume_operations_total{operation="resize",outcome="done"} 2"#);
    watcher.await_metric(r#"kubectl_volume_operation_duration_seconds_count{operation="resize"} 2"#);
    watcher.await_metric(r#"kubectl_volume_claims{state="ok"} 3"#);
    assert!(watcher.log().iter().all(|line| line["level"].is_string()), "every line is JSON");
}

#[test]
fn under_a_deployer_only_the_claims_grow_and_so_do_those_of_later_replicas() {
    let ns = Lab::shared().namespace("deployed");
    let mut manifest = db(1, "standard").manifest();
    manifest["metadata"]["annotations"] = json!({SIZE: "2Gi"});
    super::admission::apply(&ns, &manifest, &[]).exits(0);
    let uid_before = uid(&ns.await_ready("db")).to_owned();
    let _watcher = Installation::new(&ns, "").start();
    await_status(&ns, "ok", "data=2Gi");

    manifest["spec"]["replicas"] = json!(3);
    super::admission::apply(&ns, &manifest, &[]).exits(0);

    eventually("every claim has grown", || capacities(&ns) == ["2Gi"; 3]);
    await_status(&ns, "ok", "data=2Gi");
    assert_eq!((template(&ns, "db"), uid(&ns.get("statefulset", "db"))), ("1Gi".into(), &*uid_before));
}

#[test]
fn large_growth_needs_the_consent_of_both_the_workload_and_the_installer() {
    let ns = running("large", db(1, "standard"));
    annotate(&ns, SIZE, "50Gi");
    annotate(&ns, ALLOW, "large");
    let installation = Installation::new(&ns, "");
    let watcher = installation.start();

    await_status(&ns, "blocked", "more than 10 times");
    assert!(await_event(&ns, "NotPermitted").contains("lists large"));
    assert_eq!(request(&ns, "data-db-0"), "1Gi");

    drop(watcher);
    ns.kubectl(&["delete", "role,rolebinding,clusterrole,clusterrolebinding", &installation.name]);
    let _watcher = Installation::new(&ns, "--allow=large").start();
    await_status(&ns, "ok", "data=50Gi");
    assert_eq!(capacities(&ns), ["50Gi"]);
}

#[test]
fn a_blocker_that_goes_away_by_itself_is_looked_at_again() {
    let ns = running("quota", db(1, "standard"));
    let spec = json!({"hard": {"requests.storage": "1500Mi"}});
    ns.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disk"}, "spec": spec}),
    );
    ns.wait_for("resourcequota", "disk", "is counted", |quota| quota["status"]["used"].is_object());
    annotate(&ns, SIZE, "2Gi");
    let _watcher = Installation::new(&ns, "").start();
    await_status(&ns, "blocked", "resourcequota/disk");

    ns.delete("resourcequota", "disk");

    await_status(&ns, "ok", "data=2Gi");
    assert_eq!(events(&ns, "Quota").len(), 1);
}

#[test]
fn an_offline_driver_waits_for_consent_to_restart() {
    let ns = running("offline", db(1, "offline"));
    let pod = ns.pod("db-0").uid();
    annotate(&ns, SIZE, "2Gi");
    let installation = Installation::new(&ns, "--allow=restart");
    let _watcher = installation.start();
    await_status(&ns, "blocked", "only while its pod is stopped");
    assert_eq!(ns.pod("db-0").uid(), pod);

    annotate(&ns, ALLOW, "restart");

    await_status(&ns, "ok", "data=2Gi");
    assert_ne!(ns.pod("db-0").uid(), pod);
    assert_eq!(capacities(&ns), ["2Gi"]);
    assert_no_operation(&ns, &installation);
}

#[test]
fn a_size_that_fails_is_recovered_and_not_tried_again_even_after_a_restart() {
    let ns = Lab::shared().namespace("recover");
    db(2, &ns.class(Driver::Disk, &[("maxSize", "4Gi")])).start(&ns);
    let before = identities(&ns);
    annotate(&ns, ALLOW, "recover");
    annotate(&ns, SIZE, "8Gi");
    let installation = Installation::new(&ns, "--allow=recover");
    let watcher = installation.start();

    await_status(&ns, "blocked", "not tried again");
    assert_eq!(capacities(&ns), ["2Gi", "1Gi"]);
    drop(watcher);
    let claims = ns.history("pvc");
    let _watcher = installation.start();
    annotate(&ns, SIZE, "3Gi");

    await_status(&ns, "ok", "data=3Gi");
    assert_eq!(capacities(&ns), ["3Gi"; 2]);
    assert!(claims.versions().iter().all(|claim| claim["spec"]["resources"]["requests"]["storage"] != "8Gi"));
    assert_eq!((identities(&ns), events(&ns, "SizeFailed").len()), (before, 1));
}

#[test]
fn a_recovery_that_needs_a_rebind_is_left_to_a_person() {
    let ns = running("rebind", db(1, "stubborn"));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let_error_last(&ns, "data-db-0");
    let before = identities(&ns);
    annotate(&ns, ALLOW, "recover,restart");
    let _watcher = Installation::new(&ns, "--allow=recover,restart").start();

    let message = await_event(&ns, "NeedsPerson");

    assert_eq!((identities(&ns), request(&ns, "data-db-0")), (before, "1000Gi".into()));
    let line = message.split('`').nth(1).unwrap().strip_prefix("kubectl volume ").unwrap();
    volume(&ns, &format!("{line} --yes")).exits(0);
    assert_eq!(capacities(&ns), ["2Gi"]);
}

#[test]
fn a_stuck_pod_is_rolled_back_only_with_consent_and_after_the_grace_period() {
    let (ns, original) = stuck_db("rollback", lopsided_db());
    let installation = Installation::new(&ns, "--allow=rollback --grace=4s");
    let watcher = installation.start();
    assert!(await_event(&ns, "PodStuck").contains("`kubectl volume rollback pod/db-0 -n "));
    watcher.await_metric("kubectl_volume_stuck_pods 1");
    assert_eq!(uid(&volume_of(&ns, "data-db-0")), uid(&original));
    drop(watcher);

    annotate(&ns, ALLOW, "rollback");
    let sets = ns.history("statefulset");
    let watcher = installation.start();

    assert_eq!(ns.pod("db-0").await_ready()["spec"]["nodeName"], "node-b");
    watcher.await_metric(r#"kubectl_volume_operations_total{operation="rollback",outcome="done"} 1"#);
    watcher.await_metric("kubectl_volume_stuck_pods 0");
    assert_parked(&ns, &original);
    let mut states: Vec<_> =
        sets.versions().iter().filter_map(|set| status_of(set)["state"].as_str().map(String::from)).collect();
    states.dedup();
    assert_eq!(states[..2], ["waiting", "working"]);
}

#[test]
fn a_volume_that_is_only_probably_unused_is_left_to_a_person() {
    let ns = Lab::shared().namespace("handmade");
    ns.create(claim("data", "standard"));
    ns.create(claim("wal", "scarce"));
    let mut pod = bare_pod("app", mounting(&["data", "wal"]));
    pod["spec"]["affinity"] = lopsided_db().manifest()["spec"]["template"]["spec"]["affinity"].take();
    pod["metadata"]["annotations"] = json!({ALLOW: "rollback"});
    ns.create(pod);
    let original = await_stuck(&ns, "data", "wal");
    let _watcher = Installation::new(&ns, "--allow=rollback --grace=1s").start();

    assert!(await_event(&ns, "NeedsPerson").contains("`kubectl volume rollback pod/app -n "));

    ns.wait_for("pod", "app", "says so", |pod| status_of(pod)["state"] == "blocked");
    assert_on_volume(&ns, "data", &original);
}

#[test]
fn a_slow_workload_and_a_broken_one_hold_up_no_other() {
    let ns = running("slow", db(1, "standard"));
    for (set, size) in [("slow", "2Gi"), ("broken", "plenty")] {
        StatefulSet::new(set).template("data", "1Gi", "standard").start(&ns);
        ns.patch("statefulset", set, json!({"metadata": {"annotations": {SIZE: size}}}));
    }
    let _stall = ns.disk("data-slow-0").stall();
    let _watcher = Installation::new(&ns, "").start();
    eventually("the slow one has begun", || request(&ns, "data-slow-0") == "2Gi");

    annotate(&ns, SIZE, "2Gi");

    await_status(&ns, "ok", "data=2Gi");
    assert_eq!(capacity(&ns, "data-slow-0"), "1Gi");
    assert!(await_event(&ns, "BadAnnotation").contains("\"plenty\" is not a size"));
}

#[test]
fn attempts_are_capped_across_restarts() {
    let ns = running("capped", db(1, "standard"));
    let webhook = ns.validating_webhook("pvc", |review| {
        if review.dry_run { lab::Admission::Allow } else { lab::Admission::Deny("not today".into()) }
    });
    annotate(&ns, SIZE, "2Gi");
    let installation = Installation::new(&ns, "");

    // A restart forgets the pause between attempts, and not their count.
    for attempt in 1..=3 {
        let mut watcher = installation.start();
        eventually("it has failed", || events(&ns, "ResizeFailed").len() >= attempt);
        watcher.process().signal("TERM");
        assert_eq!(watcher.exit_code(), Some(0));
    }
    let _watcher = installation.start();

    await_status(&ns, "blocked", "After 3 attempts");
    assert_eq!(events(&ns, "ResizeStarted").len(), 3);

    drop(webhook);
    annotate(&ns, STATUS, Value::Null);
    await_status(&ns, "ok", "data=2Gi");
}

#[test]
fn under_argo_or_an_unknown_operator_the_claims_grow_all_the_same() {
    let ns = Lab::shared().namespace("managed");
    let marks = [
        ("argo", "annotations", "argocd.argoproj.io/tracking-id", "shop:apps/StatefulSet:shop/argo"),
        ("operated", "labels", "app.kubernetes.io/managed-by", "some-operator"),
    ];
    for (set, place, key, value) in marks {
        StatefulSet::new(set).template("data", "1Gi", "standard").start(&ns);
        ns.patch("statefulset", set, json!({"metadata": {place: {key: value}}}));
        ns.patch("statefulset", set, json!({"metadata": {"annotations": {SIZE: "2Gi"}}}));
    }
    let _watcher = Installation::new(&ns, "").start();

    for (set, ..) in marks {
        ns.wait_for("statefulset", set, "is ok", |set| status_of(set)["state"] == "ok");
        assert_eq!([capacity(&ns, &format!("data-{set}-0")), template(&ns, set)], ["2Gi", "1Gi"]);
    }
}

#[test]
fn a_claim_that_flux_would_replace_by_force_is_not_grown() {
    let ns = running("force", db(1, "standard"));
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/force": "enabled"});
    assert_force_blocks_growth(&ns, &labels);
}

#[test]
fn an_error_that_passes_is_waited_out_and_flux_would_keep_the_status() {
    let ns = Lab::shared().namespace("passing");
    db(1, &ns.class(Driver::Cloud, &[("failureSeconds", "6")])).start(&ns);
    annotate(&ns, ALLOW, "recover");
    annotate(&ns, SIZE, "5Gi");
    let claims = ns.history("pvc");
    let _watcher = Installation::new(&ns, "--allow=recover").start();

    await_status(&ns, "ok", "data=5Gi");

    assert_eq!(capacities(&ns), ["5Gi"]);
    assert!(claims.versions().iter().all(|claim| claim["spec"]["resources"]["requests"]["storage"] != "2Gi"));
    let set = ns.get("statefulset", "db");
    let entries = set["metadata"]["managedFields"].as_array().unwrap().iter();
    let owners: Vec<_> = entries
        .filter(|entry| entry.to_string().contains("kubectl-volume.io/status"))
        .map(|entry| &entry["manager"])
        .collect();
    assert!(owners.iter().all(|owner| !owner.as_str().unwrap().starts_with("kubectl")), "{owners:?}");
}

#[test]
fn the_size_annotation_works_on_a_claim_and_is_reported_on_a_pod() {
    let ns = running("claim-size", db(2, "standard"));
    ns.create(claim("uploads", "standard"));
    ns.create(bare_pod("web", mounting(&["uploads"])));
    let _watcher = Installation::new(&ns, "").start();

    for (kind, name) in [("pvc", "uploads"), ("pvc", "data-db-1"), ("pod", "db-0")] {
        ns.patch(kind, name, json!({"metadata": {"annotations": {SIZE: "2Gi"}}}));
    }

    lab::eventually("both claims have grown", || {
        capacity(&ns, "uploads") == "2Gi" && capacities(&ns) == ["1Gi", "2Gi"]
    });
    assert!(await_event(&ns, "BadAnnotation").contains("no meaning on a pod"));
}
