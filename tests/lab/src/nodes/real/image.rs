//! The one container image, built from the host's static busybox because none can be pulled.

use std::{fs, os::unix::fs::symlink, process::Command};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    IMAGE,
    binaries::{go_arch, on_path},
    cluster::{Keeper, pki::sha256},
};

/// Writes `image.tar`, which serves as the pause image too.
pub(super) fn build(keeper: &Keeper) -> Result<()> {
    let dir = keeper.dir().join("image");
    let bin = dir.join("root/bin");
    fs::create_dir_all(&bin)?;
    fs::create_dir(dir.join("root/tmp"))?;
    let busybox = on_path("busybox").context("busybox is not on PATH")?;
    fs::copy(&busybox, bin.join("busybox"))?;
    let applets = String::from_utf8(Command::new(busybox).arg("--list").output()?.stdout)?;
    for applet in applets.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", bin.join(applet))?;
    }
    let tar = |args: &[&str]| keeper.run("tar", Command::new("tar").current_dir(&dir).args(args));
    tar(&["-C", "root", "-cf", "layer.tar", "."])?;

    let layer = format!("sha256:{}", sha256(&fs::read(dir.join("layer.tar"))?));
    let config = json!({
        "architecture": go_arch(),
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap 'exit 143' TERM; sleep 2147483647 & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [layer]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
    fs::write(dir.join("config.json"), config.to_string())?;
    fs::write(dir.join("manifest.json"), manifest.to_string())?;
    tar(&["-cf", "../image.tar", "manifest.json", "config.json", "layer.tar"])
}
