//! The container image, in the format of `docker save`. It holds the same as the Dockerfile's.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::archive::add_file;

/// Returns an image for Linux with only the binary, and with its libraries if it is not static.
pub fn pack(binary: &Path, name: &str, architecture: &str) -> Result<Vec<u8>> {
    let program = crate::read(binary)?;
    ensure!(program.starts_with(b"\x7fELF"), "an image needs a Linux binary, so name a Linux --target");
    let mut layer = tar::Builder::new(Vec::new());
    add_file(&mut layer, "kubectl-volume", &program, true)?;
    for library in libraries(binary)? {
        add_file(&mut layer, library.trim_start_matches('/'), &crate::read(library.as_ref())?, true)?;
    }
    let layer = layer.into_inner()?;

    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {"User": "65532:65532", "Entrypoint": ["/kubectl-volume"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{:x}", Sha256::digest(&layer))]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    let mut image = tar::Builder::new(Vec::new());
    add_file(&mut image, "manifest.json", manifest.to_string().as_bytes(), false)?;
    add_file(&mut image, "config.json", config.to_string().as_bytes(), false)?;
    add_file(&mut image, "layer.tar", &layer, false)?;
    Ok(image.into_inner()?)
}

/// Returns the paths of the loader and the libraries. `ldd` names none for a static binary, and other systems
/// than Linux have no `ldd`.
fn libraries(program: &Path) -> Result<Vec<String>> {
    let listing = Command::new("ldd").arg(program).output().map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8(listing)?;
    ensure!(!listing.contains("not found"), "{} lacks a library:\n{listing}", program.display());
    Ok(listing.split_whitespace().filter(|word| word.starts_with('/')).map(str::to_owned).collect())
}
