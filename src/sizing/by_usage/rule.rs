//! When a claim grows, by how much, and how far.

use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GrowthRule {
    /// The percentage of the bytes or of the inodes at which a volume counts as full.
    pub at: u64,
    pub by: SizeSpec,
    pub max: Option<Size>,
}

/// Reads a threshold such as `80%`.
pub(crate) fn percentage(text: &str) -> Result<u64, String> {
    let percent =
        text.trim().trim_end_matches('%').parse().ok().filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| format!("{text:?} is not a percentage from 1% to 100%"))
}
