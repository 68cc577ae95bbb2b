use lab::{Admission, Driver, Lab, StatefulSet, Verdict};
use serde_json::json;

use super::{db, paste, quota, reasons, refused, started};
use crate::support::{assert_resized, disturbed, volume};

#[test]
fn every_blocker_is_reported_together_and_once() {
    let ns = started("blockers", StatefulSet::new("db").template("data", "1Gi", "fixed"));
    quota(&ns, "2Gi", "1Gi");
    let limits = json!([{"type": "PersistentVolumeClaim", "max": {"storage": "5Gi"}}]);
    ns.create(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "sizes"}, "spec": {"limits": limits}}));

    let output = refused(&ns, "resize db 20Gi --yes -o json");

    assert_eq!(reasons(&output), [["notExpandable", "largeGrowth", "limitRange", "quota"]]);
    assert_eq!(reasons(&refused(&ns, "resize db 2Gi --yes -o json")), [["notExpandable"]]);
}

#[test]
fn quota_for_two_of_three_claims_stops_all_and_names_a_size_that_fits() {
    let ns = started("quota", db(3));
    quota(&ns, "9Gi", "3Gi");
    assert_eq!(reasons(&refused(&ns, "resize db 9Gi --yes -o json")), [["quota"]]);

    let output = refused(&ns, "resize db 4Gi --yes --allow-large").says("takes 9Gi more").says("6Gi free");

    let smaller = output.suggestion("resize statefulset/db data=3Gi --allow-large");
    volume(&ns, &format!("{smaller} --yes")).exits(0).says("Quota: 6Gi more, 6Gi free.");
    assert_resized(&ns, "db", "3Gi");
}

#[test]
fn a_webhooks_refusal_blocks_the_plan() {
    let ns = started("admission", db(1));
    let webhook = ns.validating_webhook("pvc", |review| {
        if review.object["spec"]["resources"]["requests"]["storage"] == "3Gi" {
            Admission::Deny("replicas cannot be scheduled".into())
        } else {
            Admission::Allow
        }
    });
    refused(&ns, "resize db 3Gi --yes").says("replicas cannot be scheduled");
    volume(&ns, "resize db 2Gi --dry-run").exits(0);
    drop(webhook);
}

#[test]
fn the_suggested_patches_cure_the_class_and_old_volumes() {
    let ns = Lab::shared().namespace("secret");
    let parameters = [
        ("csi.storage.k8s.io/controller-expand-secret-name", "ceph"),
        ("csi.storage.k8s.io/controller-expand-secret-namespace", "${pvc.namespace}"),
    ];
    let class = ns.class(Driver::Disk, &parameters);
    ns.patch("storageclass", &class, json!({"allowVolumeExpansion": false}));
    StatefulSet::new("db").replicas(2).parallel().template("data", "1Gi", &class).start(&ns);

    let output =
        refused(&ns, "resize db 2Gi --yes").says("does not allow expansion").says("lacks the expand secret");
    paste(&ns, &output, "allowVolumeExpansion");
    paste(&ns, &output, "controllerExpandSecretRef");

    volume(&ns, "resize db 2Gi --dry-run=client").exits(0);
}

#[test]
fn a_static_volume_is_refused_although_the_server_would_accept() {
    let ns = Lab::shared().namespace("static");
    let (class, size) = (ns.class(Driver::NoResizer, &[]), json!({"storage": "1Gi"}));
    let (modes, nfs) = (["ReadWriteMany"], json!({"server": "files.lab.test", "path": "/"}));
    let spec = json!({"accessModes": modes, "storageClassName": class, "capacity": size, "nfs": nfs});
    ns.create(
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": class}, "spec": spec}),
    );
    let spec = json!({"accessModes": modes, "storageClassName": class, "volumeName": class, "resources": {"requests": size}});
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "files"}, "spec": spec}));
    ns.wait_for("pvc", "files", "is Bound", |claim| claim["status"]["phase"] == "Bound");

    assert_eq!(reasons(&refused(&ns, "resize pvc/files 2Gi --yes -o json")), [["noResizer"]]);
}

#[test]
fn a_node_without_room_is_found_before_its_volume_is_enlarged() {
    let ns = Lab::shared().namespace("room");
    let class = ns.class(Driver::Metered, &[]);
    let on_a = |set: &mut serde_json::Value| {
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "node-a"})
    };
    for (node, free) in [("node-a", "3Gi"), ("node-b", "1Ti")] {
        ns.create(json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIStorageCapacity",
            "metadata": {"name": node, "labels": {"csi.storage.k8s.io/drivername": Driver::Metered.name()}},
            "storageClassName": class,
            "nodeTopology": {"matchLabels": {Driver::Metered.topology_key(): node, "kubernetes.io/hostname": node}},
            "capacity": free,
        }));
    }
    StatefulSet::new("db").replicas(2).parallel().template("data", "1Gi", &class).tweak(on_a).start(&ns);

    let output = refused(&ns, "resize db 3Gi --yes").says("node-a has 3Gi free");

    volume(&ns, &format!("{} --yes", output.suggestion("resize"))).exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_client_dry_run_only_reads() {
    let ns = started("frugal", db(1));

    let (output, requests) = disturbed(&ns, "resize db 2Gi --dry-run=client", |_, _| Verdict::Forward);

    output.exits(0).says("Not checked: your permissions");
    assert!(requests.iter().all(|request| request.method == "GET"), "{requests:?}");
}
