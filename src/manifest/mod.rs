//! Reads the StatefulSets and claims in the manifests that `resize` and `apply` are given.

mod compare;
mod documents;
mod footprint;
pub(crate) mod input;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::documents::Document;
use self::footprint::Footprint;
use self::input::Origin;
use crate::k8s::body::Body;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;
use crate::plan::UsageError;
use crate::text::name::is_valid_name;
use crate::text::note::{counted, listing};

/// The most memory for one StatefulSet or claim, of which planning makes several copies, and for all of them.
/// The API server accepts no request above 3 MiB.
const MOST_MEMORY_EACH: usize = 32 << 20;
const MOST_MEMORY_IN_ALL: usize = 256 << 20;

/// A StatefulSet or a claim as it is about to be deployed.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub origin: Origin,
    pub target: Target,
    pub namespace: Option<String>,
    pub spec: Value,
}

/// Each path is a file, a directory or `-`.
pub(crate) fn read(paths: &[PathBuf], kustomization: Option<&Path>) -> Result<Manifests, UsageError> {
    let input = listing(paths.iter().map(PathBuf::as_path).chain(kustomization).map(input::label));
    let mut manifests = Manifests { input, ..Manifests::default() };
    for (file, text) in
        input::read(paths)?.into_iter().chain(kustomization.map(input::kustomize).transpose()?)
    {
        manifests.take_file(&file, &text)?;
    }
    Ok(manifests)
}

#[derive(Default)]
pub(crate) struct Manifests {
    /// Where they were read from, for messages.
    input: String,
    volumes: Vec<Manifest>,
    /// The bytes that `volumes` take.
    memory: usize,
    others: usize,
}

impl Manifests {
    fn take_file(&mut self, file: &str, text: &str) -> Result<(), UsageError> {
        documents::each(file, text, |Document { origin, content }| self.take(&origin, content, None))
    }

    /// `implied` is the kind of a list's items, which they need not repeat.
    fn take(&mut self, origin: &Origin, mut object: Value, implied: Option<&str>) -> Result<(), UsageError> {
        match object {
            Value::Null => return Ok(()),
            Value::Array(items) => {
                return items.into_iter().try_for_each(|item| self.take(origin, item, implied));
            }
            Value::Object(_) => {}
            _ => return Err(origin.error("this is plain text, not a Kubernetes object")),
        }
        let kind = object.text("/kind").or(implied.map(str::to_owned)).unwrap_or_default();
        if let Some(of) = kind.strip_suffix("List")
            && object["items"].is_array()
        {
            return self.take(origin, object["items"].take(), Some(of));
        }
        // Other projects also have a kind named StatefulSet.
        let is_apps = object.text("/apiVersion").is_none_or(|version| version.starts_with("apps/"));
        if kind == "StatefulSet" && is_apps {
            self.keep(origin, Kind::StatefulSet, object)?;
        } else if kind == "PersistentVolumeClaim"
            && object.text("/apiVersion").is_none_or(|version| version == "v1")
        {
            self.keep(origin, Kind::PersistentVolumeClaim, object)?;
        } else if kind == "Kustomization"
            && object
                .text("/apiVersion")
                .is_none_or(|version| version.starts_with("kustomize.config.k8s.io/"))
        {
            return Err(origin.error("this is a kustomization, not a manifest. Give its directory with -k"));
        } else if is_apps && !object.claim_templates().is_null() {
            return Err(origin.error(format!(
                "it has volumeClaimTemplates, but its kind is {kind:?}, not \"StatefulSet\""
            )));
        } else {
            self.others += 1;
        }
        Ok(())
    }

    fn keep(&mut self, origin: &Origin, kind: Kind, object: Value) -> Result<(), UsageError> {
        let memory = size_of::<Manifest>() + Footprint::of(object.spec());
        self.memory += memory;
        if memory > MOST_MEMORY_EACH {
            return Err(
                origin.error(format!("the {} is larger than an API server would accept", kind.name()))
            );
        } else if self.memory > MOST_MEMORY_IN_ALL {
            return Err(origin.error("there are too many StatefulSets and claims. Give them in several runs"));
        }
        self.volumes.push(Manifest::of(origin, kind, object)?);
        Ok(())
    }

    /// Returns the StatefulSets and claims. No object at all is an error, so a pipeline whose first command
    /// failed cannot pass.
    pub(crate) fn all(self) -> Result<Vec<Manifest>, UsageError> {
        match self.volumes.len() + self.others {
            0 => Err(UsageError(format!("{} is empty: there is no manifest in it", self.input))),
            _ => Ok(self.volumes),
        }
    }

    /// Returns at least one StatefulSet or claim.
    pub(crate) fn with_volumes(self) -> Result<Vec<Manifest>, UsageError> {
        if self.volumes.is_empty() && self.others > 0 {
            return Err(UsageError(format!(
                "there is no StatefulSet or claim in {}, only {}",
                self.input,
                counted(self.others, "other document")
            )));
        }
        self.all()
    }
}

impl Manifest {
    fn of(origin: &Origin, kind: Kind, object: Value) -> Result<Self, UsageError> {
        let name = |field: &str| match &object.metadata()[field] {
            Value::Null => Ok(None),
            Value::String(text) if text.is_empty() => Ok(None),
            Value::String(text) if is_valid_name(text) => Ok(Some(text.clone())),
            Value::String(text) => Err(origin.error(format!("{text:?} is not a valid {field}"))),
            other => {
                Err(origin.error(format!("the {field} is read as {other}, not as text; put it in quotes")))
            }
        };
        let (namespace, name) = (name("namespace")?, name("name")?);
        let target = Target::new(
            kind,
            name.ok_or_else(|| origin.error(format!("the {} has no metadata.name", kind.name())))?,
        );
        if !object.spec().is_object() {
            return Err(origin.error(format!("{target} has no spec")));
        }
        let manifest = Self { origin: origin.clone(), target, namespace, spec: object.spec().clone() };
        if kind == Kind::StatefulSet {
            manifest.sizes(None)?;
        } else {
            manifest.claim_size(None)?;
        }
        Ok(manifest)
    }
}

#[cfg(test)]
mod tests;
