//! Whatever goes wrong, the replica ends on a volume with all of its data.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use lab::{Lab, Namespace, Request, Verdict, eventually};
use serde_json::{Value, json};

use super::{asks_for_last_pass, migrating, temporary_volume};
use crate::support::*;

#[track_caller]
pub(super) fn assert_as_before(ns: &Namespace, own: &Value) {
    ns.await_ready("db");
    assert_on_volume(ns, "data-db-0", own);
    assert_eq!([request(ns, "data-db-0"), template(ns, "db")], ["1Gi"; 2]);
    assert_tidy(ns);
}

#[test]
fn data_that_does_not_fit_and_a_missing_image_are_found_before_the_pod_stops() {
    let ns = running("too-large", db(1, "standard"));
    let (own, before) = (volume_of(&ns, "data-db-0"), identities(&ns));
    ns.disk("data-db-0").set_used(900 << 20);

    volume(&ns, &migrating(&ns, "db 512Mi")).exits(1).says("still on its old volume");
    volume(&ns, &format!("migrate db 1000Mi --image {} --allow-restart -y", lab::MISSING_IMAGE))
        .exits(1)
        .says(lab::MISSING_IMAGE);

    assert_as_before(&ns, &own);
    assert_eq!(identities(&ns), before);
}

#[test]
fn a_volume_that_existed_before_is_parked_when_its_copy_is_given_up() {
    let ns = running("static-target", db(1, "standard"));
    let (own, class) = (volume_of(&ns, "data-db-0"), ns.class(lab::Driver::Cloud, &[]));
    let spec = json!({
        "storageClassName": class,
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "cloud.lab.test", "volumeHandle": "with-data"},
    });
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name()}, "spec": spec}));
    ns.wait_for("pv", ns.name(), "is Available", |volume| volume["status"]["phase"] == "Available");
    killed_after(&ns, &migrating(&ns, &format!("db --class {class}")), |request| request.is("POST", "/pods"));
    let bound = ns.wait_for("pv", ns.name(), "is Bound", |volume| volume["status"]["phase"] == "Bound");
    ns.wait_for("pvc", text(&bound, "/spec/claimRef/name"), "is Bound", |claim| {
        claim["status"]["phase"] == "Bound"
    });

    volume(&ns, "resume db --abort -y").exits(0);

    ns.wait_for("pv", ns.name(), "is Released", |volume| volume["status"]["phase"] == "Released");
    assert_parked(&ns, &bound);
    assert_as_before(&ns, &own);
}

#[test]
fn a_volume_that_names_the_new_claim_is_parked_although_the_claim_is_not_bound_yet() {
    let ns = running("half-bound", db(1, "standard"));
    let own = volume_of(&ns, "data-db-0");
    // No mover comes, so the new claim waits for its first consumer.
    killed_after(&ns, &migrating(&ns, "db 512Mi"), |request| {
        request.is_write() && request.is("POST", "/persistentvolumeclaims")
    });
    let new = ns.list("pvc").into_iter().find(|claim| name(claim) != "data-db-0").unwrap();
    // It is too small for the claim, which keeps the PV controller from finishing the binding.
    let spec = json!({
        "storageClassName": "standard",
        "capacity": {"storage": "1Mi"},
        "accessModes": ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "cloud.lab.test", "volumeHandle": "with-data"},
        "claimRef": {"namespace": ns.name(), "name": name(&new), "uid": uid(&new)},
    });
    let taken = ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name()}, "spec": spec}));

    volume(&ns, "resume db --abort -y").exits(0);

    ns.wait_for("pv", ns.name(), "is Released", |volume| volume["status"]["phase"] == "Released");
    assert_parked(&ns, &taken);
    assert_as_before(&ns, &own);
}

#[test]
fn only_a_mover_that_has_ended_is_deleted_without_a_grace_period() {
    let ns = running("mover-grace", db(1, "standard"));
    let grace_periods = |line: &str| {
        let (output, writes) = recorded(&ns, line);
        output.exits(0);
        let deletes = writes.iter().filter(|write| write.method == "DELETE" && write.path.contains("/pods/"));
        BTreeSet::from_iter(deletes.map(|delete| delete.body["gracePeriodSeconds"].as_u64()))
    };
    killed_after(&ns, &migrating(&ns, "db 512Mi"), |request| {
        request.is_write() && request.is("POST", "/pods")
    });

    assert_eq!(grace_periods("resume db --abort -y"), [None].into());
    assert_eq!(grace_periods(&migrating(&ns, "db 512Mi")), [Some(0)].into());
}

#[test]
fn a_run_that_is_taken_over_during_the_switch_does_not_call_the_old_volume_new() {
    let ns = running("mid-switch", db(1, "standard"));
    let (old, place) = (volume_of(&ns, "data-db-0"), ns.clone());
    let line = format!("{} --lease-seconds=1", migrating(&ns, "db 512Mi"));

    let (output, _) = disturbed(&ns, &line, move |request, _| {
        if request.method == "PATCH" && request.body["metadata"]["labels"].to_string().contains("parked-from")
        {
            place.delete("lease", "kubectl-volume-statefulset-db");
        }
        Verdict::Forward
    });

    let output = output.exits(4).says("pvc/data-db-0 is being switched");
    assert!(!output.stderr.contains("volume prune"), "{output}");
    let plan = volume(&ns, "resume db -y").exits(0).stdout;
    let new = volume_of(&ns, "data-db-0");
    assert!(
        uid(&new) != uid(&old) && plan.contains(&format!("created again on pv/{}", name(&new))),
        "{plan}"
    );
}

#[test]
fn a_file_that_fails_the_last_pass_brings_the_pod_back_on_its_old_volume() {
    let ns = running("unreadable", fragile_db(2, "standard").writing_data());
    let (own, data, second) =
        (volume_of(&ns, "data-db-0"), ns.pod("db-0").data("/data"), ns.pod("db-1").uid());
    let disk = ns.disk("data-db-0");

    let (output, _) = disturbed(&ns, &migrating(&ns, "db 512Mi"), move |request, _| {
        if evicts(request) {
            disk.set_unreadable(true);
        }
        Verdict::Forward
    });

    output.exits(1);
    assert_as_before(&ns, &own);
    ns.pod("db-0").assert_data_kept(&data);
    assert_eq!(ns.pod("db-1").uid(), second);
}

#[test]
fn a_live_pass_that_stalls_times_out_without_stopping_the_pod() {
    let ns = running("stalled-live", db(1, "standard"));
    let (own, pod) = (volume_of(&ns, "data-db-0"), ns.pod("db-0").uid());
    let stall = ns.disk("data-db-0").stall();
    killed_after(&ns, &migrating(&ns, "db 512Mi"), |request| request.is("POST", "/pods"));

    let output = volume(&ns, "resume db -y --timeout=3s").exits(4).says("Timed out");

    let copy = temporary_volume(&ns);
    assert_eq!((uid(&volume_of(&ns, "data-db-0")), ns.pod("db-0").uid()), (uid(&own), pod));
    drop(stall);
    volume(&ns, &format!("{} -y", output.suggestion("resume"))).exits(0);
    assert_eq!(uid(&volume_of(&ns, "data-db-0")), uid(&copy), "the copy was thrown away");
    assert_eq!(capacity(&ns, "data-db-0"), "512Mi");
    assert_tidy(&ns);
}

#[test]
fn a_last_pass_that_stalls_times_out_with_the_pod_back_on_its_old_volume() {
    let ns = running("stalled-last", db(1, "standard").writing_data());
    let (own, data) = (volume_of(&ns, "data-db-0"), ns.pod("db-0").data("/data"));
    killed_after(&ns, &migrating(&ns, "db 512Mi"), evicts);
    let stall = ns.disk("data-db-0").stall();

    let output = volume(&ns, "resume db -y --timeout=5s").exits(4).says("Timed out");

    ns.await_ready("db");
    let copy = temporary_volume(&ns);
    assert_eq!(uid(&volume_of(&ns, "data-db-0")), uid(&own));
    ns.pod("db-0").assert_data_kept(&data);
    drop(stall);
    volume(&ns, &format!("{} -y", output.suggestion("resume"))).exits(0);
    assert_eq!(uid(&volume_of(&ns, "data-db-0")), uid(&copy), "the copy was thrown away");
    assert_eq!(capacity(&ns, "data-db-0"), "512Mi");
    assert_tidy(&ns);
}

#[test]
fn a_deployment_whose_last_pass_fails_gets_its_claim_back() {
    let ns = Lab::shared().namespace("web-fails");
    ns.create(claim("uploads", "standard"));
    ns.create(deployment(mounting(&["uploads"])));
    let is_running = || {
        ns.list("pods")
            .iter()
            .any(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null())
    };
    eventually("the pod runs", is_running);
    let (own, disk) = (volume_of(&ns, "uploads"), ns.disk("uploads"));

    let (output, _) = disturbed(&ns, &migrating(&ns, "deploy/web 512Mi"), move |request, _| {
        if deletes_claim(request) {
            disk.set_unreadable(true);
        }
        Verdict::Forward
    });

    output.exits(1);
    eventually("the pod runs again", is_running);
    assert_on_volume(&ns, "uploads", &own);
    assert_tidy(&ns);
}

#[test]
fn a_scale_down_during_the_copy_destroys_no_volume() {
    let ns = running("scaled-away", fragile_db(1, "standard"));
    let (own, disk) = (volume_of(&ns, "data-db-0"), ns.disk("data-db-0"));
    killed_after(&ns, &migrating(&ns, "db 512Mi"), |request| request.is("POST", "/pods"));
    // Only a mover that has a node keeps the deleted claim from going at once.
    eventually("the mover runs", || {
        ns.list("pods").iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 2
    });
    ns.patch("statefulset", "db", json!({"spec": {"replicas": 0}}));
    ns.wait_for("pvc", "data-db-0", "is deleted", |claim| !claim["metadata"]["deletionTimestamp"].is_null());

    volume(&ns, "resume db -y").exits(1).says("was deleted during the copy");

    ns.wait_for("pv", name(&own), "is Released", |volume| volume["status"]["phase"] == "Released");
    assert_eq!(ns.get("pv", name(&own))["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert!(disk.exists());
    assert_tidy(&ns);
}

#[test]
fn a_last_pass_from_before_the_pod_came_back_is_not_trusted() {
    let ns = running("came-back", db(1, "standard").writing_data());
    let (data, first) = (ns.pod("db-0").data("/data"), ns.pod("db-0").uid());
    killed_after(&ns, &migrating(&ns, "db 512Mi"), asks_for_last_pass);
    ns.patch("pod", "db-0", json!({"metadata": {"finalizers": null}}));
    eventually("the pod is replaced", || ns.try_get("pod", "db-0").is_some_and(|pod| uid(&pod) != first));
    ns.await_ready("db");

    volume(&ns, "resume db -y").exits(0);

    ns.await_ready("db");
    ns.pod("db-0").assert_data_copied(&data);
}

#[test]
fn a_replica_that_does_not_become_ready_ends_the_run_before_the_next_is_touched() {
    let ns = running("unready", db(2, "standard"));
    let second = volume_of(&ns, "data-db-1");
    let never = db(1, "standard").never_ready().manifest()["spec"]["template"]["spec"]["containers"][0]["readinessProbe"].take();
    let _webhook = ns.mutating_webhook("pods", move |review| {
        let mut pod = review.object.clone();
        if review.operation != "CREATE" || name(&pod) != "db-0" {
            return lab::Admission::Allow;
        }
        pod["spec"]["containers"][0]["readinessProbe"] = never.clone();
        lab::Admission::Replace(pod)
    });

    volume(&ns, &format!("{} --timeout=25s", migrating(&ns, "db 512Mi"))).exits(4);

    assert_on_volume(&ns, "data-db-1", &second);
    assert_eq!(template(&ns, "db"), "1Gi");
}

#[test]
fn a_replica_that_was_never_ready_holds_up_the_next_until_the_run_is_aborted() {
    let ns = Lab::shared().namespace("never-ready");
    db(2, "standard").never_ready().create(&ns);
    for pod in ["db-0", "db-1"] {
        ns.pod(pod).await_running();
    }
    let [first, second] = ["data-db-0", "data-db-1"].map(|claim| volume_of(&ns, claim));
    let line = format!("{} --timeout=25s", migrating(&ns, "db 512Mi"));

    volume(&ns, &line).exits(4).says("Not Ready now: pod/db-0 and pod/db-1").says("pod/db-0 to become Ready");

    assert_parked(&ns, &first);
    assert_on_volume(&ns, "data-db-1", &second);
    volume(&ns, "resume db --abort -y").exits(0);
    volume(&ns, &format!("{line} --dry-run")).exits(0).says("copy 1 claim");
}

#[test]
fn a_disruption_budget_that_appears_during_the_copy_is_waited_for() {
    let ns = running("late-budget", db(1, "standard"));
    let (place, evictions) = (ns.clone(), AtomicUsize::new(0));
    // The first dry run of the eviction is the plan's. Without the wait, the run would end at the tenth.
    let judge = move |request: &Request, _: &Process| {
        match request.path.contains("/eviction").then(|| evictions.fetch_add(1, Ordering::SeqCst)) {
            Some(1) => budget(&place, 0),
            Some(10) => drop(place.kubectl(&["delete", "pdb", "--all"])),
            _ => {}
        }
        Verdict::Forward
    };
    disturbed(&ns, &migrating(&ns, "db 512Mi"), judge).0.exits(0).says("disruption budget");
}
