//! Lists the RBAC rights that each effect needs. The permission check and watch mode's Roles use this list.
//!
//! These are the rights that a run cannot do without. Without the rights to wake kubelets, record events or
//! give dependents their owner back, a run only does less. `docs/permissions.md` must agree.

use std::collections::BTreeSet;

use serde_json::Value;

use super::input::CheckInput;
use crate::journal::record::record_name;
use crate::journal::swap::Dependent;
use crate::k8s::kind::Kind;
use crate::ops::recreate_set::shield;
use crate::plan::effect::Effect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Right {
    pub verbs: &'static [&'static str],
    pub kind: Kind,
    pub subresource: Option<&'static str>,
    /// This is true if a Role can limit the right to the objects that the effect names.
    /// A Role cannot do that for `create` or `watch`.
    pub is_by_name: bool,
}

const fn on_all(verbs: &'static [&'static str], kind: Kind) -> Right {
    Right { verbs, kind, subresource: None, is_by_name: false }
}

const fn by_name(verbs: &'static [&'static str], kind: Kind) -> Right {
    Right { is_by_name: true, ..on_all(verbs, kind) }
}

/// Every run watches its namespace, and keeps a journal and a Lease.
pub(crate) const TO_RUN: &[Right] = &[
    on_all(&["watch"], Kind::StatefulSet),
    on_all(&["watch"], Kind::ControllerRevision),
    on_all(&["watch"], Kind::PersistentVolumeClaim),
    on_all(&["watch"], Kind::Pod),
    on_all(&["create"], Kind::ConfigMap),
    by_name(&["get", "patch", "delete"], Kind::ConfigMap),
    on_all(&["create"], Kind::Lease),
    by_name(&["get", "patch", "delete"], Kind::Lease),
];
pub(crate) const TO_PATCH_CLAIM: &[Right] = &[by_name(&["get", "patch"], Kind::PersistentVolumeClaim)];
const TO_CLEAR_STAGE: &[Right] =
    &[Right { subresource: Some("status"), ..by_name(&["patch"], Kind::PersistentVolumeClaim) }];
pub(crate) const TO_PATCH_SET: &[Right] = &[by_name(&["get", "patch"], Kind::StatefulSet)];
pub(crate) const TO_DELETE_SET: &[Right] = &[by_name(&["delete"], Kind::StatefulSet)];
pub(crate) const TO_CREATE_SET: &[Right] = &[on_all(&["create"], Kind::StatefulSet)];
pub(crate) const TO_RECREATE_CLAIM: &[Right] = &[
    on_all(&["create"], Kind::PersistentVolumeClaim),
    by_name(&["patch", "delete"], Kind::PersistentVolumeClaim),
    on_all(&["get", "list", "watch", "patch"], Kind::PersistentVolume),
];
const TO_USE_TEMPORARY_CLAIM: &[Right] = &[on_all(&["patch", "delete"], Kind::PersistentVolumeClaim)];
const TO_RUN_MOVERS: &[Right] = &[on_all(&["create", "get", "patch", "delete"], Kind::Pod)];
/// Without this right, a copy shows no progress, and all of its time counts towards the timeout.
pub(super) const TO_FOLLOW_MOVERS: Right = Right { subresource: Some("log"), ..on_all(&["get"], Kind::Pod) };
const TO_RUN_SENDER: &[Right] =
    &[on_all(&["create"], Kind::Secret), on_all(&["create"], Kind::NetworkPolicy)];
const TO_SNAPSHOT: &[Right] = &[on_all(&["create", "get", "list", "watch", "delete"], Kind::VolumeSnapshot)];
pub(crate) const TO_MOVE_POD: &[Right] =
    &[on_all(&["get", "patch"], Kind::PersistentVolumeClaim), on_all(&["watch"], Kind::Node)];
pub(crate) const TO_STOP_POD: &[Right] = &[
    by_name(&["get", "patch"], Kind::Pod),
    Right { subresource: Some("eviction"), ..by_name(&["create"], Kind::Pod) },
];

/// Returns each right that the plan needs, with the names of the objects that the right must cover.
pub(crate) fn needed(input: &CheckInput) -> Vec<(Right, BTreeSet<String>)> {
    let mut needed: Vec<(Right, BTreeSet<String>)> = Vec::new();
    let mut need = |rights: &[Right], name: &str| {
        for right in rights {
            let name = right.is_by_name.then(|| name.to_owned());
            match needed.iter_mut().find(|(known, _)| known == right) {
                Some((_, names)) => names.extend(name),
                None => needed.push((*right, name.into_iter().collect())),
            }
        }
    };
    let set = &input.workload.target.name;
    need(TO_RUN, &record_name(&input.workload.target));
    for effect in &input.effects {
        match effect {
            Effect::SetRequest { claim, change }
                if change.from != change.to || input.has_leftover_stage(claim) =>
            {
                need(TO_PATCH_CLAIM, claim);
                if input.has_leftover_stage(claim) {
                    need(TO_CLEAR_STAGE, claim);
                }
            }
            Effect::ReplaceClaim { claim }
            | Effect::ReconnectClaim { claim, .. }
            | Effect::TakeVolumeOf { claim }
            | Effect::ParkVolume { claim, .. } => need(TO_RECREATE_CLAIM, claim),
            Effect::StopPod { claim, .. } if input.goal.allow_restart => {
                for pod in input.cluster.users(claim) {
                    need(TO_STOP_POD, pod.name());
                }
            }
            Effect::EditClaims { template, .. } => {
                for claim in input.cluster.claims_of_template(input.workload, template) {
                    need(TO_PATCH_CLAIM, claim.name());
                }
            }
            Effect::ReplacePods => {
                for (_, pod) in input.set.iter().flat_map(|set| input.cluster.pods_of(set)) {
                    need(TO_STOP_POD, pod.name());
                }
            }
            Effect::RestoreAttributesClass { claim } => need(TO_PATCH_CLAIM, claim),
            Effect::RestoreClaim { claim, .. } => {
                need(&[TO_RECREATE_CLAIM, TO_USE_TEMPORARY_CLAIM].concat(), claim)
            }
            Effect::CopyClaim { claim } => {
                need(&[TO_RECREATE_CLAIM, TO_USE_TEMPORARY_CLAIM, TO_RUN_MOVERS].concat(), claim);
                let copy = input.goal.copy.as_ref();
                if copy
                    .is_some_and(|copy| copy.volume_copy("", input.cluster, claim, &Value::Null).has_sender())
                {
                    need(TO_RUN_SENDER, claim);
                }
            }
            Effect::Snapshot { claim } => need(TO_SNAPSHOT, claim),
            Effect::UpdateSet => need(TO_PATCH_SET, set),
            Effect::RecreateSet => {
                need(TO_PATCH_SET, set);
                if let Some(live) = input.set
                    && input.will_swap()
                {
                    need(TO_DELETE_SET, set);
                    for (kind, object) in shield::objects(input.cluster, live) {
                        need(&[by_name(&["patch"], kind)], &object.name);
                    }
                    for claim in Dependent::claims(input.cluster, live) {
                        need(TO_PATCH_CLAIM, &claim.name);
                    }
                }
                need(TO_CREATE_SET, set);
            }
            Effect::MovePod { pod, .. } => need(TO_MOVE_POD, pod),
            // These effects make no write, or only writes that another effect of the same plan makes too.
            Effect::SetRequest { .. }
            | Effect::StopPod { .. }
            | Effect::ResizeTemplate { .. }
            | Effect::EraseUnusedVolumes => {}
        }
    }
    needed
}
