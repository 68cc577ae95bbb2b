//! Stands in for external-provisioner, run with strict topology.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tonic::Code;

use super::{
    Backend, CLASSES, Claim, Driver, Fault, Parameters,
    backend::Disk,
    queue::{self, Controller, Next},
};
use crate::{
    NODES,
    api::{Api, Object, Recorder, Severity, claim_path, reference, volume_path},
    size::Quantity,
};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";

pub(super) fn start(api: &Api, backend: &Arc<Backend>, driver: Driver) {
    let api = api.named("csi-provisioner");
    let events = Recorder::start(api.clone(), &format!("{}_lab", driver.name()), None);
    queue::run(&api, Provisioner { api: api.clone(), backend: backend.clone(), driver, events });
    queue::run(&api, Reclaimer { api: api.clone(), backend: backend.clone(), driver });
}

struct Provisioner {
    api: Api,
    backend: Arc<Backend>,
    driver: Driver,
    events: Recorder,
}

impl Controller for Provisioner {
    /// Whether the claim has had its volume.
    type Memory = bool;
    const RESOURCE: &str = "persistentvolumeclaims";

    fn wakes(&self, _: Option<&Value>, claim: &Value) -> bool {
        claim["spec"]["volumeName"].is_null()
            && claim.annotation("volume.kubernetes.io/storage-provisioner") == Some(self.driver.name())
    }

    async fn reconcile(&self, claim: Value, provisioned: &mut bool) -> Result<Next> {
        if *provisioned || !self.wakes(None, &claim) {
            return Ok(Next::Idle);
        }
        let class_name = claim.annotation("volume.beta.kubernetes.io/storage-class");
        let class_name = class_name.unwrap_or(claim["spec"]["storageClassName"].text());
        let class = self.api.get(&format!("{CLASSES}/{class_name}")).await?;
        let selected = claim.annotation(SELECTED_NODE);
        if selected.is_none() && class["volumeBindingMode"] == "WaitForFirstConsumer" {
            return Ok(Next::Idle);
        }
        if let Some(node) = selected
            && let Err(error) = self.api.get(&format!("/api/v1/nodes/{node}")).await
        {
            if !error.is_not_found() {
                return Err(error.into());
            }
            return self.reschedule(&claim, &format!("failed to get target node: {error}")).await;
        }

        let message = format!(
            "External provisioner is provisioning volume for claim \"{}/{}\"",
            claim.namespace(),
            claim.name()
        );
        self.events.record(&claim, Severity::Normal, "Provisioning", &message);
        let name = format!("pvc-{}", claim.uid());
        let node = selected.unwrap_or_else(|| first_allowed_node(&class));
        let disk = match self.create_disk(&name, node, &claim, &class) {
            Ok(disk) => disk,
            Err(fault) if fault.code == Code::ResourceExhausted && selected.is_some() => {
                return self.reschedule(&claim, &fault.to_string()).await;
            }
            Err(fault) => {
                let message = format!("failed to provision volume with StorageClass {class_name:?}: {fault}");
                self.events.record(&claim, Severity::Warning, "ProvisioningFailed", &message);
                return Err(fault.into());
            }
        };
        match self.api.create("/api/v1/persistentvolumes", &volume(&name, &disk, &claim, &class)).await {
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ => *provisioned = true,
        }
        let message = format!("Successfully provisioned volume {name}");
        self.events.record(&claim, Severity::Normal, "ProvisioningSucceeded", &message);
        Ok(Next::Idle)
    }
}

impl Provisioner {
    fn create_disk(&self, name: &str, node: &str, claim: &Value, class: &Value) -> Result<Disk, Fault> {
        let mut parameters = Parameters::new(class.name());
        for (key, value) in class["parameters"].as_object().into_iter().flatten() {
            parameters.set(key, value.text())?;
        }
        self.backend.create(name, self.driver, node, Claim(claim.clone()).request().bytes, parameters)
    }

    /// Hands the claim back to the scheduler, unless someone has changed it meanwhile.
    async fn reschedule(&self, claim: &Value, why: &str) -> Result<Next> {
        self.events.record(claim, Severity::Warning, "ProvisioningFailed", why);
        let patch = json!({"metadata": {
            "resourceVersion": claim["metadata"]["resourceVersion"],
            "annotations": {SELECTED_NODE: null},
        }});
        self.api.patch(&claim_path(claim.namespace(), claim.name()), &patch).await?;
        Ok(Next::Idle)
    }
}

/// Where a class that binds immediately puts its volumes.
fn first_allowed_node(class: &Value) -> &str {
    class["allowedTopologies"][0]["matchLabelExpressions"][0]["values"][0].as_str().unwrap_or(NODES[0])
}

fn volume(name: &str, disk: &Disk, claim: &Value, class: &Value) -> Value {
    let driver = disk.driver.name();
    let here = json!({"key": disk.driver.topology_key(), "operator": "In", "values": [disk.node]});
    json!({
        "metadata": {
            "name": name,
            "annotations": {
                PROVISIONED_BY: driver,
                "volume.kubernetes.io/provisioner-deletion-secret-name": "",
                "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
            },
            "finalizers": (class["reclaimPolicy"] == "Delete").then_some([FINALIZER]),
        },
        "spec": {
            "capacity": {"storage": Quantity::binary(disk.size).text},
            "csi": {
                "driver": driver,
                "volumeHandle": name,
                "fsType": (claim["spec"]["volumeMode"] != "Block").then_some("xfs"),
                "volumeAttributes": {"storage.kubernetes.io/csiProvisionerIdentity": format!("0-0-{driver}")},
            },
            "accessModes": claim["spec"]["accessModes"],
            "claimRef": reference(claim),
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "storageClassName": class.name(),
            "mountOptions": class["mountOptions"],
            "volumeMode": claim["spec"]["volumeMode"],
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        },
    })
}

/// The half that destroys released volumes, and keeps its finalizer in step with the reclaim policy.
struct Reclaimer {
    api: Api,
    backend: Arc<Backend>,
    driver: Driver,
}

#[derive(PartialEq)]
enum Chore {
    Destroy,
    AddFinalizer,
    RemoveFinalizer,
}

impl Reclaimer {
    fn chore(&self, volume: &Value) -> Option<Chore> {
        if volume.annotation(PROVISIONED_BY) != Some(self.driver.name()) {
            return None;
        }
        let held = volume.has_finalizer(FINALIZER);
        match (volume["spec"]["persistentVolumeReclaimPolicy"].text(), volume["status"]["phase"].text()) {
            ("Delete", "Released") if held || !volume.is_terminating() => Some(Chore::Destroy),
            ("Delete", "Bound") if !held && !volume.is_terminating() => Some(Chore::AddFinalizer),
            ("Retain", _) if held => Some(Chore::RemoveFinalizer),
            _ => None,
        }
    }

    async fn set_finalizer(&self, volume: &Value, held: bool) -> Result<()> {
        let mut finalizers = volume["metadata"]["finalizers"].items().to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        finalizers.extend(held.then(|| FINALIZER.into()));
        let version = &volume["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
        self.api.patch(&volume_path(volume.name()), &patch).await.map(drop).context("cannot edit finalizers")
    }
}

impl Controller for Reclaimer {
    type Memory = ();
    const RESOURCE: &str = "persistentvolumes";

    fn wakes(&self, _: Option<&Value>, volume: &Value) -> bool {
        self.chore(volume).is_some()
    }

    async fn reconcile(&self, volume: Value, (): &mut ()) -> Result<Next> {
        match self.chore(&volume) {
            // Deleting the object wakes this again, to let go of it.
            Some(Chore::Destroy) => {
                self.backend.delete(volume["spec"]["csi"]["volumeHandle"].text());
                if volume.is_terminating() {
                    self.set_finalizer(&volume, false).await?;
                } else {
                    self.api.delete(&volume_path(volume.name()), None).await?;
                }
            }
            Some(chore) => self.set_finalizer(&volume, chore == Chore::AddFinalizer).await?,
            None => {}
        }
        Ok(Next::Idle)
    }
}
