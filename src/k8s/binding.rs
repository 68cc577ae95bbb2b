//! How a PersistentVolume is tied to a claim, to a node, and to this tool.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::claim::Claim;
use super::json::Json;
use super::marks;
use super::size::Size;
use super::storage::{ReclaimPolicy, Volume};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Available,
    Bound,
    Released,
    Failed,
}

impl Volume {
    /// Whether a new claim of this class and size could bind the volume. A reserved volume is Available too.
    pub(crate) fn is_free_for(&self, class: &str, size: Size, spec: &Value) -> bool {
        self.phase() == Phase::Available
            && self.is_unclaimed()
            && self.class().unwrap_or_default() == class
            && self.size >= size
            && self.has_modes_of(spec)
    }

    /// Provisioners name a volume after the UID of the claim that it is made for.
    pub(crate) fn is_named_after(&self, claim: &Claim) -> bool {
        self.meta.name.ends_with(&claim.meta.uid)
    }

    /// Whether a provisioner made the volume for this claim, so that the volume did not exist before.
    pub(crate) fn is_made_for(&self, claim: &Claim) -> bool {
        self.is_named_after(claim) || (self.is_dynamic() && self.meta.created > claim.meta.created)
    }

    pub(crate) fn claim_namespace(&self) -> Option<String> {
        self.raw.text("/spec/claimRef/namespace")
    }

    pub(crate) fn claim_name(&self) -> Option<String> {
        self.raw.text("/spec/claimRef/name")
    }

    pub(crate) fn phase_changed_at(&self) -> Option<Timestamp> {
        self.raw.time("/status/lastPhaseTransitionTime")
    }

    pub(crate) fn class(&self) -> Option<String> {
        self.raw.text("/spec/storageClassName")
    }

    pub(crate) fn phase(&self) -> Phase {
        Phase::deserialize(self.raw.at("/status/phase")).unwrap_or_default()
    }

    pub(crate) fn claim_uid(&self) -> Option<&str> {
        self.raw.at("/spec/claimRef/uid").as_str()
    }

    /// Whether the volume names no claim, so that any claim could bind it.
    pub(crate) fn is_unclaimed(&self) -> bool {
        self.raw.at("/spec/claimRef").is_null()
    }

    pub(crate) fn is_reserved_for(&self, namespace: &str, claim: &str) -> bool {
        self.raw.at("/spec/claimRef/namespace") == namespace && self.raw.at("/spec/claimRef/name") == claim
    }

    /// Whether the volume and the claim are both Bound, and each refers to the other.
    pub(crate) fn is_bound_to(&self, claim: &Claim) -> bool {
        self.bound
            && claim.bound
            && claim.volume.as_ref() == Some(&self.meta.name)
            && self.claim_uid() == Some(&claim.meta.uid)
    }

    pub(crate) fn handle(&self) -> Option<String> {
        self.raw.text("/spec/csi/volumeHandle")
    }

    /// Returns whether the volume is pinned to a node. A topology key that does not name a node or a host
    /// counts as wider, as a zone, a location or a disk type is.
    pub(crate) fn is_node_local(&self) -> bool {
        let names_node = |rule: &Value| {
            let key = rule.text("/key").unwrap_or_default().to_lowercase();
            ["node", "nodename", "nodeid", "node-name", "host", "hostname"]
                .contains(&key.rsplit(['/', '.']).next().unwrap_or_default())
        };
        let mut terms = self.raw.items("/spec/nodeAffinity/required/nodeSelectorTerms").iter();
        terms.any(|term| {
            !term.items("/matchFields").is_empty() || term.items("/matchExpressions").iter().any(names_node)
        })
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        self.meta.annotation("pv.kubernetes.io/provisioned-by").is_some()
    }

    /// Returns the reclaim policy that the volume had before this tool set `Retain`.
    /// The policy is stored on the PV, where no tenant can edit it.
    pub(crate) fn original_policy(&self) -> Option<ReclaimPolicy> {
        ReclaimPolicy::deserialize(json!(self.meta.annotation(marks::POLICY)?)).ok()
    }

    /// The name that Kubernetes gives this volume's VolumeAttachment on a node.
    pub(crate) fn attachment_name(&self, node: &str) -> Option<String> {
        let digest = Sha256::digest(format!("{}{}{node}", self.handle()?, self.driver.as_ref()?));
        Some(format!("csi-{digest:x}"))
    }
}
