//! The CSI node plugin. The backend decides what happens to a disk, and this does the same to its mount.
//!
//! The filesystem is XFS because ext4 cannot grow while mounted without `CAP_SYS_RESOURCE`.

use std::{convert::Infallible, ffi::OsStr, fs, io, os::unix::fs::MetadataExt, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nix::sys::statvfs::statvfs;
use prost::Message;
use tokio::{net::UnixListener, process::Command};
use tonic::{Status, server::Grpc};
use tonic_prost::ProstCodec;

use super::wire::{
    Capabilities, Capability, Expand, NodeInfo, Publish, Rpc, Size, Stage, Stats, Topology, Usage, VolumeAt,
};
use crate::{
    Driver,
    storage::{Backend, Fault},
};

type Request = http::Request<Incoming>;
type Response = http::Response<tonic::body::Body>;

#[derive(Clone)]
struct Plugin {
    node: &'static str,
    driver: Driver,
    backend: Arc<Backend>,
}

pub(super) fn serve(
    socket: &Path,
    node: &'static str,
    driver: Driver,
    backend: &Arc<Backend>,
) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let plugin = Plugin { node, driver, backend: backend.clone() };
    let service = service_fn(move |request| plugin.clone().route(request));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    Ok(())
}

impl Plugin {
    async fn route(self, request: Request) -> Result<Response, Infallible> {
        Ok(match request.uri().path().trim_start_matches("/csi.v1.Node/") {
            "NodeGetCapabilities" => self.call(request, Self::capabilities).await,
            "NodeGetInfo" => self.call(request, Self::info).await,
            "NodeStageVolume" => self.call(request, Self::stage).await,
            "NodeUnstageVolume" => self.call(request, Self::unstage).await,
            "NodePublishVolume" => self.call(request, Self::publish).await,
            "NodeUnpublishVolume" => self.call(request, Self::unpublish).await,
            "NodeExpandVolume" => self.call(request, Self::expand).await,
            "NodeGetVolumeStats" => self.call(request, Self::stats).await,
            other => Status::unimplemented(other).into_http(),
        })
    }

    async fn call<In, Out, F>(self, request: Request, method: fn(Self, In) -> F) -> Response
    where
        In: Message + Default + 'static,
        Out: Message + 'static,
        F: Future<Output = Result<Out>>,
    {
        let handler = tower::service_fn(|request: tonic::Request<In>| {
            let outcome = method(self.clone(), request.into_inner());
            async {
                outcome.await.map(tonic::Response::new).map_err(|error| match error.downcast::<Fault>() {
                    Ok(fault) => Status::new(fault.code, fault.message),
                    Err(error) => Status::internal(format!("{error:#}")),
                })
            }
        });
        Grpc::new(ProstCodec::<Out, In>::default()).unary(handler, request).await
    }

    async fn capabilities(self, (): ()) -> Result<Capabilities> {
        let calls = [Rpc::STAGE_UNSTAGE_VOLUME, Rpc::GET_VOLUME_STATS, Rpc::EXPAND_VOLUME];
        Ok(Capabilities { capabilities: calls.map(|rpc| Capability { rpc: Some(rpc) }).into() })
    }

    async fn info(self, (): ()) -> Result<NodeInfo> {
        let segments =
            [(self.driver.topology_key(), self.backend.zones.segment(self.driver, self.node).to_owned())]
                .into();
        Ok(NodeInfo { node_id: self.node.to_owned(), accessible_topology: Some(Topology { segments }) })
    }

    async fn stage(self, request: Stage) -> Result<()> {
        let (id, staging) = (&request.volume_id, &request.staging_target_path);
        let (disk, image) = (self.backend.disk(id)?, self.image(id)?);
        disk.check_reachable(self.node)?;
        if request.volume_capability.is_some_and(|access| access.block.is_some()) {
            if self.raw_device(id).await?.is_none() {
                fs::hard_link(&image, self.raw_link(id)?)?;
                run("losetup", &["--find", &self.raw_link(id)?]).await?;
            }
        } else if !is_mount_point(staging) {
            if disk.filesystem.is_none() {
                run("mkfs.xfs", &["-q", "-f", "-K", &image]).await?;
            }
            // A loop device made this way is released with its last mount, however that ends.
            // A restored filesystem has the UUID of its source, and may be smaller than its disk.
            run("mount", &["-t", "xfs", "-o", "loop,nouuid", &image, staging]).await?;
            if disk.restored_from.is_some() {
                run("xfs_growfs", &[staging]).await?;
            }
        }
        Ok(self.backend.mount(id, self.node)?)
    }

    async fn unstage(self, request: VolumeAt) -> Result<()> {
        unmount(&request.path).await?;
        if let Some(device) = self.raw_device(&request.volume_id).await? {
            run("losetup", &["--detach", &device]).await?;
            fs::remove_file(self.raw_link(&request.volume_id)?)?;
        }
        self.backend.unmount(&request.volume_id);
        Ok(())
    }

    async fn publish(self, request: Publish) -> Result<()> {
        let target = &request.target_path;
        if is_mount_point(target) {
            return Ok(());
        }
        if fs::exists(self.image(&request.volume_id)? + ".single")? {
            let device = run("findmnt", &["-n", "-o", "SOURCE", &request.staging_target_path]).await?;
            let mounts = run("findmnt", &["-n", "-o", "TARGET", "--source", device.trim()]).await?;
            ensure!(!mounts.contains("/pods/"), "this volume serves one pod at a time");
        }
        let source = match self.raw_device(&request.volume_id).await? {
            Some(device) => fs::write(target, "").map(|()| device)?,
            None => fs::create_dir_all(target).map(|()| request.staging_target_path)?,
        };
        run("mount", &["-o", if request.readonly { "bind,ro" } else { "bind" }, &source, target]).await?;
        Ok(())
    }

    async fn unpublish(self, request: VolumeAt) -> Result<()> {
        unmount(&request.path).await?;
        let path = Path::new(&request.path);
        match if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) } {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn expand(self, request: Expand) -> Result<Size> {
        let wanted = request.capacity_range.unwrap_or_default().bytes;
        let bytes = self.backend.expand_on_node(&request.volume_id, wanted).await?;
        if let Some(device) = self.raw_device(&request.volume_id).await? {
            run("losetup", &["--set-capacity", &device]).await?;
            return Ok(Size { bytes });
        }
        let device = run("findmnt", &["-n", "-o", "SOURCE", &request.staging_target_path]).await?;
        run("losetup", &["--set-capacity", device.trim()]).await?;
        run("xfs_growfs", &[&request.staging_target_path]).await?;
        Ok(Size { bytes })
    }

    #[allow(clippy::useless_conversion, reason = "the counts are narrower on other systems")]
    async fn stats(self, request: VolumeAt) -> Result<Stats> {
        if fs::exists(self.raw_link(&request.volume_id)?)? {
            let total = self.backend.disk(&request.volume_id)?.size;
            return Ok(Stats { usage: vec![Usage { total, unit: Usage::BYTES, ..Usage::default() }] });
        }
        let fs = statvfs(request.path.as_str())?;
        let usage = |unit, scale: u64, [total, free, available]: [u64; 3]| Usage {
            available: available * scale,
            total: total * scale,
            used: (total - free) * scale,
            unit,
        };
        let blocks = [fs.blocks(), fs.blocks_free(), fs.blocks_available()].map(u64::from);
        let inodes = [fs.files(), fs.files_free(), fs.files_available()].map(u64::from);
        Ok(Stats {
            usage: vec![usage(Usage::BYTES, fs.fragment_size(), blocks), usage(Usage::INODES, 1, inodes)],
        })
    }

    /// A raw volume's loop device has no mount to go with, so the keeper finds it by this name for its file.
    fn raw_link(&self, id: &str) -> Result<String> {
        Ok(self.image(id)? + ".raw")
    }

    /// The loop device of a raw block volume that is staged.
    async fn raw_device(&self, id: &str) -> Result<Option<String>> {
        let link = self.raw_link(id)?;
        if !fs::exists(&link)? {
            return Ok(None);
        }
        let devices = run("losetup", &["--noheadings", "--output=NAME", "--associated", &link]).await?;
        Ok(devices.lines().next().map(str::to_owned))
    }

    fn image(&self, id: &str) -> Result<String> {
        Ok(self.backend.image(id).context("this backend keeps no files")?.to_string_lossy().into())
    }
}

fn is_mount_point(path: &str) -> bool {
    let device = |path: &Path| fs::metadata(path).map(|it| it.dev()).ok();
    device(path.as_ref()).is_some_and(|own| Some(own) != device(&Path::new(path).join("..")))
}

async fn unmount(path: &str) -> Result<()> {
    if is_mount_point(path) {
        run("umount", &[path]).await?;
    }
    Ok(())
}

async fn run(program: &str, args: &[impl AsRef<OsStr>]) -> Result<String> {
    let output =
        Command::new(program).args(args).output().await.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
