//! Checks ResourceQuotas. A dry run reserves nothing, so only a sum shows that the last claim will not fit.

use std::collections::BTreeSet;

use serde_json::Value;

use super::input::{CheckInput, ResizedClaim, largest_fit};
use super::lookups::Lookup;
use crate::journal::goal::Change;
use crate::k8s::claim::Claim;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::size::{Size, roughly};
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Note, counted};

const TOTAL: &str = "requests.storage";
const PER_CLASS: &str = ".storageclass.storage.k8s.io/requests.storage";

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
        for quota in quotas {
            let keys = quota.text_map("/spec/hard").into_keys();
            for key in keys.filter(|key| key == TOTAL || key.ends_with(PER_CLASS)) {
                charge(&mut growing, quota, &key);
            }
        }
    }
}

fn charge<'a>(plans: &mut [&mut (&mut Plan, CheckInput<'a>)], quota: &Value, key: &str) {
    let class = key.strip_suffix(PER_CLASS);
    let charged = |input: &CheckInput<'a>| -> Vec<ResizedClaim<'a>> {
        let counts = |g: &ResizedClaim| class.is_none_or(|class| g.claim.class.as_deref() == Some(class));
        input.growing().filter(|g| counts(g) && g.to > g.claim.charge() && in_scope(quota, g.claim)).collect()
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
    let name = format!("resourcequota/{}{of_class}", quota.object_name().unwrap_or_default());
    // Admission uses the quota's status, which follows the spec within moments.
    let [hard, used] = ["hard", "used"].map(|field| quota["status"][field][key].size(""));

    for ((plan, input), share) in plans.iter_mut().zip(&shares).filter(|(_, share)| !share.is_empty()) {
        let Some((hard, free)) = hard.zip(used).map(|(hard, used)| (hard, hard - used)) else {
            plan.not_checked.push(format!("{name} (its usage has not been counted yet)"));
            continue;
        };
        let (needed, left) = more.side_by_side(free);
        if more <= free {
            let later = still_to_come(input, class);
            if more + later > free {
                plan.warnings.push(Note::new(format!(
                    "{name} will lack the {later} for the replicas whose claims do not exist yet"
                )));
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

/// Returns whether the quota covers the claim. VolumeAttributesClass is the only scope that matches claims.
fn in_scope(quota: &Value, claim: &Claim) -> bool {
    const SCOPE: &str = "VolumeAttributesClass";
    let classes = claim.attributes_classes();
    let matches = |rule: &Value| {
        let is_listed = |class: &String| rule.texts("/values").contains(class);
        rule["scopeName"] == SCOPE
            && match rule["operator"].as_str() {
                Some("In") => classes.iter().any(is_listed),
                Some("NotIn") => classes.is_empty() || !classes.iter().all(is_listed),
                Some("DoesNotExist") => classes.is_empty(),
                _ => !classes.is_empty(),
            }
    };
    quota.items("/spec/scopes").iter().all(|scope| scope == SCOPE && !classes.is_empty())
        && quota.items("/spec/scopeSelector/matchExpressions").iter().all(matches)
}
