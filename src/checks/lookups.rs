//! Defines lookups, with which a check asks for facts that are not in the cluster state.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::journal::pause::{SyncKind, SyncResource};
use crate::k8s::kind::Kind;
use crate::text::note::Command;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lookup {
    /// Reads a cluster-scoped object by name.
    Named(Kind, String),
    /// Reads a pod by namespace and name.
    Pod(String, String),
    /// Lists every object of a kind in a namespace.
    Within(Kind, String),
    /// The pods of all namespaces that have not ended.
    AllPods,
    /// Lists the CSIStorageCapacity objects of a driver.
    Capacities(String),
    /// Lists the VolumeSnapshots in a namespace.
    Snapshots(String),
    SnapshotClasses,
    Resource(CustomResource),
    /// Sends a dry run of a patch. The result holds the refusal as a string, if there is one.
    Patch(CustomResource),
    /// Checks a permission with a SelfSubjectAccessReview.
    May(Access),
    /// Sends a dry run of the pod's eviction. The result holds the refusal as a string, if there is one.
    Eviction {
        namespace: String,
        pod: String,
        uid: String,
    },
}

/// The objects that each lookup returned. A value is `None` if the objects could not be read.
pub(crate) type LookupResults = BTreeMap<Lookup, Option<Vec<Value>>>;

/// A custom resource's type, in whichever version the cluster serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CustomKind {
    pub kind: &'static str,
    pub plural: &'static str,
    pub group: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CustomResource {
    pub custom: CustomKind,
    /// If the namespace is `None`, the name is searched for in every namespace.
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Access {
    pub namespace: String,
    pub verb: &'static str,
    pub kind: Kind,
    pub subresource: Option<&'static str>,
    /// If the name is `None`, the review covers every object of the kind.
    pub name: Option<String>,
}

impl CustomKind {
    pub(crate) const fn new(kind: &'static str, plural: &'static str, group: &'static str) -> Self {
        Self { kind, plural, group }
    }

    pub(crate) const fn of_sync(kind: SyncKind) -> Self {
        match kind {
            SyncKind::Application => Self::new("Application", "applications", "argoproj.io"),
            SyncKind::Kustomization => {
                Self::new("Kustomization", "kustomizations", "kustomize.toolkit.fluxcd.io")
            }
            SyncKind::HelmRelease => Self::new("HelmRelease", "helmreleases", "helm.toolkit.fluxcd.io"),
        }
    }

    pub(crate) fn named(self, namespace: &str, name: &str) -> CustomResource {
        CustomResource { custom: self, namespace: Some(namespace.to_owned()), name: name.to_owned() }
    }
}

impl CustomResource {
    /// Builds a `kubectl patch` command: a merge patch for a JSON object, and a JSON patch for an array.
    pub(crate) fn patch(&self, patch: &Value) -> Command {
        let CustomKind { plural, group, .. } = self.custom;
        let command = Command::kubectl("patch")
            .arg(format!("{plural}.{group}/{}", self.name))
            .arg(if patch.is_array() { "--type=json" } else { "--type=merge" })
            .args(["-p".to_owned(), patch.to_string()]);
        Command { namespace: self.namespace.clone(), ..command }
    }
}

impl From<&SyncResource> for CustomResource {
    fn from(sync: &SyncResource) -> Self {
        CustomKind::of_sync(sync.kind).named(&sync.namespace, &sync.name)
    }
}

impl fmt::Display for CustomResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.custom.kind.to_lowercase(), self.name)
    }
}

/// The lookup results for one round of the checks, and the lookups that have no result yet.
pub(crate) struct Lookups<'a> {
    known: &'a LookupResults,
    open: RefCell<BTreeSet<Lookup>>,
}

impl<'a> Lookups<'a> {
    pub(crate) fn of(known: &'a LookupResults) -> Self {
        Self { known, open: RefCell::default() }
    }

    /// Returns the lookup's objects, or `None` if they cannot be read. A lookup that has no result yet
    /// is recorded and also returns `None`, but the findings of that round are thrown away.
    pub(crate) fn ask(&self, lookup: Lookup) -> Option<&'a [Value]> {
        let answer = self.known.get(&lookup);
        if answer.is_none() {
            self.open.borrow_mut().insert(lookup);
        }
        answer?.as_deref()
    }

    /// Returns whether the lookup was tried and its objects could not be read.
    pub(crate) fn is_unreadable(&self, lookup: &Lookup) -> bool {
        self.known.get(lookup).is_some_and(Option::is_none)
    }

    pub(crate) fn missing(&self) -> BTreeSet<Lookup> {
        self.open.take()
    }
}
