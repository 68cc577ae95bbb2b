//! Checks for sizes that may be typos, and for pods that lack the claim of one of the set's templates.

use std::collections::BTreeSet;

use super::input::{CheckInput, ResizedClaim};
use crate::k8s::cluster_state::with_prefix;
use crate::k8s::size::{Size, roughly};
use crate::plan::Plan;
use crate::plan::effect::Effect;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, listing};

/// Growth by more than this factor is more likely an extra digit or a wrong unit than intended.
const LARGE: u64 = 10;

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let growth = |ResizedClaim { claim, to, .. }| {
        if to > claim.request {
            Some((claim.request.max(claim.capacity), to))
        } else {
            (to > (claim.capacity + Size::from_bytes(1)).round_up(Size::GI)).then_some((claim.capacity, to))
        }
    };
    let claims = input.resized().filter_map(growth);
    // A template that only catches up with its claims does not count as large growth.
    let templates = input.templates().map(|(name, c)| (present_template(input, name, c.from), c.to));
    let growths: BTreeSet<_> = claims.chain(templates).collect();

    // A size that a claim already requests is trusted, because only someone who may write claims can set it.
    let is_under_way = |size: Size| {
        let mut claims =
            input.goal.active_claims().filter_map(|wanted| input.cluster.claims.get(&wanted.name));
        input.is_resumed && claims.any(|claim| claim.request == size)
    };
    let leap = growths.iter().find(|(from, to)| *to > from.times(LARGE) && !is_under_way(*to));
    if let Some((from, to)) = leap
        && !input.consents.allow_large
        && !input.goal.allow_large
    {
        let note = Note::new(format!(
            "{to} is more than {LARGE} times the present {from}. That looks like a typo, and a volume \
             cannot shrink again"
        ));
        let again =
            if input.is_resumed { Command::plugin("resume").arg(input.workload) } else { input.command() };
        plan.block(Reason::LargeGrowth, note.suggest("If you do mean that size", again.arg("--allow-large")));
    }
    let targets: BTreeSet<_> = growths.iter().map(|(_, to)| *to).collect();
    for size in targets.into_iter().filter(|size| !size.to_string().ends_with('i')) {
        plan.facts.push(format!("{size} is {}.", roughly(size)));
    }
    wedged_pods(plan, input);
}

/// Returns the size of the template or of its largest claim, whichever is larger.
/// The StatefulSet may be absent, so the claims are found by name.
fn present_template(input: &CheckInput, template: &str, planned: Size) -> Size {
    let claims = with_prefix(&input.cluster.claims, format!("{template}-{}-", input.workload.target.name));
    let largest = claims.map(|claim| claim.request).max();
    let live = input.set.and_then(|set| set.template(template)).map(|template| template.size);
    live.max(largest).unwrap_or(planned)
}

/// Warns about pods that lack a template's claim. A StatefulSet that was re-created with an extra template
/// tries for ever to add that volume to the pods that it adopted.
fn wedged_pods(plan: &mut Plan, input: &CheckInput) {
    if input.effects.contains(&Effect::ReplacePods) {
        return;
    }
    let Some(set) = input.set else { return };
    for template in &set.templates {
        let wedged: Vec<_> =
            input.cluster.pods_without(set, template).iter().map(|pod| pod.target()).collect();
        if !wedged.is_empty() {
            plan.warn(format!(
                "Template {:?} is newer than {}. A pod cannot be given another volume, so the controller \
                 reports FailedUpdate and rolls nothing out until each of those pods is deleted",
                template.name,
                listing(wedged)
            ));
        }
    }
}
