//! Decides how far a stored journal is trusted. Anyone who can write a ConfigMap can edit a journal.

use crate::journal::Journal;
use crate::journal::goal::{Goal, JobName};
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::record::{Record, Unreadable};
use crate::journal::swap::Swap;
use crate::k8s::parked::Usage;
use crate::plan::effect::Effect;
use crate::plan::job::{Intent, Jobs};

/// Returns the journal if its job could have planned the goal, and the goal's effects cover every begun step.
pub(crate) fn usable(jobs: Jobs, record: &Record) -> Result<&Journal, Unreadable> {
    let journal = record.journal.as_ref().map_err(Clone::clone)?;
    let (job, progress) = (jobs(journal.goal.job), &journal.progress);
    job.check_journal(journal)?;
    let effects = job.effects(&journal.goal);
    let is_covered = journal.goal.active_claims().all(|claim| journal.workload.can_have_claim(&claim.name))
        && progress.pod_stop.iter().all(|pod_stop| covers_pod_stop(&effects, &journal.goal, pod_stop))
        && progress
            .releasing
            .iter()
            .all(|it| planned_usage(&effects, &it.mark.claim) == Some(it.mark.evidence.usage))
        && journal.goal.set_edit.iter().all(|edit| {
            matches!(journal.goal.job, JobName::Apply | JobName::Migrate) && edit.is_well_formed()
        })
        && (journal.goal.origins.is_empty()
            || matches!(journal.goal.job, JobName::Restore | JobName::Rename | JobName::Apply))
        && (progress.copying.is_none()
            || progress
                .pod_stop
                .as_ref()
                .is_some_and(|pod_stop| pod_stop.claims().all(|claim| journal.goal.copies(claim))))
        && journal.goal.snapshots.iter().flat_map(|snapshots| &snapshots.claims).all(|claim| {
            journal.workload.can_have_claim(claim)
                || planned_usage(&effects, claim).is_some()
                || effects.contains(&Effect::TakeVolumeOf { claim: claim.clone() })
        })
        && progress.swap.iter().all(|swap| covers_swap(&effects, swap));
    is_covered.then_some(journal).ok_or(Unreadable::Misplaced)
}

fn planned_usage(effects: &[Effect], name: &str) -> Option<Usage> {
    effects.iter().find_map(|effect| match effect {
        Effect::ParkVolume { claim, usage, .. } if claim == name => Some(*usage),
        _ => None,
    })
}

fn covers_pod_stop(effects: &[Effect], goal: &Goal, pod_stop: &PodStop) -> bool {
    // A claim that came into use during its release is rescued by a rebind.
    let may_rebind = |Rebind { claim, volume, .. }: &Rebind| {
        effects.contains(&Effect::ReconnectClaim { claim: claim.clone(), volume: volume.clone() })
            || effects.contains(&Effect::CopyClaim { claim: claim.clone() })
            || effects
                .iter()
                .any(|it| matches!(it, Effect::RestoreClaim { claim: restored, .. } if restored == claim))
            || effects.contains(&Effect::ReplaceClaim { claim: claim.clone() })
            || planned_usage(effects, claim).is_some()
    };
    let may_grow = |name: &String| {
        effects.iter().any(|it| matches!(it, Effect::SetRequest { claim, .. } if claim == name))
    };
    (pod_stop.pods.len() <= 1 || goal.stops_pods_together())
        && pod_stop
            .pods
            .iter()
            .all(|pod| goal.allow_restart && pod_stop.claims().any(|claim| claim == pod.claim))
        && pod_stop.rebinds.iter().all(may_rebind)
        && pod_stop.grows.iter().all(may_grow)
}

fn covers_swap(effects: &[Effect], swap: &Swap) -> bool {
    (effects.contains(&Effect::RecreateSet) || effects.contains(&Effect::UpdateSet))
        && swap.dependents.iter().all(|dependent| dependent.resource.may_lose_owner())
}

/// Returns whether the journal holds a consent, or can create or delete an object,
/// stop a pod or edit a volume.
pub(crate) fn needs_named_target(journal: &Journal, effects: &[Effect], intent: Intent) -> bool {
    let (goal, will_finish) = (&journal.goal, intent == Intent::Finish);
    let needs_name = |effect: &Effect| match effect {
        Effect::SetRequest { .. } => false,
        Effect::ResizeTemplate { .. }
        | Effect::UpdateSet
        | Effect::RecreateSet
        | Effect::Snapshot { .. }
        | Effect::EditClaims { .. }
        | Effect::RestoreAttributesClass { .. } => will_finish,
        Effect::ReplaceClaim { .. }
        | Effect::CopyClaim { .. }
        | Effect::RestoreClaim { .. }
        | Effect::TakeVolumeOf { .. }
        | Effect::ReconnectClaim { .. }
        | Effect::StopPod { .. }
        | Effect::ReplacePods
        | Effect::MovePod { .. }
        | Effect::ParkVolume { .. }
        | Effect::EraseUnusedVolumes => true,
    };
    !journal.is_at_safe_point()
        || goal.allow_restart
        || (goal.allow_large && will_finish)
        || effects.iter().any(needs_name)
}
