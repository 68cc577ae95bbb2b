//! Builds the document that `-o json` and `-o yaml` print. Its fields are a public interface, described
//! in `docs/output.md`: add to them, and never rename or remove one.

use serde_json::{Value, json};

use super::page::KubeContext;
use crate::plan::Plan;
use crate::plan::outcome::Outcome;
use crate::text::note::Note;

const FORMAT_VERSION: u32 = 1;

pub(crate) fn document(
    place: &KubeContext,
    exit_code: u8,
    error: Option<&Note>,
    plan_id: &str,
    plans: &[Plan],
    outcomes: &[Outcome],
) -> Value {
    let entry = |plan: &Plan| {
        workload(place, plan, outcomes.iter().find(|outcome| outcome.workload == plan.workload))
    };
    json!({
        "formatVersion": FORMAT_VERSION,
        "context": place.context,
        "planId": (!plan_id.is_empty()).then_some(plan_id),
        "exitCode": exit_code,
        "error": error.map(|error| note(error, place, "")),
        "workloads": plans.iter().map(entry).collect::<Value>(),
    })
}

fn workload(place: &KubeContext, plan: &Plan, outcome: Option<&Outcome>) -> Value {
    let namespace = &plan.workload.namespace;
    let blockers = plan.blockers.iter().map(|blocker| {
        let mut entry = note(&blocker.note, place, namespace);
        entry["reason"] = json!(blocker.reason);
        entry
    });
    let result = match outcome.map(|outcome| &outcome.ending) {
        Some(ending) => ending.word(),
        None if !plan.blockers.is_empty() => "blocked",
        None if plan.has_work() => "planned",
        None => "nothingToDo",
    };
    json!({
        "namespace": namespace,
        "kind": plan.workload.target.kind,
        "name": plan.workload.target.name,
        "result": result,
        "plan": {
            "summary": plan.title,
            "findings": plan.findings,
            "claims": plan.rows,
            "templates": plan.goal().map_or(json!({}), |goal| json!(goal.templates)),
            "templateRoute": plan.goal().and_then(|goal| goal.route),
            "facts": plan.facts,
            "warnings": plan.warnings.iter().map(|warning| note(warning, place, namespace)).collect::<Value>(),
            "notChecked": plan.not_checked,
            "blockers": blockers.collect::<Value>(),
        },
        "outcome": outcome.map(|outcome| json!({
            "problem": outcome.ending.note().map(|problem| note(problem, place, namespace)),
            "claims": outcome.claims,
            "templates": outcome.templates,
            "facts": outcome.facts,
            "parked": outcome.parked,
            "snapshots": outcome.snapshots,
            "downtimeSeconds": Value::from_iter(outcome.downtime.iter().map(|(pod, time)| (pod, time.as_millis() as f64 / 1000.0))),
            "podsDown": outcome.pods_down,
            "warnings": outcome.remarks,
        })),
    })
}

pub(crate) fn note(note: &Note, place: &KubeContext, namespace: &str) -> Value {
    let suggestions = note.suggestions.iter().map(|suggestion| {
        json!({"purpose": suggestion.purpose, "command": place.spell(&suggestion.command, namespace)})
    });
    json!({"message": note.message, "suggestions": suggestions.collect::<Value>()})
}
