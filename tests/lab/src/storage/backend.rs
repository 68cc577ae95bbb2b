//! The disks behind the volumes. The sidecars and both kinds of node share this one model.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tonic::Code;

use super::{Driver, Fault, Parameters};

#[derive(Clone)]
pub(crate) struct Disk {
    pub driver: Driver,
    pub node: String,
    pub parameters: Parameters,
    pub size: u64,
    /// How much of the disk its filesystem covers. There is none before the first mount.
    pub filesystem: Option<u64>,
    pub mounted: bool,
    /// The bytes that a test has used up, on a stand-in node.
    pub filled: u64,
    /// Growing waits for this, so that a test can keep an expansion in flight.
    pub gate: Arc<tokio::sync::Mutex<()>>,
}

pub(crate) struct Backend {
    disks: Mutex<HashMap<String, Disk>>,
    /// For real nodes, where each disk is also a sparse file.
    images: Option<PathBuf>,
}

impl Backend {
    pub fn new(images: Option<PathBuf>) -> Self {
        Self { disks: Mutex::default(), images }
    }

    pub fn image(&self, id: &str) -> Option<PathBuf> {
        Some(self.images.as_ref()?.join(format!("{id}.img")))
    }

    fn size_image(&self, id: &str, size: u64) -> Result<(), Fault> {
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

    /// Returns the disk, which an earlier call may have made on another node.
    pub fn create(
        &self,
        id: &str,
        driver: Driver,
        node: &str,
        wanted: u64,
        parameters: Parameters,
    ) -> Result<Disk, Fault> {
        let mut disks = self.disks();
        if let Some(disk) = disks.get(id) {
            return Ok(disk.clone());
        }
        let size = parameters.rounded(wanted);
        let node = node.to_owned();
        let disk = Disk {
            driver,
            node,
            parameters,
            size,
            filesystem: None,
            mounted: false,
            filled: 0,
            gate: Arc::default(),
        };
        check_room(&disks, &disk, size, disk.parameters.provision_code)?;
        self.size_image(id, size)?;
        disks.insert(id.to_owned(), disk.clone());
        Ok(disk)
    }

    pub fn delete(&self, id: &str) {
        self.disks().remove(id);
        if let Some(image) = self.image(id) {
            // Deleting is repeated until the PV is gone.
            let _ = fs::remove_file(image);
        }
    }

    pub fn mount(&self, id: &str) -> Result<(), Fault> {
        self.with_disk(id, |disk| {
            disk.mounted = true;
            disk.filesystem.get_or_insert(disk.size);
        })
    }

    pub fn unmount(&self, id: &str) {
        // A disk that is gone is not mounted either.
        let _ = self.with_disk(id, |disk| disk.mounted = false);
    }

    /// `ControllerExpandVolume`: the new size, and whether the node has work left to do.
    pub async fn expand_in_controller(&self, id: &str, wanted: u64) -> Result<(u64, bool), Fault> {
        let disk = self.disk(id)?;
        if disk.parameters.offline && disk.mounted {
            let message = "the volume is in use and can only be expanded offline";
            return Err(Fault::new(Code::FailedPrecondition, message));
        }
        let size = self.grow(id, wanted).await?;
        if !disk.parameters.node_step {
            self.fill_disk(id)?;
        }
        Ok((size, disk.parameters.node_step))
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
        let mut disk = disks.get(id).ok_or_else(|| missing(id))?.clone();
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
    let Some(room) = disk.parameters.room.get(&disk.node) else { return Ok(()) };
    let peers =
        disks.values().filter(|peer| peer.node == disk.node && peer.parameters.pool == disk.parameters.pool);
    let free = room.saturating_sub(peers.map(|peer| peer.size).sum());
    if extra > free {
        return Err(Fault::new(code, format!("not enough space on {}: {free} bytes free", disk.node)));
    }
    Ok(())
}
