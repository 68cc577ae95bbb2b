//! Decides whether a figure of used space is newer than its claim's last resize.

use super::rule::GrowthRule;
use crate::k8s::claim::Claim;
use crate::k8s::size::Size;
use crate::usage::space::Space;
use crate::usage::space_history::{FilesystemSize, History, UsedBytes};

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
        _ if claim.grown_at.is_none() && is_of_this_claim(space, claim, history) => true,
        // After two growths in a row, a new size may come from the first one.
        FilesystemSize::New | FilesystemSize::FromSameSecond if is_soon => {
            space.fits(claim) && is_within_step && is_full_at_claims_size
        }
        _ if is_soon => false,
        _ if history.used == UsedBytes::Remeasured => true,
        // The used bytes of a volume that is completely full never change, so its size must decide.
        _ if !space.fits(claim) => false,
        FilesystemSize::New | FilesystemSize::Unknown => true,
        FilesystemSize::FromSameSecond => is_within_step,
        FilesystemSize::Same => {
            (space.is_full || space.is_out_of_inodes)
                && has_claims_size(space, claim)
                && may_have_kept_size(claim)
        }
    }
}

/// Whether nothing suggests that the figure of a claim that never grew is that of an earlier claim.
fn is_of_this_claim(space: &Space, claim: &Claim, history: History) -> bool {
    let is_size_old = history.size == FilesystemSize::Same;
    match claim.prebound_at {
        // A copy or a rebind may have followed a growth of which no sample is left.
        Some(_) => !is_size_old && space.fits(claim),
        None => !is_size_old || (has_claims_size(space, claim) && history.used != UsedBytes::BeforeResize),
    }
}

fn has_claims_size(space: &Space, claim: &Claim) -> bool {
    space.fits(claim) && space.capacity_bytes <= claim.capacity.bytes()
}

/// A rebind keeps the size. So does a new attributes class, although it can move both times of the last growth.
fn may_have_kept_size(claim: &Claim) -> bool {
    claim.grown_at.is_none() || claim.class_requested_at.is_some_and(|at| Some(at) >= claim.requested_at)
}
