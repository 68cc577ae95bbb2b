//! Turns the server's answers to a pod stop's dry runs into blockers. The check runs for the plan, and again
//! just before the pod stop.

use crate::k8s::body::Body;
use crate::k8s::json::{self};
use crate::k8s::quota::has_room_once_replaced;
use crate::plan::Blocker;
use crate::plan::dry_run_results::PodStopDryRun;
use crate::plan::reason::Reason;
use crate::text::note::{Note, listing};

pub(crate) fn blockers(dry_run: &PodStopDryRun) -> Vec<Blocker> {
    let mut found = Vec::new();
    for (pod, answer) in &dry_run.evictions {
        if let Err(message) = answer {
            found.push((Reason::CannotStopPod, format!("pod/{pod} may not be stopped now: {message}")));
        }
    }
    for rebind in &dry_run.rebinds {
        let claim = &rebind.claim;
        let created =
            rebind.twin.as_ref().err().filter(|refusal| !has_room_once_replaced(refusal, rebind.charge));
        let refusals = [
            ("retain its volume", rebind.retained.as_ref().err()),
            ("delete it", rebind.deleted.as_ref().err()),
            ("create it again", created),
        ];
        for (need, message) in refusals.into_iter().filter_map(|(need, message)| Some((need, message?))) {
            let message = format!(
                "pvc/{claim} cannot be replaced, because the server refuses a dry run to {need}: {message}"
            );
            found.push((Reason::RefusedByServer, message));
        }
        let changed = rebind
            .twin
            .iter()
            .filter(|twin| !twin.is_null())
            .flat_map(|twin| json::differences("spec", rebind.body.spec(), twin.spec()));
        if let fields @ [_, ..] = changed.collect::<Vec<_>>().as_slice() {
            let message =
                format!("Admission would change {} of pvc/{claim} when it is created again", listing(fields));
            found.push((Reason::MutatedByAdmission, message));
        }
    }
    found.into_iter().map(|(reason, message)| Blocker { reason, note: Note::new(message) }).collect()
}
