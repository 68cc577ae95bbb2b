//! Names and paths that cannot lead out of a volume, whoever supplies them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The name of one entry in a directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "ByteBuf")]
pub(super) struct Name(#[serde(with = "serde_bytes")] Box<[u8]>);

impl Name {
    pub(super) fn new(bytes: &[u8]) -> Option<Self> {
        if matches!(bytes, b"" | b"." | b"..") || bytes.contains(&b'/') || bytes.contains(&0) {
            return None;
        }
        Some(Self(bytes.into()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<ByteBuf> for Name {
    type Error = &'static str;

    fn try_from(bytes: ByteBuf) -> Result<Self, Self::Error> {
        Self::new(&bytes).ok_or("this is not the name of a file")
    }
}

/// The way from the top of a volume to a file. It is opened name by name, so its length has no limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TreePath(Vec<Name>);

impl TreePath {
    pub(super) const TOP: Self = Self(Vec::new());

    pub(super) fn join(&self, name: &Name) -> Self {
        Self(self.0.iter().chain([name]).cloned().collect())
    }

    pub(super) fn names(&self) -> &[Name] {
        &self.0
    }

    pub(super) fn is_top(&self) -> bool {
        self.0.is_empty()
    }
}

/// Shows only the end of a long path, because a report must fit in 4,096 bytes.
impl fmt::Display for TreePath {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const MOST_BYTES: usize = 300;
        let bytes = Vec::from_iter(self.0.iter().map(Name::bytes)).join(&b'/');
        let hidden = bytes.len().saturating_sub(MOST_BYTES);
        let start = if hidden == 0 { "/" } else { "..." };
        write!(out, "{start}{}", String::from_utf8_lossy(&bytes[hidden..]))
    }
}
