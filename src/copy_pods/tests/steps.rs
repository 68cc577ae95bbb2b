use super::*;

#[test]
fn one_pod_makes_both_passes_on_one_node() {
    let mut scene = Scene::new(Some("node-a"));
    assert_eq!(scene.step(Pass::Live), "create copier");
    assert_eq!(scene.step(Pass::Live), "wait for pod/copy to start");
    scene.report("", running(false));
    assert_eq!(scene.step(Pass::Live), "wait for the copy of pvc/data-db-0");
    scene.report("", running(true));
    assert_eq!(scene.step(Pass::Live), "done");
    assert_eq!(scene.step(Pass::Last), "wait for pod/db-0 to stop using pvc/data-db-0");
    scene.stop_workload();
    assert_eq!(scene.step(Pass::Last), "patch copy");
    assert_eq!(scene.step(Pass::Last), "wait for the last pass over pvc/data-db-0");
    scene.report("", copied());
    assert_eq!(scene.step(Pass::Last), "done");

    let cluster = scene.world.cluster();
    assert_eq!(scene.copy.pods(&cluster).len(), 1);
    assert_eq!(cluster.pods.values().filter(|pod| is_mover(pod)).count(), 1);
}

#[test]
fn only_a_pass_that_was_asked_for_and_reported_is_done() {
    for (is_asked, status) in [
        (false, copied()),
        (true, reported(true, Outcome::Checked)),
        (
            true,
            ended(
                101,
                "Error",
                &json!(Report { is_target_accepted: true, outcome: Some(Outcome::Copied) }).to_string(),
            ),
        ),
    ] {
        let mut scene = Scene::ready(None);
        scene.stop_workload();
        if is_asked {
            scene.step(Pass::Last);
        }
        scene.report("", status);
        assert!(scene.step(Pass::Last).ends_with("before the copy was complete."));
    }
}

#[test]
fn a_last_pass_is_void_once_the_workload_is_back() {
    for pass in [Pass::Live, Pass::Last] {
        let mut scene = Scene::ready(None);
        scene.stop_workload();
        scene.step(Pass::Last);
        scene.report("", copied());
        scene.change(|world| world.pod("debug", &[SOURCE.into()]));
        assert_eq!(scene.step(pass), "delete copy");
    }
}

#[test]
fn a_mover_that_is_being_deleted_or_is_on_the_wrong_node_does_not_count() {
    let mut scene = Scene::ready(None);
    scene.edit("", json!({"spec": {"nodeName": "node-b"}}));
    assert_eq!(scene.step(Pass::Live), "delete copy");

    let mut scene = Scene::ready(None);
    scene.edit("", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    assert_eq!(scene.step(Pass::Live), "wait for pod/copy to be deleted");
}

#[test]
fn a_receiver_has_its_senders_address_and_goes_when_that_sender_does() {
    let mut scene = Scene::ready(Some("node-b"));
    let receiver = scene.world.all(Kind::Pod).pop().unwrap();
    assert!(receiver.items("/spec/containers/0/args").contains(&json!("--sender=[fd00::7]:8730")));

    scene.edit("-sender", json!({"metadata": {"uid": "another"}}));
    assert_eq!([scene.step(Pass::Live), scene.step(Pass::Live)], ["delete copy", "create receiver"]);
    scene.report("", running(true));
    scene.report("-sender", ended(137, "OOMKilled", ""));
    assert!(scene.step(Pass::Live).starts_with("pod/copy-sender needed more than its 1Gi of memory"));
}

#[test]
fn the_target_owns_every_object_and_the_policy_admits_only_the_receiver() {
    let mut scene = Scene::new(Some("node-b"));
    let [secret, policy, sender, receiver] = &scene.objects()[..] else { panic!() };
    for object in [secret, policy, sender, receiver] {
        assert_eq!(object.at("/metadata/ownerReferences/0/uid"), "uid-new");
    }
    let selected = |pointer| {
        let selects =
            |pod: &Value| crate::k8s::meta::selects(policy.at(pointer), &pod.text_map("/metadata/labels"));
        [sender, receiver].map(selects)
    };
    assert_eq!(selected("/spec/podSelector"), [true, true]);
    assert_eq!(selected("/spec/ingress/0/from/0/podSelector"), [false, true]);
    assert_eq!(selected("/spec/egress/0/to/0/podSelector"), [true, false]);
    assert!(sender["spec"]["affinity"].to_string().contains("node-a"));
    assert!(receiver["spec"]["affinity"].to_string().contains("node-b"));
    assert!(scene.facts().contains("over TLS"));

    scene.change(|world| world.without(Kind::PersistentVolumeClaim, TARGET));
    assert_eq!(scene.objects().len(), 4);
    assert_eq!(scene.step(Pass::Live), "wait for pvc/new to be created");
}

#[test]
fn a_mover_is_like_the_workload_but_cannot_change_the_source() {
    let mut scene = Scene::new(None);
    let spec = &scene.objects()[0]["spec"];
    for key in ["serviceAccountName", "imagePullSecrets", "tolerations"] {
        assert_eq!(spec[key], scene.copy.workload[key]);
    }
    assert_eq!(spec["automountServiceAccountToken"], false);
    assert_eq!(scene.objects()[0]["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"], "true");
    assert_eq!(spec.at("/securityContext/fsGroup"), 2000);
    assert_eq!(spec.at("/securityContext/fsGroupChangePolicy"), "OnRootMismatch");
    let claims = spec.items("/volumes").iter().filter_map(|volume| volume.get("persistentVolumeClaim"));
    assert_eq!(
        Value::from_iter(claims.cloned()),
        json!([{"claimName": SOURCE, "readOnly": true}, {"claimName": TARGET}])
    );

    scene.copy.source_node = None;
    assert_eq!(scene.objects()[0].at("/spec/nodeSelector/pool"), "storage");
}

#[test]
fn a_volume_that_allows_one_mount_is_copied_only_in_the_last_pass() {
    for (kind, name, patch) in [
        (Kind::PersistentVolumeClaim, SOURCE, json!({"spec": {"accessModes": ["ReadWriteOncePod"]}})),
        (Kind::PersistentVolume, "pv-data-db-0", json!({"spec": {"csi": {"driver": "zfs.csi.openebs.io"}}})),
    ] {
        let mut scene = Scene::new(None);
        scene.change(|world| world.edit(kind, name, patch));
        assert!(scene.facts().contains("down for the whole copy"));
        assert_eq!(scene.step(Pass::Live), "create checker");
        assert!(!scene.world.cluster().pods[&scene.name("-checker")].names(SOURCE));
        scene.report("-checker", reported(false, Outcome::Checked));
        assert_eq!(scene.step(Pass::Live), "done");
        scene.stop_workload();
        assert_eq!(scene.step(Pass::Last), "create copier");
        scene.report("", copied());
        assert_eq!(scene.step(Pass::Last), "done");
    }
}

#[test]
fn a_second_mount_that_keeps_failing_ends_the_live_pass_in_any_wording() {
    let refused = |volume: &str, words: &str, times: usize, is_deleted_first: bool| {
        let mut scene = Scene::new(None);
        scene.copy.is_deleted_first = is_deleted_first;
        scene.step(Pass::Live);
        let name = scene.name(if is_deleted_first { "-sender" } else { "" });
        let message = format!("MountVolume.SetUp failed for volume \"{volume}\" : rpc error: code = {words}");
        for _ in 0..times {
            scene.change(|world| world.warning(&name, "FailedMount", &message));
        }
        scene
    };
    for words in ["Internal desc = device already mounted", "FailedPrecondition desc = besetzt"] {
        let mut scene = refused("pv-data-db-0", words, 5, false);
        let steps = [(); 3].map(|()| scene.step(Pass::Live));
        assert_eq!(steps, ["create checker", "delete copy", "wait for pod/copy-checker to start"]);
        assert_eq!(refused("pv-data-db-0", words, 5, true).step(Pass::Live), "create checker");
    }
    for (volume, words, times) in
        [("pv-data-db-0", "Internal", 2), ("pv-data-db-0", "DeadlineExceeded", 9), ("pv-new", "Internal", 9)]
    {
        assert!(
            refused(volume, words, times, false).step(Pass::Live).starts_with("wait for pod/copy to start")
        );
    }
}

#[test]
fn each_failure_says_what_happened_and_what_to_do() {
    let not_found = json!({"reason": "CreateContainerError", "message": "`/kubectl-volume` not found"});
    let xattr = Property::Xattr("user.a".into());
    for (status, what, advice) in [
        (state(json!({"waiting": {"reason": "ImagePullBackOff"}})), "mover:1 cannot be pulled", "--image"),
        (ended(128, "StartError", "no such file"), "mover:1 does not run this version's mover", "--image"),
        (ended(2, "Error", "error: unrecognized subcommand\n\nUsage"), "unrecognized subcommand.", "--image"),
        (ended(0, "Completed", ""), "does not run this version's mover", "KUBECTL_VOLUME_IMAGE"),
        (state(json!({"waiting": not_found})), "does not run this version's mover", "--image"),
        (json!({"phase": "Failed", "message": "Pod was rejected"}), "The node ended", "was rejected."),
        (
            failed(Failure::TooSmall { needed: 2 << 30, room: 922 << 20 }),
            "2Gi, but the new volume has room for only 0.9Gi",
            "larger",
        ),
        (failed(Failure::TooManyFiles { needed: 70_000, room: 65_525 }), "70000 files", "larger"),
        (failed(Failure::Unreadable(fault(true))), "pvc/data-db-0, at /file: the cause.", "admit root"),
        (failed(Failure::NotKept(Property::Owner, fault(true))), "owner and group of /file", "admit root"),
        (failed(Failure::NotKept(Property::Flags, fault(true))), "inode flags of /file", "chattr"),
        (failed(Failure::NotKept(xattr, fault(false))), "xattr user.a of /file", "--class"),
    ] {
        let mut scene = Scene::ready(None);
        scene.report("", status);
        let message = scene.step(Pass::Live);
        assert!(message.contains(what) && message.contains(advice), "{message}");
    }
}

#[test]
fn a_mover_that_was_killed_or_evicted_or_has_lost_its_peer_is_replaced() {
    let unfinished = json!(Report { is_target_accepted: true, outcome: None }).to_string();
    for status in [
        ended(137, "Error", &unfinished),
        ended(143, "Error", &unfinished),
        ended(137, "ContainerStatusUnknown", "The container could not be located"),
        json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}),
        failed(Failure::PeerLost("reset".into())),
    ] {
        let mut scene = Scene::ready(Some("node-b"));
        scene.report("", status.clone());
        assert_eq!([(); 2].map(|()| scene.step(Pass::Live)), ["delete copy", "create receiver"]);
        scene.report("-sender", status);
        let steps = [(); 3].map(|()| scene.step(Pass::Live));
        assert_eq!(steps, ["delete copy-sender", "delete copy", "create secret networkpolicy sender"]);
    }
}

#[test]
fn the_verdict_on_the_target_is_in_the_status_of_a_mover_that_has_seen_both_volumes() {
    let mut started = running(false);
    started["containerStatuses"][0]["started"] = true.into();
    let killed = json!(Report { is_target_accepted: true, outcome: None }).to_string();
    for (status, verdict) in [
        (running(false), TargetVerdict::Unknown),
        (failed(Failure::Unreadable(fault(true))), TargetVerdict::Unknown),
        (started, TargetVerdict::Accepted),
        (ended(137, "Error", &killed), TargetVerdict::Accepted),
        (reported(true, Outcome::Failed(Failure::Full(fault(false)))), TargetVerdict::Accepted),
        (failed(Failure::Overlap), TargetVerdict::Refused),
        (failed(Failure::Occupied { path: "/file".into() }), TargetVerdict::Refused),
    ] {
        let mut scene = Scene::ready(Some("node-b"));
        scene.report("", status);
        assert_eq!(scene.copy.target_verdict(&scene.world.cluster()), verdict);
    }
}

#[test]
fn only_an_accepted_target_or_a_device_that_was_made_for_the_copy_may_be_overwritten() {
    let accepted = |operation| json!({"metadata": {"annotations": {marks::ACCEPTED: operation}}});
    let bound = |mode, volume| json!({"spec": {"volumeMode": mode, "volumeName": volume}});
    for (patch, may_overwrite) in [
        (accepted(OPERATION), true),
        (accepted("another"), false),
        (bound("Filesystem", "pvc-uid-new"), false),
        (bound("Block", "static"), false),
        (bound("Block", "pvc-uid-new"), true),
    ] {
        let mut scene = Scene::new(None);
        scene.step(Pass::Live);
        scene.report("", failed(Failure::Occupied { path: "/file".into() }));
        scene.change(|world| world.edit(Kind::PersistentVolumeClaim, TARGET, patch.clone()));

        let container = scene.objects()[0].at("/spec/containers/0").clone();
        assert_eq!(container.items("/args").contains(&json!("--may-overwrite")), may_overwrite);
        assert_eq!(container.items("/volumeDevices").len() == 2, patch["spec"]["volumeMode"] == "Block");
        assert_eq!(scene.step(Pass::Live) == "delete copy", may_overwrite);
    }
}

#[test]
fn the_pod_that_is_asked_for_the_last_pass_never_has_a_claim_that_is_deleted_first() {
    let mut scene = Scene::ready(None);
    scene.stop_workload();
    scene.copy.is_deleted_first = true;
    assert!(scene.step(Pass::Live).starts_with("delete"));

    let mut scene = Scene::new(None);
    scene.stop_workload();
    scene.copy.is_deleted_first = true;
    assert_eq!(scene.step(Pass::Live), "create secret networkpolicy sender");
    scene.edit("-sender", json!({"spec": {"nodeName": "node-b"}}));
    scene.report("-sender", running(true));
    let CopyStep::Create(objects) = scene.copy.next(&scene.world.cluster(), Pass::Live, "secret") else {
        panic!("no receiver is created")
    };
    let receiver = objects[0].1["spec"].to_string();
    assert!(receiver.contains("node-b") && !receiver.contains(SOURCE), "{receiver}");
}
