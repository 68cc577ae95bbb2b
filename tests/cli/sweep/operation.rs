//! The operations under test, and the cluster that each starts from.

use crate::apply::{applying, with_template};
use lab::{Driver, Lab, Namespace};
use serde_json::json;

use super::checker::Before;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Resize,
    OfflineResize,
    Lower,
    Rebind,
    Rollback,
    Prune,
    /// A claim that was deleted under its pod is put back on its volume.
    Undelete,
    /// A claim is bound to the volume that it had before, and its present volume is parked.
    Reconnect,
    /// A label, an attributes class where the disk has them, and a second template.
    Apply,
    /// The volume shrinks by a copy.
    Migrate,
    Snapshot,
    Restore,
    /// The replica gets the volume of an unused claim, and its own is parked.
    Rename,
}

/// Where a workload's disks come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// They stay on one node, and need no attaching.
    Pinned,
    /// They belong to a zone, and are slow to detach.
    Cloud,
}

impl Storage {
    pub const ALL: [Self; 2] = [Self::Pinned, Self::Cloud];
}

impl Operation {
    pub const ALL: [Self; 13] = [
        Self::Resize,
        Self::OfflineResize,
        Self::Lower,
        Self::Rebind,
        Self::Rollback,
        Self::Prune,
        Self::Undelete,
        Self::Reconnect,
        Self::Apply,
        Self::Migrate,
        Self::Snapshot,
        Self::Restore,
        Self::Rename,
    ];

    /// The command, with the arguments that only the cluster knows.
    pub fn line_in(self, ns: &Namespace) -> String {
        match self {
            Self::Reconnect => {
                format!("{} --volume {}", self.line(), text(&ns.get("configmap", "lost"), "/data/volume"))
            }
            Self::Apply => self.line().replace("db.json", &ns.home().join("db.json").to_string_lossy()),
            Self::Migrate => format!("{} --image {}", self.line(), ns.lab().mover_image()),
            _ => self.line().to_owned(),
        }
    }

    pub fn line(self) -> &'static str {
        match self {
            Self::Resize => "resize db 2Gi -y",
            Self::OfflineResize => "resize db 2Gi --allow-restart -y",
            Self::Lower => "recover db --to 2Gi -y",
            Self::Rebind => "recover db --to current --allow-restart -y",
            Self::Rollback => "rollback db -y",
            Self::Prune => "prune -y",
            Self::Apply => "apply -f db.json --allow-restart -y",
            Self::Migrate => "migrate db 512Mi --allow-restart -y",
            Self::Snapshot => "snapshot db -y",
            Self::Restore => "restore db --allow-restart -y",
            Self::Rename => "rename pvc/files pvc/data-db-0 --allow-restart -y",
            Self::Undelete => "recover db --allow-restart -y",
            Self::Reconnect => "recover pvc/data-db-0 --allow-restart -y",
        }
    }

    /// Only cloud disks have snapshots.
    pub fn runs_on(self, storage: Storage) -> bool {
        storage == Storage::Cloud || !matches!(self, Self::Snapshot | Self::Restore)
    }

    fn is_half_provisioned(self) -> bool {
        matches!(self, Self::Rollback | Self::Prune)
    }

    pub fn prepare(self) -> (Namespace, Before) {
        self.prepare_on(Storage::Pinned)
    }

    /// Every set has both retention policies at `Delete`, under which a mistake loses a disk.
    pub fn prepare_on(self, storage: Storage) -> (Namespace, Before) {
        // Within one zone, a cloud disk pins no pod.
        let needs_zones = storage == Storage::Cloud && self.is_half_provisioned();
        let lab = if needs_zones { Lab::two_zones() } else { Lab::shared() };
        if !self.runs_on(Storage::Pinned) {
            lab.install_snapshots();
        }
        let ns = lab.namespace(&format!("sweep-{self:?}"));
        let is_offline = self == Self::OfflineResize;
        let (class, scarce) = match storage {
            Storage::Pinned => (if is_offline { "offline" } else { "standard" }.to_owned(), "scarce"),
            Storage::Cloud => {
                let offline = is_offline.to_string();
                let parameters = [("maxSize", "100Gi"), ("detachSeconds", "1"), ("offline", &offline)];
                (ns.class(Driver::Cloud, &parameters), "cloud-scarce")
            }
        };
        if self.is_half_provisioned() {
            fragile_db(1, &class).template("wal", "1Gi", scarce).prefer_node("node-a").create(&ns);
            await_stuck(&ns, "data-db-0", "wal-db-0");
        } else {
            fragile_db(1, &class).writing_data().start(&ns);
        }
        let pinning = ns.disk("data-db-0");
        match self {
            Self::Lower | Self::Rebind => fail_expansion(&ns, "data-db-0", "1000Gi"),
            Self::Prune => {
                volume(&ns, Self::Rollback.line()).exits(0);
                ns.await_ready("db");
            }
            _ => {}
        }
        let mut before = Before::take(&ns, self, pinning);
        match self {
            Self::Apply => {
                let gold = (storage == Storage::Cloud).then_some("gold");
                let change = json!({"metadata": {"labels": {"chart": "2"}}, "spec": {"volumeAttributesClassName": gold}});
                applying(
                    &ns,
                    &with_template(
                        fragile_db(1, &class).writing_data().template("wal", "1Gi", &class).manifest(),
                        change,
                    ),
                );
            }
            Self::Restore => drop(volume(&ns, Self::Snapshot.line()).exits(0)),
            Self::Rename => before.note_wanted_disk(leave_files(&ns, &class)),
            Self::Undelete => ns.delete("pvc", "data-db-0"),
            Self::Reconnect => {
                let lost = lose_volume(&ns);
                ns.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "lost"}, "data": {"volume": name(&lost)}}));
                before.note_second_volume(&ns);
            }
            _ => {}
        }
        (ns, before)
    }
}

/// Leaves a claim `files` that a pod has written to and no pod uses, and returns its disk.
pub fn leave_files(ns: &Namespace, class: &str) -> lab::Disk {
    ns.create(claim("files", class));
    ns.create(bare_pod("debug-0", mounting(&["files"])));
    ns.pod("debug-0").await_running();
    ns.delete("pod", "debug-0");
    ns.wait_gone("pod", "debug-0");
    ns.disk("files")
}

/// Keeps the lab's load level over thousands of cases.
pub fn clear(ns: &Namespace) {
    ns.delete("statefulset", "db");
    let parked =
        format!("/api/v1/persistentvolumes?labelSelector=kubectl-volume.io/parked-from%3D{}", ns.name());
    for volume in ns.request("GET", &parked, None).unwrap()["items"].as_array().unwrap() {
        ns.patch("pv", name(volume), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    }
}
