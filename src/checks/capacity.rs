//! Checks the free space on each volume's node. Kubernetes checks that space when it places a volume,
//! but never when a volume grows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::input::{CheckInput, ResizedClaim, grouped, largest_fit, names};
use super::lookups::Lookup;
use crate::diagnose::drivers::is_node_local;
use crate::journal::goal::Change;
use crate::k8s::body::Body;
use crate::k8s::capacity::{Capacity, is_published_by};
use crate::k8s::json::Json;
use crate::k8s::kind::Kind;
use crate::k8s::meta::Labels;
use crate::k8s::size::{Size, roughly};
use crate::plan::reason::Reason;
use crate::plan::{Plan, migration};
use crate::text::note::{Command, Note};

/// The free space of one StorageClass in one place, such as a node.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    place: String,
    class: String,
    free: Size,
    /// A thin pool's volumes take space only as they are written, so the pool may be overcommitted on
    /// purpose.
    is_thin: bool,
}

pub(crate) fn check(plans: &mut [(&mut Plan, CheckInput)]) {
    let mut demand = BTreeMap::<Pool, Vec<Change>>::new();
    let mut shares = Vec::new();
    for (plan, input) in plans.iter_mut() {
        let mut share = BTreeMap::new();
        for (pool, claims) in grouped(input.growing(), |growing| pool(input, growing).transpose()) {
            match pool {
                Err(why) => plan.not_checked.push(format!("room on the node of {} ({why})", names(&claims))),
                Ok(pool) => {
                    let growths = claims.iter().map(|g| Change { from: g.claim.capacity, to: g.to });
                    demand.entry(pool.clone()).or_default().extend(growths);
                    share.insert(pool, claims);
                }
            }
        }
        shares.push(share);
    }
    for ((plan, input), share) in plans.iter_mut().zip(shares) {
        check_pools(plan, input, &share, &demand);
    }
}

fn check_pools(
    plan: &mut Plan,
    input: &CheckInput,
    share: &BTreeMap<Pool, Vec<ResizedClaim>>,
    demand: &BTreeMap<Pool, Vec<Change>>,
) {
    let (mut shortages, mut short, mut most) = (Vec::new(), Vec::new(), Size::MAX);
    for (pool, growths) in demand {
        let more: Size = growths.iter().map(|change| change.to - change.from).sum();
        if more <= pool.free {
            continue;
        }
        let Some(claims) = share.get(pool) else { continue };
        let others = if growths.len() > claims.len() { ", with the other workloads there," } else { "" };
        let shortage = format!(
            "{} has {} free for class {}, and growing {}{others} takes {}",
            pool.place,
            roughly(pool.free),
            pool.class,
            names(claims),
            roughly(more)
        );
        if pool.is_thin {
            plan.warn(format!(
                "{shortage}. The class is thin-provisioned, so the growth can succeed, but the node may \
                 then run out of real space"
            ));
        } else {
            shortages.push(shortage);
            short.extend(claims.iter().copied());
            most = most.min(largest_fit(growths, pool.free));
        }
    }
    if short.is_empty() {
        return;
    }
    let mut note = input.suggest_size_up_to(Note::new(shortages.join("; ")), most, &short);
    for growing in &short {
        let node = growing.volume.and_then(|volume| volume.first_place());
        let node = input
            .cluster
            .users(growing.claim.name())
            .find_map(|pod| pod.node.clone())
            .or(node)
            .unwrap_or_default();
        let copy =
            migration::command(&growing.claim.target(), Some(growing.to)).arg(format!("--from-node={node}"));
        note = note.suggest(format!("To copy pvc/{} to a node with room", growing.claim.name()), copy);
    }
    let short: BTreeSet<_> = short.iter().map(|growing| growing.claim.name()).collect();
    for (size, others) in grouped(input.growing(), |g| (!short.contains(g.claim.name())).then_some(g.to)) {
        let targets = others.iter().map(|growing| growing.claim.target());
        note =
            note.suggest("To grow the other claims now", Command::plugin("resize").args(targets).arg(size));
    }
    plan.block(Reason::NodeCapacity, note);
}

/// Returns the claim's pool, or `None` if free space does not depend on where the volume is.
/// The error says why the free space is unknown.
fn pool(input: &CheckInput, growing: &ResizedClaim) -> Result<Option<Pool>, &'static str> {
    let Some(volume) = growing.volume else { return Ok(None) };
    let terms = volume.node_terms();
    let (Some(driver), Some(class), [term]) = (&volume.driver, &growing.claim.class, terms) else {
        return Ok(None);
    };
    if !may_publish(input, driver) {
        return Ok(None);
    }
    let published =
        input.ask(Lookup::Capacities(driver.clone())).ok_or("you may not list csistoragecapacities")?;
    let of_class = Capacity::of_class(published, class);
    if of_class.is_empty() && !is_node_local(driver) {
        return Ok(None);
    }
    let labels = topology(input, growing, term);
    let here = of_class.into_iter().filter(|room| room.serves(&labels));
    let free = |room: Capacity| room.total.or(room.largest_volume);
    let free = here.filter_map(free).max().ok_or("the driver does not publish the free space there")?;
    let parameters = input.class_of(growing.claim).map(|class| class.parameters).unwrap_or_default();
    let is_thin =
        parameters.iter().any(|(key, value)| key.eq_ignore_ascii_case("thinProvision") && value == "yes");
    let place: BTreeSet<_> = pinned(term).into_values().collect();
    Ok(Some(Pool { place: Vec::from_iter(place).join("/"), class: class.clone(), free, is_thin }))
}

/// Returns whether the driver may publish CSIStorageCapacity objects. Most drivers do not, and their
/// CSIDriver says so, which avoids the only cluster-wide list.
fn may_publish(input: &CheckInput, driver: &str) -> bool {
    let says_so = |found: &[Value]| found.iter().any(is_published_by);
    let lookup = Lookup::Named(Kind::CSIDriver, driver.into());
    is_node_local(driver) || input.is_unreadable(&lookup) || input.ask(lookup).is_some_and(says_so)
}

/// Returns the labels of the volume's node. A driver can publish its capacity under more labels than
/// the volume's node affinity uses.
fn topology(input: &CheckInput, growing: &ResizedClaim, term: &Value) -> Labels {
    let running_on = input.cluster.users(growing.claim.name()).find_map(|pod| pod.node.as_deref());
    let name = running_on.or_else(|| growing.claim.selected_node());
    let node = name.and_then(|name| input.ask(Lookup::Named(Kind::Node, name.into()))?.first());
    let mut labels = node.map(|node| node.labels()).unwrap_or_default();
    labels.extend(pinned(term));
    labels
}

/// Returns the labels for which a node selector term allows exactly one value.
fn pinned(term: &Value) -> Labels {
    let pin = |rule: &Value| match rule.texts("/values").as_slice() {
        [value] if rule["operator"] == "In" => Some((rule.text("/key")?, value.clone())),
        _ => None,
    };
    term.items("/matchExpressions").iter().filter_map(pin).collect()
}
