//! Finds disks that are full or nearly full, from the kubelets' figures or from the pods that crash on them.

use super::growth::Growth;
use super::input::StatusInput;
use super::report::{ClaimHealth, Concern, Finding, Rows, StatusRow};
use crate::diagnose::expansion::state::ExpansionState;
use crate::diagnose::full_disk::{self, CrashCause, CrashDiagnosis};
use crate::diagnose::restart::back_off_advice;
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::size::{Size, roughly};
use crate::k8s::storage::without_resizer;
use crate::k8s::target::Target;
use crate::text::note::{Command, Note};
use crate::usage::space::{Space, Trust};

const LOW_FROM_PERCENT: u64 = 90;

/// Also fills in each row's usage.
pub(crate) fn examine(input: &StatusInput, cluster: &ClusterState, rows: &mut Rows) -> Vec<Finding> {
    let mut findings = Vec::new();
    for row in rows.values_mut() {
        let Some(claim) = cluster.claims.get(&row.name) else { continue };
        // A figure can be minutes old, and then describes the disk before its last expansion.
        row.usage =
            input.usage.of(&row.namespace, &row.name).filter(|space| space.trust(claim) != Trust::MayBeOld);
        if !claim.bound || claim.meta.terminating {
            continue;
        }
        let by_figure = row.usage.and_then(|space| measured(input, cluster, row, claim, space));
        let candidates = by_figure.into_iter().chain(crashing(input, cluster, row, claim));
        let found = candidates.min_by_key(|(concern, _)| (*concern != Concern::FilesystemTooSmall, *concern));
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
    // The size of a hand-made NFS or local volume, or of a shared directory, is only what someone has typed.
    let is_size_real = (volume.is_some() || claim.provisioner().is_some())
        && without_resizer(volume, claim.provisioner()).is_none();
    if row.expansion == ExpansionState::Complete && is_size_real && space.is_far_smaller_than(claim) {
        let message = format!(
            "{name} shows {}, but its filesystem has only {}. Kubernetes grows a filesystem only as part of an \
             expansion",
            claim.capacity,
            roughly(Size::from_bytes(space.capacity_bytes))
        );
        let step = SizeSpec::More(Size::from_bytes(1));
        return Some((
            Concern::FilesystemTooSmall,
            Growth { input, cluster, row, claim, step }.suggest(message),
        ));
    }
    let (concern, message) = if space.is_full {
        (Concern::DiskFull, format!("{name} is full"))
    } else if space.is_out_of_inodes {
        let message = format!(
            "{name} has no inodes left, so no file can be created, although only {}% of its bytes are used. A \
             larger filesystem has more inodes",
            space.percent
        );
        (Concern::OutOfInodes, message)
    } else if space.percent >= LOW_FROM_PERCENT {
        (Concern::LowSpace, format!("{name} is {}% full", space.percent))
    } else {
        let used = space.inodes_percent.filter(|used| *used >= LOW_FROM_PERCENT)?;
        (Concern::LowSpace, format!("{name} has used {used}% of its inodes"))
    };
    Some((concern, Growth { input, cluster, row, claim, step: SizeSpec::MorePercent(50) }.suggest(message)))
}

fn crashing(
    input: &StatusInput,
    cluster: &ClusterState,
    row: &StatusRow,
    claim: &Claim,
) -> Option<(Concern, Note)> {
    let CrashDiagnosis { pod, crash, cause } = full_disk::diagnose(cluster, claim, &input.usage)?;
    match cause {
        CrashCause::Full(message) | CrashCause::Unknown(message) => {
            let growth = Growth { input, cluster, row, claim, step: SizeSpec::MorePercent(50) };
            Some((Concern::DiskFull, growth.suggest(message)))
        }
        CrashCause::BeforeGrowth => Some((Concern::PodCrashing, back_off_advice(cluster, pod))),
        CrashCause::Other => {
            let pod = pod.target();
            let note = Note::new(format!(
                "{pod} has crashed. Nothing shows that pvc/{} is full, but some programs fail without saying so",
                row.name
            ));
            let logs = Command::kubectl("logs").arg(pod).arg(format!("--container={}", crash.container));
            let logs = logs.args(crash.is_in_previous_log().then_some("--previous"));
            Some((Concern::PodCrashing, note.suggest("To read its log", logs)))
        }
    }
}
