//! Sizes that may not be what was meant, and pods that a template's claims never reached.

use std::collections::BTreeSet;

use super::subject::{Subject, roughly};
use crate::model::kind::Kind;
use crate::model::note::{Note, listing};
use crate::model::size::Size;
use crate::model::target::Target;
use crate::plan::{Plan, Reason};

/// Beyond this, one digit too many or a wrong unit is likelier than intent.
const LARGE: u64 = 10;

pub fn check(plan: &mut Plan, subject: &Subject) {
    let claims = subject.growing().map(|g| (g.claim.request.max(g.claim.capacity), g.to));
    // A template that only catches up with its claims is no leap.
    let templates = subject.templates().map(|(name, c)| (c.from.max(largest_claim(subject, name)), c.to));
    let growths: BTreeSet<_> = claims.chain(templates).collect();

    let leap = growths.iter().find(|(from, to)| *to > from.times(LARGE));
    if let Some((from, to)) = leap.filter(|_| !subject.consents.allow_large) {
        let note = Note::new(format!(
            "{to} is more than {LARGE} times the present {from}. That looks like a typo, and cannot be undone"
        ));
        plan.block(
            Reason::LargeGrowth,
            note.suggest("If it is meant", subject.command().arg("--allow-large")),
        );
    }
    let targets: BTreeSet<_> = growths.iter().map(|(_, to)| *to).collect();
    for size in targets.into_iter().filter(|size| !size.to_string().ends_with('i')) {
        plan.facts.push(format!("{size} is {}.", roughly(size)));
    }
    wedged_pods(plan, subject);
}

fn largest_claim(subject: &Subject, template: &str) -> Size {
    let members = subject.set.into_iter().flat_map(|set| subject.snapshot.members(set));
    members.filter(|m| m.template.name == template).map(|m| m.claim.request).max().unwrap_or_default()
}

/// A set that was re-created with a further template tries for ever to add it to the pods it adopted.
fn wedged_pods(plan: &mut Plan, subject: &Subject) {
    let Some(set) = subject.set else { return };
    for template in &set.templates {
        let pods = subject.snapshot.pods_of(set);
        let wedged: Vec<_> = pods
            .filter(|(ordinal, pod)| !pod.names(&set.claim_name(&template.name, *ordinal)))
            .map(|(_, pod)| Target::new(Kind::Pod, pod.name()))
            .collect();
        if !wedged.is_empty() {
            plan.warnings.push(Note::new(format!(
                "Template {:?} is newer than {}. A pod cannot be given another volume, so the controller \
                 reports FailedUpdate and rolls nothing out until each is deleted",
                template.name,
                listing(wedged)
            )));
        }
    }
}
