//! Decides whether a claim can grow in place, so that `status` and `resize` give one diagnosis.

use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;
use crate::k8s::storage::{Class, Volume, without_resizer};
use crate::text::note::{Command, Note};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// Nothing can expand the volume. The string describes the volume in words.
    NoResizer(String),
    NoClass,
    ClassGone(String),
    ClassForbids(String),
    ClassUnreadable(String),
}

/// `class` is `None` if the claim's class may not be read, and `Some(None)` if that class does not exist.
pub(crate) fn obstacle(
    claim: &Claim,
    volume: Option<&Volume>,
    driver: Option<&str>,
    class: Option<Option<&Class>>,
) -> Option<Obstacle> {
    // The resizer is checked first: without a resizer, allowing expansion only makes the request hang.
    let provisioner = driver.or(class.flatten().map(|class| class.provisioner.as_str()));
    if let Some(what) = without_resizer(volume, provisioner) {
        return Some(Obstacle::NoResizer(what));
    }
    // An unbound claim can still be given the default class.
    let Some(name) = claim.class.clone() else { return claim.bound.then_some(Obstacle::NoClass) };
    match class {
        None => Some(Obstacle::ClassUnreadable(name)),
        Some(None) => Some(Obstacle::ClassGone(name)),
        Some(Some(class)) => (!class.expandable).then_some(Obstacle::ClassForbids(name)),
    }
}

/// Returns the size of a volume that nothing in Kubernetes expands, if someone has raised it by hand. A claim
/// takes its volume's size only when it is bound.
pub(crate) fn enlarged_size(claim: &Claim, volume: Option<&Volume>) -> Option<Size> {
    without_resizer(volume, None)?;
    let size = volume?.size;
    (claim.bound && size > claim.capacity).then_some(size)
}

/// Returns the cure for a claim whose static volume was enlarged by hand.
pub(crate) fn rebind_if_enlarged(
    volume: Option<&Volume>,
    cluster: &ClusterState,
    claim: &Claim,
) -> Option<Note> {
    let size = enlarged_size(claim, volume)?;
    let target = claim.target();
    let note = Note::new(format!(
        "The volume of {target} was enlarged by hand to {size}, but a claim takes its volume's size only when it is bound"
    ));
    let rebind = Command::plugin("recover").arg(target).arg(format!("--to={size}")).arg("--allow-restart");
    let note = note.suggest("To bind the claim again at that size, with a restart", rebind);
    let Some(set) = cluster.set_of(claim) else { return Some(note) };
    let (template, _) = set.slot_of(claim.name())?;
    let resize = Command::plugin("resize").arg(set.target()).arg(format!("{}={size}", template.name));
    if template.size >= size {
        return Some(note);
    }
    Some(note.suggest("Once every replica has that size, to change the template", resize))
}
