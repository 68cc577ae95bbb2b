//! Gives the volumes of a renamed claim template to the claims of its new name.

use std::collections::BTreeMap;

use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::ops::replace::renaming;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::{Command, Note};
use serde_json::Value;

pub(super) fn add(plan: &mut Plan, cluster: &ClusterState) {
    let (Work::Start(mut goal), Some(set)) = (plan.work.clone(), cluster.set_for(&plan.workload)) else {
        return;
    };
    let Some(edit) = goal.set_edit.clone() else { return };
    let (new_set, mut renamed) = (edit.applied_to(set), BTreeMap::new());
    for member in cluster.members(set) {
        let (old, claim) = (&member.template.name, member.claim);
        let Some(new) = edit.successor(set, old).and_then(|name| new_set.template(&name)) else { continue };
        let new_claim = set.claim_name(&new.name, member.ordinal);
        // Whoever has created the new claim for another volume has chosen its data.
        if !claim.bound || cluster.claims.get(&new_claim).is_some_and(|it| it.volume != claim.volume) {
            continue;
        }
        let Some(volume) = cluster.volume_of(claim) else {
            let why = format!("The volume of pvc/{} is missing, or you may not read it", claim.name());
            return plan.block(Reason::CannotRebind, why);
        };
        let is_block = new_set.raw_template(&new.name).is_some_and(Value::is_block);
        if goal.claim(&new_claim).is_some() || volume.is_block() != is_block {
            let why = format!(
                "The template {:?} is mounted where {old:?} was, but has another volume mode, or replaces several \
                 templates. Create the new claims yourself, or give them their volumes with rename",
                new.name
            );
            return plan.block(Reason::Unpaired, why);
        }
        renaming::add(plan, &mut goal, cluster, (claim.name(), &new_claim), volume);
        let (_, smallest) = renamed.entry(old).or_insert((new, volume.size));
        *smallest = volume.size.min(*smallest);
    }
    for (old, (new, smallest)) in renamed {
        plan.findings.push(format!(
            "Template {old:?} is renamed to {:?}. The new claims get the old claims' volumes, and nothing is copied.",
            new.name
        ));
        if smallest < new.size {
            let note = Note::new(format!("The volumes of {:?} keep their size of {smallest}", new.name));
            let resize =
                Command::plugin("resize").arg(&plan.workload).arg(format!("{}={}", new.name, new.size));
            plan.warn(note.suggest("To grow them, afterwards", resize));
        }
    }
    plan.work = Work::Start(goal);
}
