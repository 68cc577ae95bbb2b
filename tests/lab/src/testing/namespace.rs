//! A test's own namespace, and the commands that run against it.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::json;

use super::OrFail;
use crate::{
    Driver, Lab,
    api::Api,
    binaries::{self, Helm, Package},
    storage::Parameters,
};

/// A namespace that one test has to itself. Clones are the same namespace, for closures and threads.
#[derive(Clone)]
pub struct Namespace(Arc<Inner>);

struct Inner {
    lab: Lab,
    name: String,
    home: PathBuf,
    kubeconfig: PathBuf,
}

/// Real pods cost processor time and loop devices. A stand-in's cost less than deleting them would.
impl Drop for Inner {
    fn drop(&mut self) {
        if self.lab.has_real_nodes() {
            let (api, path) = (self.lab.0.plane.api.clone(), format!("/api/v1/namespaces/{}", self.name));
            self.lab.0.runtime.spawn(async move { api.delete(&path, None).await });
        }
    }
}

impl Namespace {
    pub(crate) fn open(lab: Lab, name: String) -> Self {
        let ns = Self::handle(lab, name);
        ns.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns.name()}}));
        // Pods are refused until the first is there, and cannot start without the second.
        ns.wait_for("serviceaccount", "default", "exists", |_| true);
        ns.wait_for("configmap", "kube-root-ca.crt", "exists", |_| true);
        ns
    }

    fn handle(lab: Lab, name: String) -> Self {
        let home = lab.dir().join("homes").join(&name);
        fs::create_dir_all(&home).or_fail("make a home directory");
        let ns = Self(Arc::new(Inner { kubeconfig: home.join("admin.kubeconfig"), lab, name, home }));
        ns.write_kubeconfig("admin", &ns.api().server, &ns.api().token);
        ns
    }

    /// A namespace that something else creates, such as a manifest.
    pub fn neighbour(&self, name: &str) -> Self {
        Self::handle(self.lab().clone(), name.to_owned())
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn lab(&self) -> &Lab {
        &self.0.lab
    }

    /// A cluster administrator's kubeconfig. Its one context, `lab`, defaults to this namespace.
    pub fn kubeconfig(&self) -> &Path {
        &self.0.kubeconfig
    }

    /// The `HOME` of this namespace's commands, and a place for a test's files. It goes with the lab.
    pub fn home(&self) -> &Path {
        &self.0.home
    }

    /// A command with none of the caller's environment but `PATH`, which starts with the lab's kubectl.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = [self.lab().0.plane.programs.clone()].into_iter().chain(env::split_paths(&inherited));
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", env::join_paths(path).or_fail("build PATH"))
            .env("HOME", self.home())
            .env("KUBECONFIG", self.kubeconfig())
            // Shared, so that kubectl discovers the API once per lab.
            .env("KUBECACHEDIR", self.lab().dir().join("kubectl-cache"));
        command
    }

    /// Runs kubectl, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        let output = self.command(self.lab().kubectl_path()).args(args).output().or_fail("run kubectl");
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "kubectl {} failed:\n{stdout}{stderr}", args.join(" "));
        stdout.into_owned()
    }

    /// A command for Helm 3 or Helm 4, which is installed on first use.
    #[track_caller]
    pub fn helm(&self, major: u32) -> Command {
        let helm = match major {
            3 => Helm::V3,
            4 => Helm::V4,
            _ => panic!("the lab has Helm 3 and Helm 4, not Helm {major}"),
        };
        self.command(binaries::locate(Package::Helm(helm)).or_fail("get Helm").join("helm"))
    }

    /// Creates a late-binding, expandable StorageClass with these faults, and returns its name.
    ///
    /// The lab has the nodes `node-a` and `node-b`. The class `standard` pins volumes to a node, and `cloud` to a zone. Both
    /// refuse more than 100Gi. Only `cloud` has attributes classes, and snapshots after `lab.install_snapshots()`. The other
    /// classes each have a fault:
    ///
    /// - `vague`, `stubborn`: refuse with `Internal`, or with `ResourceExhausted`, instead of `OutOfRange`.
    /// - `node-only`: the PV is enlarged before the node refuses.
    /// - `offline`, `cloud-offline`: refuse to grow a disk in use.
    /// - `fixed`, `cloud-fixed`, `no-resizer`: forbid expansion, or never answer.
    /// - `scarce`, `cloud-scarce`: have no room on `node-a`, or in `zone-1`.
    /// - `rounding`: rounds sizes up to a multiple of 4Gi.
    ///
    /// Another class takes these parameters:
    ///
    /// - `maxSize`, `maxSizeCode`, `roundTo`: the largest size, the gRPC code beyond it, and the unit of allocation.
    /// - `offline`, `offlineCode`, `offlineMessage`: refuse to grow a disk in use.
    /// - `failures` (a count or `always`), `failureSeconds`, `failureCode`, `failureMessage`: errors that pass.
    /// - `expandSeconds`, `detachSeconds`, `stopSeconds`: a slow expansion, a slow detach, and pods that are slow to stop.
    /// - `subDir`: gives out directories by this pattern, as csi-driver-nfs does, on stand-in nodes.
    /// - `nodeStep`, `nodeCode`: whether the node grows the filesystem, and how that fails.
    /// - `pool`, `room.NODE`, `provisionCode`, `fullCode`: shared room, and the codes when it runs out.
    ///
    /// Snapshot classes take `readySeconds` and `failedCalls`. Attributes classes take `modifySeconds`, and `iops`, which fails above 16000 with
    /// `maxIopsCode`.
    #[track_caller]
    pub fn class(&self, driver: Driver, parameters: &[(&str, &str)]) -> String {
        let name = self.lab().unique_name(&format!("{}-class", self.name()));
        for (key, value) in parameters {
            Parameters::new(&name).set(key, value).or_fail("create the class");
        }
        self.create(driver.class(&name, parameters));
        name
    }

    /// Creates a VolumeAttributesClass for a cloud driver, and returns its name.
    #[track_caller]
    pub fn attributes_class(&self, driver: Driver, parameters: &[(&str, &str)]) -> String {
        let name = self.lab().unique_name(&format!("{}-attributes", self.name()));
        self.create(driver.attributes_class(&name, parameters));
        name
    }

    /// Creates a VolumeSnapshotClass for a cloud driver, and returns its name.
    #[track_caller]
    pub fn snapshot_class(&self, driver: Driver, parameters: &[(&str, &str)]) -> String {
        self.lab().install_snapshots();
        let name = self.lab().unique_name(&format!("{}-snapshots", self.name()));
        self.create(driver.snapshot_class(&name, parameters));
        name
    }

    pub(super) fn api(&self) -> &Api {
        &self.lab().0.plane.api
    }

    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.lab().0.runtime.block_on(future)
    }

    pub(super) fn write_kubeconfig(&self, name: &str, server: &str, token: &str) -> PathBuf {
        let path = self.home().join(format!("{name}.kubeconfig"));
        self.lab().0.plane.write_kubeconfig(&path, server, token, self.name()).or_fail("write a kubeconfig");
        path
    }
}
