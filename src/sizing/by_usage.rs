//! Decides how far claims grow for being full, for `resize --if-used` and for watch mode.

use std::collections::BTreeSet;

use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::expansion::diagnose;
use crate::k8s::size::Size;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::space::{Space, Usages};
use crate::k8s::target::Target;
use crate::text::note::{Command, Note};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GrowthRule {
    /// The percentage of the bytes or of the inodes at which a volume counts as full.
    pub at: u64,
    pub by: SizeSpec,
    pub max: Option<Size>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum UsageVerdict {
    /// No claim is known to be full, or an expansion is not over.
    NotNeeded,
    /// The text says which claim is how full.
    To(Size, String),
    AtMax(String),
    /// A claim is full, and growing would not help until a person has acted.
    Stuck(Note),
}

impl GrowthRule {
    /// Judges claims that keep one size together. `floor` is the size of their template.
    ///
    /// Nothing grows while one of them is expanding, which includes waiting out a provider's cooldown.
    pub(crate) fn judge(
        &self,
        cluster: &ClusterState,
        claims: &[&Claim],
        floor: Size,
        usages: &Usages,
    ) -> UsageVerdict {
        let is_expanding = |claim: &&Claim| claim.bound && !diagnose(cluster, claim).state.is_at_rest();
        let full = claims.iter().filter_map(|claim| {
            let space = usages.get(&(cluster.namespace.clone(), claim.meta.name.clone()))?;
            (space.fullest_percent() >= self.at && !self.may_be_old(space, claim)).then_some((space, *claim))
        });
        let missed_growth =
            |space: &Space, claim: &Claim| claim.grown_at.is_some() && space.is_far_smaller_than(claim);
        let Some((space, claim)) = full.max_by_key(|(space, claim)| {
            (!missed_growth(space, claim), claim.capacity, space.fullest_percent())
        }) else {
            return UsageVerdict::NotNeeded;
        };
        let why = match space.percent >= self.at {
            true => format!("pvc/{} is {}% full", claim.name(), space.percent),
            false => format!("pvc/{} has used {}% of its inodes", claim.name(), space.fullest_percent()),
        };
        if let Some(failed) = claims.iter().find(|claim| diagnose(cluster, claim).is_failure()) {
            let failed = Target::claim(failed.name());
            let note =
                Note::new(format!("{why}, but nothing grows, because the expansion of {failed} has failed"));
            return UsageVerdict::Stuck(note.suggest("To recover", Command::plugin("recover").arg(failed)));
        } else if claims.iter().any(is_expanding) || claim.request > claim.capacity {
            return UsageVerdict::NotNeeded;
        } else if missed_growth(space, claim) {
            return UsageVerdict::Stuck(Note::new(format!(
                "{why}, but it does not grow, because its filesystem is reported as far smaller than the \
                 claim's {}. Either that figure is old, or the last expansion did not reach the filesystem. \
                 Check the filesystem, or resize the claim yourself",
                claim.capacity
            )));
        }
        // A replica that is behind the others only catches up, so a run that was cut short does not add a
        // second step.
        let largest = claims.iter().map(|claim| claim.request).fold(floor, Size::max);
        let size = real_size(space, claim);
        let wanted = if size < largest { largest } else { self.by.resolve(size) };
        let to = self.max.map_or(wanted, |max| wanted.min(max));
        match (to > size, self.max) {
            (true, Some(max)) if max < floor => UsageVerdict::AtMax(format!(
                "{why}, but its template's size of {floor} is above the maximum of {max}"
            )),
            (true, _) => UsageVerdict::To(to, why),
            (false, Some(max)) if max <= size => {
                UsageVerdict::AtMax(format!("{why}, and has reached the maximum of {max}"))
            }
            (false, _) => UsageVerdict::NotNeeded,
        }
    }

    /// A small step leaves no clear gap between the old filesystem and the claim. So, just after a growth, a
    /// filesystem that is a whole step below the claim counts as the old one.
    fn may_be_old(&self, space: &Space, claim: &Claim) -> bool {
        let is_one_step_below = self.by.resolve(Size::from_bytes(space.capacity_bytes)) <= claim.capacity;
        space.is_older_than_growth(claim)
            || (space.is_scraped && space.is_soon_after_growth(claim) && is_one_step_below)
    }
}

/// A driver may round a volume up while the claim goes on showing its request, and a step within that would
/// change nothing. A much larger filesystem is a share, whose size says nothing about the claim.
fn real_size(space: &Space, claim: &Claim) -> Size {
    let filesystem = Size::from_bytes(space.capacity_bytes);
    match filesystem > claim.capacity && filesystem < claim.capacity + Size::from_bytes(16 * Size::GI.bytes())
    {
        true => filesystem.round_up(Size::GI),
        false => claim.capacity,
    }
}

/// Reads a threshold such as `80%`.
pub(crate) fn percentage(text: &str) -> Result<u64, String> {
    let percent =
        text.trim().trim_end_matches('%').parse().ok().filter(|percent| (1..=100).contains(percent));
    percent.ok_or_else(|| format!("{text:?} is not a percentage from 1% to 100%"))
}

/// Returns the nodes on which the claims are mounted.
pub(crate) fn nodes_of<'a>(
    cluster: &'a ClusterState,
    claims: impl IntoIterator<Item = &'a str>,
) -> BTreeSet<String> {
    claims
        .into_iter()
        .flat_map(|claim| cluster.users(claim))
        .filter(|pod| !pod.ended)
        .filter_map(|pod| pod.node.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::World;
    use crate::k8s::kind::Kind;

    /// Judges both claims of `db`, when `data-db-0` was measured with a filesystem of `filesystem` Gi.
    fn judge(world: &World, percent: u64, filesystem: u64, at: &str) -> UsageVerdict {
        let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: Some(Size::gi(20)) };
        let space = Space {
            percent,
            capacity_bytes: Size::gi(filesystem).bytes(),
            measured_at: format!("2026-01-02T{at}Z").parse().ok(),
            ..Space::default()
        };
        let cluster = world.cluster();
        rule.judge(
            &cluster,
            &Vec::from_iter(cluster.claims.values()),
            Size::gi(10),
            &[(("shop".into(), "data-db-0".into()), space)].into(),
        )
    }

    fn grown(size: &str) -> World {
        let writer = json!({"time": "2026-01-02T03:00:00Z", "fieldsV1": {"f:status": {"f:capacity": {"f:storage": {}}}}});
        let change = json!({"metadata": {"managedFields": [writer]}, "status": {"allocatedResources": {"storage": size}}});
        World::db(2).requested("data-db-0", size).grown("data-db-0", size).edit(
            Kind::PersistentVolumeClaim,
            "data-db-0",
            change,
        )
    }

    fn size(growth: UsageVerdict) -> Option<Size> {
        if let UsageVerdict::To(size, _) = growth { Some(size) } else { None }
    }

    #[test]
    fn a_full_claim_grows_by_one_step_and_stops_exactly_at_the_maximum() {
        assert_eq!(judge(&World::db(2), 79, 10, "04:00:00"), UsageVerdict::NotNeeded);
        assert_eq!(size(judge(&World::db(2), 80, 10, "04:00:00")), Some(Size::gi(15)));
        assert_eq!(size(judge(&grown("15Gi"), 80, 15, "04:00:00")), Some(Size::gi(20)));
        assert!(matches!(judge(&grown("20Gi"), 80, 20, "04:00:00"), UsageVerdict::AtMax(_)));
    }

    #[test]
    fn a_template_above_the_maximum_takes_no_claim_beyond_it() {
        let rule = GrowthRule { at: 80, by: SizeSpec::MorePercent(50), max: Some(Size::gi(20)) };
        let cluster = World::db(1).cluster();
        let space = Space { percent: 99, capacity_bytes: Size::gi(10).bytes(), ..Space::default() };
        let usages = [(("shop".into(), "data-db-0".into()), space)].into();
        let judge =
            |template| rule.judge(&cluster, &Vec::from_iter(cluster.claims.values()), template, &usages);
        assert_eq!(size(judge(Size::gi(20))), Some(Size::gi(20)));
        assert!(matches!(judge(Size::gi(30)), UsageVerdict::AtMax(_)));
    }

    #[test]
    fn figures_from_before_the_last_growth_count_for_nothing() {
        assert_eq!(judge(&grown("15Gi"), 99, 15, "02:59:59"), UsageVerdict::NotNeeded);
        assert_eq!(
            judge(&grown("15Gi"), 99, 10, "03:01:00"),
            UsageVerdict::NotNeeded,
            "an old figure with a new time"
        );
        assert_eq!(size(judge(&grown("15Gi"), 99, 15, "03:01:00")), Some(Size::gi(20)));
    }

    #[test]
    fn the_filesystem_from_before_a_growth_never_causes_another() {
        assert!(matches!(judge(&grown("15Gi"), 99, 10, "04:00:00"), UsageVerdict::Stuck(_)));

        let rule = GrowthRule { at: 80, by: SizeSpec::More(Size::GI), max: None };
        let cluster = grown("61Gi").cluster();
        let after_a_small_step = |filesystem: u64| {
            let measured_at = "2026-01-02T03:00:03Z".parse().ok();
            let capacity_bytes = Size::gi(filesystem).bytes() - Size::MI.bytes() * 200;
            let space =
                Space { percent: 85, capacity_bytes, measured_at, is_scraped: true, ..Space::default() };
            let usages = [(("shop".into(), "data-db-0".into()), space)].into();
            size(rule.judge(&cluster, &[&cluster.claims["data-db-0"]], Size::ZERO, &usages))
        };
        assert_eq!([60, 61].map(after_a_small_step), [None, Some(Size::gi(62))]);
    }

    #[test]
    fn a_step_counts_from_what_the_driver_really_gave() {
        assert_eq!(size(judge(&World::db(2), 99, 12, "04:00:00")), Some(Size::gi(18)));
        assert!(matches!(judge(&World::db(2), 99, 24, "04:00:00"), UsageVerdict::AtMax(_)));
        for filesystem in [7, 1000] {
            assert_eq!(size(judge(&World::db(2), 99, filesystem, "04:00:00")), Some(Size::gi(15)));
        }
    }

    #[test]
    fn a_full_claim_is_named_while_a_failed_expansion_keeps_its_set_from_growing() {
        let verdict = judge(&World::db(2).rejected("data-db-1", "1000Gi"), 99, 10, "04:00:00");
        let UsageVerdict::Stuck(note) = verdict else { panic!("{verdict:?}") };
        assert_eq!(note.suggestions[0].command.words, ["volume", "recover", "pvc/data-db-1"]);
    }

    #[test]
    fn nothing_grows_again_while_a_replica_waits_for_its_provider() {
        let waiting = World::db(2).expanding("data-db-1", "15Gi", "ControllerResizeInProgress");
        assert_eq!(judge(&waiting, 99, 10, "04:00:00"), UsageVerdict::NotNeeded);
    }

    #[test]
    fn a_replica_that_is_behind_only_catches_up() {
        let uneven = World::db(2).requested("data-db-1", "12Gi").grown("data-db-1", "12Gi");
        assert_eq!(size(judge(&uneven, 99, 10, "04:00:00")), Some(Size::gi(12)));
    }
}
