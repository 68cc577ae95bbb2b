//! Chooses the command that gives a claim more room: `resize`, or `migrate` if its volume cannot expand.

use super::input::StatusInput;
use super::report::{Concern, StatusRow};
use crate::diagnose::expandability::{Obstacle, obstacle};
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
        let Some(why) = why_not_expandable(self.input, self.claim) else {
            // One replica that cannot expand would block the resize of the whole set.
            let is_whole_set =
                siblings.iter().all(|claim| !claim.bound || why_not_expandable(self.input, claim).is_none());
            let resize = Command::plugin("resize").args(self.words(size, is_whole_set));
            return Note::new(message).suggest(format!("To grow the volume to {size}"), resize);
        };
        // Unlike `resize`, `migrate` would shrink a replica that is larger already.
        let size = siblings.iter().map(|claim| claim.capacity).fold(size, Size::max);
        let sentences = [message, why].into_iter().chain(why_shared(self.cluster, self.claim.name()));
        let note = Note::new(Vec::from_iter(sentences).join(". "));
        let copy = migration::command_with(self.words(size, true));
        let purpose = format!("To copy the data to a new volume of {size}");
        suggest_copy(self.input, self.claim, note, &purpose, copy)
    }

    /// Returns the target and the size, as both commands take them.
    fn words(&self, size: Size, is_whole_set: bool) -> [String; 2] {
        match self.row.stateful_set.as_ref().zip(self.row.template.as_ref()).filter(|_| is_whole_set) {
            Some((set, template)) => [Target::set(set).to_string(), format!("{template}={size}")],
            None => [Target::claim(&self.row.name).to_string(), size.to_string()],
        }
    }
}

/// Adds a `migrate` command for the claim, which asks for a class if the claim's own cannot make a volume.
pub(super) fn suggest_copy(
    input: &StatusInput,
    claim: &Claim,
    note: Note,
    purpose: &str,
    copy: Command,
) -> Note {
    let can_provision = claim.class.as_ref().is_some_and(|name| {
        let classes = input.classes_for_growth.as_ref();
        classes.is_none_or(|all| all.get(name).is_some_and(|class| class.provisioner != NO_PROVISIONER))
    });
    match can_provision {
        true => note.suggest(purpose, copy),
        false => note.suggest(
            format!("{purpose}, put the name of a StorageClass in place of CLASS"),
            copy.arg("--class=CLASS"),
        ),
    }
}

/// Returns why `resize` would refuse the claim, as far as its volume and its class could be read.
pub(super) fn why_not_expandable(input: &StatusInput, claim: &Claim) -> Option<String> {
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
