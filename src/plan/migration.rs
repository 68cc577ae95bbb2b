//! The `migrate` command that other commands point to.

use crate::copy_pods::PUBLIC_IMAGE;
use crate::journal::goal::Goal;
use crate::journal::size_request::Scope;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::text::note::Command;

/// An official release is built with its own image as the default.
pub(crate) const DEFAULT_IMAGE: Option<&str> = option_env!("KUBECTL_VOLUME_DEFAULT_IMAGE");

pub(crate) const WITHOUT_RESIZER: &str = "Only if the driver has no resizer at all, to copy the data instead";

/// Without a default image, the command names a public one, so that it works as it is pasted.
pub(crate) fn command_with(words: impl IntoIterator<Item = String>) -> Command {
    let image = DEFAULT_IMAGE.is_none().then(|| format!("--image={PUBLIC_IMAGE}"));
    Command::plugin("migrate").args(words).args(image).arg("--allow-restart")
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
