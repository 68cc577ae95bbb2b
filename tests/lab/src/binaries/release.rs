//! The projects' own releases, each checked against the checksum published beside it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use super::{ETCD, Package};
use crate::cluster::{Keeper, pki::sha256};

pub(super) struct Releases {
    pub kubernetes: String,
    pub etcd: String,
    pub helm: String,
    pub os: &'static str,
    pub arch: &'static str,
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            helm: "https://get.helm.sh".into(),
            os: if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS },
            arch: super::go_arch(),
        }
    }

    pub fn install(&self, package: Package, keeper: &Keeper, bin: &Path) -> Result<()> {
        let Self { os, arch, .. } = self;
        fs::create_dir_all(bin)?;
        let place = |file: &Path, program: &str| {
            fs::copy(file, bin.join(program)).with_context(|| format!("the release has no {program}"))?;
            anyhow::Ok(fs::set_permissions(bin.join(program), fs::Permissions::from_mode(0o755))?)
        };
        let unpack = |archive: PathBuf| {
            keeper.run("tar", Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(keeper.dir()))
        };
        match package {
            Package::Kubernetes(version) => {
                ensure!(*os == "linux", "Kubernetes releases its servers for Linux only");
                let base = format!("{}/v{version}/bin/{os}/{arch}", self.kubernetes);
                for program in package.programs().iter().chain(&["kubelet"]) {
                    place(&fetch(keeper, &base, program, &format!("{program}.sha256"))?, program)?;
                }
                Ok(())
            }
            Package::Etcd => {
                let name = format!("etcd-v{ETCD}-{os}-{arch}");
                unpack(fetch(
                    keeper,
                    &format!("{}/v{ETCD}", self.etcd),
                    &format!("{name}.tar.gz"),
                    "SHA256SUMS",
                )?)?;
                place(&keeper.dir().join(name).join("etcd"), "etcd")
            }
            Package::ArgoCd => bail!("Redis publishes no programs"),
            Package::Helm(helm) => {
                let archive = format!("helm-v{}-{os}-{arch}.tar.gz", helm.version());
                unpack(fetch(keeper, &self.helm, &archive, &format!("{archive}.sha256sum"))?)?;
                place(&keeper.dir().join(format!("{os}-{arch}/helm")), "helm")
            }
        }
    }
}

/// Downloads `name`, and checks it against `sums`: a bare digest, or lines as `sha256sum` prints them.
fn fetch(keeper: &Keeper, base: &str, name: &str, sums: &str) -> Result<PathBuf> {
    let download =
        |file: &str| {
            let (url, path) = (format!("{base}/{file}"), keeper.dir().join(file));
            let mut curl = Command::new("curl");
            curl.args(["--fail", "--silent", "--show-error", "--location", "--proto-redir", "=https"]).args(
                ["--noproxy", "127.0.0.1", "--connect-timeout", "20", "--speed-time", "60", "--output"],
            );
            keeper
                .run("curl", curl.arg(&path).arg(&url))
                .with_context(|| format!("cannot download {url}"))?;
            anyhow::Ok(path)
        };
    let published = fs::read_to_string(download(sums)?)?;
    let expected = published.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        words.next().is_none_or(|file| file.trim_start_matches('*') == name).then_some(digest)
    });
    let expected = expected.with_context(|| format!("{sums} has no checksum for {name}"))?;
    let path = download(name)?;
    let found = sha256(&fs::read(&path)?);
    ensure!(found == expected, "{name} has the checksum {found}, but {expected} is published");
    Ok(path)
}
