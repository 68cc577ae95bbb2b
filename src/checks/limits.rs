//! Checks LimitRanges. The API server applies a LimitRange to claims, but not to the template that
//! later claims come from.

use super::input::CheckInput;
use super::lookups::Lookup;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::quota::claim_limits;
use crate::k8s::size::Size;
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let claims = input.resized().map(|r| (r.claim.target().to_string(), r.to));
    let templates = input.templates().map(|(name, change)| (format!("template {name:?}"), change.to));
    let sizes: Vec<(String, Size)> = templates.chain(claims).collect();
    if sizes.is_empty() {
        return;
    }
    let Some(ranges) = input.ask(Lookup::Within(Kind::LimitRange, input.namespace().into())) else {
        return plan.not_checked.push("limits on a claim's size (you may not list limitranges)".into());
    };
    for range in ranges {
        let name = range.object_name().unwrap_or_default();
        let breach = |bound: String, is_outside: &dyn Fn(Size) -> bool| {
            let outside: Vec<_> =
                sizes.iter().filter(|(_, to)| is_outside(*to)).map(|(what, _)| what).collect();
            let message = format!(
                "limitrange/{name} allows a claim {bound}, which rules out the new size of {}. \
                 Change the limit or the size",
                listing(&outside)
            );
            (!outside.is_empty()).then(|| Note::new(message))
        };
        for (least, most) in claim_limits(range) {
            if let Some(most) = most
                && let Some(note) = breach(format!("at most {most}"), &|size| size > most)
            {
                let affected: Vec<_> = input.growing().filter(|growing| growing.to > most).collect();
                plan.block(Reason::LimitRange, input.suggest_size_up_to(note, most, &affected));
            }
            if let Some(least) = least
                && let Some(note) = breach(format!("no less than {least}"), &|size| size < least)
            {
                plan.block(Reason::LimitRange, note);
            }
        }
    }
}
