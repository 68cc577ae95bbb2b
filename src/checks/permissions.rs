//! Checks the user's permissions for every step, so that nobody deletes what they cannot create again.

use std::collections::{BTreeMap, BTreeSet};

use super::input::CheckInput;
use super::lookups::{Access, Lookup};
use super::rights::{self, Right};
use crate::k8s::kind::Kind;
use crate::k8s::review;
use crate::plan::Plan;
use crate::plan::reason::Reason;
use crate::text::note::{Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    let (mut denied, mut is_unknown) = (BTreeMap::<_, Vec<_>>::new(), false);
    for (right, names) in rights::needed(input) {
        for verb in right.verbs {
            match may(input, right, &names, verb) {
                Some(true) => {}
                Some(false) => {
                    let verbs = denied.entry((right.kind, right.subresource)).or_default();
                    verbs.extend(Some(*verb).filter(|verb| !verbs.contains(verb)));
                }
                None => is_unknown = true,
            }
        }
    }
    if let Some(copy) = input.goal.copy.as_ref().filter(|copy| !copy.destinations.is_empty())
        && may(input, rights::TO_FOLLOW_MOVERS, &BTreeSet::new(), "get") == Some(false)
    {
        if copy.max_downtime.is_some() {
            denied.entry((Kind::Pod, Some("log"))).or_default().push("get");
        }
        plan.warn(
            "You may not get pods/log, so the copy shows no progress, and all of its time counts towards \
             --timeout. At the timeout the copy goes on, and resume continues with it",
        );
    }
    if is_unknown {
        plan.not_checked
            .push("your permissions for each step (the server was not asked, or did not say)".into());
    }
    if denied.is_empty() {
        return;
    }
    let lacks = denied.iter().map(|((kind, subresource), verbs)| {
        let subresource = subresource.map(|name| format!("/{name}")).unwrap_or_default();
        format!("{} {}{subresource}", listing(verbs), kind.plural())
    });
    let note = Note::new(format!(
        "You lack permissions that this needs in namespace {}: {}. Ask for these permissions, or ask \
         someone who has them to run the command",
        input.namespace(),
        lacks.collect::<Vec<_>>().join("; ")
    ));
    let is_only_the_set =
        denied.iter().all(|((kind, _), verbs)| *kind == Kind::StatefulSet && !verbs.contains(&"watch"));
    let offers_less = is_only_the_set && !input.is_resumed;
    plan.block(Reason::Permission, if offers_less { input.suggest_claims_only(note) } else { note });
}

/// Returns whether the user has the right. One access review covers a whole kind, so single objects
/// are reviewed only after a "no".
fn may(input: &CheckInput, right: Right, names: &BTreeSet<String>, verb: &'static str) -> Option<bool> {
    let ask = |name: Option<&String>| {
        let Right { kind, subresource, .. } = right;
        let access =
            Access { namespace: input.namespace().into(), verb, kind, subresource, name: name.cloned() };
        input.ask(Lookup::May(access))?.first().map(review::is_allowed)
    };
    if ask(None)? {
        return Some(true);
    }
    // The results are collected first, so that all the lookups are made in one round.
    let each: Vec<_> = names.iter().map(|name| ask(Some(name))).collect();
    each.into_iter().try_fold(!names.is_empty(), |all, allowed| Some(allowed? && all))
}
