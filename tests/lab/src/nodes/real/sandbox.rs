//! Real nodes mount disks, make network devices and start containers, so the whole process that uses
//! them runs in a sandbox that goes away with it.

use std::{
    env, fs,
    process::{Command, ExitStatus},
};

use anyhow::{Result, ensure};

use crate::{
    Version,
    binaries::{self, Helm, Package},
    cluster::Keeper,
};

const TOOLS: [&str; 14] = [
    "busybox",
    "containerd",
    "ctr",
    "findmnt",
    "ip",
    "ldd",
    "losetup",
    "mkfs.xfs",
    "mount",
    "rsync",
    "runc",
    "tar",
    "unshare",
    "xfs_growfs",
];

/// Runs a program, with its arguments, variables and directory, so that its labs have real nodes.
///
/// Nothing is left of it afterwards, even if the caller is killed. It needs Linux and root.
pub fn on_real_nodes(version: Version, program: &Command) -> Result<ExitStatus> {
    ensure!(cfg!(target_os = "linux") && nix::unistd::geteuid().is_root(), "real nodes need Linux and root");
    let mut missing: Vec<_> = TOOLS.into_iter().filter(|tool| binaries::on_path(tool).is_none()).collect();
    missing.extend(super::cni_plugins().is_none().then_some("the CNI plugins"));
    ensure!(missing.is_empty(), "real nodes need {}: see docs/testing.md", missing.join(", "));
    // There is no network inside.
    let kubernetes = [version, Version::LEGACY].map(Package::Kubernetes);
    for package in [Package::Etcd, Package::Prometheus, Package::Helm(Helm::V3), Package::Helm(Helm::V4)]
        .into_iter()
        .chain(kubernetes)
    {
        binaries::locate(package)?;
    }

    let keeper = Keeper::start()?;
    let script = keeper.dir().join("sandbox.sh");
    fs::write(&script, include_str!("sandbox.sh"))?;
    let mut sandbox = Command::new("sh");
    sandbox.arg(script).arg("cgroups").arg(keeper.dir()).arg(program.get_program()).args(program.get_args());
    sandbox.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(dir) = program.get_current_dir() {
        sandbox.current_dir(dir);
    }
    keeper.run_in_view(sandbox.env("LAB_KUBERNETES", version.to_string()))
}

/// Whether this process runs under [`on_real_nodes`]. The variable alone is not taken as proof.
pub(crate) fn is_inside() -> bool {
    env::var_os("LAB_SANDBOX").is_some_and(|id| fs::read_link("/proc/self/ns/net").is_ok_and(|own| own == id))
}
