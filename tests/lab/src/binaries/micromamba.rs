//! Downloads micromamba from its makers, for a machine that has no installer of conda packages.

use std::{
    env::consts::{ARCH, OS},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::cluster::{Keeper, pki::sha256};

/// The program's URL. Its checksum is published beside it.
pub(super) fn official_url() -> String {
    let platform = if ARCH == "x86_64" { "64" } else { ARCH };
    format!(
        "https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0/micromamba-{OS}-{platform}"
    )
}

/// Returns the program in `cache`, which gets it at the first call.
pub(super) fn get(url: &str, cache: &Path, keeper: &Keeper) -> Result<PathBuf> {
    let program = cache.join("micromamba");
    if program.exists() {
        return Ok(program);
    }
    let download = |url: &str, name: &str| {
        let file = cache.join(name);
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--silent", "--show-error", "--location", "--proto-redir", "=https"]);
        curl.args(["--noproxy", "127.0.0.1", "--connect-timeout", "20", "--speed-time", "60", "--output"]);
        keeper.run("curl", curl.arg(&file).arg(url)).with_context(|| format!("cannot download {url}"))?;
        anyhow::Ok(file)
    };
    let published = fs::read_to_string(download(&format!("{url}.sha256"), "micromamba.sha256")?)?;
    let unchecked = download(url, "micromamba.part")?;
    let found = sha256(&fs::read(&unchecked)?);
    ensure!(published.starts_with(&found), "{url} has the checksum {found}, but {published} is published");
    fs::set_permissions(&unchecked, fs::Permissions::from_mode(0o755))?;
    fs::rename(unchecked, &program)?;
    Ok(program)
}
