//! Diagnoses a claim's move to another VolumeAttributesClass. No other module does so.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::expansion::state::PATIENCE;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::grpc::drivers_words;
use crate::text::note::{Command, Note};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Modification {
    /// The claim has the class that it asks for, or asks for none.
    Complete,
    /// Nothing has reacted. A driver that cannot modify volumes never does.
    Unanswered,
    InProgress,
    /// The driver has answered with this error, and Kubernetes tries again.
    Retrying(String),
    /// The text completes "because".
    Refused(String),
}

impl Modification {
    pub(crate) fn of(claim: &Claim) -> Self {
        let (wanted, (target, status)) = (claim.raw.attributes_class(), claim.modification());
        if !claim.bound || wanted.is_none() || wanted == claim.current_attributes_class() {
            return Self::Complete;
        }
        let error = claim
            .condition("ModifyVolumeError")
            .and_then(|error| error.message.as_deref())
            .map(drivers_words);
        match status {
            _ if target != wanted => Self::Unanswered,
            None => Self::Unanswered,
            Some("Pending") => Self::Refused("that class does not exist".into()),
            Some("Infeasible") => Self::Refused(format!(
                "the driver refuses it: {}",
                error.as_deref().unwrap_or("no reason is recorded")
            )),
            Some(_) => error.map_or(Self::InProgress, Self::Retrying),
        }
    }
}

pub(crate) fn request(class: Option<&String>) -> Value {
    json!({"spec": {"volumeAttributesClassName": class}})
}

/// A resizer reacts within a second, unless it is restarting or electing a leader.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
pub(crate) const IGNORED: &str = "nothing has reacted. Its driver probably cannot modify volumes";

/// Returns what to tell the user about a claim that will not get its class without help.
pub(crate) fn advice(claim: &Claim, now: Timestamp) -> Option<Note> {
    let has_lasted = |since: Option<Timestamp>, period| {
        since.is_some_and(|since| now.duration_since(since).unsigned_abs() >= period)
    };
    let why = match Modification::of(claim) {
        Modification::Refused(why) => why,
        Modification::Retrying(error)
            if has_lasted(claim.condition("ModifyingVolume").and_then(|it| it.since), PATIENCE) =>
        {
            format!("the driver keeps failing: {error}")
        }
        Modification::Unanswered if has_lasted(claim.class_requested_at, SILENCE) => IGNORED.into(),
        _ => return None,
    };
    let target = claim.target();
    let back = Command::merge_patch(&target, request(claim.current_attributes_class().as_ref()));
    let note = Note::new(format!(
        "{target} cannot get the attributes class {}, because {why}",
        claim.raw.attributes_class()?
    ));
    Some(note.suggest("To go back to the class that it has", back))
}
