//! The project's image.

use std::fs;
use std::process::Command;

use clap::Parser;
use lab::Lab;
use serde_json::Value;

use super::{CHECKOUT, small_checkout, succeed};

/// Puts the image on the nodes of [`Lab::shared`], and returns its name.
pub fn image() -> &'static str {
    Lab::shared().mover_image()
}

/// Nothing can be pulled here, so a folder takes the place of the Dockerfile's first stage.
pub fn assert_both_ways_make_the_same_image() {
    let (checkout, _) = small_checkout();
    let path = |name| checkout.path().join(name).display().to_string();
    fs::create_dir(path("build")).unwrap();
    let binary = path("build/kubectl-volume");
    fs::copy("/bin/busybox", &binary).unwrap();
    // With its storage in the folder, it leaves no image on the machine.
    let buildah = |args: &[&str]| {
        let storage = ["--root", &path("storage"), "--runroot", &path("run"), "--storage-driver=vfs"];
        succeed(Command::new("buildah").args(storage).args(args)).stdout
    };
    let content = |image| {
        let inspected: Value = serde_json::from_str(&buildah(&["inspect", "--type=image", image])).unwrap();
        let settings = ["User", "Entrypoint"].map(|key| inspected["OCIv1"]["config"][key].clone());
        let container = buildah(&["from", "--pull=never", image]);
        let root = buildah(&["mount", container.trim()]);
        let files = ["-mindepth", "1", "-printf", "%P %m %s\n"];
        (settings, succeed(Command::new("find").arg(root.trim()).args(files)).stdout)
    };

    let (context, dockerfile) = (format!("build={}", path("build")), format!("{CHECKOUT}/Dockerfile"));
    buildah(&[
        "build",
        "--pull=never",
        "--build-context",
        &context,
        "-f",
        &dockerfile,
        "-t=built",
        &path("build"),
    ]);
    let flags = [
        "package",
        "--source",
        &path(""),
        "--out",
        &path(""),
        "--binary",
        &binary,
        "--image=lab.test/packed:1",
    ];
    packaging::run(&packaging::Options::parse_from(flags)).unwrap();
    buildah(&["pull", &format!("docker-archive:{}", path("image.tar"))]);

    assert_eq!(content("lab.test/packed:1"), content("built"));
}
