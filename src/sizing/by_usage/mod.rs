//! Decides how far claims grow for being full, for `resize --if-used` and for watch mode.

pub(crate) mod rule;

use self::rule::GrowthRule;
use crate::checks::managers::manager::Manager;
use crate::diagnose::expansion::diagnose;
use crate::diagnose::full_disk::{self, CrashCause};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;
use crate::text::note::{Command, Note};
use crate::usage::space::{Space, Trust, Usages};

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

/// A reason to think that a claim is full.
struct Sign<'a> {
    claim: &'a Claim,
    weight: Weight,
    /// The size of the volume, which can be above the claim's capacity.
    size: Size,
    percent: u64,
    is_left_over: bool,
    why: String,
}

/// The heaviest sign among claims that grow together decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    /// A newer figure should follow soon.
    MayBeOld,
    /// A pod crashes, and nothing says why.
    Guess,
    /// The figure shows a smaller filesystem than the claim has.
    LacksGrowth,
    Certain,
}

impl GrowthRule {
    fn sign_in_figure<'a>(&self, claim: &'a Claim, space: Space) -> Option<Sign<'a>> {
        let percent = space.fullest_percent();
        if percent < self.at {
            return None;
        }
        let why = if space.percent >= self.at {
            format!("pvc/{} is {}% full", claim.name(), space.percent)
        } else {
            format!("pvc/{} has used {percent}% of its inodes", claim.name())
        };
        let (weight, size) = match space.trust(claim) {
            Trust::MayBeOld => (Weight::MayBeOld, claim.capacity),
            Trust::LacksGrowth => (Weight::LacksGrowth, claim.capacity),
            Trust::Current => (Weight::Certain, real_size(&space, claim)),
        };
        Some(Sign { claim, weight, size, percent, is_left_over: space.is_left_over, why })
    }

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
        let mut signs = Vec::new();
        for claim in claims {
            let figure = usages.of(&cluster.namespace, claim.name());
            let in_figure = figure.and_then(|space| self.sign_in_figure(claim, space));
            // A crash must not make up for a filesystem that does not grow with its claim.
            if in_figure.as_ref().is_none_or(|sign| sign.weight == Weight::MayBeOld || sign.is_left_over) {
                signs.extend(sign_in_crash(cluster, claim, usages));
            }
            signs.extend(in_figure);
        }
        let heaviest = signs
            .into_iter()
            .max_by_key(|sign| (sign.weight, !sign.is_left_over, sign.claim.capacity, sign.percent));
        let Some(Sign { claim, weight, size, why, is_left_over, .. }) = heaviest else {
            return UsageVerdict::NotNeeded;
        };
        if let Some(failed) = claims.iter().find(|claim| diagnose(cluster, claim).is_failure()) {
            let failed = failed.target();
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
        if weight == Weight::MayBeOld {
            return UsageVerdict::Waits(format!(
                "pvc/{} was reported as full, but that figure may be older than its last resize. The claim does \
                 not grow until there is a newer figure, so try again in three minutes",
                claim.name()
            ));
        }
        // A replica that is behind the others only catches up, so a run that was cut short does not add a
        // second step.
        let largest = claims.iter().map(|claim| claim.request).fold(floor, Size::max);
        let wanted = if size < largest { largest } else { self.by.resolve(size) };
        let to = self.max.map_or(wanted, |max| wanted.min(max));
        if weight != Weight::Certain {
            let mut note = Note::new(why_not_grown(weight, &why, claim));
            if to > size {
                note = note.suggest("To grow the claim anyway", resize_command(cluster, claim, floor, to));
            }
            return UsageVerdict::Stuck(note);
        }
        match self.max {
            Some(max) if max <= size => {
                UsageVerdict::AtMax(format!("{why}, and has reached the maximum of {max}"))
            }
            Some(max) if max < floor => UsageVerdict::AtMax(format!(
                "{why}, but its template's size of {floor} is above the maximum of {max}"
            )),
            _ if to <= size => UsageVerdict::NotNeeded,
            _ if is_left_over => UsageVerdict::Waits(format!(
                "{why}, but nothing grows until the used space can be read again"
            )),
            _ => UsageVerdict::To(to, why),
        }
    }
}

fn sign_in_crash<'a>(cluster: &'a ClusterState, claim: &'a Claim, usages: &Usages) -> Option<Sign<'a>> {
    let (weight, why) = match full_disk::diagnose(cluster, claim, usages)?.cause {
        CrashCause::Full(why) => (Weight::Certain, why),
        CrashCause::Unknown(why) => (Weight::Guess, why),
        CrashCause::Other | CrashCause::BeforeGrowth => return None,
    };
    Some(Sign { claim, weight, size: claim.capacity, percent: 100, is_left_over: false, why })
}

fn why_not_grown(weight: Weight, why: &str, claim: &Claim) -> String {
    if weight == Weight::Guess {
        return format!("{why}. No claim grows on a guess. Reading the log needs the right to get pods/log");
    }
    format!(
        "{why}, but the claim does not grow, because that figure may be from before the claim got its size of {}. \
         Either the figure is old, or the filesystem has not grown with the claim. Check the filesystem with df",
        claim.capacity
    )
}

/// Claims that grow with their template, and so have a `floor`, are resized through their StatefulSet.
fn resize_command(cluster: &ClusterState, claim: &Claim, floor: Size, size: Size) -> Command {
    let set = if floor > Size::ZERO { cluster.set_of(claim) } else { None };
    let Some((set, (template, _))) = set.and_then(|set| Some((set, set.slot_of(claim.name())?))) else {
        return Command::plugin("resize").arg(claim.target()).arg(size);
    };
    // A template that is larger than in its source manifest would make the next deploy fail.
    let claims_only = Manager::of(&cluster.namespace, set).map(|_| "--claims-only");
    let resize = Command::plugin("resize").arg(set.target());
    resize.arg(format!("{}={size}", template.name)).args(claims_only)
}

/// A driver may round a volume up while the claim goes on showing its request, and a step within that would
/// change nothing. A much larger filesystem is a share, whose size says nothing about the claim.
fn real_size(space: &Space, claim: &Claim) -> Size {
    let filesystem = Size::from_bytes(space.capacity_bytes);
    let is_rounded_up =
        filesystem > claim.capacity && filesystem < claim.capacity + Size::from_bytes(16 * Size::GI.bytes());
    if is_rounded_up { filesystem.round_up(Size::GI) } else { claim.capacity }
}

#[cfg(test)]
mod tests;
