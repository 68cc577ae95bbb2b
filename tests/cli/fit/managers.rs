//! The managers' resources are real objects here, but nothing reconciles them.

use lab::{Lab, Namespace, eventually};
use serde_json::{Value, json};

use super::{db, named, on_terminal, paste, refused, started};
use crate::support::{
    assert_resized, assert_tidy, capacity, deletes_set, disturbed, fail_expansion, killed_after,
    patches_claim, scale, template, volume,
};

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

#[test]
fn under_argo_cd_a_script_is_refused_and_the_printed_steps_work() {
    let ns = Lab::shared().namespace("argo");
    let id = json!({"argocd.argoproj.io/tracking-id": format!("{0}:apps/StatefulSet:{0}/db", ns.name())});
    db(1).tweak(|set| set["metadata"]["annotations"] = id).start(&ns);
    let spec = json!({"syncPolicy": {"automated": {"selfHeal": true}}});
    let application = custom(&ns, ["argoproj.io", "applications", "Application"], ns.name(), spec);

    let output = refused(&ns, "resize db +1Gi --yes").says("it syncs automatically");
    let claims_only = output.suggestion("resize statefulset/db data=2Gi --claims-only");
    volume(&ns, &format!("{claims_only} --yes")).exits(0);
    assert_eq!([capacity(&ns, "data-db-0"), template(&ns, "db")], ["2Gi", "1Gi"]);

    paste(&ns, &output, "\"true\"");
    volume(&ns, &format!("{} --yes", output.suggestion("resize statefulset/db data=2Gi -n"))).exits(0);
    paste(&ns, &output, "refresh");
    assert_resized(&ns, "db", "2Gi");
    assert_eq!(ns.get("Application", ns.name())["spec"], application["spec"]);
}

#[test]
fn under_flux_a_terminal_is_offered_the_claims_now() {
    let ns = under_flux("flux", false);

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

    let output = refused(&ns, "recover db --to current --allow-restart --yes").says("on an empty volume");

    paste(&ns, &output, "true");
    volume(&ns, &format!("{} --yes", output.suggestion("recover"))).exits(0);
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
