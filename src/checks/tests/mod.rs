//! Tests the checks against a cluster that is only data.

mod gitops;
mod operators;
mod restarts;
mod room;
mod snapshots;
mod storage;

use serde_json::{Value, json};

use super::lookups::{Lookup, LookupResults};
use super::preflight;
use crate::engine::resume::{self, ResumeRequest};
use crate::fixtures::{NAMESPACE, World, journal_of, reasons, shown};
use crate::jobs;
use crate::jobs::recover::planner::case::RecoverRequest;
use crate::jobs::recover::planner::tests::{planned, rejected};
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::target::{Target, Workload};
use crate::plan::Plan;
use crate::plan::consents::Consents;
use crate::plan::job::Intent;
use crate::plan::reason::Reason;
use crate::sizing::planner;
use crate::sizing::sizes::ResizeRequest;
use crate::text::note::{Command, Note};

const CLAIM: Kind = Kind::PersistentVolumeClaim;
const VOLUME: Kind = Kind::PersistentVolume;

/// A `World` and the objects that lookups return. By default, the class and RBAC both allow expansion.
#[derive(Clone)]
struct Case {
    world: World,
    /// The objects that lookups return. Each object has a `kind`.
    objects: Vec<Value>,
    is_forbidden: fn(&Lookup) -> bool,
    consents: Consents,
    claims_only: bool,
}

impl Case {
    fn of(world: World) -> Self {
        let case = Self {
            world,
            objects: vec![],
            is_forbidden: |_| false,
            consents: Consents::default(),
            claims_only: false,
        };
        case.class(json!({}))
    }

    fn with(mut self, kind: &str, name: &str, mut object: Value) -> Self {
        self.objects.retain(|other| other["kind"] != kind || other["metadata"]["name"] != name);
        (object["kind"], object["metadata"]["name"]) = (kind.into(), name.into());
        self.objects.push(object);
        self
    }

    fn class(self, parameters: Value) -> Self {
        self.with("StorageClass", "standard", json!({"allowVolumeExpansion": true, "parameters": parameters}))
    }

    fn forbidding(self, is_forbidden: fn(&Lookup) -> bool) -> Self {
        Self { is_forbidden, ..self }
    }

    fn ignoring(mut self, manager: &str) -> Self {
        self.consents.ignored_managers.insert(manager.into());
        self
    }

    fn claims_only(self) -> Self {
        Self { claims_only: true, ..self }
    }

    fn resize(&self, size: &str) -> Plan {
        self.resize_all(&["db"], size).remove(0)
    }

    /// Plans and checks a resize of each named set or claim. An empty `size` means the template's size.
    fn resize_all(&self, names: &[&str], size: &str) -> Vec<Plan> {
        self.checked(&Vec::from_iter(names.iter().map(|name| self.draft(name, size))))
    }

    fn draft(&self, name: &str, size: &str) -> Plan {
        let inventory = self.world.inventory();
        let (workload, scope) = match inventory.cluster.claims.get(name) {
            Some(claim) => (inventory.cluster.workload_of(claim), Scope::Claims([name.to_owned()].into())),
            None => (Workload::new(NAMESPACE, Target::set(name)), Scope::WholeSet),
        };
        let sizes = if size.is_empty() { Sizes::Template } else { Sizes::One(size.parse().unwrap()) };
        let size_request = SizeRequest { scope, sizes, claims_only: self.claims_only };
        let request = ResizeRequest {
            workload,
            size_request,
            by_name: true,
            allow_restart: self.consents.allow_restart,
        };
        planner::plan(jobs::of, &inventory, &request).unwrap()
    }

    fn recover(&self, workload: &str, size: &str) -> Plan {
        let size_request = SizeRequest { sizes: Sizes::One(size.parse().unwrap()), ..SizeRequest::default() };
        let workload = Workload::new(NAMESPACE, Target::set(workload));
        let request = RecoverRequest {
            workload,
            size_request,
            chosen: None,
            by_name: true,
            allow_restart: true,
            lowerable: None,
        };
        self.checked(&[crate::jobs::recover::planner::plan(jobs::of, &self.world.inventory(), &request)])
            .remove(0)
    }

    fn resume(&self, size: &str, intent: Intent) -> Plan {
        let first = self.draft("db", size);
        let inventory = self.world.clone().journal(&journal_of(&first)).inventory();
        let plan = resume::plan(
            jobs::of,
            &inventory,
            &first.workload,
            &inventory.records[0],
            ResumeRequest { intent, ..ResumeRequest::finish(true) },
        );
        self.checked(&[plan]).remove(0)
    }

    fn checked(&self, plans: &[Plan]) -> Vec<Plan> {
        let (inventory, mut known) = (self.world.inventory(), LookupResults::new());
        loop {
            match preflight::check(jobs::of, plans, &[&inventory.cluster], &known, &self.consents) {
                Ok(checked) => return checked,
                Err(missing) => known.extend(missing.into_iter().map(|q| (q.clone(), self.answer(&q)))),
            }
        }
    }

    fn answer(&self, lookup: &Lookup) -> Option<Vec<Value>> {
        let is_forbidden = (self.is_forbidden)(lookup);
        let (kind, name) = match lookup {
            Lookup::SnapshotClasses => ("VolumeSnapshotClass".into(), None),
            Lookup::May(_) => return Some(vec![json!({"status": {"allowed": !is_forbidden}})]),
            Lookup::Eviction { .. } | Lookup::Patch(_) => {
                return Some(Vec::from_iter(is_forbidden.then(|| json!("the budget says no"))));
            }
            Lookup::Pod(_, name) => ("Pod".into(), Some(name)),
            Lookup::Named(kind, name) => (format!("{kind:?}"), Some(name)),
            Lookup::Within(kind, _) => (format!("{kind:?}"), None),
            Lookup::AllPods => ("Pod".into(), None),
            Lookup::Capacities(_) => ("CSIStorageCapacity".into(), None),
            Lookup::Snapshots(_) => ("VolumeSnapshot".into(), None),
            Lookup::Resource(reference) => (reference.custom.kind.into(), Some(&reference.name)),
        };
        let is_wanted =
            |o: &&Value| o["kind"] == kind && name.is_none_or(|name| o.at("/metadata/name") == name);
        (!is_forbidden).then(|| self.objects.iter().filter(is_wanted).cloned().collect())
    }
}

#[track_caller]
fn assert_says(plan: &Plan, expected: &[Reason], texts: &[&str]) {
    let page = shown(plan);
    assert_eq!(reasons(plan), expected, "{page}");
    let mut rest = page.as_str();
    for text in texts {
        rest =
            rest.split_once(text).unwrap_or_else(|| panic!("{text:?} is missing or out of order:\n{page}")).1;
    }
}

#[track_caller]
fn assert_clear(plan: &Plan) {
    let is_clear = plan.blockers.is_empty() && plan.warnings.is_empty() && plan.not_checked.is_empty();
    assert!(is_clear && plan.has_work(), "{}", shown(plan));
}

#[test]
fn more_than_tenfold_needs_consent() {
    let mut case = Case::of(World::db(2));
    assert_clear(&case.resize("100Gi"));
    assert_says(
        &case.resize("101Gi"),
        &[Reason::LargeGrowth],
        &["resize statefulset/db data=101Gi --allow-large"],
    );
    case.consents.allow_large = true;
    assert_clear(&case.resize("101Gi"));
}

#[test]
fn a_recovery_and_a_resumed_journal_get_the_tenfold_check_too() {
    let recover = |to| Case::of(rejected()).checked(&[planned(&rejected(), to)]).remove(0);
    assert_clear(&recover("100Gi"));
    assert_says(&recover("101Gi"), &[Reason::LargeGrowth], &["recover statefulset/db --to=101Gi"]);

    let resumed = Case::of(World::db(2)).resume("101Gi", Intent::Finish);
    assert_says(&resumed, &[Reason::LargeGrowth], &["resume statefulset/db --allow-large"]);
    assert_says(
        &Case::of(World::db(2).requested("data-db-0", "101Gi")).resume("101Gi", Intent::Finish),
        &[],
        &[],
    );
}

#[test]
fn a_template_may_catch_up_with_its_claims_but_not_leap_alone() {
    assert_clear(&Case::of(World::db(1).grown("data-db-0", "1Ti")).resize("1Ti"));
    assert_says(&Case::of(World::db(0)).resize("1Ti"), &[Reason::LargeGrowth], &[]);
}

#[test]
fn a_decimal_size_is_shown_in_both_units() {
    assert_says(&Case::of(World::db(1)).resize("50G"), &[], &["50G is 46.57Gi."]);
}

#[test]
fn a_pod_that_lacks_a_templates_volume_is_diagnosed() {
    let world = World::db(2).edit(Kind::Pod, "db-1", json!({"spec": {"volumes": []}}));
    assert_says(&Case::of(world).resize("20Gi"), &[], &["\"data\" is newer than pod/db-1.", "FailedUpdate"]);
}

#[test]
fn nobody_may_delete_a_set_that_they_cannot_create() {
    let case = Case::of(World::db(1)).forbidding(
        |q| matches!(q, Lookup::May(may) if may.kind == Kind::StatefulSet && may.verb == "create"),
    );
    assert_says(&case.resize("20Gi"), &[Reason::Permission], &["create statefulsets", "--claims-only"]);
    assert_says(&case.resume("20Gi", Intent::Finish), &[Reason::Permission], &[]);
    assert_clear(&case.resume("20Gi", Intent::Abort));
    assert_says(&case.claims_only().resize("20Gi"), &[], &[]);
}

#[test]
fn a_role_limited_to_the_objects_by_name_is_enough() {
    let case = Case::of(World::db(2));
    let by_name =
        case.clone().forbidding(|q| matches!(q, Lookup::May(m) if m.verb == "patch" && m.name.is_none()));
    assert_clear(&by_name.resize("20Gi"));
    let but_one = case.forbidding(|q| {
        matches!(q, Lookup::May(m) if m.verb == "patch" && m.name.as_ref().is_none_or(|name| name == "data-db-1"))
    });
    assert_says(&but_one.resize("20Gi"), &[Reason::Permission], &["patch persistentvolumeclaims"]);
}

#[test]
fn eviction_is_needed_only_with_the_consent_to_restart() {
    let mut case = Case::of(World::db(1))
        .forbidding(|q| matches!(q, Lookup::May(m) if m.kind == Kind::Pod && m.verb != "watch"));
    assert_clear(&case.resize("20Gi"));
    case.consents.allow_restart = true;
    assert_says(&case.resize("20Gi"), &[Reason::Permission], &["get and patch pods; create pods/eviction"]);
}

#[test]
fn what_may_not_be_read_is_listed_as_not_checked() {
    let case =
        Case::of(World::db(1).without(VOLUME, "pv-data-db-0")).forbidding(|q| !matches!(q, Lookup::May(_)));
    assert_says(
        &case.resize("20Gi"),
        &[],
        &["storageclass/standard", "persistentvolumes", "limitranges", "resourcequotas"],
    );
}

#[test]
fn consents_are_repeated_once_and_only_where_they_are_flags() {
    let consents = Consents {
        allow_large: true,
        allow_restart: true,
        ignored_managers: ["flux".into()].into(),
        snapshot_class: Some("fast".into()),
        ..Consents::default()
    };
    let commands = [
        Command::plugin("resize").arg("--allow-large"),
        Command::plugin("recover"),
        Command::plugin("rollback"),
        Command::plugin("resume"),
        Command::kubectl("patch"),
    ];
    let mut note = commands.into_iter().fold(Note::new(""), |note, command| note.suggest("", command));
    consents.repeat_in(&mut note);
    let lines: Vec<_> =
        note.suggestions.iter().map(|suggestion| suggestion.command.words.join(" ")).collect();
    let expected = [
        "volume resize --allow-large --allow-restart --snapshot=fast --ignore-manager=flux",
        "volume recover --allow-large --allow-restart --snapshot=fast --ignore-manager=flux",
        "volume rollback --snapshot=fast",
        "volume resume",
        "patch",
    ];
    assert_eq!(lines, expected);
}
