//! Checks that the StorageClass and the driver can expand each volume.

use serde_json::json;

use super::input::{CheckInput, ResizedClaim, grouped, names};
use super::lookups::Lookup;
use crate::diagnose::expandability::{self, Obstacle};
use crate::k8s::kind::Kind;
use crate::k8s::storage::Class;
use crate::plan::reason::Reason;
use crate::plan::{Plan, migration};
use crate::text::note::{Command, Note, listing};

pub(crate) fn check(plan: &mut Plan, input: &CheckInput) {
    for (obstacle, claims) in grouped(input.growing(), |claim| obstacle(input, claim)) {
        let cannot = |why: String| Note::new(format!("{} cannot grow: {why}", names(&claims)));
        let larger = |class: bool| {
            let command =
                migration::command_for(&input.goal.size_request.scope.targets(input.workload), input.goal);
            if class { command.arg("--class=CLASS") } else { command }
        };
        let note = match obstacle {
            Obstacle::NoResizer(what) => {
                let mut growing = input.growing();
                if let Some(cure) = growing
                    .find_map(|it| expandability::rebind_if_enlarged(it.volume, input.cluster, it.claim))
                {
                    plan.block(Reason::NoResizer, cure);
                    continue;
                }
                let why = format!(
                    "nothing in Kubernetes expands {what}, whatever the class allows. The size of a shared \
                     directory is usually not enforced, so make room on the disk or server behind it"
                );
                plan.block(
                    Reason::NoResizer,
                    cannot(why).suggest("Or, to copy the data to larger volumes", larger(false)),
                );
                continue;
            }
            Obstacle::ClassUnreadable(class) => {
                plan.not_checked.push(format!("storageclass/{class} (you may not read it)"));
                continue;
            }
            Obstacle::NoClass => cannot("Kubernetes expands no claim without a storage class".into())
                .suggest(
                    "To copy the data to larger volumes, put the name of a StorageClass in place of CLASS",
                    larger(true),
                ),
            Obstacle::ClassGone(class) => cannot(format!(
                "storageclass/{class} no longer exists. Create it again, with allowVolumeExpansion: true"
            )),
            Obstacle::ClassForbids(class) => cannot(format!("storageclass/{class} does not allow expansion"))
                .suggest(
                    "To allow expansion, if the driver can expand volumes",
                    patch(Kind::StorageClass, [&class], &json!({"allowVolumeExpansion": true}).to_string()),
                )
                .suggest("Or, to copy the data to larger volumes", larger(false)),
        };
        plan.block(Reason::NotExpandable, note);
    }
    if input.growing().any(|growing| growing.claim.bound && growing.volume.is_none()) {
        let what = "the volumes' types, their expand secrets and the room on their nodes";
        plan.not_checked.push(format!("{what} (their persistentvolumes cannot be read)"));
    }
    secrets(plan, input);
}

fn obstacle(input: &CheckInput, growing: &ResizedClaim) -> Option<Obstacle> {
    let read = |name: &String| input.ask(Lookup::Named(Kind::StorageClass, name.clone()));
    let class = growing.claim.class.as_ref().and_then(read).map(|found| found.first().map(Class::of));
    expandability::obstacle(growing.claim, growing.volume, growing.driver, class.as_ref().map(Option::as_ref))
}

/// Checks the expand secrets. A volume gets its secrets when it is provisioned, so the volume lacks
/// any secret that was added to its class later.
fn secrets(plan: &mut Plan, input: &CheckInput) {
    let lacking = |side| grouped(input.growing(), |growing| missing_secret(input, growing, side));
    for ((namespace, name), claims) in lacking("controller") {
        let volumes: Vec<_> = claims.iter().filter_map(|growing| growing.claim.volume.as_ref()).collect();
        let note = Note::new(format!(
            "The volume of {} lacks the expand secret {namespace}/{name} that its class now names, \
             so the driver would refuse",
            names(&claims)
        ));
        let reference = json!({"name": name, "namespace": namespace});
        let body = json!({"spec": {"csi": {"controllerExpandSecretRef": reference}}}).to_string();
        let note = if body.contains("${") {
            note
        } else {
            note.suggest("To add the secret", patch(Kind::PersistentVolume, volumes, &body))
        };
        plan.block(Reason::ExpandSecret, note);
    }
    // A node expand secret cannot be added to a volume, and most drivers need it only for encrypted volumes.
    for ((namespace, name), claims) in lacking("node") {
        let volumes = listing(claims.iter().filter_map(|g| Some(format!("pv/{}", g.claim.volume.as_ref()?))));
        plan.warn(format!(
            "The node expand secret {namespace}/{name} of the class is missing from {volumes}. \
             If the driver needs it, growing the filesystem fails"
        ));
    }
}

/// Returns the namespace and name of the class's expand secret, if the volume lacks that secret.
/// The placeholders of external-provisioner are filled in.
fn missing_secret(input: &CheckInput, growing: &ResizedClaim, side: &str) -> Option<(String, String)> {
    let volume = growing.volume.filter(|volume| volume.driver.is_some())?;
    if volume.has_expand_secret(side) {
        return None;
    }
    let class = input.class_of(growing.claim)?;
    let parameter = |part: &str| {
        let text = class.parameters.get(&format!("csi.storage.k8s.io/{side}-expand-secret-{part}"))?;
        let text = text
            .replace("${pv.name}", &volume.meta.name)
            .replace("${pvc.namespace}", input.namespace())
            .replace("${pvc.name}", growing.claim.name());
        let annotations = growing.claim.meta.annotations.iter();
        Some(
            annotations
                .fold(text, |text, (key, v)| text.replace(&format!("${{pvc.annotations['{key}']}}"), v)),
        )
    };
    parameter("namespace").zip(parameter("name"))
}

fn patch<'a>(kind: Kind, names: impl IntoIterator<Item = &'a String>, body: &str) -> Command {
    Command::kubectl("patch").arg(kind).args(names).args(["--type=merge", "-p", body]).in_namespace("")
}
