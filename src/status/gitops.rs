//! Finds StatefulSets and claims that Argo CD fails to sync. Only their Application shows that.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::report::{ClaimHealth, Concern, Finding, Rows};
use crate::checks::lookups::CustomResource;
use crate::client::api::Api;
use crate::client::lookups::visit_applications;
use crate::journal::pause::{SyncKind, SyncResource};
use crate::k8s::argo::{self, Application, Tracker};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::mentions;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::set::Set;
use crate::k8s::target::{Target, Workload};
use crate::ops::pause;
use crate::plan::inventory::Inventory;
use crate::text::note::{Command, Note, listing};

/// What the Applications say against their objects, by the objects' namespace.
pub(crate) type SyncTroubles = BTreeMap<String, Vec<SyncTrouble>>;

#[derive(Clone, Debug)]
pub(crate) struct SyncTrouble {
    pub object: Target,
    application: SyncResource,
    symptom: Symptom,
}

#[derive(Clone, Debug)]
enum Symptom {
    /// An operation has paused the Application. This patch ends the pause.
    Paused(Value),
    /// The server refuses the manifest. For a claim, the patch makes the Application ignore the size.
    Refused { why: String, ignore_size: Value },
    /// The syncs succeed, and the object still differs from its manifest.
    Differs { heals: u64 },
    /// The diff would hide a size that admission takes out. This patch makes it show the size.
    HidesSize(Value),
}

/// The names of the Applications that some objects name.
pub(crate) struct Trackers {
    names: BTreeSet<String>,
    is_certain: bool,
}

impl Trackers {
    pub(crate) fn of<'a>(clusters: impl Iterator<Item = &'a ClusterState>) -> Self {
        let (mut names, mut is_certain) = (BTreeSet::new(), false);
        for cluster in clusters {
            let sets = cluster.sets.values().map(|set| &set.meta);
            for tracker in
                sets.chain(cluster.claims.values().map(|claim| &claim.meta)).filter_map(Tracker::of)
            {
                is_certain |= tracker.is_certain;
                names.insert(tracker.name);
            }
        }
        Self { names: names.into_iter().map(str::to_owned).collect(), is_certain }
    }

    /// Sends no request if no object names an Application. An empty namespace in `api` means all of them.
    pub(crate) async fn read(&self, api: &Api, not_checked: &mut Vec<String>) -> SyncTroubles {
        let troubles = RefCell::new(SyncTroubles::new());
        let take = |application: Value| add_troubles(&mut troubles.borrow_mut(), &application);
        if let Err(error) = visit_applications(api, &self.names, take).await
            && self.is_certain
        {
            not_checked.push(format!("whether Argo CD's syncs succeed ({error})"));
        }
        let mut troubles = troubles.take();
        troubles.retain(|namespace, _| ["", namespace].contains(&api.namespace()));
        let hides_size = |trouble: &SyncTrouble| matches!(trouble.symptom, Symptom::HidesSize(_));
        for (namespace, found) in &mut troubles {
            if found.iter().any(hides_size) && !has_admission(api, namespace).await {
                found.retain(|trouble| !hides_size(trouble));
            }
        }
        troubles.retain(|_, found| !found.is_empty());
        troubles
    }
}

async fn has_admission(api: &Api, namespace: &str) -> bool {
    let Ok(Some(found)) = api.get(Kind::Namespace, namespace).await else { return false };
    Meta::of(&found).label(marks::ADMISSION) == Some("enabled")
}

fn add_troubles(troubles: &mut SyncTroubles, raw: &Value) {
    let view = Application::of(raw);
    let (namespace, name) = (view.namespace.clone(), view.meta.name.clone());
    let application = SyncResource { kind: SyncKind::Application, namespace, name };
    for (namespace, object, is_synced) in view.volume_objects() {
        let workload = Workload::new(&namespace, object.clone());
        let symptom = if let Some(patch) = pause::release(SyncKind::Application, raw, &workload) {
            Some(Symptom::Paused(patch))
        } else if is_synced && object.kind == Kind::StatefulSet {
            view.missing_compare_options().map(Symptom::HidesSize)
        } else if is_synced {
            None
        } else if let Some(why) = view.refusal(&namespace, &object) {
            Some(Symptom::Refused { why, ignore_size: view.ignore_size(&namespace, &object.name) })
        } else {
            view.heals().map(|heals| Symptom::Differs { heals })
        };
        if let Some(symptom) = symptom {
            let trouble = SyncTrouble { object, application: application.clone(), symptom };
            troubles.entry(namespace).or_default().push(trouble);
        }
    }
}

pub(crate) fn examine(
    troubles: &SyncTroubles,
    inventory: &Inventory,
    is_chosen: impl Fn(&Target) -> bool,
    rows: &mut Rows,
) -> Vec<Finding> {
    let cluster = &inventory.cluster;
    let mut findings = Vec::new();
    for trouble in troubles.get(&cluster.namespace).into_iter().flatten() {
        let about = trouble.object.clone();
        let is_busy = inventory.workload_of(&about).is_some_and(|it| inventory.record_of(&it).is_some());
        if is_busy || !is_chosen(&about) {
            continue;
        }
        let Some(note) = trouble.explain(cluster) else { continue };
        let mut claims = Vec::new();
        for row in rows.values_mut() {
            let name =
                if about.kind == Kind::StatefulSet { row.stateful_set.as_ref() } else { Some(&row.name) };
            if name == Some(&about.name) {
                claims.push(row.name.clone());
                if row.state == ClaimHealth::Ok {
                    row.state = ClaimHealth::OutOfSync;
                }
            }
        }
        let namespace = cluster.namespace.clone();
        findings.push(Finding { concern: Concern::OutOfSync, namespace, about, claims, note });
    }
    findings
}

impl SyncTrouble {
    fn explain(&self, cluster: &ClusterState) -> Option<Note> {
        // An Application can deploy an object of the same name to another cluster.
        let is_ours = |meta: &Meta| Tracker::of(meta).is_some_and(|it| it.name == self.application.name);
        if self.object.kind == Kind::StatefulSet {
            let set = cluster.sets.get(&self.object.name)?;
            if !is_ours(&set.meta) || set.templates.is_empty() {
                return None;
            }
            self.left_paused().or_else(|| self.about_set(set))
        } else {
            let claim = cluster.claims.get(&self.object.name).filter(|claim| is_ours(&claim.meta))?;
            self.left_paused().or_else(|| self.about_claim(claim))
        }
    }

    fn patch(&self, patch: &Value) -> Command {
        CustomResource::from(&self.application).patch(patch)
    }

    fn left_paused(&self) -> Option<Note> {
        let Self { object, application, symptom: Symptom::Paused(patch) } = self else { return None };
        let note = Note::new(format!(
            "{application} is still paused for an operation on {object}, whose journal is gone"
        ));
        Some(note.suggest("To end that pause", self.patch(patch)))
    }

    fn about_set(&self, set: &Set) -> Option<Note> {
        let Self { object, application, symptom } = self;
        let sizes = listing(set.templates.iter().map(|it| format!("{} for {:?}", it.size, it.name)));
        let is_admitted = [marks::REQUESTED_SIZES, marks::REQUESTED_TEMPLATES]
            .iter()
            .any(|key| set.meta.annotation(key).is_some());
        match symptom {
            Symptom::Refused { why, .. }
                if mentions(why, &["updates to statefulset spec", "field is immutable"]) =>
            {
                let size = if set.templates.len() == 1 { "SIZE" } else { "TEMPLATE=SIZE" };
                let note = Note::new(format!(
                    "{application} cannot sync {object}, because its source changes an immutable field, such as \
                     a claim template. The Application does not show which. The set has {sizes}. If the source \
                     has less, commit that, because a volume cannot shrink"
                ));
                let resize = Command::plugin("resize").arg(object).arg(size);
                let apply = Command::plugin("apply").args(["-f", "MANIFESTS"]);
                Some(
                    note.suggest("If you committed a larger size, put it in this command", resize)
                        .suggest("For any other change, give this command the rendered manifests", apply),
                )
            }
            Symptom::Refused { why, .. } if mentions(why, &[marks::NAME]) => {
                Some(Note::new(format!("{application} cannot sync {object}: {}", first_line(why))))
            }
            // Watch mode is about to give the set what its source has.
            Symptom::Differs { .. } if is_admitted => None,
            Symptom::Differs { heals } => self.about_smaller_source(set, *heals, &sizes),
            Symptom::HidesSize(patch) => {
                let note = Note::new(format!(
                    "A new size in the source of {object} would not be synced. {}",
                    argo::SERVER_SIDE_DIFF_ADVICE
                ));
                Some(note.suggest("To add that option", self.patch(patch)))
            }
            Symptom::Refused { .. } | Symptom::Paused(_) => None,
        }
    }

    /// Admission accepts a smaller size and keeps the old one, so the sync succeeds and changes nothing.
    fn about_smaller_source(&self, set: &Set, heals: u64, sizes: &str) -> Option<Note> {
        let Self { object, application, .. } = self;
        let Some(applied) = set.meta.annotation(marks::LAST_APPLIED) else {
            // A server-side apply leaves no copy of the manifest.
            return (heals > 1).then(|| {
                Note::new(format!(
                    "{application} syncs {object} again and again, and it stays OutOfSync. If its source has a \
                     smaller size, commit {sizes}, because a volume cannot shrink. Otherwise, check that each \
                     claim template in the source has apiVersion and kind"
                ))
            });
        };
        let applied = Set::of(serde_json::from_str(applied).ok()?);
        let smaller = applied
            .templates
            .iter()
            .find(|it| set.template(&it.name).is_some_and(|live| it.size < live.size))?;
        Some(Note::new(format!(
            "{application} keeps {object} OutOfSync, because its source has {} for {:?}, and a volume cannot \
             shrink. Commit {sizes}",
            smaller.size, smaller.name
        )))
    }

    fn about_claim(&self, claim: &Claim) -> Option<Note> {
        let Self { object, application, symptom: Symptom::Refused { why, ignore_size } } = self else {
            return None;
        };
        let start = format!("{application} cannot sync {object}");
        if mentions(why, &["spec is immutable after creation"]) {
            let class = claim.class.as_deref().unwrap_or_default();
            let note = Note::new(format!(
                "{start}, because its source changes an immutable field, such as the class. The claim has the \
                 class {class:?} and requests {}. To keep the claim as it is, commit that",
                claim.request
            ));
            let migrate = Command::plugin("migrate").arg(object).args(["--class", "CLASS"]);
            return Some(note.suggest("If you committed another class, put it in this command", migrate));
        } else if !mentions(why, &["can not be less than"]) {
            return Some(Note::new(format!("{start}: {}", first_line(why))));
        }
        let note = Note::new(format!(
            "{start}, because its source has a smaller size, and a volume cannot shrink. Commit {}",
            claim.request
        ));
        if [marks::AUTOGROW, marks::SIZE].iter().all(|key| claim.meta.annotation(key).is_none()) {
            return Some(note);
        }
        Some(note.suggest(
            "Watch mode grows this claim, so you can make Argo CD ignore its size instead",
            self.patch(ignore_size),
        ))
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
