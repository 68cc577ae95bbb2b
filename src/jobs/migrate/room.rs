//! Judges whether the data fits its new volume.

use super::destination::Move;
use super::job::Migrate;
use super::request::MigrateWorkloads;
use crate::journal::goal::Goal;
use crate::journal::size_request::Sizes;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::size::{Size, roughly};
use crate::plan::Plan;
use crate::plan::job::Job;
use crate::plan::reason::Reason;
use crate::text::note::{Note, listing};

/// From this share on, `status` calls a volume low on space.
const LOW_FROM_PERCENT: u64 = 90;
/// A suggested size leaves the data this share of the volume.
const COMFORTABLE_PERCENT: u64 = 70;

impl MigrateWorkloads {
    /// Adds to each claim's row how full its volumes are. The rows are in the order of `moves`.
    pub(super) fn judge_room(&self, plan: &mut Plan, cluster: &ClusterState, goal: &Goal, moves: &[Move]) {
        let (mut unknown, mut too_small) = (Vec::new(), Vec::new());
        for (index, moved @ Move { claim, size, .. }) in moves.iter().enumerate() {
            let name = claim.name();
            if cluster.volume_of(claim).is_some_and(|volume| volume.is_block()) {
                if *size < claim.capacity {
                    let why = format!(
                        "pvc/{name} is a raw block volume of {}, which is copied whole",
                        claim.capacity
                    );
                    too_small.push((moved, why, claim.capacity));
                }
                continue;
            }
            // A directory on a shared filesystem reports the figures of that whole filesystem.
            let space = self.usage.usages.of(&cluster.namespace, name);
            let Some(space) = space.filter(|space| space.capacity_bytes <= claim.capacity.bytes() / 10 * 11)
            else {
                unknown.push(format!("pvc/{name}"));
                continue;
            };
            let used = Size::from_bytes(space.used_bytes);
            // The new filesystem is taken to lose the same share of its volume as the old one.
            let usable = u128::from(size.bytes()) * u128::from(space.capacity_bytes)
                / u128::from(claim.capacity.bytes().max(1));
            let percent = (u128::from(space.used_bytes) * 100).div_ceil(usable.max(1));
            plan.rows[index].note += &format!("; {} used, about {percent}% of the new volume", roughly(used));
            // The figure includes the filesystem's own tables, which a smaller filesystem has fewer of.
            let data = space.used_bytes.saturating_sub(space.capacity_bytes / 50 + (32 << 20));
            if data > size.bytes() {
                too_small.push((
                    moved,
                    format!("pvc/{name} holds {}, which does not fit into {size}", roughly(used)),
                    comfortable(used),
                ));
            } else if percent >= LOW_FROM_PERCENT.into() {
                plan.warn(format!(
                    "The new volume of pvc/{name} will be about {percent}% full, which is low on space. {} would leave room",
                    comfortable(used)
                ));
            }
        }
        if !unknown.is_empty() {
            let why = self.usage.not_read.as_deref().unwrap_or("no kubelet reports a figure for it alone");
            plan.not_checked.push(format!(
                "whether the data of {} fits, which the mover finds out first: {why}",
                listing(unknown)
            ));
        }
        let Some((moved, why, enough)) = too_small.into_iter().max_by_key(|(_, _, enough)| *enough) else {
            return;
        };
        let mut larger = Goal { allow_restart: true, ..goal.clone() };
        let template = cluster.set_of(moved.claim).and_then(|set| set.slot_of(moved.claim.name()));
        match (&mut larger.size_request.sizes, template) {
            (Sizes::ByTemplate(sizes), Some((template, _))) => {
                _ = sizes.insert(template.name.clone(), SizeSpec::Exactly(enough))
            }
            (sizes @ Sizes::Template, Some((template, _))) => {
                *sizes = Sizes::ByTemplate([(template.name.clone(), SizeSpec::Exactly(enough))].into())
            }
            (sizes, _) => *sizes = Sizes::One(SizeSpec::Exactly(enough)),
        }
        let command = Migrate.command(&larger, &plan.workload);
        plan.block(
            Reason::TooSmall,
            Note::new(why).suggest(format!("To use {enough}, which can hold the data"), command),
        );
    }
}

fn comfortable(used: Size) -> Size {
    let size = Size::from_bytes(used.bytes() / COMFORTABLE_PERCENT * 100);
    size.round_up(if size > Size::GI { Size::GI } else { Size::MI.times(64) })
}
