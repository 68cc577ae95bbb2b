//! What a replay does between the objects of a trace.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use lab::Driver;
use serde::Deserialize;

use super::{Replay, story::state};
use crate::{
    attributes::attributes,
    snapshots::{restored_claim, snapshot},
    *,
};

/// The least time between two periodic syncs of a pod.
pub const SYNC_PERIOD: Duration = Duration::from_secs(60);
const POD: &str = "db-0";

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub enum Step {
    Request {
        size: String,
    },
    /// A request that the API server turns down.
    Refused {
        size: String,
        because: String,
    },
    Touch,
    /// Do nothing for a moment: a kubelet syncs a pod once more just after it starts.
    Settle,
    /// The kubelet must not act before its periodic sync.
    AwaitSync,
    /// What has just happened must have come too soon for a periodic sync.
    BeatSync,
    /// Wait for two more failures, so that one attempt began after the last step.
    AwaitRetries,
    Scale {
        replicas: u32,
    },
    DeletePod,
    DeleteClaim {
        claim: String,
    },
    /// Delete both claims and the pod.
    StartOver,
    SelectNode {
        claim: String,
        node: String,
    },
    Reclaim {
        policy: String,
    },
    /// Keep the released volume for a new claim of the same name, and perhaps put its size back.
    Reserve {
        size: Option<String>,
    },
    CreateClaim,
    /// The recording ended before the last pod had started.
    FinishStarting,
    /// Give the claim's disk a fault.
    SetParameters {
        parameters: BTreeMap<String, String>,
    },
    /// Wait until the VolumeAttachment is gone, which no state of it shows.
    AwaitDetached,
    Snapshot {
        name: String,
        class: Option<String>,
    },
    DeleteSnapshot {
        name: String,
    },
    Restore {
        claim: String,
        snapshot: String,
        size: String,
    },
    DefineAttributes {
        class: String,
        parameters: Value,
    },
    /// Name a VolumeAttributesClass in the claim.
    Modify {
        class: Option<String>,
    },
}

impl Replay {
    pub fn take(&mut self, step: Step) {
        let ns = &self.ns;
        match step {
            Step::Request { size } => self.edit_claim(CLAIM, request(&size)),
            Step::Refused { size, because } => {
                let refusal = ns.try_patch("pvc", CLAIM, request(&size)).expect_err("the request is refused");
                assert!(refusal.message.ends_with(&because), "{refusal}");
            }
            Step::Touch => ns.pod(POD).touch(),
            Step::Settle => std::thread::sleep(Duration::from_secs(3)),
            Step::AwaitSync => {
                let due = self.earliest_sync - ns.pod(POD).skip_ahead(Duration::from_secs(45));
                await_capacity(ns, "2Gi");
                assert!(Instant::now() >= due, "the kubelet did not wait for its sync");
                self.earliest_sync = Instant::now() + SYNC_PERIOD - Duration::from_secs(5);
            }
            Step::BeatSync => {
                assert!(Instant::now() < self.earliest_sync, "the touch did not wake the kubelet")
            }
            Step::AwaitRetries => {
                let failures = || -> u64 {
                    let events =
                        ns.list("events").into_iter().filter(|it| it["reason"] == "VolumeResizeFailed");
                    events.filter_map(|event| event["count"].as_u64()).sum()
                };
                let before = failures();
                eventually("the resizer has failed twice more", || failures() >= before + 2);
            }
            Step::Scale { replicas } => scale(ns, replicas),
            Step::DeletePod => ns.delete("pod", POD),
            Step::DeleteClaim { claim } => self.delete_claim(&claim),
            Step::StartOver => {
                // Otherwise the controller could make one claim anew while the other is still there.
                scale(ns, 0);
                ns.wait_gone("pod", POD);
                let disk = ns.disk(CLAIM);
                self.delete_claim(CLAIM);
                self.delete_claim("wal-db-0");
                ns.wait_gone("pv", disk.id());
                assert!(!disk.exists());
                scale(ns, 1);
            }
            Step::SelectNode { claim, node } => {
                self.edit_claim(&claim, json!({"metadata": {"annotations": {SELECTED_NODE: node}}}));
            }
            Step::Reclaim { policy } => self.edit_volume(json!({"persistentVolumeReclaimPolicy": policy})),
            Step::Reserve { size } => {
                let mut spec = json!({"claimRef": {"uid": null, "resourceVersion": null}});
                if let Some(size) = size {
                    spec["capacity"] = json!({"storage": size});
                }
                self.edit_volume(spec);
            }
            Step::FinishStarting => {
                let last = self.expected.iter().rfind(|object| object["kind"] == "Pod");
                let mut pod = ns.pod(POD).await_ready();
                pod["metadata"]["uid"] = last.expect("the trace has shown a pod")["metadata"]["uid"].clone();
                self.expected.push(pod);
            }
            Step::CreateClaim => {
                let mut claim = ns.get("sts", "db")["spec"]["volumeClaimTemplates"][0].take();
                claim["metadata"] = json!({"name": CLAIM});
                claim["spec"]["volumeName"] = self.volume().into();
                ns.create(claim);
            }
            Step::SetParameters { parameters } => {
                for (key, value) in &parameters {
                    ns.disk(CLAIM).set_parameter(key, value);
                }
            }
            Step::AwaitDetached => {
                let is_ours = |it: &Value| it["spec"]["source"]["persistentVolumeName"] == self.volume();
                eventually("the volume is detached", || !ns.list("volumeattachments").iter().any(is_ours));
            }
            Step::Snapshot { name, class } => drop(ns.create(snapshot(&name, class.as_deref()))),
            Step::DeleteSnapshot { name } => ns.delete("volumesnapshot", &name),
            Step::Restore { claim, snapshot, size } => {
                drop(ns.create(restored_claim(&claim, &snapshot, &size)))
            }
            Step::DefineAttributes { class, parameters } => {
                let mut object = Driver::Cloud.attributes_class(&class, &[]);
                object["parameters"] = parameters;
                ns.create(object);
            }
            Step::Modify { class } => self.edit_claim(CLAIM, attributes(class.as_deref())),
        }
    }

    /// A failing claim goes round in circles, so this writes to it at the same point as the trace did.
    fn at_same_point(&self, claim: &str, write: impl Fn(&Value) -> Result<Value, lab::ApiError>) {
        let last = self.expected.iter().rfind(|object| object["metadata"]["name"] == claim);
        let wanted = state(last.expect("the trace has shown the claim"));
        loop {
            let now = self.ns.wait_for("pvc", claim, &format!("is {wanted}"), |now| state(now) == wanted);
            match write(&now["metadata"]["resourceVersion"]) {
                Ok(_) => return,
                Err(error) => assert!(error.is_conflict(), "{error}"),
            }
        }
    }

    fn edit_claim(&self, claim: &str, patch: Value) {
        self.at_same_point(claim, |version| {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = version.clone();
            self.ns.try_patch("pvc", claim, patch)
        });
    }

    fn delete_claim(&self, claim: &str) {
        let (path, uid) = (self.ns.path("pvc", claim), self.ns.get("pvc", claim)["metadata"]["uid"].take());
        self.at_same_point(claim, |version| {
            self.ns.request("DELETE", &path, Some(json!({"preconditions": {"resourceVersion": version}})))
        });
        let gone = || self.ns.try_get("pvc", claim).is_none_or(|now| now["metadata"]["uid"] != uid);
        eventually("the claim is gone", gone);
    }

    /// The name of the volume that the claim was first bound to.
    fn volume(&self) -> String {
        format!("pvc-{}", text(&self.histories[0].versions()[0]["metadata"]["uid"]))
    }

    fn edit_volume(&self, spec: Value) {
        self.ns.patch("pv", &self.volume(), json!({"spec": spec}));
    }
}
