//! Finds storage that costs money and serves no pod. It is only listed, because nothing here shows that its data
//! is no longer wanted.

use super::input::NamespaceInput;
use super::report::{ClaimHealth, Rows, StatusRow, Waste, WasteReason};
use crate::k8s::kind::Kind;
use crate::k8s::parked::Parked;
use crate::k8s::size::Size;
use crate::k8s::storage::Volume;

const MOSTLY_EMPTY_PERCENT: u64 = 20;
/// Less than this is not worth a copy.
const LEAST_WASTE: Size = Size::gi(5);

pub(super) fn of_claims(part: &NamespaceInput, rows: &Rows) -> Vec<Waste> {
    let mut found = Vec::new();
    for row in rows.values() {
        let Some(capacity) = row.capacity else { continue };
        let (reason, size) = match (row.state, free_space(row, capacity)) {
            (ClaimHealth::Unused, _) if row.stateful_set.is_some() => (WasteReason::ScaledDown, capacity),
            (ClaimHealth::Unused, _) => (WasteReason::NoPod, capacity),
            (_, Some(free)) => (WasteReason::MostlyEmpty, free),
            (_, None) => continue,
        };
        found.push(Waste {
            reason,
            namespace: row.namespace.clone(),
            kind: Kind::PersistentVolumeClaim,
            name: row.name.clone(),
            claim: row.name.clone(),
            class: row.class.clone(),
            size,
            since: part.inventory.cluster.claims.get(&row.name).and_then(|claim| claim.meta.created),
        });
    }
    found
}

/// Returns the free space of a claim that is far larger than its data.
fn free_space(row: &StatusRow, capacity: Size) -> Option<Size> {
    let space = row.usage?;
    // The figure of a share is that of the whole server.
    let is_own_disk = space.capacity_bytes <= capacity.times(2).bytes();
    let free = Size::from_bytes(capacity.bytes().saturating_sub(space.used_bytes));
    (is_own_disk && space.fullest_percent() <= MOSTLY_EMPTY_PERCENT && free >= LEAST_WASTE).then_some(free)
}

/// Describes a volume that was parked or released from this namespace, if the user has asked about its claim.
pub(super) fn of_volume(
    part: &NamespaceInput,
    rows: &Rows,
    volume: &Volume,
    mark: Option<&Parked>,
) -> Option<Waste> {
    let (reason, claim, since) = match mark {
        Some(mark) => (WasteReason::Parked, mark.claim.clone(), Some(mark.parked_at)),
        None => (WasteReason::Released, volume.claim_name()?, volume.phase_changed_at()),
    };
    if part.chosen.is_some() && !rows.contains_key(&claim) {
        return None;
    }
    Some(Waste {
        reason,
        namespace: part.inventory.cluster.namespace.clone(),
        kind: Kind::PersistentVolume,
        name: volume.meta.name.clone(),
        claim,
        class: volume.class(),
        size: volume.size,
        since,
    })
}
