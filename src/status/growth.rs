//! Chooses the command that gives a claim more room: `resize`, or `migrate` if its volume cannot expand.

use super::input::StatusInput;
use super::report::{Concern, StatusRow};
use crate::diagnose::expandability::{Obstacle, obstacle, rebind_if_enlarged};
use crate::diagnose::expansion::state::ExpansionState;
use crate::diagnose::restart::why_shared;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::storage::NO_PROVISIONER;
use crate::k8s::target::Target;
use crate::plan::migration;
use crate::text::note::{Command, Note};

/// Whether the cure of such a finding depends on whether a volume can expand.
pub(super) fn is_cured_by_growth(concern: Concern) -> bool {
    use Concern::*;
    matches!(
        concern,
        DiskFull | OutOfInodes | LowSpace | FilesystemTooSmall | SmallerThanTemplate | LargerThanTemplate
    )
}

pub(super) struct Growth<'a> {
    pub input: &'a StatusInput,
    pub cluster: &'a ClusterState,
    pub row: &'a StatusRow,
    pub claim: &'a Claim,
    pub step: SizeSpec,
}

impl Growth<'_> {
    /// An expansion that is under way or has failed has a finding of its own, with its own command.
    pub(super) fn suggest(&self, message: String) -> Note {
        if self.row.expansion != ExpansionState::Complete {
            return Note::new(message);
        }
        let size = self.step.resolve(self.claim.capacity).round_up(Size::GI);
        let size = size.max(self.row.template_size.unwrap_or_default());
        let members = self.cluster.set_of(self.claim).into_iter().flat_map(|set| self.cluster.members(set));
        let siblings = members.filter(|member| Some(&member.template.name) == self.row.template.as_ref());
        let siblings: Vec<&Claim> = siblings.map(|member| member.claim).collect();
        // One replica that cannot expand would block the resize of the whole set.
        let is_whole_set =
            siblings.iter().all(|claim| !claim.bound || why_not_expandable(self.input, claim).is_none());
        // Unlike `resize`, `migrate` would shrink a replica that is larger already.
        let copy_size = siblings.iter().map(|claim| claim.capacity).fold(size, Size::max);
        let ways = WaysToGrow {
            resize: (format!("grow the volume to {size}"), self.words(size, is_whole_set).into()),
            copy: (
                format!("copy the data to a new volume of {copy_size}"),
                self.words(copy_size, true).into(),
            ),
        };
        ways.suggest(self.input, self.cluster, &[self.claim], message)
    }

    /// Returns the target and the size, as both commands take them.
    fn words(&self, size: Size, is_whole_set: bool) -> [String; 2] {
        match (&self.row.stateful_set, &self.row.template) {
            (Some(set), Some(template)) if is_whole_set => {
                [Target::set(set).to_string(), format!("{template}={size}")]
            }
            _ => [Target::claim(&self.row.name).to_string(), size.to_string()],
        }
    }
}

/// Two ways to the same size. Each has its purpose, as words that follow "to", and its command's arguments.
pub(super) struct WaysToGrow {
    pub resize: (String, Vec<String>),
    pub copy: (String, Vec<String>),
}

impl WaysToGrow {
    /// Suggests the way that works for all these claims, or both ways if the user may not read what decides.
    pub(super) fn suggest(
        self,
        input: &StatusInput,
        cluster: &ClusterState,
        claims: &[&Claim],
        message: String,
    ) -> Note {
        let (in_place, resize) = (&self.resize.0, Command::plugin("resize").args(&self.resize.1));
        for claim in claims {
            if let Some(cure) = rebind_if_enlarged(input.cluster_wide.volume_of(claim), cluster, claim) {
                return cure.prefixed(format!("{message}. "));
            }
        }
        for claim in claims {
            if let Some(why) = why_not_expandable(input, claim) {
                let note = match why_shared(cluster, claim.name()) {
                    Some(shared) => shared.prefixed(format!("{message}. {why}. ")),
                    None => Note::new(format!("{message}. {why}")),
                };
                return self.suggest_copy(input, claim, note, "To");
            }
        }
        let Some(unknown) = claims.iter().find(|claim| !is_expandability_known(input, claim)) else {
            return Note::new(message).suggest(format!("To {in_place}"), resize);
        };
        let note = Note::new(format!("{message}. Whether the volume can expand could not be checked"));
        let note =
            note.suggest(format!("If its class and its driver allow expansion, to {in_place}"), resize);
        self.suggest_copy(input, unknown, note, "If they do not, to")
    }

    /// The command asks for a class if the claim's own class cannot make a volume.
    fn suggest_copy(&self, input: &StatusInput, claim: &Claim, note: Note, start: &str) -> Note {
        let (purpose, copy) =
            (format!("{start} {}", self.copy.0), migration::command_with(self.copy.1.clone()));
        let can_provision = claim.class.as_ref().is_some_and(|name| {
            let classes = input.classes_for_growth.as_ref();
            classes.is_none_or(|all| all.get(name).is_some_and(|class| class.provisioner != NO_PROVISIONER))
        });
        if can_provision {
            return note.suggest(purpose, copy);
        }
        note.suggest(
            format!("{purpose}, put the name of a StorageClass in place of CLASS"),
            copy.arg("--class=CLASS"),
        )
    }
}

/// A claim that names no provisioner has a static volume, which may be of a kind that nothing expands.
fn is_expandability_known(input: &StatusInput, claim: &Claim) -> bool {
    let is_volume_known = input.cluster_wide.volume_of(claim).is_some() || claim.provisioner().is_some();
    input.classes_for_growth.is_some() && is_volume_known
}

/// Returns why `resize` would refuse the claim, as far as its volume and its class could be read.
fn why_not_expandable(input: &StatusInput, claim: &Claim) -> Option<String> {
    let class = input.classes_for_growth.as_ref().zip(claim.class.as_ref()).map(|(all, name)| all.get(name));
    let of_class = |name: &str, state: &str, cure: &str| {
        format!(
            "The StorageClass {name} {state}. If the driver can expand volumes, {cure} and run status again, \
             because resize needs no copy"
        )
    };
    Some(match obstacle(claim, input.cluster_wide.volume_of(claim), claim.provisioner(), class)? {
        Obstacle::NoResizer(what) => format!(
            "Nothing in Kubernetes expands {what}. If the disk or server behind it is full, make room there"
        ),
        Obstacle::NoClass => "Kubernetes expands no claim without a StorageClass".into(),
        Obstacle::ClassForbids(name) => {
            of_class(&name, "does not allow expansion", "set allowVolumeExpansion on that class")
        }
        Obstacle::ClassGone(name) => {
            of_class(&name, "does not exist", "create that class with allowVolumeExpansion")
        }
        Obstacle::ClassUnreadable(_) => return None,
    })
}
