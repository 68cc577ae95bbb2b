//! The stored form of a journal: one ConfigMap in the workload's namespace.

use serde::Deserialize;
use serde_json::{Value, json};

use super::progress::Release;
use super::{FORMAT_VERSION, Journal, upgrade};
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::{Meta, ObjectVersion};
use crate::k8s::target::{Target, Workload};
use crate::text::name::{LONGEST_NAME, shortened};
use crate::text::note::{Command, Note};

const PREFIX: &str = "kubectl-volume-";
const KEY: &str = "journal.json";

#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub observed: ObjectVersion,
    /// The journal, with only its format checked. `checks::stored` checks the journal against its job.
    pub journal: Result<Journal, Unreadable>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it has format version {0}, from a newer release of kubectl volume")]
    Newer(u64),
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("it describes another workload, or steps that its operation does not need")]
    Misplaced,
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl Record {
    pub(crate) fn of(config_map: &Value) -> Self {
        Self { observed: Meta::of(config_map).object_version(), journal: read(config_map) }
    }

    /// Returns the journal's target. If the content cannot be read, the ConfigMap's name gives the target.
    pub(crate) fn target(&self) -> Target {
        let by_name = || {
            let name = self.observed.name.strip_prefix(PREFIX).unwrap_or(&self.observed.name);
            let of_kind = |kind| Some(Target::new(kind, name.strip_prefix(&format!("{kind}-"))?));
            let kinds = [Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::Pod];
            kinds.into_iter().find_map(of_kind).unwrap_or_else(|| Target::set(name))
        };
        self.journal.as_ref().map_or_else(|_| by_name(), |journal| journal.workload.target.clone())
    }

    pub(crate) fn is_written_by(config_map: &Value, writer: &str) -> bool {
        let content = config_map.data()[KEY].as_str().map(serde_json::from_str::<Value>);
        content.is_some_and(|content| content.is_ok_and(|content| content["writer"] == writer))
    }

    pub(crate) fn config_map(journal: &Journal) -> Value {
        json!({
            "metadata": {"name": record_name(&journal.workload.target), "labels": {marks::JOURNAL: "true"}},
            "data": {KEY: format!("{:#}", json!(journal))},
        })
    }
}

fn read(config_map: &Value) -> Result<Journal, Unreadable> {
    let text = config_map.data()[KEY].as_str().ok_or_else(|| Unreadable::Damaged(format!("no {KEY}")))?;
    let mut content: Value = serde_json::from_str(text)?;
    if let Some(version) = content.count("/formatVersion").filter(|version| *version > FORMAT_VERSION) {
        return Err(Unreadable::Newer(version));
    }
    upgrade::to_present_format(&mut content);
    let journal = Journal::deserialize(&content)?;
    let Journal { workload, progress, .. } = &journal;
    let is_named = |object: &Value, name: &str| {
        object.object_name().as_deref() == Some(name)
            && object.object_namespace().as_ref() == Some(&workload.namespace)
    };
    let mut saved_sets = progress.swap.iter().filter_map(|swap| swap.saved_set.as_ref());
    let mut rebinds = progress.pod_stop.iter().flat_map(|pod_stop| &pod_stop.rebinds);
    let is_its_own = |release: &Release| {
        release.mark.namespace == workload.namespace
            && release.mark.operation == journal.id
            && release.saved.iter().all(|saved| is_named(saved, &release.mark.claim))
    };
    let in_place = is_named(config_map, &record_name(&workload.target))
        && progress.releasing.iter().all(is_its_own)
        && rebinds.all(|rebind| rebind.saved.iter().all(|saved| is_named(saved, &rebind.claim)))
        && saved_sets.all(|saved_set| workload.set_name().is_some_and(|name| is_named(&saved_set.set, name)));
    in_place.then_some(journal).ok_or(Unreadable::Misplaced)
}

/// Returns the name of a workload's journal ConfigMap, which is also the name of its Lease.
pub(crate) fn record_name(target: &Target) -> String {
    shortened(format!("{PREFIX}{}-{}", target.kind, target.name), LONGEST_NAME)
}

pub(crate) fn unusable(workload: &Workload, why: &str) -> Note {
    let name = format!("configmap/{}", record_name(&workload.target));
    Note::new(format!("The journal {name} cannot be used: {why}"))
        .suggest("To read it", Command::kubectl("get").arg(&name).arg("--output=yaml"))
        .suggest(
            "To discard the journal, once you have checked that the workload and its claims exist",
            Command::kubectl("delete").arg(&name),
        )
}
