//! Storage as a cluster sees it: CSI drivers, their classes, and their provisioner and resizer.

mod backend;
mod claim;
mod fault;
mod provisioner;
mod queue;
mod resizer;

use std::sync::Arc;

use anyhow::Result;
pub(crate) use backend::Backend;
pub(crate) use claim::{Claim, Condition, State, claim_of, volume_size};
pub(crate) use fault::{Fault, Parameters};
use serde_json::{Value, json};

use crate::{Version, api::Api};

pub(crate) const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

/// The lab's CSI drivers. Each pins a volume to the node that it was provisioned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// Grows the disk in its controller and then the filesystem on the node, as cloud drivers do.
    Disk,
    /// Does everything on the node, as LVM drivers do, so its PV is enlarged before any disk is.
    Local,
    /// The same, and tells the scheduler to go by CSIStorageCapacity objects, which the test must create.
    Metered,
    /// Runs no resizer, so nothing answers a larger request.
    NoResizer,
}

impl Driver {
    pub(crate) const ALL: [Self; 4] = [Self::Disk, Self::Local, Self::Metered, Self::NoResizer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Disk => "disk.lab.test",
            Self::Local => "local.lab.test",
            Self::Metered => "metered.lab.test",
            Self::NoResizer => "plain.lab.test",
        }
    }

    /// The node label that volumes' node affinity refers to.
    pub fn topology_key(self) -> String {
        format!("{}/node", self.name())
    }

    pub(crate) fn is_node_only(self) -> bool {
        matches!(self, Self::Local | Self::Metered)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|driver| driver.name() == name)
    }

    pub(crate) fn of(volume: &Value) -> Option<Self> {
        Self::named(volume["spec"]["csi"]["driver"].as_str()?)
    }

    /// A late-binding, expandable StorageClass.
    pub(crate) fn class(self, name: &str, parameters: &[(&str, &str)]) -> Value {
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": self.name(),
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": true,
            "parameters": Value::from_iter(parameters.iter().copied()),
        })
    }
}

/// The classes that every lab has, one for each way in which an expansion can go.
fn classes() -> Vec<Value> {
    let limit = ("maxSize", "100Gi");
    let mut standard = Driver::Disk.class("standard", &[limit]);
    standard["metadata"]["annotations"] = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let mut fixed = Driver::Disk.class("fixed", &[]);
    fixed["allowVolumeExpansion"] = Value::Null;
    vec![
        standard,
        fixed,
        Driver::Disk.class("vague", &[limit, ("maxSizeCode", "INTERNAL")]),
        Driver::Disk.class("stubborn", &[limit, ("maxSizeCode", "RESOURCE_EXHAUSTED")]),
        Driver::Disk.class("rounding", &[("roundTo", "4Gi")]),
        Driver::Disk.class("offline", &[("offline", "true")]),
        Driver::Local.class("node-only", &[limit]),
        Driver::Local.class("scarce", &[("pool", "scarce"), ("room.node-a", "0Gi")]),
        Driver::NoResizer.class("no-resizer", &[]),
    ]
}

/// Installs the drivers and classes, and starts the sidecars.
pub(crate) async fn start(api: &Api, backend: &Arc<Backend>, version: Version) -> Result<()> {
    for driver in Driver::ALL {
        let spec = json!({"attachRequired": false, "fsGroupPolicy": "File", "storageCapacity": driver == Driver::Metered});
        let object = json!({"metadata": {"name": driver.name()}, "spec": spec});
        api.create("/apis/storage.k8s.io/v1/csidrivers", &object).await?;
        provisioner::start(api, backend, driver);
        if driver != Driver::NoResizer {
            resizer::start(api, backend, driver, version);
        }
    }
    for class in classes() {
        api.create(CLASSES, &class).await?;
    }
    Ok(())
}
