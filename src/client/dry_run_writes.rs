//! Chooses the writes of a plan that are tried as dry runs.

use serde_json::Value;

use super::dry_run_answer::OPERATION;
use crate::diagnose::modification;
use crate::diagnose::restart::{StopMethod, StoppedPod, pod_to_stop, workload_pods};
use crate::journal::goal::Goal;
use crate::journal::pod_stop::{PodStop, Rebind};
use crate::journal::temporary_claim::temporary_claim;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::ops::replace::{existing, renaming};
use crate::plan::effect::Effect;

#[derive(Default)]
pub(super) struct Writes<'a> {
    pub requests: Vec<(ObjectVersion, Size)>,
    pub edits: Vec<(ObjectVersion, Value)>,
    pub creations: Vec<(Kind, Value)>,
    pub stops: Vec<PodStop>,
    pub releases: Vec<PodStop>,
    pub changes_set: bool,
    pub first_copied: Option<&'a str>,
}

impl<'a> Writes<'a> {
    pub(super) fn add(&mut self, cluster: &ClusterState, set: Option<&Set>, goal: &Goal, effect: &'a Effect) {
        match effect {
            Effect::SetRequest { claim: name, change } => {
                if let Some(claim) = cluster.claims.get(name)
                    && claim.bound
                    && claim.request != change.to
                    && !goal.plans_rebind(name)
                {
                    self.requests.push((claim.meta.object_version(), change.to));
                }
            }
            Effect::ReplaceClaim { claim: name } => {
                let Some(claim) = cluster.claims.get(name) else { return };
                let pod = pod_to_stop(cluster, name, &[]).ok().flatten();
                self.stops.push(PodStop::to_rebind(cluster, goal, claim, pod, |other| other.name() == name));
            }
            Effect::ParkVolume { claim, .. } => {
                if let Some(rebind) = cluster.claims.get(claim).and_then(|claim| rebind_of(cluster, claim)) {
                    self.releases.push(PodStop::of(None, vec![rebind]));
                }
            }
            Effect::ReconnectClaim { claim, .. }
            | Effect::RestoreClaim { claim, .. }
            | Effect::TakeVolumeOf { claim }
                if goal.stops_pods_together() =>
            {
                self.stop_together(cluster, set, goal, claim);
            }
            Effect::RestoreClaim { .. } | Effect::TakeVolumeOf { .. } => {}
            Effect::ReconnectClaim { claim: name, .. } => {
                // A refusal must not keep the volume from being retained, so only a plan that may stop pods
                // is tried.
                let mut pod = None;
                if goal.allow_restart && cluster.claims.get(name).is_some_and(|claim| !claim.is_lost()) {
                    pod = pod_to_stop(cluster, name, &goal.reconnected_claims()).ok().flatten();
                }
                self.stops.push(PodStop::of(pod, Vec::new()));
            }
            Effect::UpdateSet | Effect::RecreateSet => self.changes_set = true,
            Effect::EditClaims { template, edit } => {
                let Some(set) = set else { return };
                for member in cluster.members(set) {
                    if member.template.name == *template
                        && let Some(patch) = edit.whole_patch(member.claim)
                    {
                        self.edits.push((member.claim.meta.object_version(), patch));
                    }
                }
            }
            Effect::RestoreAttributesClass { claim } => {
                let Some(claim) = cluster.claims.get(claim) else { return };
                let patch = modification::request(claim.current_attributes_class().as_ref());
                self.edits.push((claim.meta.object_version(), patch));
            }
            Effect::CopyClaim { claim } => {
                self.first_copied.get_or_insert(claim);
                self.create_temporary_claim(cluster, goal, claim);
                let old = cluster.claims.get(claim).and_then(|old| rebind_of(cluster, old));
                let pod = pod_to_stop(cluster, claim, &[]).ok().flatten();
                self.stops.push(PodStop::of(pod, Vec::from_iter(old)));
            }
            // A check reads the snapshot classes, which shows whether the API is there at all.
            Effect::Snapshot { .. } => {}
            Effect::ReplacePods => {
                let first = set.and_then(|set| cluster.pods_of(set).min_by_key(|(ordinal, _)| *ordinal));
                let pod = first.map(|(_, pod)| StoppedPod::of(pod, StopMethod::Hold, ""));
                self.stops.push(PodStop::of(pod, Vec::new()));
            }
            // The dry runs of the set and of a replaced claim cover these effects. A check tries any
            // other eviction.
            Effect::ResizeTemplate { .. } | Effect::StopPod { .. } => {}
            // These effects only patch claims and volumes, as a release does.
            Effect::MovePod { .. } | Effect::EraseUnusedVolumes => {}
        }
    }

    fn stop_together(&mut self, cluster: &ClusterState, set: Option<&Set>, goal: &Goal, claim: &str) {
        let mut stop = PodStop::of(None, Vec::new());
        for pod in workload_pods(cluster, claim) {
            stop.pods.push(StoppedPod::of(pod, StopMethod::Hold, claim));
        }
        if let Some(old) = cluster.claims.get(claim)
            && old.bound
            && !old.meta.terminating
        {
            stop.rebinds.extend(rebind_of(cluster, old));
        }
        self.stops.push(stop);
        self.create_temporary_claim(cluster, goal, claim);
        if let Some(set) = set
            && let Some(body) = renaming::early_claim(cluster, set, goal, claim, OPERATION)
        {
            self.creations.push((Kind::PersistentVolumeClaim, body));
        }
    }

    fn create_temporary_claim(&mut self, cluster: &ClusterState, goal: &Goal, claim: &str) {
        if let Some(body) = temporary_claim(OPERATION, goal, &existing::model_of(cluster, claim)) {
            self.creations.push((Kind::PersistentVolumeClaim, body));
        }
    }
}

fn rebind_of(cluster: &ClusterState, claim: &Claim) -> Option<Rebind> {
    Some(Rebind::new(claim, cluster.volume_of(claim)?, false))
}
