//! What a command is pointed at, and the workload that it then locks.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::kind::Kind;

/// An object named on the command line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Target {
    pub kind: Kind,
    pub name: String,
}

impl Target {
    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }

    pub fn set(name: impl Into<String>) -> Self {
        Self::new(Kind::StatefulSet, name)
    }

    pub fn claim(name: impl Into<String>) -> Self {
        Self::new(Kind::PersistentVolumeClaim, name)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// The unit of locking: a StatefulSet, or a claim that belongs to none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    pub namespace: String,
    #[serde(flatten)]
    pub target: Target,
}

impl Workload {
    pub fn new(namespace: impl Into<String>, target: Target) -> Self {
        Self { namespace: namespace.into(), target }
    }

    pub fn set_name(&self) -> Option<&str> {
        (self.target.kind == Kind::StatefulSet).then_some(&self.target.name)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

pub const LONGEST_NAME: usize = 253;
/// The limit on the name of a namespace or a Service.
pub const LONGEST_LABEL: usize = 63;

pub fn is_valid_namespace(name: &str) -> bool {
    is_valid_name(name) && name.len() <= LONGEST_LABEL && !name.contains('.') && !name.ends_with('-')
}

/// Whether `name` can be an object's name, and so is safe in a URL.
pub fn is_valid_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= LONGEST_NAME
        && name.starts_with(plain)
        && name.chars().all(|c| plain(c) || c == '-' || c == '.')
}

/// Sixteen characters that stand for a text, and are valid in a name.
pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// The name, or if it is too long, its start and a digest of the whole.
pub fn shortened(name: String, longest: usize) -> String {
    if name.len() <= longest {
        return name;
    }
    let digest = digest(&name);
    name.chars().take(longest - digest.len()).chain(digest.chars()).collect()
}
