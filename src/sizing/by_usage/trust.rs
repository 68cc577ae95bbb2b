//! Decides whether a figure of used space is newer than its claim's last resize.

use super::GrowthRule;
use crate::k8s::claim::Claim;
use crate::k8s::size::Size;
use crate::k8s::space::Space;
use crate::k8s::space_history::{FilesystemSize, History};

/// Whether a figure describes the volume as it is now. The most trusted figure of a set decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trust {
    /// It may be from before the last resize, and a newer one should follow soon.
    MayBeOld,
    /// A newer figure is overdue, or the filesystem has not grown with the claim.
    LacksGrowth,
    Current,
}

impl Trust {
    pub(super) fn of(rule: &GrowthRule, space: &Space, claim: &Claim) -> Self {
        let is_new = match (space.resize_to_check(claim), space.history) {
            _ if space.is_older_than_growth(claim) => return Self::MayBeOld,
            (None, _) => true,
            (Some(resize), Some(history)) if history.resize == resize => is_new(rule, space, claim, history),
            // The history was not read, or the claim has grown again since then.
            (Some(_), _) => return Self::MayBeOld,
        };
        let has_grown = claim.grown_at.is_some() || claim.allocated.is_some();
        match is_new {
            false if space.is_soon_after_resize(claim) => Self::MayBeOld,
            false => Self::LacksGrowth,
            true if has_grown && space.is_far_smaller_than(claim) => Self::LacksGrowth,
            true => Self::Current,
        }
    }
}

fn is_new(rule: &GrowthRule, space: &Space, claim: &Claim, history: History) -> bool {
    let filesystem = Size::from_bytes(space.capacity_bytes);
    let is_within_step = rule.by.resolve(filesystem) > claim.capacity;
    let share = |percent: u64, of: Size| u128::from(percent) * u128::from(of.bytes());
    let is_full_at_claims_size = share(space.fullest_percent(), filesystem) >= share(rule.at, claim.capacity);
    let is_soon = space.is_soon_after_resize(claim);
    match history.size {
        FilesystemSize::New | FilesystemSize::Unknown if claim.grown_at.is_none() => true,
        // After two growths in a row, a new size may come from the first one.
        FilesystemSize::New | FilesystemSize::FromSameSecond if is_soon => {
            is_within_step && is_full_at_claims_size
        }
        _ if is_soon => false,
        _ if history.is_remeasured => true,
        // The used bytes of a volume that is completely full never change, so its size must decide.
        FilesystemSize::New | FilesystemSize::Unknown => space.fits(claim),
        FilesystemSize::FromSameSecond => space.fits(claim) && is_within_step,
        FilesystemSize::Same => false,
    }
}
