//! What the server's verdicts on an outage's writes forbid. Checked for the plan, and again just before.

use super::{Blocker, Reason};
use crate::model::json::{self, Json};
use crate::model::note::{Note, listing};
use crate::model::quota::has_room_once_replaced;
use crate::model::verdict::OutageRehearsal;

pub fn blockers(rehearsal: &OutageRehearsal) -> Vec<Blocker> {
    let mut found = Vec::new();
    if let Some((pod, Err(message))) = &rehearsal.eviction {
        found.push((Reason::CannotStopPod, format!("pod/{pod} may not be stopped now: {message}")));
    }
    for rebind in &rehearsal.rebinds {
        let claim = &rebind.claim;
        let created =
            rebind.twin.as_ref().err().filter(|refusal| !has_room_once_replaced(refusal, rebind.charge));
        let refusals = [
            ("retain its volume", rebind.retained.as_ref().err()),
            ("delete it", rebind.deleted.as_ref().err()),
            ("create it again", created),
        ];
        for (need, message) in refusals.into_iter().filter_map(|(need, message)| Some((need, message?))) {
            let message =
                format!("Re-creating pvc/{claim} needs to {need}, and the server refuses: {message}");
            found.push((Reason::RefusedByServer, message));
        }
        let changed = rebind
            .twin
            .iter()
            .filter(|twin| !twin.is_null())
            .flat_map(|twin| json::differences("spec", rebind.body.at("/spec"), twin.at("/spec")));
        if let fields @ [_, ..] = changed.collect::<Vec<_>>().as_slice() {
            let message =
                format!("Admission would change {} of pvc/{claim} when it is created again", listing(fields));
            found.push((Reason::MutatedByAdmission, message));
        }
    }
    found.into_iter().map(|(reason, message)| Blocker { reason, note: Note::new(message) }).collect()
}
