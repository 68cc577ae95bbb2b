//! Runs that must end, although the cluster never shows what they wait for.

use lab::{Admission, Verdict, eventually};
use serde_json::json;

use crate::support::*;

const WAKE: &str = "kubectl-volume.io/wake";

#[test]
fn a_wake_annotation_that_is_stripped_is_given_up() {
    let ns = running("stripped", db(1, "standard"));
    let _webhook = ns.mutating_webhook("pods", |review| {
        let mut pod = review.object.clone();
        let removed = pod["metadata"]["annotations"].as_object_mut().and_then(|all| all.remove(WAKE));
        removed.map_or(Admission::Allow, |_| Admission::Replace(pod))
    });
    let_kubelets_settle();

    let (output, writes) = recorded(&ns, "resize pvc/data-db-0 2Gi -y --timeout=10s");

    let wakes = writes.iter().filter(|write| write.is("PATCH", "/pods/db-0")).count();
    // The kubelet's own sync can fall within the timeout, and finish the resize.
    assert!(matches!(output.code, Some(0 | 4)) && wakes <= 8, "{wakes} patches\n{output}");
}

#[test]
fn a_namespace_that_is_deleted_while_the_set_is_absent_ends_the_run() {
    let ns = running("doomed", db(1, "standard"));
    let (lab, first) = (ns.clone(), FirstTime::default());

    let (output, _) = disturbed(&ns, "resize db 2Gi -y --request-timeout=3m", move |request, _| {
        if creates_set(request) && first.is_now() {
            lab.delete("namespace", lab.name());
            // Admission has its own cache of namespaces.
            let probe =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "probe-"}});
            eventually("the namespace takes nothing new", || lab.try_create(probe.clone()).is_err());
        }
        Verdict::Forward
    });

    output.exits(1).says("is being deleted");
    assert!(ns.try_get("statefulset", "db").is_none());
}

#[test]
fn a_new_claim_whose_first_binding_fails_is_bound_without_the_controllers_resync() {
    let ns = running("nudged", db(1, "standard"));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let original = volume_of(&ns, "data-db-0");
    // The controller's resync is refused too, so only a write to the claim can end this run.
    let _webhook = ns.validating_webhook("pvc", |review| {
        let [old, new] = [&review.old_object, &review.object].map(|claim| &claim["metadata"]["annotations"]);
        let completed = "pv.kubernetes.io/bind-completed";
        if old[completed].is_null() && !new[completed].is_null() && new[WAKE].is_null() {
            Admission::Deny("the object has been modified".into())
        } else {
            Admission::Allow
        }
    });

    volume(&ns, "recover db --to current --allow-restart -y").exits(0);

    assert_on_volume(&ns, "data-db-0", &original);
    assert_tidy(&ns);
}
