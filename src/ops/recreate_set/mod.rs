//! Changes the immutable claim templates by re-creating the StatefulSet around its pods.
//!
//! ```text
//! note the originals ► mark, Retain ► shield ► disown claims ► settle ► save ► delete     (approach)
//!     ► create, inert ► adopted ► restore the spec ► hand over ► unmark          (conclude)
//! ```
//! Before the delete, unwinding takes the last three steps on the old set.

pub(crate) mod planning;
mod rollout;
pub(crate) mod shield;

use std::time::Duration;

use serde_json::Value;

use self::rollout::{after_adoption, after_garbage_collector, after_rollout};
use crate::journal::Journal;
use crate::journal::goal::TemplateRoute;
use crate::journal::record::unusable;
use crate::journal::swap::{Dependent, SavedStatefulSet, Swap, same_manager};
use crate::k8s::body::Body;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::set::{RETENTION, Set, retain_all};
use crate::k8s::{marks, patches};
use crate::plan::job::Job;
use crate::plan::next::{Direction, Next};
use crate::plan::step::{Edit, Step};
use crate::text::note::{Note, listing};

/// The ControllerRevision watch may lag this far behind the StatefulSet watch.
const WATCH_LAG: Duration = Duration::from_secs(5);

/// Returns the next step up to the delete of the set, or `None` if the templates need no change.
pub(crate) fn approach(job: &dyn Job, cluster: &ClusterState, journal: &Journal) -> Option<Next> {
    let Journal { workload, goal, id, .. } = journal;
    let (route, change) = (goal.route?, goal.set_change());
    let set = cluster.set_for(workload).filter(|set| !change.is_reached(set))?;

    let fail = |note: Note| Some(Next::fail(note));
    let (Some(swap), true) = (&journal.progress.swap, journal.progress.unstored.is_swap_checked) else {
        // The swap waits for a rollout or scaling: under the temporary Retain policy, a scale-down would keep
        // claims that should be deleted.
        return Some(after_rollout(
            cluster,
            set,
            Next::step(Step::BeginSwap { set: set.meta.object_version() }),
        ));
    };
    let is_marked = set.meta.is_marked(id);
    if route == TemplateRoute::InPlace {
        return if is_marked {
            fail(Note::new(format!("The server accepted the new template of {workload}, and kept the old")))
        } else {
            Some(Next::edit(Edit::UpdateTemplates, &set.meta, patches::templates(set, &change, id)))
        };
    }
    if let Some(blocker) = planning::blockers(job, workload, set, goal, None).into_iter().next() {
        return fail(blocker.note);
    }
    if (is_marked && set.deletes_claims()) || (!is_marked && *set.retention() != swap.retention) {
        let message = format!("The retention policy of {workload} was changed during the run");
        return fail(Note::new(message).suggest("To plan again", job.command(goal, workload)));
    }
    if !is_marked {
        return Some(Next::edit(
            Edit::MarkSet { retains: set.deletes_claims() },
            &set.meta,
            patches::mark(set, id),
        ));
    }
    let then = shield::put_on(cluster, set)
        .or_else(|| disown(cluster, journal, swap, set))
        .unwrap_or_else(|| delete(cluster, journal, swap, set));
    Some(after_adoption(cluster, set, then))
}

/// Removes the set's owner references from its claims. The controller does so only for claims whose pods it
/// processes. It skips scaled-down claims and, under OrderedReady, all claims from the first unready pod on.
fn disown(cluster: &ClusterState, journal: &Journal, swap: &Swap, set: &Set) -> Option<Next> {
    let owned: Vec<Dependent> = Dependent::claims(cluster, set).collect();
    let unrecorded: Vec<_> =
        owned.iter().filter(|new| !swap.dependents.iter().any(|d| d.uid == new.uid)).collect();
    if !unrecorded.is_empty() {
        return Some(amend(journal, |swap| swap.dependents.extend(unrecorded.into_iter().cloned())));
    }
    Next::all(owned.iter().filter_map(|dependent| cluster.claims.get(&dependent.name)).map(|claim| {
        let others: Vec<_> =
            claim.meta.owners.iter().filter(|owner| owner.uid != set.meta.uid).cloned().collect();
        Step::edit(Edit::Disown, &claim.meta, patches::owners(&others))
    }))
}

fn delete(cluster: &ClusterState, journal: &Journal, swap: &Swap, set: &Set) -> Next {
    let saved_set = SavedStatefulSet::capture(cluster, set, swap.field_owners(set));
    let then = if !saved_set.matches_revisions(cluster, Some(set)) {
        // Without a matching revision, nobody could resume the swap after a crash.
        let message = format!("The pod template of {} matches none of its revisions", journal.workload);
        Next::fail(message)
    } else if swap.saved_set.as_ref() != Some(&saved_set) {
        amend(journal, |swap| swap.saved_set = Some(saved_set))
    } else {
        Next::step(Step::DeleteSet { set: set.meta.object_version() })
    };
    after_garbage_collector(cluster, set, then)
}

/// Returns the next step that must run in either direction, or `None` while the swap may still go on or stop.
pub(crate) fn conclude(cluster: &ClusterState, journal: &Journal, direction: Direction) -> Option<Next> {
    let swap = journal.progress.swap.as_ref()?;
    let is_replaced = journal.progress.swapped_to.is_some();
    let saved_set = if is_replaced { None } else { swap.saved_set.as_ref() };
    Some(match (cluster.set_for(&journal.workload), saved_set) {
        (Some(set), _) if !set.meta.terminating && set.meta.uid != swap.uid => {
            restore_new_set(cluster, journal, swap, set)
        }
        (Some(set), _) if !set.meta.terminating => {
            let is_over = direction == Direction::ToSafePoint || journal.goal.set_change().is_reached(set);
            return is_over.then(|| restore_old_set(journal, swap, set));
        }
        (Some(_), Some(_)) => {
            Next::Wait(format!("the garbage collector to release the pods of {}", journal.workload))
        }
        (None, Some(saved_set)) => create(cluster, journal, swap, saved_set),
        // Someone else is deleting the set, and this tool does not overrule them.
        (_, None) => close(journal),
    })
}

fn create(cluster: &ClusterState, journal: &Journal, swap: &Swap, saved_set: &SavedStatefulSet) -> Next {
    let workload = &journal.workload;
    // A set can still be scaled or annotated while it is terminating.
    let departed = cluster.departed.get(&workload.target.name).filter(|set| set.meta.uid == swap.uid);
    let saved = Set::of(saved_set.set.clone());
    let has_changed = |last: &&Set| {
        last.spec() != saved.spec()
            || last.meta.labels != saved.meta.labels
            || last.meta.annotations != saved.meta.annotations
    };
    if let Some(last) = departed.filter(has_changed) {
        return amend(journal, |amended| {
            amended.saved_set = Some(SavedStatefulSet::capture(cluster, last, swap.field_owners(last)))
        });
    }
    if !swap.deleted && !saved_set.matches_revisions(cluster, None) {
        let why = format!("{workload} was deleted by someone else, together with its revisions");
        let stop = Next::fail(unusable(workload, &why));
        return stop.after(WATCH_LAG, why, format!("the revisions of {workload}"));
    }
    let body = saved_set.interim(&journal.id, &journal.goal.set_change());
    Next::step(Step::Recreate { kind: Kind::StatefulSet, name: workload.target.name.clone(), body })
}

/// Finishes the swap once a set with a new UID exists. A set that another writer created is never swapped
/// again, because that would race with the writer's adoption of the claims.
fn restore_new_set(cluster: &ClusterState, journal: &Journal, swap: &Swap, set: &Set) -> Next {
    let saved_set = if set.meta.is_marked(&journal.id) { swap.saved_set.as_ref() } else { None };
    if journal.progress.swapped_to.as_ref() != Some(&set.meta.uid) {
        return Next::record(journal, |progress| {
            progress.swapped_to = Some(set.meta.uid.clone());
            let remark = format!(
                "Something else re-created {} first, so your change may be missing",
                journal.workload
            );
            progress.remarks.extend(saved_set.is_none().then_some(remark));
        });
    }
    let Some(saved_set) = saved_set else {
        return restore_owner(journal, swap, set).unwrap_or_else(|| verify(cluster, journal, swap));
    };
    let interim = saved_set.interim(&journal.id, &journal.goal.set_change());
    // The server fills in defaults in new mounts, so the edited pod template is left as it was created.
    let keeps_template = journal.goal.set_change().changes_volumes() && saved_set.current_template.is_none();
    let template = match &journal.goal.set_edit {
        _ if keeps_template => Value::Null,
        Some(edit) => edit.pod_template(saved_set.set.pod_template()),
        None => saved_set.set.pod_template().clone(),
    };
    let wanted = [
        ("template", &template),
        ("updateStrategy", &saved_set.set.spec()["updateStrategy"]),
        (RETENTION, &swap.retention),
    ];
    // Changes made by admission are undone. Changes made by a later deploy are kept.
    let is_ours = |field: &str| set.meta.generation == 1 || set.spec()[field] == interim.spec()[field];
    let stale = wanted.into_iter().filter(|(field, value)| !value.is_null() && set.spec()[field] != **value);
    let fields: Vec<_> =
        stale.filter(|(field, _)| is_ours(field)).map(|(field, value)| (field, value.clone())).collect();
    let then = if !fields.is_empty() {
        Next::step(Step::RestoreSpec { set: set.meta.object_version(), fields })
    } else {
        restore_owner(journal, swap, set).unwrap_or_else(|| unmark(set, &saved_set.managed_fields))
    };
    // The spec is restored only after the set's status names the interim pod template as current.
    after_adoption(cluster, set, then)
}

/// Finishes the swap when the old set stays, either unchanged or updated in place.
fn restore_old_set(journal: &Journal, swap: &Swap, set: &Set) -> Next {
    if !set.meta.is_marked(&journal.id) {
        return close(journal);
    }
    if *set.retention() == retain_all() && !swap.retention.is_null() && swap.retention != retain_all() {
        return Next::step(Step::RestoreSpec {
            set: set.meta.object_version(),
            fields: vec![(RETENTION, swap.retention.clone())],
        });
    }
    restore_owner(journal, swap, set).unwrap_or_else(|| unmark(set, &swap.field_owners(set)))
}

fn restore_owner(journal: &Journal, swap: &Swap, set: &Set) -> Option<Next> {
    // Another writer's set gets the claims only if its own policy says so.
    let takes_claims = set.meta.is_marked(&journal.id) || set.retention()["whenDeleted"] == "Delete";
    // The claims of a removed template must outlive the set.
    let is_removed =
        |claim: &str| journal.goal.set_change().changes_volumes() && set.slot_of(claim).is_none();
    let dependents =
        swap.dependents.iter().filter(|d| !d.is_claim() || (takes_claims && !is_removed(&d.name)));
    let step =
        Step::RestoreOwner { set: set.meta.object_version(), dependents: dependents.cloned().collect() };
    let is_due = !swap.dependents.is_empty() && swap.handed_to.as_ref() != Some(&set.meta.uid);
    is_due.then(|| Next::step(step))
}

/// Restores the saved field managers too, or the next server-side apply conflicts with
/// this tool on every field.
fn unmark(set: &Set, saved: &[Value]) -> Next {
    let mut managed_fields = saved.to_vec();
    for live in set.raw.managed_fields().iter().filter(|entry| !marks::is_own_entry(entry)) {
        match managed_fields.iter_mut().find(|entry| same_manager(entry, live)) {
            // An apply since the swap lists all the fields that its manager wants, so it
            // replaces the saved entry.
            Some(entry) if live["operation"] == "Apply" && live.time("/time") > entry.time("/time") => {
                *entry = live.clone()
            }
            Some(_) => {}
            None => managed_fields.push(live.clone()),
        }
    }
    Next::edit(Edit::UnmarkSet, &set.meta, patches::unmark(&managed_fields))
}

fn verify(cluster: &ClusterState, journal: &Journal, swap: &Swap) -> Next {
    let is_replaced =
        |(name, uid): &(&String, &String)| cluster.pods.get(*name).is_none_or(|pod| pod.meta.uid != **uid);
    let replaced: Vec<_> =
        swap.pods.iter().filter(is_replaced).map(|(name, _)| format!("pod/{name}")).collect();
    Next::record(journal, |progress| {
        progress.swap = None;
        if !replaced.is_empty() {
            progress
                .remarks
                .push(format!("{} stopped meanwhile, though not at this tool's request", listing(replaced)));
        }
    })
}

fn amend(journal: &Journal, change: impl FnOnce(&mut Swap)) -> Next {
    Next::record(journal, |progress| progress.amend_swap(change))
}

fn close(journal: &Journal) -> Next {
    Next::record(journal, |progress| progress.swap = None)
}
