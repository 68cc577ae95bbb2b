//! Decides how far claims grow for being full, for `resize --if-used` and for watch mode.

pub(crate) mod rule;
mod trust;

use self::rule::GrowthRule;
use self::trust::Trust;
use crate::checks::managers::manager::Manager;
use crate::diagnose::expansion::diagnose;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note};
use crate::usage::space::{Space, Usages};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum UsageVerdict {
    /// No claim is known to be full.
    NotNeeded,
    /// A claim is reported as full, but the figure may be old, or an expansion is not over.
    Waits(String),
    /// The text says which claim is how full.
    To(Size, String),
    AtMax(String),
    /// A claim is full, and growing would not help until a person has acted.
    Stuck(Note),
}

impl GrowthRule {
    /// Judges claims that keep one size together. `floor` is the size of their template.
    ///
    /// Nothing grows while one of them is expanding, which includes waiting out a provider's cooldown.
    pub(crate) fn judge(
        &self,
        cluster: &ClusterState,
        claims: &[&Claim],
        floor: Size,
        usages: &Usages,
    ) -> UsageVerdict {
        let full = claims.iter().filter_map(|claim| {
            let space = usages.get(&(cluster.namespace.clone(), claim.meta.name.clone()))?;
            (space.fullest_percent() >= self.at).then(|| (Trust::of(self, space, claim), space, *claim))
        });
        let Some((trust, space, claim)) =
            full.max_by_key(|(trust, space, claim)| (*trust, claim.capacity, space.fullest_percent()))
        else {
            return UsageVerdict::NotNeeded;
        };
        let why = match space.percent >= self.at {
            true => format!("pvc/{} is {}% full", claim.name(), space.percent),
            false => format!("pvc/{} has used {}% of its inodes", claim.name(), space.fullest_percent()),
        };
        if let Some(failed) = claims.iter().find(|claim| diagnose(cluster, claim).is_failure()) {
            let failed = Target::claim(failed.name());
            let note =
                Note::new(format!("{why}, but nothing grows, because the expansion of {failed} has failed"));
            return UsageVerdict::Stuck(note.suggest("To recover", Command::plugin("recover").arg(failed)));
        }
        for other in claims.iter().filter(|other| other.bound) {
            let state = diagnose(cluster, other).state;
            if !state.is_at_rest() || (other.name() == claim.name() && claim.request > claim.capacity) {
                return UsageVerdict::Waits(format!(
                    "{why}, but nothing grows until pvc/{} has finished its expansion to {} ({})",
                    other.name(),
                    other.request,
                    state.in_words()
                ));
            }
        }
        // This comes after those checks, because each retry of an expansion can move the time of the last growth.
        if trust == Trust::MayBeOld {
            return UsageVerdict::Waits(format!(
                "pvc/{} was reported as full, but that figure may be older than its last resize. The claim does \
                 not grow until there is a newer figure, so try again in three minutes",
                claim.name()
            ));
        }
        // A replica that is behind the others only catches up, so a run that was cut short does not add a
        // second step.
        let largest = claims.iter().map(|claim| claim.request).fold(floor, Size::max);
        let size = if trust == Trust::Current { real_size(space, claim) } else { claim.capacity };
        let wanted = if size < largest { largest } else { self.by.resolve(size) };
        let to = self.max.map_or(wanted, |max| wanted.min(max));
        if trust == Trust::LacksGrowth {
            let resize = (to > size).then(|| resize_command(cluster, claim, floor, to));
            return UsageVerdict::Stuck(lacks_growth(&why, claim, resize));
        }
        match (to > size, self.max) {
            (true, Some(max)) if max < floor => UsageVerdict::AtMax(format!(
                "{why}, but its template's size of {floor} is above the maximum of {max}"
            )),
            (true, _) => UsageVerdict::To(to, why),
            (false, Some(max)) if max <= size => {
                UsageVerdict::AtMax(format!("{why}, and has reached the maximum of {max}"))
            }
            (false, _) => UsageVerdict::NotNeeded,
        }
    }
}

fn lacks_growth(why: &str, claim: &Claim, resize: Option<Command>) -> Note {
    let note = Note::new(format!(
        "{why}, but the claim does not grow, because that figure may be from before the claim got its size of {}. \
         Either the figure is old, or the filesystem has not grown with the claim. Check the filesystem with df",
        claim.capacity
    ));
    resize.into_iter().fold(note, |note, resize| note.suggest("To grow the claim anyway", resize))
}

/// Claims that grow with their template, and so have a `floor`, are resized through their StatefulSet.
fn resize_command(cluster: &ClusterState, claim: &Claim, floor: Size, size: Size) -> Command {
    let set = cluster.set_of(claim).filter(|_| floor > Size::ZERO);
    let Some((set, (template, _))) = set.and_then(|set| Some((set, set.slot_of(claim.name())?))) else {
        return Command::plugin("resize").arg(Target::claim(claim.name())).arg(size);
    };
    // A template that is larger than in its source manifest would make the next deploy fail.
    let claims_only = Manager::of(&cluster.namespace, set).map(|_| "--claims-only");
    let resize = Command::plugin("resize").arg(Target::set(set.name()));
    resize.arg(format!("{}={size}", template.name)).args(claims_only)
}

/// A driver may round a volume up while the claim goes on showing its request, and a step within that would
/// change nothing. A much larger filesystem is a share, whose size says nothing about the claim.
fn real_size(space: &Space, claim: &Claim) -> Size {
    let filesystem = Size::from_bytes(space.capacity_bytes);
    match filesystem > claim.capacity && filesystem < claim.capacity + Size::from_bytes(16 * Size::GI.bytes())
    {
        true => filesystem.round_up(Size::GI),
        false => claim.capacity,
    }
}

/// Returns the nodes on which the claim is mounted.
pub(crate) fn nodes_of<'a>(cluster: &'a ClusterState, claim: &'a Claim) -> impl Iterator<Item = String> {
    cluster.users(claim.name()).filter(|pod| !pod.ended).filter_map(|pod| pod.node.clone())
}

#[cfg(test)]
mod tests;
