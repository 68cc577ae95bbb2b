//! The promises, checked from the cluster and the disks alone. It shares no code with the product.

use lab::{Data, Disk, History, Namespace, bytes};
use serde_json::Value;

use super::operation::Operation;
use crate::support::*;

const CLAIM: &str = "data-db-0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    Finished,
    /// As it was, as it was meant to become, or anywhere safe in between.
    InService,
}

pub struct Before {
    operation: Operation,
    set: Value,
    pod: Value,
    volume: Value,
    disk: Disk,
    /// The disk that the claim had first, which differs only after a rollback.
    first_disk: Disk,
    data: Option<Data>,
    claims: History,
    /// The volume and the disk that the claim has in between, which must outlive the operation too.
    second: Option<(Value, Disk)>,
    /// The disk that a rename gives to the claim.
    wanted: Option<Disk>,
}

impl Before {
    pub fn take(ns: &Namespace, operation: Operation, first_disk: Disk) -> Self {
        let is_writing = !matches!(operation, Operation::Rollback | Operation::Prune);
        Self {
            operation,
            set: ns.get("statefulset", "db"),
            pod: ns.get("pod", "db-0"),
            volume: volume_of(ns, CLAIM),
            disk: ns.disk(CLAIM),
            first_disk,
            data: is_writing.then(|| ns.pod("db-0").data("/data")),
            claims: ns.history("pvc"),
            second: None,
            wanted: None,
        }
    }

    pub fn note_second_volume(&mut self, ns: &Namespace) {
        self.second = Some((volume_of(ns, CLAIM), ns.disk(CLAIM)));
    }

    pub fn note_wanted_disk(&mut self, disk: Disk) {
        self.wanted = Some(disk);
    }

    /// The claim may be on either volume. The other one is retained, and the replica has the data of its
    /// volume.
    fn violations_with_two_volumes(
        &self,
        ns: &Namespace,
        second: &(Value, Disk),
        is_finished: bool,
    ) -> Vec<String> {
        let mut found = leftovers(ns);
        let mut require = |holds: bool, broken: &str| found.extend((!holds).then(|| broken.to_owned()));
        require(self.disk.exists() && second.1.exists(), "a disk is lost");
        ns.pod("db-0").await_ready();
        let (claim, own) = (ns.get("pvc", CLAIM), volume_of(ns, CLAIM));
        let is_on_first = uid(&own) == uid(&self.volume);
        require(
            is_on_first || (!is_finished && uid(&own) == uid(&second.0)),
            "the claim is on the wrong volume",
        );
        require(own["spec"]["claimRef"]["uid"] == uid(&claim), "the claim is not bound to its volume");
        let other = ns.get("pv", name(if is_on_first { &second.0 } else { &self.volume }));
        require(
            other["spec"]["persistentVolumeReclaimPolicy"] == "Retain",
            "the other volume is not retained",
        );
        require(
            [own, other]
                .iter()
                .all(|it| it["metadata"]["annotations"]["kubectl-volume.io/operation"].is_null()),
            "a volume is still marked",
        );
        self.data.iter().filter(|_| is_on_first).for_each(|data| ns.pod("db-0").assert_data_kept(data));
        found
    }

    /// The claim is on its old volume, or on the volume that it was meant to get while the old one is parked.
    fn violations_of_a_new_volume(&self, ns: &Namespace, is_finished: bool) -> Vec<String> {
        // The garbage collector removes what a delayed create has left.
        lab::eventually("no copy is left", || {
            ns.list("pvc").iter().all(|claim| [CLAIM, "files"].contains(&name(claim)))
                && ns.list("pods").len() == 1
        });
        let mut found = leftovers(ns);
        let mut require = |holds: bool, broken: &str| found.extend((!holds).then(|| broken.to_owned()));
        require(self.disk.exists(), "the old disk is lost");
        ns.pod("db-0").await_ready();
        let (claim, own, old) =
            (ns.get("pvc", CLAIM), volume_of(ns, CLAIM), ns.get("pv", name(&self.volume)));
        let is_moved = uid(&own) != uid(&old);
        require(
            own["spec"]["claimRef"]["uid"] == uid(&claim) && claim["metadata"]["deletionTimestamp"].is_null(),
            "the claim is not bound to its volume",
        );
        require(
            own["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
                && !own["metadata"]["annotations"].to_string().contains("kubectl-volume"),
            "the volume is still marked",
        );
        let is_parked = old["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
            && old["metadata"]["labels"]["kubectl-volume.io/parked-from"] == ns.name();
        require(
            !is_moved
                || (is_parked && old["metadata"]["annotations"]["kubectl-volume.io/operation"].is_null()),
            "the old volume is not parked",
        );
        require(
            without_changes(&ns.get("statefulset", "db"), self.operation)
                == without_changes(&self.set, self.operation),
            "the set's spec has changed",
        );
        require(is_moved || !is_finished, "the job is not done");
        if let Some(wanted) = &self.wanted {
            require(wanted.exists(), "the disk of the old name is lost");
            require(
                is_moved == ns.try_get("pvc", "files").is_none(),
                "the old name is left, or has gone in vain",
            );
        }
        let (disk, data) = (ns.disk(CLAIM), self.data.as_ref().unwrap());
        match self.operation {
            _ if !is_moved => ns.pod("db-0").assert_data_kept(data),
            Operation::Migrate => {
                require(
                    !is_finished || [capacity(ns, CLAIM), template(ns, "db")] == ["512Mi"; 2],
                    "the size is wrong",
                );
                ns.pod("db-0").assert_data_copied(data);
            }
            Operation::Restore => require(
                disk.restored_from().as_deref() == Some(self.disk.id()),
                "the disk is not from the snapshot",
            ),
            _ => require(
                self.wanted.as_ref().is_some_and(|it| it.id() == disk.id()),
                "the claim has the wrong disk",
            ),
        }
        found
    }

    /// Empty if every promise holds.
    pub fn violations(&self, ns: &Namespace, expectation: Expectation) -> Vec<String> {
        if matches!(self.operation, Operation::Migrate | Operation::Restore | Operation::Rename) {
            return self.violations_of_a_new_volume(ns, expectation == Expectation::Finished);
        }
        if let Some(second) = &self.second {
            return self.violations_with_two_volumes(ns, second, expectation == Expectation::Finished);
        }
        let mut found = leftovers(ns);
        let mut require = |holds: bool, broken: &str| found.extend((!holds).then(|| broken.to_owned()));
        let is_finished = expectation == Expectation::Finished;
        require(self.disk.exists(), "the disk is lost");
        let objects =
            (ns.try_get("statefulset", "db"), ns.try_get("pvc", CLAIM), ns.try_get("pv", name(&self.volume)));
        let (Some(set), Some(claim), Some(volume)) = objects else {
            require(false, "the set, the claim or the volume is missing");
            return found;
        };

        require(
            without_changes(&set, self.operation) == without_changes(&self.set, self.operation),
            "the set's spec or retention policy has changed",
        );
        let is_deleted = !claim["metadata"]["deletionTimestamp"].is_null();
        // An abort may leave the claim as deleted as it was found, with its volume retained.
        let is_as_found = is_deleted && self.operation == Operation::Undelete && !is_finished;
        require(!is_deleted || is_as_found, "the claim is being deleted");
        if is_as_found {
            require(ns.pod("db-0").uid() == uid(&self.pod), "the pod that keeps the claim has gone");
            return found;
        }
        require(owner_uids(&claim).iter().all(|owner| *owner == uid(&set)), "the claim's owner is gone");
        let reference = &volume["spec"]["claimRef"];
        require(
            reference["namespace"] == ns.name() && reference["name"] == CLAIM,
            "the volume has changed owner",
        );
        let policy = text(&volume, "/spec/persistentVolumeReclaimPolicy");
        let marks = [&volume["metadata"]["labels"], &volume["metadata"]["annotations"]]
            .map(Value::to_string)
            .concat();
        if self.operation == Operation::Rollback && claim["spec"]["volumeName"] != name(&volume) {
            let is_parked = marks.contains("parked-from") && !marks.contains("kubectl-volume.io/operation");
            require(
                policy == "Retain" && is_parked && reference["uid"] == self.volume["spec"]["claimRef"]["uid"],
                "the volume is not parked",
            );
        } else {
            require(
                reference["uid"] == uid(&claim) && claim["status"]["phase"] == "Bound",
                "the claim is not bound to its volume",
            );
            require(policy == "Delete", "the reclaim policy is not back");
            require(!marks.contains("kubectl-volume"), "the volume is still marked");
            let versions = self.claims.versions();
            let mut own = versions.iter().filter(|version| name(version) == CLAIM);
            require(
                own.all(|version| version["spec"]["volumeName"] == name(&volume)),
                "the claim once offered its pod another volume",
            );
        }

        let size = |object: &Value, at: &str| object.pointer(at).and_then(Value::as_str).map(bytes);
        let capacity = size(&claim, "/status/capacity/storage");
        let template = size(&set, "/spec/volumeClaimTemplates/0/spec/resources/requests/storage");
        let request = size(&claim, "/spec/resources/requests/storage");
        let [one, two] = ["1Gi", "2Gi"].map(|size| Some(bytes(size)));
        require(template <= request, "the template is larger than the claim");
        let is_done = match self.operation {
            Operation::Resize | Operation::OfflineResize => [request, capacity, template] == [two; 3],
            Operation::Lower => [request, capacity, template] == [two, two, one],
            Operation::Rebind | Operation::Undelete | Operation::Reconnect => {
                [request, capacity, template] == [one; 3]
            }
            Operation::Rollback => !is_finished || once_scheduled(ns)["spec"]["nodeName"] == "node-b",
            Operation::Apply => {
                let is_mounted =
                    ns.try_get("pod", "db-0").is_some_and(|pod| pod["spec"].to_string().contains("wal-db-0"));
                is_mounted
                    && [&claim, &set["spec"]["volumeClaimTemplates"][0]]
                        .iter()
                        .all(|it| it["metadata"]["labels"]["chart"] == "2")
            }
            Operation::Snapshot => {
                ns.list("volumesnapshots").iter().any(|it| it["status"]["readyToUse"] == true)
            }
            Operation::Migrate | Operation::Restore | Operation::Rename => {
                unreachable!("a new volume is judged on its own")
            }
            Operation::Prune => !self.first_disk.exists(),
        };
        require(is_done || !is_finished, "the job is not done");
        if !found.is_empty() {
            return found;
        }

        // An aborted rollback leaves the pod as stuck as it was.
        if self.operation != Operation::Rollback || is_finished {
            ns.pod("db-0").await_ready();
        }
        let may_restart = matches!(
            self.operation,
            Operation::OfflineResize | Operation::Rebind | Operation::Undelete | Operation::Apply
        );
        if !may_restart && (ns.pod("db-0").uid() != uid(&self.pod) || ns.pod("db-0").restarts() > 0) {
            found.push("the pod restarted without consent".into());
        }
        if let Some(data) = &self.data {
            ns.pod("db-0").assert_data_kept(data);
        }
        found
    }
}

/// The spec without the parts that the operation is meant to change.
pub fn without_changes(set: &Value, operation: Operation) -> Value {
    let mut spec = set["spec"].clone();
    if operation == Operation::Apply {
        spec["volumeClaimTemplates"] = serde_json::json!([{}]);
        spec["template"]["spec"]["containers"][0]["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .retain(|mount| mount["name"] != "wal");
    }
    spec["volumeClaimTemplates"][0]["spec"]["resources"].take();
    spec
}

/// The pod, once the scheduler has tried again after an error of its own, such as a conflict on a claim.
fn once_scheduled(ns: &Namespace) -> Value {
    ns.wait_for("pod", "db-0", "is past the scheduler's error", |pod| {
        !pod["spec"]["nodeName"].is_null()
            || !pod["status"]["conditions"].to_string().contains("SchedulerError")
    })
}
