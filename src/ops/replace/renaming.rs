//! Plans to give one claim's volume to a claim of another name, for `rename` and `apply`.

use super::existing::model_of;
use crate::journal::goal::{ClaimGoal, Goal, Origin};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::marks;
use crate::k8s::storage::Volume;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Row};
use crate::text::note::Note;

/// `volume` is bound to the claim `from`, or was left by that claim.
pub(crate) fn add(
    plan: &mut Plan,
    goal: &mut Goal,
    cluster: &ClusterState,
    (from, to): (&str, &str),
    volume: &Volume,
) {
    let name = &volume.meta.name;
    if volume.meta.terminating || volume.meta.annotation(marks::OPERATION).is_some() {
        let why = format!("pv/{name} is being deleted, or an unfinished operation is changing it");
        plan.block(Reason::CannotRebind, Note::new(why));
    }
    let model = model_of(cluster, to);
    if model.at("/spec").is_object() && volume.is_block() != (model.at("/spec/volumeMode") == "Block") {
        plan.block(
            Reason::CannotRebind,
            Note::new(format!("pv/{name} does not have the volume mode that pvc/{to} asks for")),
        );
    }
    let mut note = format!("gets pv/{name} from pvc/{from}");
    if let Some(own) = cluster.claims.get(to).and_then(|claim| claim.volume.as_ref()) {
        note += &format!("; pv/{own} is parked");
    }
    plan.rows.push(Row::of(cluster, to, Some(volume.size), note));
    goal.claims.push(ClaimGoal::reconnect(cluster, to, volume.size, Some(name)));
    if let Some(donor) = cluster.claims.get(from) {
        goal.origins
            .insert(to.to_owned(), Origin::Claim { name: from.to_owned(), uid: donor.meta.uid.clone() });
    }
}
