//! Finds disks that are full or nearly full, from the kubelets' figures or from the pods that crash on them.

use super::growth::Growth;
use super::input::StatusInput;
use super::report::{ClaimHealth, Concern, Finding, Rows, StatusRow};
use crate::diagnose::expansion::state::ExpansionState;
use crate::diagnose::restart::back_off_advice;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::grpc::mentions;
use crate::k8s::kind::Kind;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::size::{Size, roughly};
use crate::k8s::storage::without_resizer;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note};
use crate::usage::space::Space;

const LOW_FROM_PERCENT: u64 = 90;
/// The C library's words for ENOSPC and EDQUOT, and those of common databases.
const NO_SPACE: &[&str] = &[
    "no space left on device",
    "ENOSPC",
    "disk quota exceeded",
    "disk is full",
    "disk full",
    "not enough free disk space",
];

/// Also fills in each row's usage.
pub(crate) fn examine(input: &StatusInput, cluster: &ClusterState, rows: &mut Rows) -> Vec<Finding> {
    let mut findings = Vec::new();
    for row in rows.values_mut() {
        row.usage = input.usage.get(&(row.namespace.clone(), row.name.clone())).copied();
        let Some(claim) =
            cluster.claims.get(&row.name).filter(|claim| claim.bound && !claim.meta.terminating)
        else {
            continue;
        };
        let found = row
            .usage
            .and_then(|space| measured(input, cluster, row, claim, space))
            .or_else(|| crashing(input, cluster, row, claim));
        let Some((concern, note)) = found else { continue };
        match concern {
            Concern::DiskFull | Concern::OutOfInodes if row.expansion == ExpansionState::Complete => {
                row.state = ClaimHealth::Full
            }
            Concern::FilesystemTooSmall => row.state = ClaimHealth::Undersized,
            Concern::LowSpace if matches!(row.state, ClaimHealth::Ok | ClaimHealth::Oversized) => {
                row.state = ClaimHealth::LowSpace
            }
            _ => {}
        }
        findings.push(Finding::about_claim(concern, row, note));
    }
    findings
}

fn measured(
    input: &StatusInput,
    cluster: &ClusterState,
    row: &StatusRow,
    claim: &Claim,
    space: Space,
) -> Option<(Concern, Note)> {
    let volume = input.cluster_wide.volume_of(claim);
    let name = Target::claim(&row.name);
    // A kubelet's figures can be two minutes old, and then describe the disk before its last expansion.
    let is_older = match space.is_scraped {
        true => space.is_older_than_growth(claim),
        false => {
            space.is_of_earlier_claim(claim)
                || space.measured_at.zip(claim.grown_at).is_some_and(|(measured, grown)| measured <= grown)
        }
    };
    if is_older {
        return None;
    }
    // The size of a hand-made NFS or local volume, or of a shared directory, is only what someone has typed.
    let is_size_real = (volume.is_some() || claim.provisioner().is_some())
        && without_resizer(volume, claim.provisioner()).is_none();
    let (concern, message) = match () {
        () if row.expansion == ExpansionState::Complete
            && is_size_real
            && space.is_far_smaller_than(claim) =>
        {
            (
                Concern::FilesystemTooSmall,
                format!(
                    "{name} shows {}, but its filesystem has only {}. Kubernetes grows a filesystem only as \
                 part of an expansion",
                    claim.capacity,
                    roughly(Size::from_bytes(space.capacity_bytes))
                ),
            )
        }
        () if space.is_full => (Concern::DiskFull, format!("{name} is full")),
        () if space.is_out_of_inodes => (
            Concern::OutOfInodes,
            format!(
                "{name} has no inodes left, so no file can be created, although only {}% of its bytes are \
                 used. A larger filesystem has more inodes",
                space.percent
            ),
        ),
        () if space.percent >= LOW_FROM_PERCENT => {
            (Concern::LowSpace, format!("{name} is {}% full", space.percent))
        }
        () => (
            Concern::LowSpace,
            format!(
                "{name} has used {}% of its inodes",
                space.inodes_percent.filter(|used| *used >= LOW_FROM_PERCENT)?
            ),
        ),
    };
    let step = if concern == Concern::FilesystemTooSmall {
        SizeSpec::More(Size::from_bytes(1))
    } else {
        SizeSpec::MorePercent(50)
    };
    Some((concern, Growth { input, cluster, row, claim, step }.suggest(message)))
}

/// The kubelet's summary leaves out a pod whose containers are not running, so a full disk can hide its own
/// usage.
fn crashing(
    input: &StatusInput,
    cluster: &ClusterState,
    row: &StatusRow,
    claim: &Claim,
) -> Option<(Concern, Note)> {
    let (pod, crash) = cluster
        .users(&row.name)
        .filter(|pod| pod.grows(&row.name))
        .find_map(|pod| Some((pod, pod.crash.as_ref()?)))?;
    let log = input.logs.get(&pod.meta.uid);
    let mut lines = crash.message.iter().chain(log.into_iter().flatten()).flat_map(|text| text.lines().rev());
    let evidence = lines.find(|line| mentions(line, NO_SPACE));
    if evidence.and_then(|line| crash.claim_named_in(line)).is_some_and(|other| other != row.name) {
        return None;
    }
    let (name, pod_name) = (Target::claim(&row.name), Target::new(Kind::Pod, pod.name()));
    let logs = Command::kubectl("logs")
        .arg(&pod_name)
        .arg(format!("--container={}", crash.container))
        .args(crash.is_backing_off.then_some("--previous"));
    let has_grown_since = claim.allocated.is_some()
        && claim.requested_at >= crash.at
        && row.expansion == ExpansionState::Complete;
    let message = match (evidence, log) {
        (None, None) => return None,
        _ if has_grown_since => return Some((Concern::PodCrashing, back_off_advice(cluster, pod))),
        (Some(line), _) => format!(
            "{name} seems to be full, because {pod_name} keeps crashing with: {}",
            line.trim().chars().take(200).collect::<String>()
        ),
        (None, Some(None)) if row.usage.is_none() => format!(
            "{pod_name} keeps crashing, and its log cannot be read. A full disk is a likely cause, and the \
             pod writes to {name}"
        ),
        (None, Some(_)) => {
            let note = Note::new(format!(
                "{pod_name} keeps crashing. Nothing shows that {name} is full, but some programs fail \
                 without saying so"
            ));
            return Some((Concern::PodCrashing, note.suggest("To read its log", logs)));
        }
    };
    let growth = Growth { input, cluster, row, claim, step: SizeSpec::MorePercent(50) };
    Some((Concern::DiskFull, growth.suggest(message)))
}
