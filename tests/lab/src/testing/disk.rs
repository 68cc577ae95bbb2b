//! The truth about a disk, whatever the cluster says of it.

use tokio::sync::OwnedMutexGuard;

use super::{Namespace, OrFail, Space};
use crate::{
    Lab,
    api::Object,
    storage::{Backend, volume_handle},
};

/// A disk in the backend. It can be asked about after its claim and PV are gone.
#[derive(Clone)]
pub struct Disk {
    lab: Lab,
    id: String,
}

/// Keeps a disk from growing, or from being copied, until it is dropped.
pub struct Stall {
    _gate: OwnedMutexGuard<()>,
}

impl Lab {
    /// The disk that was provisioned with this PersistentVolume, whether or not it still exists.
    pub fn disk(&self, volume: &str) -> Disk {
        Disk { lab: self.clone(), id: volume.to_owned() }
    }
}

impl Namespace {
    /// The disk that the claim is bound to now.
    #[track_caller]
    pub fn disk(&self, claim: &str) -> Disk {
        let bound = self.wait_for("pvc", claim, "is Bound", |claim| claim["status"]["phase"] == "Bound");
        let volume = self.get("pv", bound["spec"]["volumeName"].text());
        Disk { lab: self.lab().clone(), id: volume_handle(&volume).to_owned() }
    }
}

impl Disk {
    fn backend(&self) -> &Backend {
        &self.lab.0.backend
    }

    /// The volume handle, which is also the name of the PV that it was provisioned with.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn exists(&self) -> bool {
        self.backend().disk(&self.id).is_ok()
    }

    /// In bytes.
    #[track_caller]
    pub fn size(&self) -> u64 {
        self.backend().disk(&self.id).or_fail("measure the disk").size
    }

    /// How many bytes of the disk its filesystem covers, or none before the first mount.
    #[track_caller]
    pub fn filesystem_size(&self) -> Option<u64> {
        self.backend().disk(&self.id).or_fail("measure the filesystem").filesystem
    }

    pub fn is_mounted(&self) -> bool {
        self.backend().disk(&self.id).is_ok_and(|disk| disk.mounted)
    }

    /// What its VolumeAttributesClass has set.
    #[track_caller]
    pub fn iops(&self) -> Option<u64> {
        self.backend().disk(&self.id).or_fail("look at the disk").iops
    }

    /// The ID of the disk whose snapshot it was filled from.
    #[track_caller]
    pub fn restored_from(&self) -> Option<String> {
        self.backend().disk(&self.id).or_fail("look at the disk").restored_from
    }

    /// The node that a cloud disk is attached to. That lasts until a slow detach has ended.
    pub fn attached_to(&self) -> Option<String> {
        self.backend().disk(&self.id).ok()?.attached
    }

    /// The disk's content on stand-in nodes: a line for each start and each stop of a pod that could write
    /// to it. A mover copies these lines, so a complete copy starts with all of its source's.
    #[track_caller]
    pub fn writes(&self) -> Vec<String> {
        self.backend().disk(&self.id).or_fail("read the disk").writes
    }

    /// Says how many bytes of files the disk has, which a mover must find room for. Stand-in nodes only.
    #[track_caller]
    pub fn set_used(&self, bytes: u64) {
        assert!(!self.lab.has_real_nodes(), "on real nodes, write the files");
        self.backend().with_disk(&self.id, |disk| disk.filled = bytes).or_fail("fill the disk");
    }

    /// Gives the disk a file that fails a mover's next pass, or takes it away. Stand-in nodes only.
    #[track_caller]
    pub fn set_unreadable(&self, unreadable: bool) {
        assert!(!self.lab.has_real_nodes(), "on real nodes, make such a file");
        self.backend().with_disk(&self.id, |disk| disk.unreadable = unreadable).or_fail("change the disk");
    }

    /// Makes the driver refuse to mount the disk for a second pod. Real nodes only.
    #[track_caller]
    pub fn refuse_second_mount(&self) {
        let image = self.backend().image(&self.id).ok_or("it has no file").or_fail("find the disk");
        std::fs::write(image.with_added_extension("single"), "").or_fail("mark the disk");
    }

    #[track_caller]
    pub(super) fn modelled_space(&self) -> Space {
        let disk = self.backend().disk(&self.id).or_fail("measure the filesystem");
        let size = disk.filesystem.unwrap_or_default();
        Space { size, available: size.saturating_sub(disk.filled) }
    }

    #[track_caller]
    pub(super) fn fill_model(&self) {
        self.backend()
            .with_disk(&self.id, |disk| disk.filled = disk.filesystem.unwrap_or_default())
            .or_fail("fill the disk");
    }

    /// Changes one StorageClass parameter for this disk alone, to give one replica a fault or to cure it.
    #[track_caller]
    pub fn set_parameter(&self, key: &str, value: &str) {
        let outcome = self.backend().with_disk(&self.id, |disk| disk.parameters.set(key, value));
        outcome.flatten().or_fail("set the parameter");
    }

    /// The same for a disk that may be gone. Returns whether the disk was there.
    pub fn try_set_parameter(&self, key: &str, value: &str) -> bool {
        self.backend().with_disk(&self.id, |disk| disk.parameters.set(key, value)).flatten().is_ok()
    }

    /// Keeps an expansion in flight. As on a real cluster, the resizer's call times out after 10 s.
    /// On stand-in nodes, it also holds a mover's next pass over this disk.
    #[track_caller]
    pub fn stall(&self) -> Stall {
        let gate = self.backend().disk(&self.id).or_fail("stall the disk").gate;
        Stall { _gate: self.lab.0.runtime.block_on(gate.lock_owned()) }
    }
}
