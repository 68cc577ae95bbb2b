//! No write, and no part of a claim, is lost on the way to the new volume.

use lab::{Driver, Lab, Namespace, Verdict, eventually};
use serde_json::json;

use super::failures::assert_as_before;
use super::{asks_for_last_pass, migrating};
use crate::support::*;

#[test]
fn a_new_volume_that_is_or_contains_the_sources_directory_is_neither_written_nor_pruned() {
    for own_directory in ["${pvc.metadata.namespace}", "${pvc.metadata.namespace}/${pvc.metadata.name}"] {
        let ns = Lab::shared().namespace("same-directory");
        let [old, new] =
            [own_directory, "${pvc.metadata.namespace}"].map(|it| ns.class(Driver::Disk, &[("subDir", it)]));
        db(1, &old).start(&ns);
        let (own, disk, pod) = (volume_of(&ns, "data-db-0"), ns.disk("data-db-0"), ns.pod("db-0").uid());
        let writes = disk.writes();

        volume(&ns, &migrating(&ns, &format!("db --class {new}"))).exits(1).says("shares its storage");

        let refused = ns.list("pv").into_iter().find(|it| it["spec"]["storageClassName"] == *new).unwrap();
        ns.wait_for("pv", name(&refused), "is Released", |it| it["status"]["phase"] == "Released");
        assert_parked(&ns, &refused);
        volume(&ns, &format!("prune {} -y", name(&refused))).exits(3).says(name(&own));
        assert_eq!((disk.writes(), ns.pod("db-0").uid()), (writes, pod));
        assert_as_before(&ns, &own);
    }
}

/// Lets a Job's pod write to the claim, complete and be deleted.
fn visit(ns: &Namespace) {
    let mut job = bare_pod("job", mounting(&["data-db-0"]));
    (job["spec"]["containers"][0]["command"], job["spec"]["restartPolicy"]) =
        (json!(["true"]), json!("Never"));
    ns.create(job);
    ns.wait_for("pod", "job", "has completed", |pod| pod["status"]["phase"] == "Succeeded");
    ns.delete("pod", "job");
    ns.wait_gone("pod", "job");
}

fn await_last_pass(ns: &Namespace) {
    let has_ended = |pod: &serde_json::Value| name(pod) != "db-0" && pod["status"]["phase"] == "Succeeded";
    eventually("the last pass has ended", || ns.list("pods").iter().any(has_ended));
}

#[test]
fn a_write_after_the_last_pass_is_copied_whether_the_run_was_killed_or_suspended_meanwhile() {
    for is_killed in [true, false] {
        let ns = running("late-write", db(1, "standard").writing_data());
        let (data, line, place) = (ns.pod("db-0").data("/data"), migrating(&ns, "db 512Mi"), ns.clone());
        if is_killed {
            killed_after(&ns, &line, asks_for_last_pass);
            await_last_pass(&ns);
            visit(&ns);
            volume(&ns, "resume db -y").exits(0);
        } else {
            let first = FirstTime::default();
            let (output, _) = disturbed(&ns, &line, move |request, process| {
                if !asks_for_last_pass(request) || !first.is_now() {
                    return Verdict::Forward;
                }
                let (place, process) = (place.clone(), process.clone());
                Verdict::forward_then(move || {
                    process.signal("STOP");
                    await_last_pass(&place);
                    visit(&place);
                    process.signal("CONT");
                })
            });
            output.exits(0).says("pod/job has used the claim");
        }
        ns.await_ready("db");
        ns.pod("db-0").assert_data_copied(&data);
        assert!(ns.disk("data-db-0").writes().iter().any(|write| write.starts_with("job ")));
    }
}

#[test]
fn a_scale_down_during_the_last_pass_leaves_the_data_on_a_parked_volume() {
    let ns = running("scaled-late", fragile_db(1, "standard"));
    let (own, disk, place) = (volume_of(&ns, "data-db-0"), ns.disk("data-db-0"), ns.clone());

    let (output, _) = disturbed(&ns, &migrating(&ns, "db 512Mi"), move |request, _| {
        if asks_for_last_pass(request) {
            place.patch("statefulset", "db", json!({"spec": {"replicas": 0}}));
            place.wait_for("pvc", "data-db-0", "goes with its pod", |claim| {
                claim["metadata"]["ownerReferences"][0]["kind"] == "Pod"
            });
        }
        Verdict::Forward
    });

    let output = output.exits(1).says(name(&own));
    assert!(!output.to_string().contains("still on its old volume"), "{output}");
    ns.wait_for("pv", name(&own), "is Released", |volume| volume["status"]["phase"] == "Released");
    assert_parked(&ns, &own);
    assert!(disk.exists());
}

#[test]
fn the_claims_manifest_still_applies_and_the_driver_sees_its_labels_and_annotations() {
    let ns = with_snapshot("manifest-kept");
    let mut manifest = claim("copy", "cloud");
    manifest["metadata"]["labels"] = json!({"tier": "gold"});
    manifest["metadata"]["annotations"] = json!({"disk.lab.test/key": "k1"});
    let snapshot = name(&ns.list("volumesnapshots")[0]).to_owned();
    manifest["spec"]["dataSource"] =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot});
    manifest["spec"]["selector"] = json!({"matchLabels": {"rack": "1"}});
    ns.create(manifest);
    ns.create(deployment(mounting(&["copy"])));
    let before = ns.wait_for("pvc", "copy", "is Bound", |claim| claim["status"]["phase"] == "Bound");
    ns.kubectl(&["rollout", "status", "deployment/web"]);
    let history = ns.history("pvc");

    volume(&ns, &migrating(&ns, "pvc/copy --class standard")).exits(0);

    let after = ns.get("pvc", "copy");
    for field in ["dataSource", "dataSourceRef", "selector"] {
        assert_eq!(after["spec"][field], before["spec"][field]);
    }
    let versions = history.versions();
    let temporary = versions.iter().find(|it| !["copy", "data-db-0"].contains(&name(it))).unwrap();
    assert_eq!(temporary["metadata"]["labels"]["tier"], "gold");
    assert_eq!(temporary["metadata"]["annotations"]["disk.lab.test/key"], "k1");
    assert!(temporary["spec"]["dataSource"].is_null() && temporary["spec"]["selector"].is_null());
}

fn with_snapshot(hint: &str) -> Namespace {
    Lab::shared().install_snapshots();
    let ns = running(hint, db(1, "cloud"));
    volume(&ns, "snapshot db -y").exits(0);
    ns
}

#[test]
fn a_volume_that_a_class_which_binds_at_once_puts_on_another_node_is_not_used() {
    let ns = running("immediate", db(1, "standard").prefer_node("node-a"));
    let own = volume_of(&ns, "data-db-0");
    // Without a selected node, the provisioner takes node-a.
    ns.create(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": ns.name()},
        "provisioner": Driver::Disk.name(), "volumeBindingMode": "Immediate",
    }));
    let _webhook = ns.mutating_webhook("persistentvolumeclaims", |review| {
        let mut claim = review.object.clone();
        let annotations = claim["metadata"]["annotations"].as_object_mut();
        if review.operation != "CREATE"
            || annotations.and_then(|it| it.remove("volume.kubernetes.io/selected-node")).is_none()
        {
            return lab::Admission::Allow;
        }
        lab::Admission::Replace(claim)
    });

    let output = volume(&ns, &migrating(&ns, &format!("db --class {} --to-node node-b", ns.name())));

    assert!(matches!(output.code, Some(1 | 3)), "{output}");
    output.says("WaitForFirstConsumer");
    assert_as_before(&ns, &own);
}

#[test]
fn an_available_volume_is_retained_for_as_long_as_a_copy_that_is_given_up_could_bind_it() {
    let ns = running("bystander", db(1, "standard"));
    let class = ns.class(Driver::Disk, &[]);
    killed_after(&ns, &migrating(&ns, &format!("db --class {class}")), |request| {
        request.is("POST", "/persistentvolumeclaims")
    });
    let spec = json!({
        "storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": "Delete", "csi": {"driver": "disk.lab.test", "volumeHandle": ns.name()},
    });
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name()}, "spec": spec}));
    ns.wait_for("pv", ns.name(), "is Available", |volume| volume["status"]["phase"] == "Available");
    let (place, first) = (ns.clone(), FirstTime::default());

    let (output, _) = disturbed(&ns, "resume db --abort -y", move |request, _| {
        if !deletes_claim(request) || !first.is_now() {
            return Verdict::Forward;
        }
        // The PV controller has chosen the volume, and its write lands just after the claim's deletion.
        let (place, claim) = (place.clone(), place.get("pvc", request.path.rsplit('/').next().unwrap()));
        Verdict::forward_then(move || {
            place.wait_gone("pvc", name(&claim));
            let reference = json!({"namespace": place.name(), "name": name(&claim), "uid": uid(&claim)});
            place.patch("pv", place.name(), json!({"spec": {"claimRef": reference}}));
        })
    });

    output.exits(0);
    assert_eq!(ns.get("pv", ns.name())["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    let taken = ns.wait_for("pv", ns.name(), "is Released", |volume| volume["status"]["phase"] == "Released");
    assert_parked(&ns, &taken);
}
