//! Checks ResourceQuotas. A dry run reserves nothing, so only a sum shows that the last claim will not fit.

use std::collections::BTreeSet;

use super::input::{CheckInput, ResizedClaim, largest_fit};
use super::lookups::Lookup;
use crate::journal::goal::Change;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::quota::{PER_CLASS, Quota};
use crate::k8s::size::{Size, roughly};
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Note, counted};

pub(crate) fn check(plans: &mut [(&mut Plan, CheckInput)]) {
    let namespaces: BTreeSet<_> = plans.iter().map(|(_, input)| input.namespace()).collect();
    for namespace in namespaces {
        let mut growing: Vec<_> = plans
            .iter_mut()
            .filter(|(_, input)| input.namespace() == namespace && input.growing().next().is_some())
            .collect();
        let Some((_, input)) = growing.first() else { continue };
        let Some(quotas) = input.ask(Lookup::Within(Kind::ResourceQuota, namespace.into())) else {
            for (plan, _) in growing {
                plan.not_checked
                    .push("quota for all claims together (you may not list resourcequotas)".into());
            }
            continue;
        };
        for quota in quotas.iter().map(Quota) {
            for key in quota.storage_keys() {
                charge(&mut growing, &quota, &key);
            }
        }
    }
}

fn charge<'a>(plans: &mut [&mut (&mut Plan, CheckInput<'a>)], quota: &Quota, key: &str) {
    let class = key.strip_suffix(PER_CLASS);
    let charged = |input: &CheckInput<'a>| -> Vec<ResizedClaim<'a>> {
        let counts = |g: &ResizedClaim| class.is_none_or(|class| g.claim.class.as_deref() == Some(class));
        input.growing().filter(|g| counts(g) && g.to > g.claim.charge() && quota.covers(g.claim)).collect()
    };
    let shares: Vec<_> = plans.iter().map(|(_, input)| charged(input)).collect();
    let growths: Vec<_> =
        shares.iter().flatten().map(|g| Change { from: g.claim.charge(), to: g.to }).collect();
    let more: Size = growths.iter().map(|change| change.to - change.from).sum();
    let across = match shares.iter().filter(|share| !share.is_empty()).count() {
        1 => String::new(),
        workloads => format!(" across {}", counted(workloads, "workload")),
    };
    let of_class = class.map(|class| format!(" for class {class}")).unwrap_or_default();
    let name = format!("resourcequota/{}{of_class}", quota.0.object_name().unwrap_or_default());
    for ((plan, input), share) in plans.iter_mut().zip(&shares).filter(|(_, share)| !share.is_empty()) {
        let Some((hard, free)) = quota.hard_and_free(key) else {
            plan.not_checked.push(format!("{name} (its usage has not been counted yet)"));
            continue;
        };
        let (needed, left) = more.side_by_side(free);
        if more <= free {
            let later = still_to_come(input, class);
            if more + later > free {
                plan.warn(format!(
                    "{name} will lack the {later} for the replicas whose claims do not exist yet"
                ));
            }
            plan.facts.push(format!(
                "Quota{of_class}: {} more{across}, {} free.",
                roughly(more),
                roughly(free)
            ));
            continue;
        }
        let note = Note::new(format!(
            "This takes {needed} more{across}, and {name} has {left} free. Raise that quota from {hard} to \
             {}",
            hard + (more - free)
        ));
        plan.block(Reason::Quota, input.suggest_size_up_to(note, largest_fit(&growths, free), share));
    }
}

/// Returns the storage that the claims of replicas that do not exist yet will request.
fn still_to_come(input: &CheckInput, class: Option<&str>) -> Size {
    let template = |claim: &str| Some(input.set?.slot_of(claim)?.0);
    let counts =
        |claim: &str| class.is_none() || template(claim).is_some_and(|t| t.class.as_deref() == class);
    let missing = input.goal.active_claims().filter(|claim| claim.uid.is_none() && counts(&claim.name));
    missing.map(|claim| claim.change.to).sum()
}
