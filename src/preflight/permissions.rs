//! The caller's permissions for every step, so that nobody deletes what they cannot create again.

use std::collections::BTreeMap;

use super::subject::Subject;
use super::{Access, Question};
use crate::model::journal::swap::Dependent;
use crate::model::journal::{TemplateRoute, record_name};
use crate::model::json::Json;
use crate::model::kind::Kind;
use crate::model::note::{Note, listing};
use crate::plan::{Plan, Reason};

struct Need {
    verbs: &'static [&'static str],
    kind: Kind,
    subresource: Option<&'static str>,
    /// A Role can be limited to these objects. Empty if it cannot, as for `create`.
    names: Vec<String>,
}

/// What a run cannot do without. Waking kubelets, events and re-owning dependents only degrade.
/// `docs/permissions.md` must agree.
fn needs(subject: &Subject) -> Vec<Need> {
    let need = |verbs, kind, names: &[String]| Need { verbs, kind, subresource: None, names: names.to_vec() };
    let Subject { goal, workload, .. } = subject;
    let watched = [Kind::StatefulSet, Kind::ControllerRevision, Kind::PersistentVolumeClaim, Kind::Pod];
    let mut needs = Vec::from(watched.map(|kind| need(&["watch"], kind, &[])));
    for kind in [Kind::ConfigMap, Kind::Lease] {
        needs.push(need(&["create"], kind, &[]));
        needs.push(need(&["get", "patch", "delete"], kind, &[record_name(&workload.target)]));
    }
    let mut claims: Vec<_> =
        goal.active_claims().filter(|c| c.change.from != c.change.to).map(|c| c.name.clone()).collect();
    if let Some(set) = subject.set.filter(|_| subject.will_swap()) {
        claims.extend(Dependent::claims(subject.snapshot, set).map(|owned| owned.name));
    }
    if !claims.is_empty() {
        needs.push(need(&["get", "patch"], Kind::PersistentVolumeClaim, &claims));
    }
    let set = [workload.target.name.clone()];
    if goal.route.is_some() {
        needs.push(need(&["get", "patch"], Kind::StatefulSet, &set));
    }
    if subject.will_swap() {
        needs.push(need(&["delete"], Kind::StatefulSet, &set));
    }
    if goal.route == Some(TemplateRoute::Swap) {
        needs.push(need(&["create"], Kind::StatefulSet, &[]));
    }
    let relocated =
        goal.rollback.iter().flat_map(|rollback| &rollback.pods).filter(|pod| !pod.candidates.is_empty());
    let recreated: Vec<_> = goal
        .rebinds()
        .map(|claim| &claim.name)
        .chain(relocated.flat_map(|pod| pod.claims.keys()))
        .cloned()
        .collect();
    if !recreated.is_empty() {
        needs.push(need(&["create"], Kind::PersistentVolumeClaim, &[]));
        needs.push(need(&["patch", "delete"], Kind::PersistentVolumeClaim, &recreated));
        needs.push(need(&["get", "list", "watch", "patch"], Kind::PersistentVolume, &[]));
    }
    if goal.rollback.is_some() {
        needs.push(need(&["get", "patch"], Kind::PersistentVolumeClaim, &[]));
        needs.push(need(&["watch"], Kind::Node, &[]));
    }
    if goal.allow_restart {
        let users = goal.active_claims().flat_map(|claim| subject.snapshot.users(&claim.name));
        let pods: Vec<_> = users.map(|pod| pod.meta.name.clone()).collect();
        needs.push(need(&["get", "patch"], Kind::Pod, &pods));
        needs.push(Need { subresource: Some("eviction"), ..need(&["create"], Kind::Pod, &pods) });
    }
    needs
}

pub fn check(plan: &mut Plan, subject: &Subject) {
    let (mut denied, mut is_unknown) = (BTreeMap::<_, Vec<_>>::new(), false);
    for need in needs(subject) {
        for verb in need.verbs {
            match may(subject, &need, verb) {
                Some(true) => {}
                Some(false) => {
                    let verbs = denied.entry((need.kind, need.subresource)).or_default();
                    verbs.extend(Some(*verb).filter(|verb| !verbs.contains(verb)));
                }
                None => is_unknown = true,
            }
        }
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
        "You lack permissions that this needs in namespace {}: {}. Ask for them, or have someone run it who has them",
        subject.namespace(),
        lacks.collect::<Vec<_>>().join("; ")
    ));
    let is_only_the_set =
        denied.iter().all(|((kind, _), verbs)| *kind == Kind::StatefulSet && !verbs.contains(&"watch"));
    let offers_less = is_only_the_set && !subject.is_resumed;
    plan.block(Reason::Permission, if offers_less { subject.or_claims_only(note) } else { note });
}

/// One question covers a whole kind, so objects are asked about one by one only after a "no".
fn may(subject: &Subject, need: &Need, verb: &'static str) -> Option<bool> {
    let ask = |name: Option<&String>| {
        let Need { kind, subresource, .. } = *need;
        let access =
            Access { namespace: subject.namespace().into(), verb, kind, subresource, name: name.cloned() };
        Some(subject.ask(Question::May(access))?.first()?.flag("/status/allowed"))
    };
    if ask(None)? {
        return Some(true);
    }
    // Collected first, so that all the questions are asked in one round.
    let each: Vec<_> = need.names.iter().map(|name| ask(Some(name))).collect();
    each.into_iter().try_fold(!need.names.is_empty(), |all, allowed| Some(allowed? && all))
}
