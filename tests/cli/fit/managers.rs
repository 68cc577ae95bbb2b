//! The managers' resources are real objects here, but nothing reconciles them.

use lab::{Lab, Namespace, eventually};
use serde_json::{Value, json};

use super::{db, named, on_terminal, paste, refused, started};
use crate::support::*;

/// Creates a custom resource, and its definition unless another test has.
pub fn custom(ns: &Namespace, [group, plural, kind]: [&str; 3], name: &str, spec: Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let defined = ns.try_create(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    assert!(defined.as_ref().err().is_none_or(lab::ApiError::is_conflict), "{defined:?}");
    let object =
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec});
    eventually("the kind is served", || ns.try_create(object.clone()).is_ok());
    ns.get(kind, name)
}

fn under_flux(hint: &str, suspend: bool) -> Namespace {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "store"});
    let ns = started(hint, db(1).tweak(|set| set["metadata"]["labels"] = labels));
    let flux = ["kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization"];
    custom(&ns, flux, "store", json!({"suspend": suspend}));
    ns
}

fn owner(resource: &Value) -> Value {
    let meta = &resource["metadata"];
    json!([{"apiVersion": resource["apiVersion"], "kind": resource["kind"], "name": meta["name"], "uid": meta["uid"]}])
}

fn is_suspended(ns: &Namespace) -> bool {
    ns.get("Kustomization", "store")["spec"]["suspend"] == true
}

#[track_caller]
fn assert_unpaused(ns: &Namespace) {
    assert!(!is_suspended(ns));
    assert_eq!(ns.get("Kustomization", "store")["metadata"]["annotations"], Value::Null);
}

#[test]
fn flux_is_suspended_for_the_swap_and_not_for_the_growth() {
    let ns = under_flux("suspended", false);
    let lab = ns.clone();

    let (output, _) = disturbed(&ns, "resize db 2Gi --yes", move |request, _| {
        let is_wrong = if patches_claim(request) {
            is_suspended(&lab)
        } else {
            deletes_set(request) && !is_suspended(&lab)
        };
        if is_wrong { lab::Verdict::refuse(403, "the pause is wrong") } else { lab::Verdict::Forward }
    });

    output.exits(0).says("is paused meanwhile").says("is unpaused again");
    assert_resized(&ns, "db", "2Gi");
    assert_unpaused(&ns);
}

#[test]
fn the_pause_ends_with_a_resume_an_abort_or_a_failure() {
    let ns = under_flux("undone", false);
    let pauses = |request: &lab::Request| request.is("PATCH", "/kustomizations/store");

    killed_after(&ns, "resize db 2Gi --yes", pauses);
    assert!(is_suspended(&ns));
    volume(&ns, "resume db --abort --yes").exits(0).says("is unpaused");
    assert_unpaused(&ns);

    let (output, _) = disturbed(&ns, "resize db 2Gi --yes", |request, _| {
        if deletes_set(request) { lab::Verdict::refuse(403, "no") } else { lab::Verdict::Forward }
    });
    output.exits(1);
    assert_unpaused(&ns);

    killed_after(&ns, "resize db 2Gi --yes", deletes_set);
    volume(&ns, "resume db --yes").exits(0);
    assert_unpaused(&ns);

    with_answers_lost(&ns, "resize db 3Gi --yes").exits(0);
    assert_resized(&ns, "db", "3Gi");
    assert_unpaused(&ns);
}

#[test]
fn a_user_who_may_not_pause_is_told_why_and_the_printed_steps_work() {
    let ns = under_flux("no-pause", false);
    let rule = json!({"apiGroups": ["kustomize.toolkit.fluxcd.io"], "resources": ["kustomizations"], "verbs": ["get"]});
    let role = "rbac.authorization.k8s.io/v1";
    ns.create(json!({"apiVersion": role, "kind": "Role", "metadata": {"name": "reader"}, "rules": [rule]}));
    let user = ns.user(&[lab::Grant::ClusterRole("admin"), lab::Grant::Role("reader")]);

    let output =
        volume_via(&ns, user.kubeconfig(), "resize db 2Gi --yes").exits(3).says("cannot patch resource");

    paste(&ns, &output, "true");
    let again = format!("{} --yes", output.suggestion("resize statefulset/db data=2Gi -n"));
    volume_via(&ns, user.kubeconfig(), &again).exits(0);
    assert_resized(&ns, "db", "2Gi");
    assert!(is_suspended(&ns));
}

#[test]
fn under_a_flux_that_runs_elsewhere_a_terminal_is_offered_the_claims_now() {
    let ns = under_flux("flux", false);
    ns.delete("Kustomization", "store");

    let (plan, rest) = on_terminal(&ns, "\"$0\" resize db 2Gi", "y");

    assert!(plan.contains("leave the template for later"), "{plan}");
    assert!(rest.contains("The template is still to be changed") && rest.contains("exit 4"), "{rest}");
    assert_eq!([capacity(&ns, "data-db-0"), template(&ns, "db")], ["2Gi", "1Gi"]);
    assert_tidy(&ns);
    volume(&ns, "resize db 2Gi --yes --ignore-manager=flux").exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn resume_does_not_swap_once_the_pause_has_ended() {
    let ns = under_flux("unpaused", true);
    killed_after(&ns, "resize db 2Gi --yes", |request| request.is("PATCH", "/data-db-0"));
    ns.patch("Kustomization", "store", json!({"spec": {"suspend": false}}));

    let output = refused(&ns, "resume db --yes").says("the sync is not suspended");

    paste(&ns, &output, "true");
    volume(&ns, "resume db --yes").exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn the_sequence_for_prometheus_resizes_every_shard() {
    let ns = Lab::shared().namespace("prometheus");
    let resource = custom(&ns, ["monitoring.coreos.com", "prometheuses", "Prometheus"], "main", json!({}));
    let shards = ["main", "main-shard-1"];
    for shard in shards {
        named(shard, 1).tweak(|set| set["metadata"]["ownerReferences"] = owner(&resource)).start(&ns);
    }

    let output = refused(&ns, "resize main 2Gi --yes");
    paste(&ns, &output, "\"paused\":true");
    for shard in shards {
        volume(&ns, &format!("{} --yes", output.suggestion(&format!("resize statefulset/{shard} "))))
            .exits(0);
        assert_resized(&ns, shard, "2Gi");
        assert_eq!(ns.get("statefulset", shard)["metadata"]["ownerReferences"], owner(&resource));
    }
    paste(&ns, &output, "\"paused\":null");

    let storage = json!({"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}});
    assert_eq!(ns.get("Prometheus", "main")["spec"], json!({"storage": storage}));
}

#[test]
fn the_patch_for_a_list_changes_its_one_item() {
    let ns = Lab::shared().namespace("opensearch");
    let pools = |hot| json!({"nodePools": [{"component": "cold", "diskSize": "9Gi"}, {"component": "hot", "diskSize": hot}]});
    let resource =
        custom(&ns, ["opensearch.org", "opensearchclusters", "OpenSearchCluster"], "logs", pools("1Gi"));
    named("logs-hot", 1).tweak(|set| set["metadata"]["ownerReferences"] = owner(&resource)).start(&ns);

    paste(&ns, &refused(&ns, "resize logs-hot 2Gi --yes --claims-only"), "diskSize");

    assert_eq!(ns.get("OpenSearchCluster", "logs")["spec"], pools("2Gi"));
}

#[test]
fn a_pause_that_ends_while_the_claims_grow_stops_the_swap() {
    let ns = under_flux("unpaused", true);
    let lab = ns.clone();

    let (output, requests) = disturbed(&ns, "resize db 2Gi --yes", move |request, _| {
        if patches_claim(request) {
            lab.patch("Kustomization", "store", json!({"spec": {"suspend": false}}));
        }
        lab::Verdict::Forward
    });

    output.exits(1).says("the sync is not suspended");
    assert!(!requests.iter().any(deletes_set));
    assert_tidy(&ns);
}

#[test]
fn a_manager_that_was_ignored_stays_ignored_on_resume() {
    let ns = under_flux("ignored", false);
    killed_after(&ns, "resize db 2Gi --ignore-manager=flux --yes", patches_claim);
    volume(&ns, "resume db --yes").exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_claim_that_flux_deploys_is_rebound_only_while_it_is_suspended() {
    let ns = under_flux("flux-claim", false);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "store"});
    ns.patch("pvc", "data-db-0", json!({"metadata": {"labels": labels}}));
    fail_expansion(&ns, "data-db-0", "1000Gi");

    let lab = ns.clone();

    let (output, requests) =
        disturbed(&ns, "recover db --to current --allow-restart --yes", move |request, _| {
            let is_unsafe = deletes_claim(request) && !is_suspended(&lab);
            if is_unsafe { lab::Verdict::refuse(403, "Flux is not suspended") } else { lab::Verdict::Forward }
        });

    output.exits(0);
    assert!(requests.iter().any(deletes_claim));
    assert_unpaused(&ns);
}

#[test]
fn after_a_crash_in_the_swap_argo_cd_could_prune_nothing() {
    const OPTIONS: &str = "argocd.argoproj.io/sync-options";
    let labels = json!({"argocd.argoproj.io/instance": "store"});
    let ns = started("shield", db(2).tweak(|set| set["metadata"]["labels"] = labels));
    scale(&ns, "db", 1);
    let options = || {
        let objects = ["pods", "pvc", "controllerrevisions"].into_iter().flat_map(|kind| ns.list(kind));
        let alive = objects.filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        Vec::from_iter(alive.map(|object| object["metadata"]["annotations"][OPTIONS].clone()))
    };

    killed_after(&ns, "resize db 2Gi --ignore-manager=argocd --yes", deletes_set);
    assert_eq!(options(), [(); 4].map(|()| json!("Prune=false")));

    volume(&ns, "resume db --yes").exits(0);
    assert_eq!(options(), [(); 4].map(|()| Value::Null));
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn no_job_changes_a_claim_with_data_that_argo_cd_deploys_with_force() {
    let forced = |claim_name: &str, class: &str, ns: &Namespace| {
        let mut manifest = claim(claim_name, class);
        manifest["metadata"]["annotations"] = json!({
            "argocd.argoproj.io/tracking-id": format!("shop:/PersistentVolumeClaim:{}/{claim_name}", ns.name()),
            "argocd.argoproj.io/sync-options": "Force=true",
        });
        manifest
    };
    Lab::shared().install_snapshots();
    let ns = started("forced", db(1));
    ns.create(forced("files", "cloud", &ns));
    ns.create(deployment(mounting(&["files"])));
    ns.kubectl(&["rollout", "status", "deployment/web"]);
    volume(&ns, "snapshot pvc/files -y").exits(0);
    let mut larger = forced("files", "cloud", &ns);
    larger["spec"]["resources"]["requests"]["storage"] = json!("2Gi");
    let lines = [
        crate::apply::applying(&ns, &larger),
        "migrate pvc/files 512Mi --allow-restart -y".into(),
        "restore pvc/files --allow-restart -y".into(),
    ];
    for line in lines {
        refused(&ns, &line).says("with force");
    }
    fail_expansion(&ns, "files", "1000Gi");
    refused(&ns, "recover pvc/files --to current --allow-restart -y").says("with force");
    ns.delete("deployment", "web");
    eventually("only the set's pod is left", || ns.list("pods").len() == 1);
    refused(&ns, "rename pvc/files pvc/documents -y").says("create it again");
}
