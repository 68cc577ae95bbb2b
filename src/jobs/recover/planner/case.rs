//! Describes one failed claim, and decides which route can bring the claim to which size.

use std::collections::BTreeSet;

use crate::diagnose::drivers::Meaning;
use crate::diagnose::expandability::enlarged_size;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::expansion::state::{Expansion, ExpansionState};
use crate::journal::goal::Action;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::{ABOUT_ROOM, mentions};
use crate::k8s::kind::Kind;
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::storage::Volume;
use crate::k8s::target::Workload;
use crate::plan::inventory::Inventory;
use crate::plan::reason::Reason;
use crate::text::note::Command;

pub(crate) struct FailedClaim<'a> {
    pub claim: &'a Claim,
    pub expansion: Expansion,
    /// The size of its static volume, if someone has raised that by hand.
    pub enlarged_to: Option<Size>,
    volume: Option<&'a Volume>,
    template_size: Option<Size>,
    is_mounted: bool,
    server_lowers: bool,
}

pub(crate) enum Route {
    Lower,
    Rebind { because: &'static str, restores_size: bool },
}

impl Route {
    pub(crate) fn action(&self) -> Action {
        match *self {
            Self::Lower => Action::Lower,
            Self::Rebind { restores_size, .. } => Action::Rebind { restores_size },
        }
    }
}
const ABOUT_FILESYSTEM: &[&str] =
    &["resize2fs", "xfs_growfs", "btrfs", "filesystem", "file system", "resizefs"];

impl<'a> FailedClaim<'a> {
    pub(crate) fn of(
        cluster: &'a ClusterState,
        claim: &'a Claim,
        lowerable: Option<&BTreeSet<String>>,
    ) -> Option<Self> {
        let case = Self::of_any(cluster, claim, lowerable);
        case.expansion.can_be_recovered().then_some(case)
    }

    fn of_any(cluster: &'a ClusterState, claim: &'a Claim, lowerable: Option<&BTreeSet<String>>) -> Self {
        Self {
            claim,
            expansion: diagnose(cluster, claim),
            enlarged_to: enlarged_size(claim, cluster.volume_of(claim)),
            volume: cluster.volume_of(claim),
            template_size: cluster
                .set_of(claim)
                .and_then(|set| set.slot_of(claim.name()))
                .map(|(template, _)| template.size),
            is_mounted: cluster.growing_pod(claim.name()).is_some(),
            // If the server was not asked, the claim's stage decides: only a server with the
            // recovery feature stores a stage.
            server_lowers: lowerable.map_or(claim.stage.is_some(), |claims| claims.contains(claim.name())),
        }
    }

    /// Returns the size at which the expansion failed. After a manual rebind, only
    /// the PV still has that size.
    pub(crate) fn failed_size(&self) -> Size {
        let charge = self.claim.charge();
        match self.volume {
            Some(volume) if charge <= self.claim.capacity => volume.size,
            _ => charge,
        }
    }

    pub(crate) fn explain(&self) -> String {
        let claim = self.claim;
        if let Some(size) = self.enlarged_to {
            return format!(
                "pvc/{} shows {}, but its volume was enlarged by hand to {size}.",
                claim.name(),
                claim.capacity
            );
        }
        let mut text = format!(
            "pvc/{} has {} and asked for {}: {}.",
            claim.name(),
            claim.capacity,
            self.failed_size(),
            self.expansion.in_words()
        );
        if self.why_no_size_helps().is_none()
            && let Some(cure) = self.expansion.cure()
        {
            text += &format!(" {cure}.");
        }
        if self.has_only_its_pv_grown() {
            text += " The PV shows the larger size, but the node refused to allocate that much. Some drivers \
                 have changed part of the disk by then.";
        }
        text
    }

    /// For a driver that expands only on the node, Kubernetes enlarges the PV before any disk has grown. No
    /// API field identifies such a driver, so every sign of such a driver must be present.
    fn has_only_its_pv_grown(&self) -> bool {
        let message = self.expansion.message.as_deref().unwrap_or_default();
        let is_local = |volume: &Volume| {
            // A CSI controller that was really called needs its secret, and answers with a size of its own.
            volume.is_node_local()
                && !volume.has_expand_secret("controller")
                && volume.size == self.failed_size()
        };
        self.expansion.state == ExpansionState::NodeFailed
            && (self.expansion.meaning == Some(Meaning::DiskDidNotGrow) || mentions(message, ABOUT_ROOM))
            && !mentions(message, ABOUT_FILESYSTEM)
            && self.volume.is_none_or(is_local)
    }

    /// Returns the reason why no size can recover the claim, if that is the case.
    pub(crate) fn why_no_size_helps(&self) -> Option<String> {
        (self.expansion.state == ExpansionState::NodeFailed && !self.has_only_its_pv_grown()).then(|| {
            format!(
                "Do not restart the pod of pvc/{}, because the new pod would fail to mount the volume. The \
                 disk has really grown, and only its filesystem has not. No smaller size can undo that. Fix \
                 the error on the node, and the kubelet finishes by itself",
                self.claim.name()
            )
        })
    }

    /// Returns the size to recover to, or `None` if any size would be a guess.
    pub(crate) fn target(&self, sizes: &Sizes) -> Option<Size> {
        let claim = self.claim;
        let between = |size: &Size| claim.capacity < *size && *size < self.failed_size();
        match sizes {
            Sizes::One(spec) => Some(spec.resolve(claim.capacity)),
            Sizes::Current => self.enlarged_to.or(Some(claim.capacity)),
            _ if self.expansion.state == ExpansionState::CannotExpand => {
                self.enlarged_to.or(Some(claim.capacity))
            }
            _ if !self.expansion.is_about_size() => None,
            // Someone may have lowered the request already, to no effect.
            _ => Some(claim.request).filter(between).or(self.template_size.filter(between)),
        }
    }

    pub(crate) fn route(&self, to: Size) -> Result<Route, (Reason, String)> {
        let (claim, name) = (self.claim, self.claim.name());
        if let Some(size) = self.enlarged_to {
            if to != size {
                return Err((
                    Reason::NoResizer,
                    format!("pvc/{name} can only take the size of its volume, with --to={size}"),
                ));
            }
            return Ok(Route::Rebind {
                because: "a claim takes its volume's size only when it is bound",
                restores_size: false,
            });
        }
        if to < claim.capacity {
            let (new, now) = to.side_by_side(claim.capacity);
            return Err((
                Reason::Shrink,
                format!("{new} is less than the {now} that pvc/{name} has, and volumes cannot shrink"),
            ));
        }
        if to >= self.failed_size() {
            return Err((
                Reason::ExpansionFailed,
                format!("{to} is no less than the {} at which pvc/{name} failed", self.failed_size()),
            ));
        }
        if self.expansion.state == ExpansionState::CannotExpand && to > claim.capacity {
            return Err((
                Reason::NoResizer,
                format!("pvc/{name} cannot expand at all, so only --to=current is possible"),
            ));
        }
        let on_node = self.expansion.state == ExpansionState::NodeFailed;
        let because = match self.expansion.state {
            _ if to == claim.capacity => "a request cannot be lowered to exactly the capacity",
            _ if !self.server_lowers => "this server does not let a request be lowered",
            ExpansionState::NodeFailed if claim.stage.is_none() => {
                "the resizer cannot lower the size that the PV shows"
            }
            ExpansionState::NodeFailed if !self.is_mounted => {
                "a lowered request would take effect only after a failed mount"
            }
            ExpansionState::NodeFailed => return Ok(Route::Lower),
            _ if claim.is_behind() => "the resizer ignores the lowered request",
            ExpansionState::Retrying if claim.stage.is_some() => {
                "the resizer ignores a lowered request while it retries this kind of error"
            }
            _ => return Ok(Route::Lower),
        };
        Ok(Route::Rebind { because, restores_size: on_node })
    }

    pub(crate) fn why_not_rebindable(&self, inventory: &Inventory) -> Option<String> {
        let name = self.claim.name();
        match self.volume {
            None if inventory.cluster.unreadable.contains(&Kind::PersistentVolume) => Some(format!(
                "Re-creating pvc/{name} on its volume edits the PersistentVolume, which you may not read"
            )),
            Some(volume) if volume.is_bound_to(self.claim) && !volume.meta.terminating => {
                self.claim.why_not_replaceable()
            }
            _ => {
                Some(format!("The volume of pvc/{name} is missing, being deleted, or bound to another claim"))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct RecoverRequest {
    pub workload: Workload,
    /// The size request as the user typed it. `Sizes::Template` means that there was no `--to`.
    pub size_request: SizeRequest,
    /// The sizes that the user chose at the terminal prompt, which appears when there is no `--to`.
    pub chosen: Option<Sizes>,
    pub by_name: bool,
    pub allow_restart: bool,
    /// The claims whose request the server would lower, or `None` if the server was not asked.
    pub lowerable: Option<BTreeSet<String>>,
}

impl RecoverRequest {
    pub(crate) fn claims<'a>(&self, cluster: &'a ClusterState) -> Vec<&'a Claim> {
        match (&self.size_request.scope, cluster.set_for(&self.workload)) {
            (Scope::Claims(names), _) => names.iter().filter_map(|name| cluster.claims.get(name)).collect(),
            (Scope::WholeSet, Some(set)) => cluster.members(set).iter().map(|member| member.claim).collect(),
            (Scope::WholeSet, None) => Vec::new(),
        }
    }

    pub(crate) fn cases<'a>(&self, cluster: &'a ClusterState) -> Vec<FailedClaim<'a>> {
        let mut cases = Vec::new();
        for claim in self.claims(cluster) {
            let case = FailedClaim::of_any(cluster, claim, self.lowerable.as_ref());
            // An enlarged volume does no harm, so its pod is stopped only if the user asks for that very size.
            let is_asked_for = |size| self.size_request.sizes == Sizes::One(SizeSpec::Exactly(size));
            if case.expansion.can_be_recovered() || case.enlarged_to.is_some_and(is_asked_for) {
                cases.push(case);
            }
        }
        cases
    }

    pub(crate) fn command(&self) -> Command {
        Command::plugin("recover").args(self.size_request.scope.targets(&self.workload))
    }
}
