//! The fields of a claim that expansion reads and writes.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{Api, ApiResult, Object, claim_path, now},
    size::Quantity,
};

/// `status.allocatedResourceStatuses.storage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    ControllerResizeInProgress,
    ControllerResizeInfeasible,
    NodeResizePending,
    NodeResizeInProgress,
    NodeResizeInfeasible,
}

/// The conditions that belong to expansion. Others are left as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Condition {
    Resizing,
    FileSystemResizePending,
    ControllerResizeError,
    NodeResizeError,
}

#[derive(Clone)]
pub(crate) struct Claim(pub Value);

impl Claim {
    pub async fn read(api: &Api, namespace: &str, name: &str) -> ApiResult<Self> {
        api.get(&claim_path(namespace, name)).await.map(Self)
    }

    pub fn request(&self) -> Quantity {
        Quantity::read(&self.0["spec"]["resources"]["requests"]["storage"]).unwrap_or_default()
    }

    pub fn capacity(&self) -> Quantity {
        Quantity::read(&self.0["status"]["capacity"]["storage"]).unwrap_or_default()
    }

    pub fn allocated(&self) -> Option<Quantity> {
        Quantity::read(&self.0["status"]["allocatedResources"]["storage"])
    }

    pub fn state(&self) -> Option<State> {
        State::deserialize(&self.0["status"]["allocatedResourceStatuses"]["storage"]).ok()
    }

    pub fn is_bound(&self) -> bool {
        self.0["status"]["phase"] == "Bound"
    }

    pub fn volume_name(&self) -> &str {
        self.0["spec"]["volumeName"].text()
    }

    pub fn has(&self, condition: Condition) -> bool {
        self.conditions().iter().any(|held| held["type"] == json!(condition))
    }

    fn conditions(&self) -> Vec<Value> {
        self.0["status"]["conditions"].items().to_vec()
    }

    pub fn set_state(&mut self, state: State) {
        self.0["status"]["allocatedResourceStatuses"] = json!({"storage": state});
    }

    pub fn set_allocated(&mut self, size: &Quantity) {
        self.0["status"]["allocatedResources"] = json!({"storage": size.text});
    }

    pub fn set(&mut self, condition: Condition, message: &str) {
        self.put_condition(
            json!({"type": condition, "status": "True", "lastTransitionTime": now(), "message": message}),
        );
    }

    /// Adds the condition, or renews it where it stands.
    pub fn put_condition(&mut self, new: Value) {
        let mut conditions = self.conditions();
        match conditions.iter_mut().find(|held| held["type"] == new["type"]) {
            Some(held) => *held = new,
            None => conditions.push(new),
        }
        self.0["status"]["conditions"] = conditions.into();
    }

    /// Returns whether the claim had it.
    pub fn remove_condition(&mut self, kind: &str) -> bool {
        let (removed, kept): (Vec<_>, Vec<_>) =
            self.conditions().into_iter().partition(|held| held["type"] == kind);
        self.0["status"]["conditions"] = kept.into();
        !removed.is_empty()
    }

    pub fn clear_conditions(&mut self) {
        let mut conditions = self.conditions();
        conditions.retain(|held| Condition::deserialize(&held["type"]).is_err());
        self.0["status"]["conditions"] = conditions.into();
    }

    pub fn finish(&mut self, capacity: &Quantity) {
        self.clear_conditions();
        self.0["status"]["capacity"] = json!({"storage": capacity.text});
        self.0["status"]["allocatedResourceStatuses"] = Value::Null;
    }

    /// Writes the status and annotations, unless the claim has changed since it was read.
    pub async fn save(&mut self, api: &Api) -> ApiResult<()> {
        let Value::Object(status) = &self.0["status"] else { return Ok(()) };
        let metadata = &self.0["metadata"];
        let patch = json!({
            "metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": metadata["annotations"]},
            "status": status,
        });
        let path = claim_path(self.0.namespace(), self.0.name());
        self.0 = api.patch(&format!("{path}/status"), &patch).await?;
        Ok(())
    }

    /// Records a driver's refusal. Unlike other writes, this one lands even if the claim has changed.
    pub async fn save_failure(
        &mut self,
        api: &Api,
        condition: Condition,
        state: Option<State>,
        cause: &str,
    ) -> ApiResult<()> {
        loop {
            self.set(condition, &format!("failed to expand pvc with {cause}"));
            if let Some(state) = state {
                self.set_state(state);
            }
            match self.save(api).await {
                Err(error) if error.is_conflict() => {
                    let latest = Self::read(api, self.0.namespace(), self.0.name()).await?;
                    if latest.0.uid() != self.0.uid() {
                        return Err(error);
                    }
                    *self = latest;
                }
                outcome => return outcome,
            }
        }
    }
}

pub(crate) fn volume_size(volume: &Value) -> Quantity {
    Quantity::read(&volume["spec"]["capacity"]["storage"]).unwrap_or_default()
}

/// The ID of the volume's disk. Volumes with different handles can have one directory.
pub(crate) fn volume_handle(volume: &Value) -> &str {
    let source = &volume["spec"]["csi"];
    source["volumeAttributes"]["subdir"].as_str().unwrap_or(source["volumeHandle"].text())
}

/// The name of the claim behind one of a pod's volumes.
pub(crate) fn claim_of(pod: &Value, volume: &Value) -> Option<String> {
    match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(name) => Some(name.to_owned()),
        None => volume["ephemeral"].is_object().then(|| format!("{}-{}", pod.name(), volume["name"].text())),
    }
}
