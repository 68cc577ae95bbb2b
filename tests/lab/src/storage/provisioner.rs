//! Stands in for external-provisioner, run with strict topology.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tonic::Code;

use super::{
    Backend, CLASSES, Claim, Driver, Fault, Parameters,
    attributes::{ATTRIBUTES_CLASSES, Attributes},
    backend::Disk,
    queue::{self, Controller, Next},
    reclaimer::{FINALIZER, PROVISIONED_BY, Reclaimer},
    snapshots::restore::source_handle,
};
use crate::{
    NODES,
    api::{Api, Object, Recorder, Severity, claim_path, reference},
    size::Quantity,
};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(super) fn start(api: &Api, backend: &Arc<Backend>) {
    let api = api.named("csi-provisioner");
    let events = Driver::recorders(&api, |driver| format!("{driver}_lab"));
    queue::run(&api, Reclaimer { api: api.clone(), backend: backend.clone(), events: events.clone() });
    queue::run(&api, Provisioner { api: api.clone(), backend: backend.clone(), events });
}

struct Provisioner {
    api: Api,
    backend: Arc<Backend>,
    events: HashMap<Driver, Recorder>,
}

/// The driver that an unbound claim waits for.
fn awaited_driver(claim: &Value) -> Option<Driver> {
    let name = claim.annotation("volume.kubernetes.io/storage-provisioner")?;
    Driver::named(name).filter(|_| claim["spec"]["volumeName"].is_null())
}

impl Controller for Provisioner {
    /// Whether the claim has had its volume.
    type Memory = bool;
    const RESOURCE: &str = "persistentvolumeclaims";

    fn wakes(&self, _: Option<&Value>, claim: &Value) -> bool {
        awaited_driver(claim).is_some()
    }

    async fn reconcile(&self, claim: Value, provisioned: &mut bool) -> Result<Next> {
        let Some(driver) = awaited_driver(&claim).filter(|_| !*provisioned) else { return Ok(Next::Idle) };
        let events = &self.events[&driver];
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
            return self.reschedule(events, &claim, &format!("failed to get target node: {error}")).await;
        }

        let message = format!(
            "External provisioner is provisioning volume for claim \"{}/{}\"",
            claim.namespace(),
            claim.name()
        );
        events.record(&claim, Severity::Normal, "Provisioning", &message);
        let name = format!("pvc-{}", claim.uid());
        let segment = match (selected, first_allowed_segment(&class)) {
            (None, Some(segment)) => segment,
            _ => self.backend.zones.segment(driver, selected.unwrap_or(NODES[0])),
        };
        let disk = match self.create_disk(&name, driver, segment, &claim, &class).await {
            Ok(disk) => disk,
            Err(error) => {
                let message = match error.downcast_ref::<Fault>() {
                    Some(fault) if fault.code == Code::ResourceExhausted && selected.is_some() => {
                        return self.reschedule(events, &claim, &fault.to_string()).await;
                    }
                    Some(fault) => {
                        format!("failed to provision volume with StorageClass {class_name:?}: {fault}")
                    }
                    None => error.to_string(),
                };
                events.record(&claim, Severity::Warning, "ProvisioningFailed", &message);
                return Err(error);
            }
        };
        match self.api.create("/api/v1/persistentvolumes", &volume(&name, &disk, &claim, &class)).await {
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ => *provisioned = true,
        }
        let message = format!("Successfully provisioned volume {name}");
        events.record(&claim, Severity::Normal, "ProvisioningSucceeded", &message);
        Ok(Next::Idle)
    }
}

impl Provisioner {
    async fn create_disk(
        &self,
        name: &str,
        driver: Driver,
        segment: &str,
        claim: &Value,
        class: &Value,
    ) -> Result<Disk> {
        if driver.is_cloud()
            && claim["spec"]["accessModes"].items().iter().any(|mode| mode.text().ends_with("Many"))
        {
            return Err(Fault::new(Code::InvalidArgument, "a disk cannot be shared between nodes").into());
        }
        let mut parameters = Parameters::new(class.name());
        for (key, value) in class["parameters"].as_object().into_iter().flatten() {
            parameters.set(key, value.text())?;
        }
        let directory = directory(class, claim);
        let name = directory.as_deref().unwrap_or(name);
        let (source, iops) = (source_handle(&self.api, claim, class).await?, self.iops(driver, claim).await?);
        let disk =
            self.backend.create(name, driver, segment, Claim(claim.clone()).request().bytes, parameters)?;
        self.backend.with_disk(name, |disk| disk.iops = iops)?;
        if let Some(handle) = source {
            self.backend.restore(&handle, name).await?;
        }
        Ok(disk)
    }

    /// What the claim's VolumeAttributesClass gives a new disk.
    async fn iops(&self, driver: Driver, claim: &Value) -> Result<Option<u64>> {
        let Some(name) = attributes_class(claim) else { return Ok(None) };
        ensure!(
            driver.is_cloud(),
            "CSI driver does not support VolumeAttributesClass: controller MODIFY_VOLUME capability is not reported"
        );
        let class = self.api.get(&format!("{ATTRIBUTES_CLASSES}/{name}")).await?;
        let (named, own) = (class["driverName"].text(), driver.name());
        ensure!(
            named == own,
            "VAC {name} referenced in PVC is for driver {named} which does not match driver name {own}"
        );
        Ok(Attributes::accept(&class)?.iops)
    }

    /// Hands the claim back to the scheduler, unless someone has changed it meanwhile.
    async fn reschedule(&self, events: &Recorder, claim: &Value, why: &str) -> Result<Next> {
        events.record(claim, Severity::Warning, "ProvisioningFailed", why);
        let patch = json!({"metadata": {
            "resourceVersion": claim["metadata"]["resourceVersion"],
            "annotations": {SELECTED_NODE: null},
        }});
        self.api.patch(&claim_path(claim.namespace(), claim.name()), &patch).await?;
        Ok(Next::Idle)
    }
}

/// With `subDir`, a driver gives out directories as csi-driver-nfs does, whether or not they exist already.
fn directory(class: &Value, claim: &Value) -> Option<String> {
    let pattern = class["parameters"]["subDir"].as_str()?;
    Some(
        pattern
            .replace("${pvc.metadata.namespace}", claim.namespace())
            .replace("${pvc.metadata.name}", claim.name()),
    )
}

fn attributes_class(claim: &Value) -> Option<&str> {
    claim["spec"]["volumeAttributesClassName"].as_str().filter(|name| !name.is_empty())
}

/// Where a class that binds immediately puts its volumes, if it says.
fn first_allowed_segment(class: &Value) -> Option<&str> {
    class["allowedTopologies"][0]["matchLabelExpressions"][0]["values"][0].as_str()
}

fn volume(name: &str, disk: &Disk, claim: &Value, class: &Value) -> Value {
    let driver = disk.driver.name();
    let here = json!({"key": disk.driver.topology_key(), "operator": "In", "values": [disk.segment]});
    let mut attributes = json!({"storage.kubernetes.io/csiProvisionerIdentity": format!("0-0-{driver}")});
    if let Some(directory) = directory(class, claim) {
        (attributes["server"], attributes["share"]) = ("nas.lab.test".into(), "/export".into());
        attributes["subdir"] = directory.into();
    }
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
                "volumeAttributes": attributes,
            },
            "accessModes": claim["spec"]["accessModes"],
            "claimRef": reference(claim),
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "storageClassName": class.name(),
            "mountOptions": class["mountOptions"],
            "volumeMode": claim["spec"]["volumeMode"],
            "volumeAttributesClassName": attributes_class(claim),
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        },
    })
}
