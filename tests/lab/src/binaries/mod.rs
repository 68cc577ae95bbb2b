//! Finds the programs that a lab runs, installing them into a cache on first use.

mod micromamba;
#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{Version, cluster::Keeper};

const ETCD: &str = "3.4.16";
const ARGO_CD: &str = "3.4.3";
const REDIS: &str = "8.8.0";
const PROMETHEUS: &str = "2.34.0";
const KREW: &str = "0.5.0";
const RSYNC: &str = "3.4.4";

/// Which Helm to run.
#[derive(Clone, Copy, Debug)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    fn version(self) -> &'static str {
        match self {
            Self::V3 => "3.19.0",
            Self::V4 => "4.2.0",
        }
    }
}

/// Programs that are installed together.
#[derive(Clone, Copy, Debug)]
pub enum Package {
    Etcd,
    Kubernetes(Version),
    Helm(Helm),
    /// Argo CD's one program for all its components, and Redis.
    ArgoCd,
    Prometheus,
    /// krew, and the git that it needs.
    Krew,
    /// The programs that make and judge the mover's test files.
    FileTools,
}

impl Package {
    /// Returns the directory that holds the package's programs.
    #[track_caller]
    pub fn directory(self) -> PathBuf {
        locate(self).unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Returns a value for `PATH` that finds the package's programs first.
    #[track_caller]
    pub fn path(self) -> OsString {
        let mut path = self.directory().into_os_string();
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());
        path
    }

    fn name(self) -> String {
        match self {
            Self::Etcd => format!("etcd-{ETCD}"),
            Self::Kubernetes(version) => format!("kubernetes-{version}"),
            Self::Helm(helm) => format!("helm-{}", helm.version()),
            Self::ArgoCd => format!("argo-cd-{ARGO_CD}"),
            Self::Prometheus => format!("prometheus-{PROMETHEUS}"),
            Self::Krew => format!("krew-{KREW}"),
            Self::FileTools => format!("rsync-{RSYNC}"),
        }
    }

    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Etcd => &["etcd"],
            Self::Kubernetes(_) => {
                &["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"]
            }
            Self::Helm(_) => &["helm"],
            Self::ArgoCd => &["argocd", "redis-server"],
            Self::Prometheus => &["prometheus"],
            Self::Krew => &["kubectl-krew", "git"],
            Self::FileTools => &["rsync", "setfattr", "getfattr", "chattr", "lsattr"],
        }
    }

    fn conda_specs(self) -> Vec<String> {
        match self {
            Self::Etcd => vec![format!("etcd=={ETCD}")],
            Self::Kubernetes(it) => {
                vec![format!("kubernetes-server=={it}"), format!("kubernetes-client=={it}")]
            }
            Self::Helm(helm) => vec![format!("kubernetes-helm=={}", helm.version())],
            Self::ArgoCd => vec![format!("argocd-cli=={ARGO_CD}"), format!("redis-server=={REDIS}")],
            Self::Prometheus => vec![format!("prometheus=={PROMETHEUS}")],
            Self::Krew => vec![format!("kubectl-krew=={KREW}"), "git".into()],
            Self::FileTools => vec![format!("rsync=={RSYNC}"), "attr".into(), "e2fsprogs".into()],
        }
    }

    /// Where to look under `LAB_BINARIES`. A bare `helm` could be either major version, so it is not used.
    fn places(self, root: &Path) -> Vec<PathBuf> {
        match self {
            Self::Etcd | Self::ArgoCd | Self::Prometheus | Self::Krew | Self::FileTools => {
                vec![root.to_owned()]
            }
            Self::Kubernetes(version) => vec![root.join(version.to_string()), root.to_owned()],
            Self::Helm(Helm::V3) => vec![root.join("helm3")],
            Self::Helm(Helm::V4) => vec![root.join("helm4")],
        }
    }

    fn is_in(self, dir: &Path) -> bool {
        self.programs().iter().all(|program| dir.join(program).is_file())
    }
}

/// The directory that holds the package's programs.
pub(crate) fn locate(package: Package) -> Result<PathBuf> {
    Sources::from_env()?.locate(package)
}

/// The first program of that name on `PATH`.
pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// This machine's architecture, as Go and container images spell it.
pub(crate) fn go_arch() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// Where programs can come from, in the order tried.
struct Sources {
    given: Option<PathBuf>,
    cache: PathBuf,
    installer: Option<PathBuf>,
    micromamba_url: String,
}

impl Sources {
    fn from_env() -> Result<Self> {
        let path = |name| std::path::absolute(env::var_os(name)?).ok();
        let caches = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        Ok(Self {
            given: path("LAB_BINARIES"),
            cache: path("LAB_CACHE")
                .or_else(|| Some(caches()?.join("kubectl-volume-lab")))
                .context("nowhere to cache programs: set LAB_CACHE or HOME")?,
            installer: ["micromamba", "mamba", "conda"].into_iter().find_map(on_path),
            micromamba_url: micromamba::official_url(),
        })
    }

    fn locate(&self, package: Package) -> Result<PathBuf> {
        if let Some(root) = &self.given {
            ensure!(root.is_dir(), "LAB_BINARIES names {}, which is not a directory", root.display());
            if let Some(dir) = package.places(root).into_iter().find(|dir| package.is_in(dir)) {
                return Ok(dir);
            }
        }
        // Conda environments cannot be moved into place, so a mark says that one is whole.
        let prefix = self.cache.join(package.name());
        let (bin, mark) = (prefix.join("bin"), prefix.join("complete"));
        let cached = || mark.exists() && package.is_in(&bin);
        if !cached() {
            fs::create_dir_all(&self.cache)
                .with_context(|| format!("cannot create {}", self.cache.display()))?;
            let lock = File::create(self.cache.join("lock"))?;
            lock.lock()?;
            if !cached() {
                if let Err(error) = self.install(package, &prefix) {
                    let place = &package.places(Path::new("$LAB_BINARIES"))[0];
                    let (name, programs) = (package.name(), package.programs().join(", "));
                    bail!("cannot get {name}: {error:#}\nInstead, put {programs} in {}", place.display());
                }
                File::create(&mark)?;
            }
        }
        Ok(bin)
    }

    fn install(&self, package: Package, prefix: &Path) -> Result<()> {
        eprintln!("lab: installing {} into {}", package.name(), self.cache.display());
        let keeper = Keeper::start()?;
        let mut installer = Command::new(match &self.installer {
            Some(installer) => installer.clone(),
            None => micromamba::get(&self.micromamba_url, &self.cache, &keeper)?,
        });
        // Clears away what a killed or failed attempt left.
        let _ = fs::remove_dir_all(prefix);
        installer.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
        keeper.run("the installer", installer.arg("--prefix").arg(prefix).args(package.conda_specs()))?;
        ensure!(package.is_in(&prefix.join("bin")), "the installer did not install {:?}", package.programs());
        Ok(())
    }
}
