//! Container images, assembled from the host's files because none can be pulled or built.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::ctr;
use crate::{
    IMAGE, Lab, NODES,
    binaries::{go_arch, on_path},
    cluster::{Keeper, pki::sha256},
};

const MOVER_IMAGE: &str = "lab.test/mover:1";

impl Lab {
    /// Returns the name of the project's image. Real nodes get it at the first call, with the binary that
    /// `LAB_PLUGIN` names.
    pub fn mover_image(&self) -> &'static str {
        if self.has_real_nodes() {
            self.0.mover_image.call_once(|| {
                import_mover(&self.0.plane.keeper)
                    .unwrap_or_else(|error| panic!("cannot import the mover's image: {error:#}"));
            });
        }
        MOVER_IMAGE
    }
}

fn import_mover(keeper: &Keeper) -> Result<()> {
    let plugin = env::var_os("LAB_PLUGIN").context("LAB_PLUGIN does not name the plugin's binary")?;
    let archive = keeper.dir().join("mover-image.tar");
    fs::write(&archive, packaging::image::pack(plugin.as_ref(), MOVER_IMAGE, go_arch())?)?;
    for node in NODES {
        ctr(keeper, node, &["images", "import", &archive.to_string_lossy()])?;
    }
    Ok(fs::remove_file(archive)?)
}

/// Writes `image.tar` from the static busybox. It serves as the pause image too.
pub(super) fn build(keeper: &Keeper) -> Result<()> {
    let dir = keeper.dir().join("image");
    add_busybox(&dir)?;
    let command = ["sh", "-c", "trap 'exit 143' TERM; sleep 2147483647 & wait"];
    pack(keeper, &dir, IMAGE, json!({"Env": ["PATH=/bin"], "Cmd": command})).map(drop)
}

fn add_busybox(dir: &Path) -> Result<()> {
    let bin = dir.join("root/bin");
    fs::create_dir_all(&bin)?;
    fs::create_dir(dir.join("root/tmp"))?;
    let busybox = on_path("busybox").context("busybox is not on PATH")?;
    fs::copy(&busybox, bin.join("busybox"))?;
    let applets = String::from_utf8(Command::new(busybox).arg("--list").output()?.stdout)?;
    for applet in applets.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", bin.join(applet))?;
    }
    Ok(())
}

/// Makes `DIR.tar` from `DIR/root`, in the format of `docker save`.
fn pack(keeper: &Keeper, dir: &Path, tag: &str, config: Value) -> Result<PathBuf> {
    let tar = || {
        let mut tar = Command::new("tar");
        tar.current_dir(dir);
        tar
    };
    // Whatever the umask, a user other than root can run it.
    keeper.run("tar", tar().args(["-C", "root", "--mode=a+rX", "-cf", "layer.tar", "."]))?;
    let layer = format!("sha256:{}", sha256(&fs::read(dir.join("layer.tar"))?));
    let config = json!({
        "architecture": go_arch(),
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [layer]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
    fs::write(dir.join("config.json"), config.to_string())?;
    fs::write(dir.join("manifest.json"), manifest.to_string())?;
    let archive = dir.with_extension("tar");
    keeper.run("tar", tar().arg("-cf").arg(&archive).args(["manifest.json", "config.json", "layer.tar"]))?;
    Ok(archive)
}
