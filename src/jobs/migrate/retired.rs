//! Finds what still names a StorageClass that `--from-class` retires.

use serde_json::Value;

use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::options::Filter;
use crate::k8s::body::Body;
use crate::k8s::claim::Claim;
use crate::k8s::kind::Kind;
use crate::k8s::parked::Parked;
use crate::k8s::set::Set;
use crate::k8s::storage::Volume;
use crate::text::note::{Command, Note, full_listing};

/// `api` is bound to the command's namespace, or to none.
pub(super) async fn report(api: Api, class: String) -> Result<Note, ApiError> {
    let (mut left, mut parked) = (Vec::new(), Vec::new());
    let place = |object: &Value| format!(" in {}", object.object_namespace().unwrap_or_default());
    let note_set = |raw: Value| {
        let (place, set) = (place(&raw), Set::of(raw));
        if set.templates.iter().any(|template| template.class.as_ref() == Some(&class)) {
            left.push(format!("a template of statefulset/{}{place}", set.name()));
        }
    };
    api.visit(Kind::StatefulSet, &Filter::default(), note_set).await?;
    let note_claim = |raw: Value| {
        let (place, claim) = (place(&raw), Claim::of(raw));
        if claim.class.as_ref() == Some(&class) {
            left.push(format!("pvc/{}{place}", claim.name()));
        }
    };
    api.visit(Kind::PersistentVolumeClaim, &Filter::default(), note_claim).await?;
    let note_volume = |raw: Value| {
        let volume = Volume::of(raw);
        let namespace = volume.claim_namespace().unwrap_or_default();
        let is_here = api.namespace().is_empty() || api.namespace() == namespace;
        if volume.class().as_ref() != Some(&class) || volume.bound || !is_here {
            return;
        }
        if Parked::on(&volume).is_some() {
            left.push(format!("the parked pv/{}", volume.meta.name));
            parked.push(volume.meta.name);
        } else {
            left.push(format!("pv/{}", volume.meta.name));
        }
    };
    api.visit(Kind::PersistentVolume, &Filter::default(), note_volume).await?;
    let scope = if api.namespace().is_empty() {
        "the cluster".into()
    } else {
        format!("namespace {}", api.namespace())
    };
    if left.is_empty() {
        return Ok(Note::new(format!("Nothing in {scope} names the class {class}")));
    }
    let note = Note::new(format!("In {scope}, these still name the class {class}: {}", full_listing(left)));
    if parked.is_empty() {
        return Ok(note);
    }
    Ok(note.suggest(
        "To delete the parked volumes for ever, once the applications work",
        Command::plugin("prune").args(parked),
    ))
}
