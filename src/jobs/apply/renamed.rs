//! Refuses a manifest that renames a claim template, because the pods would start again on empty volumes.

use serde_json::json;

use crate::k8s::cluster_state::ClusterState;
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::set::{RETENTION, Set};
use crate::k8s::set_edit::{Mount, mounts_named};
use crate::k8s::target::Target;
use crate::manifest::Manifest;
use crate::text::note::{Command, Note};

/// Returns the steps that keep the data, if a claim would be left behind. `again` is this command.
pub(super) fn refusal(
    cluster: &ClusterState,
    manifest: &Manifest,
    live: &Set,
    again: Command,
) -> Option<Note> {
    let (mut renames, mut templates) = (Vec::new(), None);
    for member in cluster.members(live) {
        let Some(new) = successor(manifest, live, &member.template.name) else { continue };
        let new_claim = live.claim_name(&new, member.ordinal);
        // Whoever has created the new claim has chosen its data.
        if member.claim.bound && !cluster.claims.contains_key(&new_claim) {
            renames.push([Target::claim(member.claim.name()), Target::claim(new_claim)]);
            templates = Some((&member.template.name, new));
        }
    }
    let ((old, new), set) = (templates?, Target::set(live.name()));
    let mut note = Note::new(format!(
        "The manifest ({}) renames the template {old:?} of {set} to {new:?}, so the pods would start on empty \
         volumes. Rename the claims first, which needs the pods stopped. If you do want empty volumes, create the \
         new claims yourself",
        manifest.origin
    ));
    if live.deletes_claims_when_scaled() {
        let patch = json!({"spec": {RETENTION: {"whenScaled": "Retain"}}});
        let retain = Command::kubectl("patch").arg(&set).args(["--type=merge", "-p"]).arg(patch);
        note = note.suggest("First, so that scaling down keeps the claims", retain);
    }
    let scale = |replicas: u64| Command::kubectl("scale").arg(&set).arg(format!("--replicas={replicas}"));
    let replicas = live.ordinals.end - live.ordinals.start;
    if replicas > 0 {
        note = note.suggest("To stop the pods", scale(0));
    }
    let pods = Vec::from_iter(cluster.pods_of(live).map(|(_, pod)| Target::new(Kind::Pod, pod.name())));
    if !pods.is_empty() {
        let wait = Command::kubectl("wait").args(["--for=delete", "--timeout=10m"]).args(pods);
        note = note.suggest("To wait until they are gone", wait);
    }
    for claims in renames {
        note = note.suggest("To give a volume its new name", Command::plugin("rename").args(claims));
    }
    note = note.suggest("Then, to change the template", again);
    if replicas > 0 {
        note = note.suggest("To start the pods again", scale(replicas));
    }
    Some(note)
}

/// Returns the added template that is mounted where the removed template `old` was.
fn successor(manifest: &Manifest, live: &Set, old: &str) -> Option<String> {
    let templates = manifest.spec.items("/volumeClaimTemplates").iter();
    let names: Vec<String> = templates.filter_map(|template| template.text("/metadata/name")).collect();
    if names.iter().any(|name| name == old) {
        return None;
    }
    let added = names.into_iter().filter(|name| live.template(name).is_none()).collect();
    let old_mounts = mounts_named(live.raw.at("/spec/template"), &[old.to_owned()].into());
    // A chart that renames a template often renames its container too.
    let path = |mount: &Mount| mount.entry.text("/mountPath").or_else(|| mount.entry.text("/devicePath"));
    let is_in_its_place =
        |new: &Mount| path(new).is_some() && old_mounts.iter().any(|old| path(old) == path(new));
    mounts_named(manifest.spec.at("/template"), &added).into_iter().find(is_in_its_place)?.entry.text("/name")
}
