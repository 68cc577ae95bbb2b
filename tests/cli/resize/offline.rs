//! Drivers that expand only a volume that no pod uses.

use std::sync::{Arc, Mutex};

use lab::{Driver, Lab, Verdict};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn without_consent_it_stops_with_the_command_that_gives_it() {
    let ns = running("offline", db(2, "offline"));
    let before = identities(&ns);

    let output = volume(&ns, "resize db 2Gi -y").exits(4).says("can only be expanded offline");

    assert_eq!((identities(&ns), request(&ns, "data-db-1").as_str()), (before, "1Gi"));
    let (output, writes) = recorded(&ns, &format!("{} -y", output.suggestion("resize")));
    output.exits(0);
    assert_resized(&ns, "db", "2Gi");
    let position = |method, end| writes.iter().position(|write| write.is(method, end)).unwrap();
    assert!(
        position("POST", "db-1/eviction") < position("PATCH", "/data-db-1"),
        "the second pod is held before its claim is patched"
    );
}

#[test]
fn the_resizer_is_woken_once_the_pod_is_down_and_a_refusal_of_that_only_costs_time() {
    for is_refused in [false, true] {
        let ns = running("offline-wake", db(1, "offline"));
        // The delay lets the resizer fail three times, so that its next pause outlasts the pod's stop.
        let (output, writes) = disturbed(&ns, "resize db 2Gi --allow-restart -y", move |request, _| {
            if evicts(request) {
                std::thread::sleep(std::time::Duration::from_secs(3));
            }
            if is_refused && wakes_resizer(request) {
                Verdict::refuse(403, "a policy forbids that annotation")
            } else {
                Verdict::Forward
            }
        });

        let output = output.exits(0);
        assert_resized(&ns, "db", "2Gi");
        // On a busy machine, the resizer's own try can come first.
        let is_reported = format!("{output}").contains("a policy forbids");
        assert_eq!(is_reported, is_refused && writes.iter().any(wakes_resizer), "{output}");
    }
}

fn wakes_resizer(request: &lab::Request) -> bool {
    patches_claim(request) && request.body.to_string().contains("storage-resizer")
}

#[test]
fn consent_alone_restarts_nothing() {
    let ns = running("unneeded", db(1, "standard"));
    let before = identities(&ns);
    volume(&ns, "resize db 2Gi --allow-restart -y").exits(0);
    assert_eq!(identities(&ns), before);
}

#[test]
fn a_claim_is_patched_only_once_its_volume_is_detached() {
    let ns = running("detach", db(2, "offline"));
    let (disk, node) = (volume_of(&ns, "data-db-1"), ns.get("pod", "db-1")["spec"]["nodeName"].take());
    let key =
        format!("{}{}{}", text(&disk, "/spec/csi/volumeHandle"), Driver::Disk.name(), node.as_str().unwrap());
    let attachment = format!("csi-{:x}", Sha256::digest(key));
    let spec = json!({"attacher": Driver::Disk.name(), "nodeName": node, "source": {"persistentVolumeName": name(&disk)}});
    let meta = json!({"name": attachment, "finalizers": ["lab.test/attached"]});
    ns.create(json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": meta, "spec": spec}));
    let mut terminal = Terminal::open(&ns, "resize db 2Gi --allow-restart -y");

    terminal.expect("waiting for the volume of pvc/data-db-1 to detach");

    assert_eq!(request(&ns, "data-db-1"), "1Gi");
    ns.delete("volumeattachment", &attachment);
    ns.patch("volumeattachment", &attachment, json!({"metadata": {"finalizers": null}}));
    terminal.exits(0);
}

#[test]
fn the_first_failure_ends_the_run_and_its_pod_is_released() {
    let ns = running("offline-failure", db(3, "offline"));
    ns.disk("data-db-1").set_parameter("maxSize", "1Gi");
    let (last, stopped) = (ns.pod("db-2").uid(), Arc::new(Mutex::new(0)));
    let count = Arc::clone(&stopped);

    let (output, _) = disturbed(&ns, "resize db 2Gi --allow-restart -y", move |request, _| {
        *count.lock().unwrap() += u32::from(evicts(request));
        Verdict::Forward
    });

    output.exits(1).says("above the maximum of 1Gi");
    ns.pod("db-1").await_ready();
    assert_eq!(
        (*stopped.lock().unwrap(), ns.pod("db-2").uid(), request(&ns, "data-db-2").as_str()),
        (2, last, "1Gi")
    );
    assert_tidy(&ns);
}

#[test]
fn a_pod_that_was_not_ready_is_not_waited_for_to_be() {
    let ns = Lab::shared().namespace("offline-unready");
    db(1, "offline").never_ready().create(&ns);
    ns.pod("db-0").await_running();
    volume(&ns, "resize db 2Gi --allow-restart -y").exits(0);
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn a_kill_while_a_pod_is_held_is_finished_or_aborted() {
    for then in ["resume db -y", "resume db --abort -y"] {
        let ns = running("offline-kill", db(1, "offline"));
        killed_after(&ns, "resize db 2Gi --allow-restart -y", evicts);

        volume(&ns, then).exits(0).says("a finalizer keeps it from being replaced");

        ns.pod("db-0").await_ready();
        assert_tidy(&ns);
        assert_eq!(template(&ns, "db"), if then.contains("abort") { "1Gi" } else { "2Gi" });
    }
}
