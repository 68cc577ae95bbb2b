//! Each wait is followed to its end, and the printed commands end it.

use lab::{Driver, Lab, Namespace, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// Waits for a finding with these words, and returns its commands.
#[track_caller]
fn commands_for(ns: &Namespace, words: &str) -> Vec<String> {
    let mut found = None;
    eventually(&format!("status says {words:?}"), || {
        let document = volume(ns, "status -o json").json();
        let findings = ["problems", "notices"].iter().flat_map(|list| document[list].as_array().unwrap());
        found = findings.into_iter().find(|finding| text(finding, "/message").contains(words)).cloned();
        found.is_some()
    });
    let suggestions = found.unwrap()["suggestions"].take();
    suggestions.as_array().unwrap().iter().map(|it| text(it, "/command").to_owned()).collect()
}

fn on_node(mut template: Value, node: &str) -> Value {
    template["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
    template
}

fn await_rollout(ns: &Namespace, generation: u64) {
    ns.wait_for("deployment", "web", "has rolled out", |web| {
        let counts =
            ["replicas", "updatedReplicas", "readyReplicas"].map(|count| web["status"][count].as_u64());
        web["status"]["observedGeneration"].as_u64() >= Some(generation) && counts == [Some(1); 3]
    });
}

#[test]
fn a_rolling_update_that_waits_for_its_own_disk() {
    for mode in ["ReadWriteOnce", "ReadWriteOncePod"] {
        let ns = Lab::shared().namespace("rolling");
        let mut files = claim("files", "cloud");
        files["spec"]["accessModes"] = json!([mode]);
        ns.create(files);
        ns.create(deployment(on_node(mounting(&["files"]), "node-a")));
        await_rollout(&ns, 1);
        ns.patch("deployment", "web", json!({"spec": {"template": on_node(mounting(&["files"]), "node-b")}}));

        for line in &commands_for(&ns, "The rolling update of deployment/web") {
            paste(&ns, line);
        }

        await_rollout(&ns, 3);
    }
}

#[test]
fn a_claim_whose_class_is_gone_while_its_template_has_a_good_one() {
    let ns = Lab::shared().namespace("class-gone");
    ns.create(claim("data-db-0", "retired"));
    db(1, "standard").create(&ns);
    let commands = commands_for(&ns, "pod/db-0 waits for pvc/data-db-0");

    for line in &commands {
        paste(&ns, line);
    }

    ns.await_ready("db");
    let before = identities(&ns);
    commands[1..].iter().for_each(|line| paste(&ns, line));
    assert_eq!(identities(&ns), before, "the deletions are safe to paste twice");
    assert!(ns.get("pvc", "data-db-0")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_claim_that_names_a_volume_which_another_namespace_has_released() {
    let [old, ns] = ["handed-from", "handed-to"].map(|hint| Lab::shared().namespace(hint));
    old.create(claim("files", "cloud"));
    old.create(bare_pod("app", mounting(&["files"])));
    old.pod("app").await_running();
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    let original = old.patch("pv", name(&volume_of(&old, "files")), retain);
    old.delete("pod", "app");
    old.delete("pvc", "files");
    old.wait_for("pv", name(&original), "is Released", |volume| volume["status"]["phase"] == "Released");
    let mut wanting = claim("data", "cloud");
    wanting["spec"]["volumeName"] = json!(name(&original));
    ns.create(wanting);

    let whose = format!("belonged to pvc/files in namespace {}", old.name());
    for line in &commands_for(&ns, &whose) {
        paste(&ns, line);
    }

    ns.wait_for("pvc", "data", "is Bound", |claim| claim["status"]["phase"] == "Bound");
}

#[test]
fn a_pod_whose_volumes_are_on_two_nodes() {
    let set = db(1, "standard").template("wal", "1Gi", "standard").manifest();
    for workload in [set, deployment(mounting(&["data-db-0", "wal-db-0"]))] {
        let ns = Lab::shared().namespace("two-nodes");
        for (name, node) in [("data-db-0", "node-a"), ("wal-db-0", "node-b")] {
            ns.create(claim(name, "standard"));
            ns.create(bare_pod(name, on_node(mounting(&[name]), node)));
            ns.pod(name).await_running();
            ns.delete("pod", name);
            ns.wait_gone("pod", name);
        }
        ns.create(workload);

        let commands = commands_for(&ns, "no node reaches all of");
        assert!(commands[0].contains("migrate pvc/wal-db-0 --to-node=node-a"), "{commands:?}");
        paste(&ns, &commands[0]);

        eventually("the pod runs", || ns.list("pods").iter().any(|pod| pod["status"]["phase"] == "Running"));
        volume(&ns, "status --problems").exits(0);
    }
}

#[test]
fn a_pending_replica_that_has_lost_its_claim() {
    let ns = Lab::shared().namespace("claim-lost");
    db(1, "standard")
        .tweak(|set| set["spec"]["template"] = on_node(set["spec"]["template"].take(), "none"))
        .create(&ns);
    ns.wait_for("statefulset", "db", "has its pod", |set| set["status"]["replicas"] == 1);
    let pod = ns.wait_for("pod", "db-0", "is unschedulable", |pod| {
        pod["status"]["conditions"][0]["status"] == "False"
    });
    // The controller creates a Pending pod's claim again if anything else wakes it.
    let no_claim = ns.validating_webhook("pvc", |review| {
        if review.old_object.is_null() {
            lab::Admission::Deny("not yet".into())
        } else {
            lab::Admission::Allow
        }
    });
    ns.delete("pvc", "data-db-0");

    for line in &commands_for(&ns, "That claim does not exist") {
        paste(&ns, line);
    }

    drop(no_claim);
    ns.wait_for("pod", "db-0", "is replaced", |now| uid(now) != uid(&pod));
    assert!(ns.try_get("pvc", "data-db-0").is_some());
}

#[test]
fn a_huge_expansion_whose_error_may_pass() {
    let ns = Lab::shared().namespace("typo");
    let faults = [("maxSize", "100Gi"), ("maxSizeCode", "Internal")];
    db(1, &ns.class(Driver::Cloud, &faults)).start(&ns);
    set_request(&ns, "data-db-0", "1000Gi");

    let commands = commands_for(&ns, "an error that may be temporary");
    paste(&ns, commands.iter().find(|line| line.contains("recover")).unwrap());

    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn a_migrated_vsphere_volume_that_cannot_grow() {
    let ns = Lab::shared().namespace("vsphere");
    let refusal = r#"cannot expand migrated vSphere volume. :"[store] kubevols/disk.vmdk""#;
    let faults = [("failures", "always"), ("failureCode", "Internal"), ("failureMessage", refusal)];
    db(1, &ns.class(Driver::Cloud, &faults)).start(&ns);
    set_request(&ns, "data-db-0", "2Gi");

    paste(&ns, &commands_for(&ns, "only from version 3.1")[0]);

    assert_eq!(capacity(&ns, "data-db-0"), "2Gi");
}

#[test]
fn a_set_of_which_only_the_claims_were_migrated() {
    let ns = running("claims-migrated", db(2, "standard"));
    volume(&ns, &crate::migrate::migrating(&ns, "pvc/data-db-0 pvc/data-db-1 --class cloud")).exits(0);
    let before = identities(&ns);

    paste_all(&ns, &volume(&ns, "status").says("Likewise pvc/data-db-1"));

    assert_eq!(
        ns.get("statefulset", "db")["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"],
        "cloud"
    );
    assert_eq!(identities(&ns), before);
}

#[test]
fn a_workload_of_another_project_is_named_by_its_kind() {
    let ns = Lab::shared().namespace("kruise");
    ns.create(claim("data-db-0", "standard"));
    let mut pod = bare_pod("db-0", mounting(&["data-db-0"]));
    let owner = json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    ns.create(pod);

    volume(&ns, "resize sts/db 2Gi -y")
        .exits(1)
        .says("StatefulSet of apps.kruise.io/v1beta1")
        .says("pvc/data-db-0");
}

#[test]
fn a_manifest_that_is_behind_its_claim_or_names_no_namespace() {
    let ns = running("behind", db(1, "standard"));
    ns.create(claim("files", "standard"));
    ns.create(bare_pod("app", mounting(&["files"])));
    ns.pod("app").await_running();
    volume(&ns, "resize pvc/files 1400Mi -y").exits(0);

    let output = volume(&ns, &crate::apply::applying(&ns, &claim("files", "standard"))).exits(3);
    assert!(!output.says("Blocked: Write 1400Mi in the manifest").stdout.contains("write +"));
    let other_class = volume(
        &ns,
        &crate::apply::applying(&ns, &{
            let mut files = claim("files", "cloud");
            files["spec"]["resources"]["requests"]["storage"] = json!("1400Mi");
            files
        }),
    );
    assert!(!other_class.exits(3).says("cannot go ahead").stdout.contains("nothing to do"));

    let line = crate::apply::applying(&ns, &claim("elsewhere", "standard"));
    volume(&ns, &line)
        .exits(0)
        .says(&format!("only the namespace {} was searched", ns.name()))
        .says("pass -n");
    assert!(!volume(&ns, &format!("{line} -n {}", ns.name())).exits(0).stdout.contains("pass -n"));
}

/// A replica on a static volume, which an administrator then enlarges from 1Gi to 3Gi.
fn on_enlarged_volume() -> Namespace {
    let ns = Lab::shared().namespace("enlarged");
    let meta = json!({"name": ns.name()});
    ns.create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": meta, "provisioner": "kubernetes.io/no-provisioner", "allowVolumeExpansion": true}));
    let spec = json!({"storageClassName": ns.name(), "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"}});
    ns.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": meta, "spec": spec}));
    db(1, ns.name()).start(&ns);
    ns.patch("pv", ns.name(), json!({"spec": {"capacity": {"storage": "3Gi"}}}));
    ns
}

#[test]
fn a_static_volume_that_was_enlarged_by_hand() {
    for is_request_raised in [true, false] {
        let ns = on_enlarged_volume();
        volume(&ns, "resize db 3Gi -y").exits(3).says("recover pvc/data-db-0 --to=3Gi");
        if is_request_raised {
            set_request(&ns, "data-db-0", "3Gi");
        } else {
            ns.kubectl(&["delete", "statefulset", "db", "--cascade=orphan"]);
            lab::StatefulSet::new("db").template("data", "3Gi", ns.name()).start(&ns);
        }

        for line in &commands_for(&ns, "enlarged by hand to 3Gi") {
            paste(&ns, line);
        }

        assert_eq!([request(&ns, "data-db-0"), capacity(&ns, "data-db-0"), template(&ns, "db")], ["3Gi"; 3]);
        assert_eq!(name(&volume_of(&ns, "data-db-0")), ns.name());
    }
}
