//! The disks behind the volumes. The sidecars and both kinds of node share this one model.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tonic::Code;

use super::{Driver, Fault, Parameters, Zones, attributes::Attributes, snapshots::store::Snapshots};

#[derive(Clone)]
pub(crate) struct Disk {
    pub driver: Driver,
    /// The node that it is on, or the zone of a cloud disk.
    pub segment: String,
    pub parameters: Parameters,
    pub size: u64,
    /// How much of the disk its filesystem covers. There is none before the first mount.
    pub filesystem: Option<u64>,
    pub mounted: bool,
    /// The node that a cloud disk is attached to.
    pub attached: Option<String>,
    /// What its VolumeAttributesClass has set.
    pub iops: Option<u64>,
    /// The disk whose snapshot it was filled from.
    pub restored_from: Option<String>,
    /// The bytes that a test has used up, on a stand-in node.
    pub filled: u64,
    /// What pods on stand-in nodes have written, oldest first.
    pub writes: Vec<String>,
    /// A mover on a stand-in node finds a file that it may not read.
    pub unreadable: bool,
    /// Growing and copying wait for this, so that a test can keep them in flight.
    pub gate: Arc<tokio::sync::Mutex<()>>,
}

impl Disk {
    fn is_attached_to(&self, node: &str) -> bool {
        self.attached.as_deref() == Some(node)
    }

    pub fn check_reachable(&self, node: &str) -> Result<(), Fault> {
        if self.driver.is_cloud() && !self.is_attached_to(node) {
            return Err(Fault::new(Code::FailedPrecondition, format!("the disk is not attached to {node}")));
        }
        Ok(())
    }

    fn check_offline(&self) -> Result<(), Fault> {
        let Parameters { offline: true, offline_code, offline_message, .. } = &self.parameters else {
            return Ok(());
        };
        let usual = match &self.attached {
            Some(node) => format!("the disk is attached to {node} and can only be expanded offline"),
            None if self.mounted => "the volume is in use and can only be expanded offline".to_owned(),
            None => return Ok(()),
        };
        Err(Fault::new(*offline_code, offline_message.clone().unwrap_or(usual)))
    }
}

pub(crate) struct Backend {
    pub zones: Zones,
    disks: Mutex<HashMap<String, Disk>>,
    pub(super) snapshots: Snapshots,
    /// For real nodes, where each disk is also a sparse file.
    images: Option<PathBuf>,
}

impl Backend {
    pub fn new(zones: Zones, images: Option<PathBuf>) -> Self {
        Self { zones, disks: Mutex::default(), snapshots: Snapshots::default(), images }
    }

    pub fn image(&self, id: &str) -> Option<PathBuf> {
        Some(self.images.as_ref()?.join(format!("{id}.img")))
    }

    pub(super) fn size_image(&self, id: &str, size: u64) -> Result<(), Fault> {
        let Some(path) = self.image(id) else { return Ok(()) };
        let file = File::options().create(true).truncate(false).write(true).open(path);
        file.and_then(|file| file.set_len(size))
            .map_err(|error| Fault::new(Code::Internal, error.to_string()))
    }

    fn disks(&self) -> MutexGuard<'_, HashMap<String, Disk>> {
        self.disks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn with_disk<T>(&self, id: &str, action: impl FnOnce(&mut Disk) -> T) -> Result<T, Fault> {
        self.disks().get_mut(id).map(action).ok_or_else(|| missing(id))
    }

    pub fn disk(&self, id: &str) -> Result<Disk, Fault> {
        self.with_disk(id, |disk| disk.clone())
    }

    /// Returns the disk, which an earlier call may have made elsewhere.
    pub fn create(
        &self,
        id: &str,
        driver: Driver,
        segment: &str,
        wanted: u64,
        parameters: Parameters,
    ) -> Result<Disk, Fault> {
        let mut disks = self.disks();
        if let Some(disk) = disks.get(id) {
            return Ok(disk.clone());
        }
        let size = parameters.rounded(wanted);
        let disk = Disk {
            driver,
            segment: segment.to_owned(),
            parameters,
            size,
            filesystem: None,
            mounted: false,
            attached: None,
            iops: None,
            restored_from: None,
            filled: 0,
            writes: Vec::new(),
            unreadable: false,
            gate: Arc::default(),
        };
        check_room(&disks, &disk, size, disk.parameters.provision_code)?;
        self.size_image(id, size)?;
        disks.insert(id.to_owned(), disk.clone());
        Ok(disk)
    }

    pub fn delete(&self, id: &str) {
        // A directory goes with everything inside it.
        self.disks().retain(|other, _| !Path::new(other).starts_with(id));
        self.delete_image(id);
    }

    pub(super) fn delete_image(&self, id: &str) {
        if let Some(image) = self.image(id) {
            // Deleting is repeated until the object is gone.
            let _ = fs::remove_file(image);
        }
    }

    /// `ControllerPublishVolume`.
    pub fn attach(&self, id: &str, node: &str) -> Result<(), Fault> {
        self.with_disk(id, |disk| {
            if disk.segment != self.zones.segment(disk.driver, node) {
                return Err(Fault::new(
                    Code::InvalidArgument,
                    format!("the disk is not in the zone of {node}"),
                ));
            }
            match disk.attached.get_or_insert_with(|| node.to_owned()) {
                holder if holder == node => Ok(()),
                holder => Err(Fault::new(
                    Code::FailedPrecondition,
                    format!("the disk is already attached to {holder}"),
                )),
            }
        })?
    }

    /// `ControllerUnpublishVolume`. A disk that is gone, or is attached elsewhere, needs nothing.
    pub async fn detach(&self, id: &str, node: &str) {
        if let Ok(disk) = self.disk(id)
            && disk.is_attached_to(node)
        {
            tokio::time::sleep(disk.parameters.detach_time).await;
            let _ = self.with_disk(id, |disk| disk.attached = None);
        }
    }

    pub fn mount(&self, id: &str, node: &str) -> Result<(), Fault> {
        self.with_disk(id, |disk| {
            disk.check_reachable(node)?;
            disk.mounted = true;
            disk.filesystem.get_or_insert(disk.size);
            Ok(())
        })?
    }

    pub fn unmount(&self, id: &str) {
        // A disk that is gone is not mounted either.
        let _ = self.with_disk(id, |disk| disk.mounted = false);
    }

    /// `ControllerExpandVolume`: the new size, and whether the node has work left to do.
    pub async fn expand_in_controller(&self, id: &str, wanted: u64) -> Result<(u64, bool), Fault> {
        let disk = self.disk(id)?;
        disk.check_offline()?;
        let size = self.grow(id, wanted).await?;
        if !disk.parameters.node_step {
            self.fill_disk(id)?;
        }
        Ok((size, disk.parameters.node_step))
    }

    /// `ControllerModifyVolume`. Asking again for what the disk already has takes no time.
    pub(super) async fn modify(&self, id: &str, attributes: Attributes) -> Result<(), Fault> {
        if self.disk(id)?.iops != attributes.iops {
            tokio::time::sleep(attributes.modify_time).await;
        }
        self.with_disk(id, |disk| disk.iops = attributes.iops)
    }

    /// `NodeExpandVolume`: the new size.
    pub async fn expand_on_node(&self, id: &str, wanted: u64) -> Result<u64, Fault> {
        let disk = self.disk(id)?;
        if let Some(code) = disk.parameters.node_code {
            return Err(Fault::new(code, "the filesystem could not be grown"));
        }
        if disk.driver.is_node_only() {
            self.grow(id, wanted).await?;
        }
        self.fill_disk(id)
    }

    fn fill_disk(&self, id: &str) -> Result<u64, Fault> {
        self.with_disk(id, |disk| {
            disk.filesystem = disk.filesystem.map(|_| disk.size);
            disk.size
        })
    }

    async fn grow(&self, id: &str, wanted: u64) -> Result<u64, Fault> {
        let disk = self.disk(id)?;
        let wanted = disk.parameters.rounded(wanted);
        if wanted <= disk.size {
            return Ok(disk.size);
        }
        drop(disk.gate.lock().await);
        tokio::time::sleep(disk.parameters.expand_time).await;

        let mut disks = self.disks();
        let disk = disks.get_mut(id).ok_or_else(|| missing(id))?;
        disk.parameters.failures.attempt()?;
        let mut disk = disk.clone();
        disk.parameters.check_size(wanted)?;
        check_room(&disks, &disk, wanted.saturating_sub(disk.size), disk.parameters.full_code)?;
        let size = wanted.max(disk.size);
        self.size_image(id, size)?;
        disk.size = size;
        disks.insert(id.to_owned(), disk);
        Ok(size)
    }
}

fn missing(id: &str) -> Fault {
    Fault::new(Code::NotFound, format!("there is no disk {id}"))
}

fn check_room(disks: &HashMap<String, Disk>, disk: &Disk, extra: u64, code: Code) -> Result<(), Fault> {
    let Some(room) = disk.parameters.room.get(&disk.segment) else { return Ok(()) };
    let peers = disks
        .values()
        .filter(|peer| peer.segment == disk.segment && peer.parameters.pool == disk.parameters.pool);
    let free = room.saturating_sub(peers.map(|peer| peer.size).sum());
    if extra > free {
        return Err(Fault::new(code, format!("not enough space on {}: {free} bytes free", disk.segment)));
    }
    Ok(())
}
