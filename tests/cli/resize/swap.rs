//! Each way in which re-creating a StatefulSet is known to lose claims, restart pods or leave traces.

use std::fs;

use lab::{Admission, Lab, Namespace, Verdict, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// Everything about the set that a swap must not change. The status's manager is the controller's.
fn essence(ns: &Namespace) -> Value {
    let mut set = ns.get("statefulset", "db");
    set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"].take();
    let meta = &set["metadata"];
    let managers =
        meta["managedFields"].as_array().unwrap().iter().filter(|entry| entry["subresource"] != "status");
    json!({
        "spec": set["spec"],
        "labels": meta["labels"],
        "annotations": meta["annotations"],
        "managedFields": managers.collect::<Vec<_>>(),
        "current": set["status"]["currentRevision"],
        "update": set["status"]["updateRevision"],
        "revisions": ns.list("controllerrevisions").iter().map(uid).collect::<Vec<_>>(),
        "identities": identities(ns),
    })
}

#[track_caller]
fn resize_changes_nothing_else(ns: &Namespace, size: &str) -> Output {
    let before = essence(ns);
    let output = volume(ns, &format!("resize db {size} -y")).exits(0);
    assert_eq!(essence(ns), before);
    assert_eq!(template(ns, "db"), size);
    assert_tidy(ns);
    output
}

fn await_owned(ns: &Namespace, claim: &str) {
    let set = ns.get("statefulset", "db");
    ns.wait_for("pvc", claim, "is owned by the set", |claim| owner_uids(claim) == [uid(&set)]);
}

fn roll_out(ns: &Namespace, strategy: Value, container: Value) {
    let mut containers = ns.get("statefulset", "db")["spec"]["template"]["spec"]["containers"].take();
    containers[0].as_object_mut().unwrap().extend(container.as_object().unwrap().clone());
    ns.patch(
        "statefulset",
        "db",
        json!({"spec": {"updateStrategy": strategy, "template": {"spec": {"containers": containers}}}}),
    );
    ns.wait_for("statefulset", "db", "has a new revision", |set| set["status"]["observedGeneration"] == 2);
}

fn canary() -> Value {
    json!({"env": [{"name": "CANARY", "value": "1"}]})
}

fn is_canary(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["env"].is_array()
}

#[test]
fn a_retention_policy_that_was_just_set_to_delete_loses_no_claim() {
    let ns = running("just-delete", db(3, "standard"));
    volume(&ns, "resize db 2Gi --claims-only -y").exits(0);
    let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    ns.patch("statefulset", "db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}));

    resize_changes_nothing_else(&ns, "2Gi").says("set to Retain meanwhile");

    await_owned(&ns, "data-db-2");
}

#[test]
fn swaps_in_quick_succession_lose_no_pod_and_no_claim() {
    for set in [fragile_db(3, "standard"), db(3, "standard")] {
        let labelled = |set: &mut Value| {
            set["metadata"] = json!({"name": "db", "labels": {"a": "b"}, "annotations": {"c": "d"}})
        };
        let ns = running("succession", set.tweak(labelled));
        volume(&ns, "resize db 9Gi --claims-only -y").exits(0);
        for size in ["2Gi", "3Gi", "4Gi", "5Gi"] {
            resize_changes_nothing_else(&ns, size);
        }
    }
}

#[test]
fn no_claim_has_an_owner_when_the_set_is_deleted_even_behind_an_unready_pod() {
    let ordered = |set: &mut Value| set["spec"]["podManagementPolicy"] = "OrderedReady".into();
    let ns = running("unready", fragile_db(2, "standard").switchable_readiness().tweak(ordered));
    await_owned(&ns, "data-db-1");
    ns.pod("db-0").set_ready(false);
    let (before, lab) = (essence(&ns), ns.clone());

    let (output, _) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        if deletes_set(request) {
            assert!(lab.list("pvc").iter().all(|claim| owner_uids(claim).is_empty()));
        }
        Verdict::Forward
    });

    output.exits(0);
    assert_eq!(essence(&ns), before);
    assert_resized(&ns, "db", "2Gi");
    await_owned(&ns, "data-db-1");
}

#[test]
fn a_writer_that_re_creates_the_set_in_the_gap_is_not_fought() {
    let ns = running("rival", fragile_db(2, "standard"));
    let (before, lab) = (identities(&ns), ns.clone());

    let (output, requests) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        if creates_set(request) {
            fragile_db(2, "standard").create(&lab);
        }
        Verdict::Forward
    });

    output.exits(1).says("Something else re-created statefulset/db without the new size");
    assert_eq!(
        requests.iter().filter(|request| deletes_set(request) && request.status == Some(200)).count(),
        1
    );
    await_owned(&ns, "data-db-1");
    assert_eq!(identities(&ns), before);
    assert_tidy(&ns);
}

#[test]
fn a_scale_up_just_before_the_delete_is_not_undone() {
    let ns = running("stale", db(2, "standard"));
    scale(&ns, "db", 1);
    let policy = json!({"whenDeleted": "Retain", "whenScaled": "Delete"});
    ns.patch("statefulset", "db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}}));
    let (claim, lab, first) = (ns.get("pvc", "data-db-1"), ns.clone(), FirstTime::default());

    let (output, requests) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        if deletes_set(request) && first.is_now() {
            scale(&lab, "db", 2);
        }
        Verdict::Forward
    });

    output.exits(0);
    assert_eq!(requests.iter().find(|request| deletes_set(request)).unwrap().status, Some(409));
    assert_eq!(ns.get("statefulset", "db")["spec"]["replicas"], 2);
    assert_eq!(identities(&ns)["data-db-1"], uid(&claim));
}

#[test]
fn a_pod_below_the_partition_still_comes_back_on_the_old_template() {
    let ns = running("partition", db(2, "standard"));
    roll_out(&ns, json!({"rollingUpdate": {"partition": 1}}), canary());
    ns.wait_for("pod", "db-1", "is the canary", is_canary);
    ns.await_ready("db");

    resize_changes_nothing_else(&ns, "2Gi").says("rollout stays where it is");

    let old = ns.pod("db-0").uid();
    ns.delete("pod", "db-0");
    assert!(!is_canary(&ns.wait_for("pod", "db-0", "is replaced", |pod| uid(pod) != old)));
}

#[test]
fn a_paused_rollout_stays_paused() {
    let ns = running("paused", db(2, "standard"));
    roll_out(&ns, json!({"type": "OnDelete", "rollingUpdate": null}), canary());
    resize_changes_nothing_else(&ns, "2Gi");
}

#[test]
fn a_stuck_rollout_is_kept_exactly() {
    let ns = running("stuck", db(2, "standard"));
    roll_out(
        &ns,
        json!({}),
        json!({"env": canary()["env"], "readinessProbe": {"exec": {"command": ["false"]}}}),
    );
    ns.wait_for("pod", "db-1", "is the canary", is_canary);
    resize_changes_nothing_else(&ns, "2Gi").says("waiting for the rollout");
}

#[test]
fn a_moving_rollout_is_waited_for() {
    let ns = running("rolling", db(3, "standard").tweak(|set| set["spec"]["minReadySeconds"] = 2.into()));
    volume(&ns, "resize db 2Gi --claims-only -y").exits(0);
    roll_out(&ns, json!({}), canary());
    let lab = ns.clone();

    let (output, _) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        if deletes_set(request) {
            assert_eq!(lab.list("pods").iter().filter(|pod| is_canary(pod)).count(), 3);
        }
        Verdict::Forward
    });

    output.exits(0);
    assert_eq!(template(&ns, "db"), "2Gi");
}

#[test]
fn replicas_that_a_moving_scale_up_creates_are_grown_too() {
    let slow = |set: &mut Value| {
        set["spec"]["podManagementPolicy"] = "OrderedReady".into();
        set["spec"]["minReadySeconds"] = 2.into();
    };
    let ns = running("scaling", db(1, "standard").tweak(slow));
    ns.patch("statefulset", "db", json!({"spec": {"replicas": 3}}));

    volume(&ns, "resize db 2Gi -y").exits(0);

    ns.await_ready("db");
    volume(&ns, "resize db -y").exits(0);
    assert_resized(&ns, "db", "2Gi");
}

fn inject_on_create(ns: &Namespace, also_in_dry_runs: bool) -> lab::Webhook {
    ns.mutating_webhook("statefulsets", move |review| {
        if review.operation != "CREATE" || (review.dry_run && !also_in_dry_runs) {
            return Admission::Allow;
        }
        let mut set = review.object.clone();
        set["spec"]["template"]["spec"]["containers"][0]["env"] = canary()["env"].take();
        Admission::Replace(set)
    })
}

#[test]
fn a_webhook_that_mutates_on_create_is_found_beforehand() {
    let ns = running("mutated", db(1, "standard"));
    let _webhook = inject_on_create(&ns, true);

    let (output, writes) = recorded(&ns, "resize db 2Gi -y");

    let output = output.exits(3).says("spec.template.spec.containers[0].env");
    assert!(writes.is_empty(), "{writes:?}");
    volume(&ns, &format!("{} -y", output.suggestion("resize"))).exits(0);
    assert_eq!([capacity(&ns, "data-db-0"), template(&ns, "db")], ["2Gi", "1Gi"]);
}

#[test]
fn a_mutation_that_no_dry_run_shows_restarts_no_pod_either() {
    let ns = running("hidden", db(2, "standard"));
    let _webhook = inject_on_create(&ns, false);
    let before = essence(&ns);

    volume(&ns, "resize db 2Gi -y").exits(0);

    ns.await_ready("db");
    let after = essence(&ns);
    assert_eq!([&after["spec"], &after["identities"]], [&before["spec"], &before["identities"]]);
}

#[test]
fn a_webhook_that_accepts_the_update_but_keeps_the_size_does_not_pass_for_in_place() {
    let ns = running("reverting", db(1, "standard"));
    let _webhook = ns.mutating_webhook("statefulsets", |review| {
        if review.operation != "UPDATE" {
            return Admission::Allow;
        }
        let mut set = review.object.clone();
        set["spec"]["volumeClaimTemplates"] = review.old_object["spec"]["volumeClaimTemplates"].clone();
        Admission::Replace(set)
    });
    resize_changes_nothing_else(&ns, "2Gi").says("will be deleted and re-created");
}

#[test]
fn a_server_whose_dry_run_takes_the_new_template_is_never_asked_to_delete_the_set() {
    let ns = running("in-place", db(1, "standard"));
    let live = ns.get("statefulset", "db");

    // No released server allows this, so the proxy answers the dry run, and the real update is refused.
    let (output, requests) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        let templates = &request.body["spec"]["volumeClaimTemplates"];
        let mut updated = live.clone();
        updated["spec"]["volumeClaimTemplates"] = templates.clone();
        let is_probe = request.is_dry_run() && request.method == "PATCH" && templates.is_array();
        if is_probe { Verdict::Answer(200, updated) } else { Verdict::Forward }
    });

    output.exits(1).says("is updated in place");
    assert!(requests.iter().any(|request| patches_set(request) && request.status == Some(422)));
    assert!(!requests.iter().any(deletes_set));
    assert_tidy(&ns);
}

#[test]
fn the_next_deploy_with_the_new_size_is_clean_and_still_removes_fields() {
    for deployer in ["helm3", "helm4", "server-side"] {
        let ns = Lab::shared().namespace(deployer);
        let chart = ns.home().join("chart");
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: db, version: 1.0.0}").unwrap();
        let deploy = |size: &str, labels: Value| {
            let mut set = fragile_db(1, "standard").manifest();
            set["metadata"]["labels"] = labels;
            set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = size.into();
            let file = chart.join("templates/db.yaml");
            fs::write(&file, format!("{set:#}")).unwrap();
            match deployer.strip_prefix("helm") {
                None => drop(ns.kubectl(&["apply", "--server-side", "-f", file.to_str().unwrap()])),
                Some(major) => {
                    let helm = ns
                        .helm(major.parse().unwrap())
                        .args(["upgrade", "--install", "db"])
                        .arg(&chart)
                        .output();
                    Output::from(helm.unwrap()).exits(0);
                }
            }
            ns.await_ready("db")
        };
        deploy("1Gi", json!({"kept": "yes", "dropped": "soon"}));
        let before = identities(&ns);

        resize_changes_nothing_else(&ns, "2Gi");

        let labels = deploy("2Gi", json!({"kept": "yes"}))["metadata"]["labels"].take();
        assert!(labels["kept"] == "yes" && labels["dropped"].is_null(), "{deployer}: {labels}");
        assert_eq!(identities(&ns), before, "{deployer}");
    }
}

#[test]
fn what_the_old_set_owned_belongs_to_the_new_one() {
    let ns = running("owned", db(2, "standard").retention(lab::Retention::Delete, lab::Retention::Retain));
    await_owned(&ns, "data-db-1");
    scale(&ns, "db", 1);
    let old = ns.get("statefulset", "db");
    let meta = json!({"name": "db", "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid(&old)}]});
    ns.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta}));
    ns.create(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": meta, "spec": {"clusterIP": "None"}}),
    );

    resize_changes_nothing_else(&ns, "2Gi").says("takes over configmap/db, service/db and 2 claims");

    let new = ns.get("statefulset", "db");
    assert_ne!(uid(&new), uid(&old));
    for (kind, name) in
        [("configmap", "db"), ("service", "db"), ("pvc", "data-db-0"), ("pvc", "data-db-1"), ("pod", "db-0")]
    {
        assert_eq!(owner_uids(&ns.get(kind, name)), [uid(&new)], "{kind}/{name}");
    }
}

#[test]
fn a_foreign_finalizer_is_refused_beforehand() {
    let ns = running(
        "finalizer",
        db(1, "standard").tweak(|set| set["metadata"]["finalizers"] = json!(["lab.test/keep"])),
    );
    let (output, writes) = recorded(&ns, "resize db 2Gi -y");
    output.exits(3).says("lab.test/keep");
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn a_set_that_could_not_be_created_again_is_never_deleted() {
    let ns = running("no-create", db(1, "standard"));
    let _webhook = ns.validating_webhook("statefulsets", |review| match review.operation.as_str() {
        "CREATE" => Admission::Deny("new sets need a team label".into()),
        _ => Admission::Allow,
    });
    volume(&ns, "resize db 2Gi -y").exits(3).says("new sets need a team label");
}

#[test]
fn a_full_quota_on_sets_is_retried_until_it_has_room() {
    let ns = running("set-quota", db(1, "standard"));
    let hard = json!({"count/statefulsets.apps": "1"});
    ns.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "sets"}, "spec": {"hard": hard}}));
    ns.wait_for("resourcequota", "sets", "is full", |quota| quota["status"]["used"] == hard);
    let first = FirstTime::default();

    // The real quota lags only now and then, so one refusal is made certain.
    let (output, _) = disturbed(&ns, "resize db 2Gi -y", move |request, _| {
        if creates_set(request) && first.is_now() {
            Verdict::refuse(403, "exceeded quota: sets")
        } else {
            Verdict::Forward
        }
    });

    output.exits(0).says("Not checked: what admission changes");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_max_unavailable_budget_is_not_touched_and_works_again_afterwards() {
    let ns = running("budget", db(2, "standard"));
    budget(&ns, 1);

    let (output, writes) = recorded(&ns, "resize db 2Gi -y");

    output.exits(0);
    assert!(!writes.iter().any(|write| write.path.contains("/pods/") && write.method != "PATCH"));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-0"}});
    let path = format!("{}/eviction?dryRun=All", ns.path("pod", "db-0"));
    eventually("a pod may be evicted", || ns.request("POST", &path, Some(eviction.clone())).is_ok());
}

#[test]
fn objects_of_every_kind_keep_their_owner() {
    let ns = running("owned-kinds", db(1, "standard"));
    let owners = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid(&ns.get("statefulset", "db"))}]);
    let kinds = [("v1", "Secret"), ("v1", "ServiceAccount"), ("rbac.authorization.k8s.io/v1", "Role")];
    for (version, kind) in kinds {
        ns.create(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "owned", "ownerReferences": owners}}));
    }

    volume(&ns, "resize db 2Gi --warnings-as-errors -y").exits(0);

    for (_, kind) in kinds {
        assert_eq!(owner_uids(&ns.get(kind, "owned")), [uid(&ns.get("statefulset", "db"))], "{kind}");
    }
    let editor = ns.user(&[lab::Grant::ClusterRole("edit")]);
    volume_via(&ns, editor.kubeconfig(), "resize db 3Gi --dry-run")
        .says("whether the set owns")
        .says("roles");
}
