//! The snapshots in the backend. On real nodes each is also a copy of its disk's file.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use tokio::process::Command;
use tonic::Code;

use crate::storage::{Backend, Driver, Fault};

#[derive(Clone)]
pub(super) struct Snapshot {
    disk: String,
    pub size: u64,
    pub taken: SystemTime,
    is_formatted: bool,
    filled: u64,
    writes: Vec<String>,
}

#[derive(Default)]
pub(in crate::storage) struct Snapshots(Mutex<HashMap<String, Snapshot>>);

impl Backend {
    fn snapshots(&self) -> MutexGuard<'_, HashMap<String, Snapshot>> {
        self.snapshots.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `CreateSnapshot`, which is also how the sidecar asks after one that it has taken.
    pub(super) async fn take_snapshot(
        &self,
        handle: &str,
        driver: Driver,
        id: &str,
    ) -> Result<Snapshot, Fault> {
        if let Some(snapshot) = self.snapshots().get(handle) {
            return Ok(snapshot.clone());
        }
        let disk = self.disk(id).ok().filter(|disk| disk.driver == driver);
        let disk = disk.ok_or_else(|| Fault::new(Code::NotFound, "the disk does not exist"))?;
        self.copy_image(id, handle).await?;
        let snapshot = Snapshot {
            disk: id.to_owned(),
            size: disk.size,
            taken: SystemTime::now(),
            is_formatted: disk.filesystem.is_some(),
            filled: disk.filled,
            writes: disk.writes,
        };
        self.snapshots().insert(handle.to_owned(), snapshot.clone());
        Ok(snapshot)
    }

    pub(super) fn delete_snapshot(&self, handle: &str) {
        self.snapshots().remove(handle);
        self.delete_image(handle);
    }

    /// Fills a new disk. Its filesystem is grown to the disk's size when it is first mounted.
    pub(in crate::storage) async fn restore(&self, handle: &str, id: &str) -> Result<(), Fault> {
        let snapshot = self.snapshots().get(handle).cloned();
        let snapshot =
            snapshot.ok_or_else(|| Fault::new(Code::NotFound, "the source snapshot does not exist"))?;
        self.copy_image(handle, id).await?;
        self.size_image(id, self.disk(id)?.size)?;
        self.with_disk(id, |disk| {
            disk.filesystem = snapshot.is_formatted.then_some(disk.size);
            (disk.filled, disk.writes) = (snapshot.filled, snapshot.writes);
            disk.restored_from = Some(snapshot.disk);
        })
    }

    async fn copy_image(&self, from: &str, to: &str) -> Result<(), Fault> {
        let Some((from, to)) = self.image(from).zip(self.image(to)) else { return Ok(()) };
        copy_at_rest(&from, &to).await.map_err(|error| Fault::new(Code::Internal, format!("{error:#}")))
    }
}

/// Copies again until no write has fallen into the copy, which then is what a crash would have left.
async fn copy_at_rest(from: &Path, to: &Path) -> Result<()> {
    loop {
        let written = fs::metadata(from)?.modified()?;
        let copied = Command::new("cp").arg("--sparse=always").args([from, to]).status().await?;
        ensure!(copied.success(), "cannot copy {}", from.display());
        if fs::metadata(from)?.modified()? == written {
            return Ok(());
        }
    }
}
