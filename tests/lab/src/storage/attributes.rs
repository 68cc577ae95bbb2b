//! The VolumeAttributesClass parameters that the cloud driver knows, and the classes that every lab has.

use std::time::Duration;

use serde_json::{Value, json};
use tonic::Code;

use super::{
    Driver, Fault,
    fault::{code, seconds},
};
use crate::api::Object;

pub(super) const ATTRIBUTES_CLASSES: &str = "/apis/storage.k8s.io/v1/volumeattributesclasses";
const MAX_IOPS: u64 = 16_000;

/// [`crate::Namespace::class`] describes each.
pub(super) struct Attributes {
    pub iops: Option<u64>,
    pub modify_time: Duration,
}

impl Attributes {
    /// Fails as the driver does for a class that it cannot apply.
    pub fn accept(class: &Value) -> Result<Self, Fault> {
        let (mut iops, mut max_iops_code, mut modify_time) = (None, Code::InvalidArgument, Duration::ZERO);
        for (key, value) in class["parameters"].as_object().into_iter().flatten() {
            let mut apply = || {
                match key.as_str() {
                    "iops" => iops = Some(value.text().parse().ok()?),
                    "maxIopsCode" => max_iops_code = code(value.text())?,
                    "modifySeconds" => modify_time = seconds(value.text())?,
                    _ => return None,
                }
                Some(())
            };
            apply().ok_or_else(|| Fault::invalid_parameter(key, value.text()))?;
        }
        if iops > Some(MAX_IOPS) {
            return Err(Fault::new(max_iops_code, format!("iops is above the maximum of {MAX_IOPS}")));
        }
        Ok(Self { iops, modify_time })
    }
}

impl Driver {
    /// The manifest of a VolumeAttributesClass.
    pub fn attributes_class(self, name: &str, parameters: &[(&str, &str)]) -> Value {
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "VolumeAttributesClass",
            "metadata": {"name": name},
            "driverName": self.name(),
            "parameters": Value::from_iter(parameters.iter().copied()),
        })
    }
}

pub(super) fn classes() -> [Value; 3] {
    [("silver", "3000"), ("gold", "16000"), ("impossible", "1000000")]
        .map(|(name, iops)| Driver::Cloud.attributes_class(name, &[("iops", iops)]))
}
