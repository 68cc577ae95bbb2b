//! Room on each volume's own node. Kubernetes looks at it when it places a volume, never when one grows.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::subject::{Resized, Subject, grouped, largest_fit, names, roughly};
use super::{Question, drivers};
use crate::model::journal::Change;
use crate::model::json::Json;
use crate::model::kind::Kind;
use crate::model::meta::{Labels, selects};
use crate::model::note::{Command, Note};
use crate::model::size::Size;
use crate::model::target::Target;
use crate::plan::{Plan, Reason};

/// One class's room in one place.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Pool {
    place: String,
    class: String,
    free: Size,
    /// Its volumes take room only as they are written, so it can be overcommitted on purpose.
    is_thin: bool,
}

pub fn check(plans: &mut [(&mut Plan, Subject)]) {
    let mut demand = BTreeMap::<Pool, Vec<Change>>::new();
    let mut shares = Vec::new();
    for (plan, subject) in plans.iter_mut() {
        let mut share = BTreeMap::new();
        for (pool, claims) in grouped(subject.growing(), |growing| pool(subject, growing).transpose()) {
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
    for ((plan, subject), share) in plans.iter_mut().zip(shares) {
        judge(plan, subject, &share, &demand);
    }
}

fn judge(
    plan: &mut Plan,
    subject: &Subject,
    share: &BTreeMap<Pool, Vec<Resized>>,
    demand: &BTreeMap<Pool, Vec<Change>>,
) {
    let (mut shortages, mut short, mut most) = (Vec::new(), Vec::new(), Size::MAX);
    for (pool, growths) in demand {
        let more: Size = growths.iter().map(|change| change.to - change.from).sum();
        let Some(claims) = share.get(pool).filter(|_| more > pool.free) else { continue };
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
            plan.warnings.push(Note::new(format!("{shortage}. The class is thin, so this overcommits it")));
        } else {
            shortages.push(shortage);
            short.extend(claims.iter().copied());
            most = most.min(largest_fit(growths, pool.free));
        }
    }
    if short.is_empty() {
        return;
    }
    let mut note = subject.or_up_to(Note::new(shortages.join("; ")), most, &short);
    let short: BTreeSet<_> = short.iter().map(|growing| growing.claim.name()).collect();
    for (size, others) in grouped(subject.growing(), |g| (!short.contains(g.claim.name())).then_some(g.to)) {
        let targets = others.iter().map(|growing| Target::claim(growing.claim.name()));
        note =
            note.suggest("To grow the other claims now", Command::plugin("resize").args(targets).arg(size));
    }
    plan.block(Reason::NodeCapacity, note);
}

/// `None` where room is not a matter of place. The error says why it is unknown.
fn pool(subject: &Subject, growing: &Resized) -> Result<Option<Pool>, &'static str> {
    let Some(volume) = growing.volume else { return Ok(None) };
    let terms = volume.raw.items("/spec/nodeAffinity/required/nodeSelectorTerms");
    let (Some(driver), Some(class), [term]) = (&volume.driver, &growing.claim.class, terms) else {
        return Ok(None);
    };
    if !may_publish(subject, driver) {
        return Ok(None);
    }
    let published =
        subject.ask(Question::Capacities(driver.clone())).ok_or("you may not list csistoragecapacities")?;
    let of_class: Vec<_> = published.iter().filter(|room| room["storageClassName"] == **class).collect();
    if of_class.is_empty() && !drivers::is_node_local(driver) {
        return Ok(None);
    }
    let labels = topology(subject, growing, term);
    let here = of_class.into_iter().filter(|room| selects(&room["nodeTopology"], &labels));
    let free = |room: &Value| room.size("/capacity").or_else(|| room.size("/maximumVolumeSize"));
    let free = here.filter_map(free).max().ok_or("its driver publishes no figure for it")?;
    let parameters = subject.class_of(growing.claim).map(|class| class.parameters).unwrap_or_default();
    let is_thin =
        parameters.iter().any(|(key, value)| key.eq_ignore_ascii_case("thinProvision") && value == "yes");
    let place: BTreeSet<_> = pinned(term).into_values().collect();
    Ok(Some(Pool { place: Vec::from_iter(place).join("/"), class: class.clone(), free, is_thin }))
}

/// Most drivers publish no room and say so, which spares the one list that spans the cluster.
fn may_publish(subject: &Subject, driver: &str) -> bool {
    let says_so = |found: &[Value]| found.iter().any(|object| object.flag("/spec/storageCapacity"));
    let question = Question::Named(Kind::CSIDriver, driver.into());
    drivers::is_node_local(driver)
        || subject.is_unreadable(&question)
        || subject.ask(question).is_some_and(says_so)
}

/// The labels of the volume's node. A driver can publish its room under more of them than it pins by.
fn topology(subject: &Subject, growing: &Resized, term: &Value) -> Labels {
    let running_on = subject.snapshot.users(growing.claim.name()).find_map(|pod| pod.node.as_deref());
    let name = running_on.or_else(|| growing.claim.meta.annotation("volume.kubernetes.io/selected-node"));
    let node = name.and_then(|name| subject.ask(Question::Named(Kind::Node, name.into()))?.first());
    let mut labels = node.map(|node| node.text_map("/metadata/labels")).unwrap_or_default();
    labels.extend(pinned(term));
    labels
}

/// The labels to which a node selector term leaves no choice.
fn pinned(term: &Value) -> Labels {
    let pin = |rule: &Value| match rule.texts("/values").as_slice() {
        [value] if rule["operator"] == "In" => Some((rule.text("/key")?, value.clone())),
        _ => None,
    };
    term.items("/matchExpressions").iter().filter_map(pin).collect()
}
