//! Chooses the command that gives a claim more room: `resize`, or `migrate` if its volume cannot expand.

use super::input::StatusInput;
use super::report::StatusRow;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::expansion::state::ExpansionState;
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::storage::without_resizer;
use crate::k8s::target::Target;
use crate::plan::migration;
use crate::text::note::{Command, Note};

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
        let Some(why) = why_not_expandable(self.input, self.claim) else {
            let resize = Command::plugin("resize").args(self.words(size));
            return Note::new(message).suggest(format!("To grow the volume to {size}"), resize);
        };
        // Unlike `resize`, `migrate` would shrink a replica that is larger already.
        let members = self.cluster.set_of(self.claim).into_iter().flat_map(|set| self.cluster.members(set));
        let siblings = members.filter(|member| Some(&member.template.name) == self.row.template.as_ref());
        let size = siblings.map(|member| member.claim.capacity).fold(size, Size::max);
        let (note, copy) =
            (Note::new(format!("{message}. {why}")), migration::command_with(self.words(size)));
        let purpose = format!("To copy the data to a new volume of {size}");
        match self.claim.class {
            Some(_) => note.suggest(purpose, copy),
            None => note.suggest(
                format!("{purpose}, put the name of a StorageClass in place of CLASS"),
                copy.arg("--class=CLASS"),
            ),
        }
    }

    /// Returns the target and the size, as both commands take them.
    fn words(&self, size: Size) -> [String; 2] {
        match self.row.stateful_set.as_ref().zip(self.row.template.as_ref()) {
            Some((set, template)) => [Target::set(set).to_string(), format!("{template}={size}")],
            None => [Target::claim(&self.row.name).to_string(), size.to_string()],
        }
    }
}

/// Returns why `resize` would refuse the claim, as far as its volume and its class could be read.
fn why_not_expandable(input: &StatusInput, claim: &Claim) -> Option<String> {
    if let Some(what) = without_resizer(input.cluster_wide.volume_of(claim), claim.provisioner()) {
        return Some(format!(
            "Nothing in Kubernetes expands {what}. If the disk or server behind it is full, make room there"
        ));
    }
    let Some(name) = &claim.class else {
        return Some("Kubernetes expands no claim without a StorageClass".into());
    };
    input.classes_without_expansion.contains(name).then(|| {
        format!(
            "Its StorageClass {name} does not allow expansion. If the driver can expand volumes, set \
             allowVolumeExpansion on that class and run status again, because resize needs no copy"
        )
    })
}
