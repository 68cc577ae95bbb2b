//! Defines the results of a step that only the journal can keep.

use std::collections::BTreeMap;

use crate::journal::copy::Copying;
use crate::journal::pod_stop::PodStop;
use crate::journal::progress::{EvidenceReading, LastPass, NodeSelection, Progress};
use crate::journal::swap::Swap;
use crate::k8s::claim::RESIZER;
use crate::k8s::marks;
use crate::plan::next::Halt;
use crate::plan::step::{Edit, Step};

pub(crate) enum StepResult {
    Nothing,
    CannotWake(String),
    CannotUnwake(String),
    CannotWakeResizer(String),
    SwapBegun(Box<Swap>),
    PodStopBegun(Box<PodStop>),
    CopyBegun(Box<PodStop>, Copying),
    /// A node was selected for the claim with this UID.
    Selected(String, NodeSelection),
    EvidenceRead(BTreeMap<String, EvidenceReading>),
    LastPassKnown(LastPass),
    SetDeleted,
    OwnerRestored {
        to: String,
        left_out: Vec<String>,
    },
    /// A dry run or check forbids going on.
    Blocked(Halt),
}

impl StepResult {
    /// Returns the result of a step that was refused or undone, if the step only saves time.
    pub(crate) fn of_failed_wake(step: &Step, why: String) -> Option<Self> {
        match step {
            Step::Wake { .. } => Some(Self::CannotWake(why)),
            Step::Unwake { .. } => Some(Self::CannotUnwake(why)),
            Step::Edit { edit: Edit::WakeResizer | Edit::UnwakeResizer, .. } => {
                Some(Self::CannotWakeResizer(why))
            }
            _ => None,
        }
    }

    pub(crate) fn is_failed_wake(&self) -> bool {
        matches!(self, Self::CannotWake(_) | Self::CannotUnwake(_) | Self::CannotWakeResizer(_))
    }

    pub(crate) fn record_in(self, progress: &mut Progress) {
        match self {
            Self::Nothing | Self::Blocked(_) => {}
            Self::CannotWake(_) if progress.cannot_wake => {}
            Self::CannotWake(why) => {
                progress.cannot_wake = true;
                progress.remarks.push(format!(
                    "The pods could not be annotated, so each filesystem grows only at its kubelet's \
                     next sync, which is slower: {why}"
                ));
            }
            Self::CannotUnwake(_) if progress.unstored.cannot_unwake => {}
            Self::CannotUnwake(why) => {
                progress.unstored.cannot_unwake = true;
                progress.remarks.push(format!("Pods keep the harmless annotation {}: {why}", marks::WAKE));
            }
            Self::CannotWakeResizer(_) if progress.unstored.cannot_wake_resizer => {}
            Self::CannotWakeResizer(why) => {
                progress.unstored.cannot_wake_resizer = true;
                progress.remarks.push(format!(
                    "The claims' annotation {RESIZER} could not be changed, so a pod may have been down for \
                     longer: {why}"
                ));
            }
            Self::SwapBegun(swap) => {
                // If an earlier process began the swap, its record is kept, because that record
                // has the original values.
                progress.swap.get_or_insert(*swap);
                progress.unstored.is_swap_checked = true;
            }
            Self::PodStopBegun(pod_stop) => {
                progress.pod_stop = Some(*pod_stop);
                progress.unstored.is_pod_stop_checked = true;
            }
            Self::CopyBegun(pod_stop, copying) => {
                (progress.pod_stop, progress.copying) = (Some(*pod_stop), Some(copying))
            }
            Self::Selected(uid, selection) => progress.selections.extend([(uid, selection)]),
            Self::EvidenceRead(readings) => progress.unstored.readings = readings,
            Self::LastPassKnown(known) => progress.unstored.last_pass = known,
            Self::SetDeleted => progress.amend_swap(|swap| swap.deleted = true),
            Self::OwnerRestored { to, left_out } => {
                progress.amend_swap(|swap| swap.handed_to = Some(to));
                progress.remarks.extend(left_out);
            }
        }
    }
}
