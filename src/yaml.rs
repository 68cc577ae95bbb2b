//! The only module that touches `serde_yaml`, which is no longer maintained.

use serde::Serialize;

/// Writes one YAML document.
pub fn to_string(value: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_yaml::to_string(value)?)
}
