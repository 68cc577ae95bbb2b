//! Putting a claim back on a volume. `status/cures.rs` has the plain cases.

use lab::{Lab, eventually};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn without_consent_the_volume_of_a_deleted_claim_is_only_retained() {
    let ns = running("retain-only", fragile_db(1, "standard"));
    let (own, pod) = (volume_of(&ns, "data-db-0"), ns.pod("db-0").uid());
    ns.delete("pvc", "data-db-0");

    let rest = volume(&ns, "recover -y").exits(4).says("its data is safe").suggestion("recover");

    assert_eq!(ns.get("pv", name(&own))["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(ns.pod("db-0").uid(), pod);
    volume(&ns, &format!("{rest} -y")).exits(0);
    assert_on_volume(&ns, "data-db-0", &own);
}

#[test]
fn a_claim_that_is_absent_is_created_on_the_volume() {
    let ns = running("absent", db(1, "standard"));
    scale(&ns, "db", 0);
    let own = ns.patch(
        "pv",
        name(&volume_of(&ns, "data-db-0")),
        json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
    );
    ns.delete("pvc", "data-db-0");
    ns.wait_for("pv", name(&own), "is Released", |volume| volume["status"]["phase"] == "Released");

    volume(&ns, &format!("recover pvc/data-db-0 --volume {} -y", name(&own)))
        .exits(0)
        .says("was the volume of pvc/data-db-0");

    scale(&ns, "db", 1);
    assert_on_volume(&ns, "data-db-0", &own);
    assert_tidy(&ns);
}

#[test]
fn a_parked_volume_can_be_taken_back() {
    let ns = running("there-and-back", db(1, "standard"));
    let (first, second) = (lose_volume(&ns), volume_of(&ns, "data-db-0"));
    let bind = |to| format!("recover pvc/data-db-0 --volume {} -y", name(to));
    volume(&ns, &bind(&first)).exits(3).says("--allow-restart");

    for to in [&first, &second] {
        volume(&ns, &format!("{} --allow-restart", bind(to))).exits(0);
        ns.await_ready("db");
        assert_on_volume(&ns, "data-db-0", to);
    }
    assert_eq!(ns.get("pv", name(&first))["metadata"]["labels"]["kubectl-volume.io/parked-from"], ns.name());
}

#[test]
fn a_volume_that_is_in_use_or_foreign_or_out_of_reach_is_refused() {
    let (ns, other) = (
        running("picky", db(2, "standard").template("wal", "1Gi", "standard")),
        running("foreign", db(1, "standard")),
    );
    let refused = |volume_name: &str, why| {
        let (output, writes) =
            recorded(&ns, &format!("recover pvc/data-db-0 --volume {volume_name} --allow-restart -y"));
        output.exits(3).says(why);
        assert!(writes.is_empty(), "{writes:?}");
    };
    refused(name(&volume_of(&ns, "data-db-1")), "in use by pvc/data-db-1");
    refused(name(&lose_volume(&other)), "another namespace");
    refused("no-such-volume", "does not exist");

    let pin = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-z"]});
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/mnt/disk"},
        "claimRef": {"namespace": ns.name(), "name": "old", "uid": "gone"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [pin]}]}},
    });
    let far = ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name()}, "spec": spec}));
    refused(name(&far), "does not fit pod/db-0");
}

#[test]
fn a_pod_that_the_user_must_stop_loses_none_of_its_deleted_claims() {
    let mut shared = deployment(mounting(&["a", "b"]));
    shared["spec"]["replicas"] = json!(2);
    for (hint, workload) in
        [("by-hand-pod", bare_pod("app", mounting(&["a", "b"]))), ("by-hand-deployment", shared)]
    {
        let ns = Lab::shared().namespace(hint);
        ns.create(claim("a", "standard"));
        ns.create(claim("b", "standard"));
        let replicas = ns.create(workload)["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
        eventually("the pod runs", || {
            ns.list("pods").iter().filter(|pod| pod["status"]["phase"] == "Running").count() == replicas
        });
        let own = ["a", "b"].map(|claim| (claim, volume_of(&ns, claim)));
        for (claim, _) in &own {
            ns.delete("pvc", claim);
        }

        let refusal =
            volume(&ns, "recover pvc/a --allow-restart -y").exits(3).says("Do not stop any pod yet");
        paste_all(&ns, &volume(&ns, &format!("{} -y", refusal.suggestion("recover"))).exits(4));

        for (claim, volume) in &own {
            assert_eq!(uid(&volume_of(&ns, claim)), uid(volume));
            assert!(ns.get("pvc", claim)["metadata"]["deletionTimestamp"].is_null());
        }
        assert_tidy(&ns);
    }
}

#[test]
fn a_replica_whose_deleted_claim_another_pod_mounts_never_starts_on_an_empty_volume() {
    let ns = running("visited", db(1, "standard"));
    ns.create(bare_pod("backup", mounting(&["data-db-0"])));
    ns.pod("backup").await_running();
    let own = volume_of(&ns, "data-db-0");
    ns.delete("pvc", "data-db-0");

    paste_all(&ns, &volume(&ns, "recover pvc/data-db-0 -y").exits(4));

    assert_on_volume(&ns, "data-db-0", &own);
    let is_parked =
        |volume: &Value| volume["metadata"]["labels"]["kubectl-volume.io/parked-from"] == ns.name();
    assert!(!ns.list("persistentvolumes").iter().any(is_parked));
}

#[test]
fn an_abort_says_whose_claim_is_in_the_way_and_that_it_has_finished_the_switch() {
    let ns = running("abort-late", db(1, "standard"));
    let lost = lose_volume(&ns);
    killed_after(
        &ns,
        &format!("recover pvc/data-db-0 --volume {} --allow-restart -y", name(&lost)),
        deletes_claim,
    );

    let output = volume(&ns, "resume db --abort -y").exits(0).says("so it was finished");

    let words = output.to_string().to_lowercase();
    assert!(!words.contains("something else") && !words.contains("aborted"), "{output}");
    assert_on_volume(&ns, "data-db-0", &lost);
}
