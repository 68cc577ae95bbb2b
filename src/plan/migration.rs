//! The `migrate` command that other commands point to.

use crate::journal::goal::Goal;
use crate::journal::size_request::Scope;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::text::note::Command;

pub(crate) const WITHOUT_RESIZER: &str = "Only if the driver has no resizer at all, to copy the data instead";

/// The command names no image, so that `KUBECTL_VOLUME_IMAGE` or the release's own image applies.
pub(crate) fn command_with(words: impl IntoIterator<Item = String>) -> Command {
    Command::plugin("migrate").args(words).arg("--allow-restart")
}

pub(crate) fn command(target: &impl ToString, size: Option<Size>) -> Command {
    command_with([target.to_string()].into_iter().chain(size.map(|size| size.to_string())))
}

/// Returns the command that copies the targets to the sizes of a goal that cannot be reached in place.
pub(crate) fn command_for(targets: &[Target], goal: &Goal) -> Command {
    let sizes = match goal.size_request.scope {
        Scope::WholeSet => {
            goal.templates.iter().map(|(name, change)| format!("{name}={}", change.to)).collect()
        }
        Scope::Claims(_) => Vec::from_iter(goal.first_size().map(|size| size.to_string())),
    };
    command_with(targets.iter().map(Target::to_string).chain(sizes))
}

pub(crate) fn command_to_node(targets: &[Target], node: &str) -> Command {
    command_with(targets.iter().map(Target::to_string).chain([format!("--to-node={node}")]))
}
