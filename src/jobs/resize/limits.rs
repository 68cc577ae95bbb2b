//! Implements `--if-used` and `--max`, which turn the typed sizes into absolute ones for each workload.

use std::collections::BTreeMap;
use std::mem::{replace, take};

use serde::{Deserialize, Serialize};

use crate::client::usage::{UsageQuery, UsageReading};
use crate::command::exit::{Exit, Failure};
use crate::command::session::Session;
use crate::diagnose::full_disk::{self, CrashCause};
use crate::journal::Journal;
use crate::journal::goal::{Goal, JobName};
use crate::journal::job_fields::JobField;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::set::Template;
use crate::k8s::size::Size;
use crate::k8s::size::typed::{SizeSpec, absolute};
use crate::plan::inventory::Inventory;
use crate::plan::reason::Reason;
use crate::plan::{NOTHING_TO_DO, Plan, UsageError};
use crate::sizing::by_usage::UsageVerdict;
use crate::sizing::by_usage::rule::{GrowthRule, percentage};
use crate::sizing::request::ResizeWorkloads;
use crate::sizing::sizes::{self, ResizeRequest};
use crate::text::note::{Note, listing};
use crate::usage::prometheus::PrometheusArgs;
use crate::usage::space::Usages;

#[derive(clap::Args, Clone)]
pub(crate) struct LimitArgs {
    /// Resize only workloads with a volume that is at least this full, in bytes or inodes
    #[arg(long, value_name = "PERCENT", value_parser = percentage, conflicts_with = "manifests")]
    pub if_used: Option<u64>,
    /// Grow no volume beyond this size
    #[arg(long, value_name = "SIZE", value_parser = absolute, conflicts_with = "manifests")]
    pub max: Option<Size>,
    #[command(flatten)]
    pub prometheus_args: PrometheusArgs,
}

/// Claims that keep one size together: those of a template, or those that were named.
struct Group<'a> {
    template: Option<&'a Template>,
    claims: Vec<&'a Claim>,
    step: SizeSpec,
}

/// The sizes as they were typed. The journal's own are absolute, so this recognises the same command later.
#[derive(Default, Serialize, Deserialize)]
struct TypedSizes(Sizes);

impl JobField for TypedSizes {
    const KEY: &'static str = "typedSizes";
}

impl LimitArgs {
    pub(crate) async fn apply(
        &self,
        session: &Session,
        found: &mut [(Inventory, ResizeWorkloads)],
    ) -> Result<(), Failure> {
        if self.if_used.is_none() && self.max.is_none() {
            return Ok(());
        }
        let mut reading = UsageReading::default();
        if self.if_used.is_some() {
            let source = session.usage_source(self.prometheus_args.server());
            reading = source.read(UsageQuery::of(claims_of(found))).await;
            require_figures(found, &reading)?;
        }
        for (inventory, all) in found {
            for mut request in take(&mut all.requests) {
                self.check_templates(inventory, &request)?;
                let mut plan = Plan::new(&request.workload, NOTHING_TO_DO);
                let sizes = self.sizes(&mut plan, inventory, &request, &reading);
                // A blocker would stop the other workloads of `-A` or `-l` too.
                if !request.by_name && !session.write_args.keep_going {
                    plan = with_warnings_only(plan);
                }
                all.remarks.extend(
                    (request.by_name || !plan.has_nothing_to_say() || !plan.not_checked.is_empty())
                        .then(|| (request.workload.clone(), plan)),
                );
                if let Some(sizes) = sizes {
                    let (typed, mut base) =
                        (replace(&mut request.size_request.sizes, sizes), Goal::new(JobName::Resize));
                    base.job_fields.set(TypedSizes(typed));
                    all.bases.insert(request.workload.clone(), base);
                    all.requests.push(request);
                }
            }
        }
        Ok(())
    }

    /// The sizes must name the templates as they would have to without these flags. With `--if-used`, one size
    /// may stand for every template, because only the full ones grow.
    fn check_templates(&self, inventory: &Inventory, request: &ResizeRequest) -> Result<(), UsageError> {
        let (cluster, SizeRequest { scope, sizes: typed, .. }) = (&inventory.cluster, &request.size_request);
        let set = cluster.set_for(&request.workload);
        match (scope, set) {
            _ if self.if_used.is_some() && matches!(typed, Sizes::One(_)) => Ok(()),
            (Scope::WholeSet, Some(set)) => sizes::for_templates(set, request, None).map(drop),
            (Scope::Claims(names), _) if request.by_name => {
                names.iter().filter_map(|name| cluster.claims.get(name)).try_for_each(|claim| {
                    let template = set.and_then(|set| set.template_of(claim.name()));
                    sizes::for_claim(claim, template, typed, None).map(drop)
                })
            }
            _ => Ok(()),
        }
    }

    /// Returns `None` if the workload is left alone, and says why in `plan`.
    fn sizes(
        &self,
        plan: &mut Plan,
        inventory: &Inventory,
        request: &ResizeRequest,
        reading: &UsageReading,
    ) -> Option<Sizes> {
        let cluster = &inventory.cluster;
        let earlier = inventory.journal_of(&request.workload);
        if let Some(journal @ Journal { goal, .. }) = earlier {
            let is_same = goal.job == JobName::Resize
                && goal.size_request.scope == request.size_request.scope
                && goal.job_fields.get::<TypedSizes>().0 == request.size_request.sizes
                && self.max.is_none_or(|max| goal.active_claims().all(|claim| claim.change.to <= max));
            // A run of this command that was cut short is finished first, although its volumes are no longer
            // full. Someone else may have stopped any other operation on purpose.
            if is_same {
                return Some(goal.size_request.sizes.clone());
            } else if self.if_used.is_some() {
                let note = Note::new(format!("Nothing grows while the {} is unfinished", journal.describe()));
                plan.block(
                    Reason::Unfinished,
                    note.suggest("To finish that operation", journal.resume_command()),
                );
                return None;
            }
        }
        let mut sizes = BTreeMap::new();
        for Group { template, claims, step } in groups(inventory, request) {
            let floor = template.map_or(Size::ZERO, |template| template.size);
            let Some(at) = self.if_used else {
                let now = match template {
                    Some(template) if request.size_request.scope == Scope::WholeSet => template.size,
                    _ => claims.iter().map(|claim| claim.request).max().unwrap_or_default(),
                };
                sizes.extend(
                    self.within_max(plan, template, now, step.resolve(now)).map(|size| (template, size)),
                );
                continue;
            };
            let is_unknown = |claim: &&&Claim| is_unmeasured(cluster, claim, &reading.usages);
            if let unknown @ [_, ..] =
                &Vec::from_iter(claims.iter().filter(is_unknown).map(|claim| claim.target()))[..]
            {
                plan.not_checked
                    .push(format!("the used space of {} (there is no recent figure)", listing(unknown)));
                plan.not_checked
                    .extend(reading.not_read.clone().filter(|why| !plan.not_checked.contains(why)));
            }
            match (GrowthRule { at, by: step, max: self.max }).judge(cluster, &claims, floor, &reading.usages)
            {
                UsageVerdict::NotNeeded => {}
                UsageVerdict::Waits(why) => plan.findings.push(format!("{why}.")),
                UsageVerdict::AtMax(why) => plan.warn(format!("{why}. Raise --max, or free some space")),
                UsageVerdict::Stuck(note) => plan.block(Reason::ExpansionFailed, note),
                UsageVerdict::To(size, why) => {
                    plan.findings.push(format!("{why}."));
                    sizes.insert(template, size);
                }
            }
        }
        Some(match sizes.first_key_value()? {
            (None, size) => Sizes::One(SizeSpec::Exactly(*size)),
            _ => Sizes::ByTemplate(
                sizes
                    .into_iter()
                    .filter_map(|(template, size)| Some((template?.name.clone(), SizeSpec::Exactly(size))))
                    .collect(),
            ),
        })
    }

    /// Returns `None` if the present size is beyond `--max` already.
    fn within_max(
        &self,
        plan: &mut Plan,
        template: Option<&Template>,
        now: Size,
        wanted: Size,
    ) -> Option<Size> {
        let Some(max) = self.max.filter(|max| *max < wanted) else { return Some(wanted) };
        let size = template.map_or("the size".into(), |template| format!("the size of {:?}", template.name));
        if max <= now {
            plan.warn(format!(
                "Nothing grows beyond --max={max}, and {size} is {now} already. To grow more, raise --max"
            ))
        } else {
            plan.findings.push(format!("--max limits {size} to {max}, instead of {wanted}."))
        }
        (max >= now).then_some(max)
    }
}

/// A CronJob that can measure nothing must not pass as if every disk had room.
fn require_figures(found: &[(Inventory, ResizeWorkloads)], reading: &UsageReading) -> Result<(), Failure> {
    let mut measurable = claims_of(found).filter(|(cluster, claim)| has_figures(cluster, claim)).peekable();
    if measurable.peek().is_none()
        || !measurable.all(|(cluster, claim)| is_unmeasured(cluster, claim, &reading.usages))
    {
        return Ok(());
    }
    if let Some(what) = &reading.not_read {
        return Err(Failure::new(Exit::Failed, format!("cannot read the {what}")));
    }
    let has_unfinished = found
        .iter()
        .any(|(inventory, all)| all.requests.iter().any(|it| inventory.record_of(&it.workload).is_some()));
    if has_unfinished {
        return Ok(());
    }
    let message = "there is no recent figure for the used space of any of these claims. Check that their pods \
                   are running, that the kubelets report it and, with --prometheus, that this server scrapes them";
    Err(Failure::new(Exit::Failed, message))
}

/// A crash for lack of space stands in for a figure, and so does a growth since that crash.
fn is_unmeasured(cluster: &ClusterState, claim: &Claim, usages: &Usages) -> bool {
    let cause = full_disk::diagnose(cluster, claim, usages).map(|crash| crash.cause);
    has_figures(cluster, claim)
        && usages.of(&cluster.namespace, claim.name()).is_none()
        && !matches!(cause, Some(CrashCause::Full(_) | CrashCause::BeforeGrowth))
}

fn with_warnings_only(mut plan: Plan) -> Plan {
    plan.warnings.extend(plan.blockers.drain(..).map(|blocker| blocker.note));
    plan
}

/// A kubelet measures only the filesystems that are mounted.
fn has_figures(cluster: &ClusterState, claim: &Claim) -> bool {
    cluster.growing_pod(claim.name()).is_some() && !claim.is_block()
}

fn claims_of(found: &[(Inventory, ResizeWorkloads)]) -> impl Iterator<Item = (&ClusterState, &Claim)> {
    found.iter().flat_map(|(inventory, all)| {
        let groups = all.requests.iter().flat_map(|request| groups(inventory, request));
        groups.flat_map(|group| group.claims).map(|claim| (&inventory.cluster, claim))
    })
}

fn groups<'a>(inventory: &'a Inventory, request: &ResizeRequest) -> Vec<Group<'a>> {
    let (cluster, set) = (&inventory.cluster, inventory.cluster.set_for(&request.workload));
    let mut by_template = BTreeMap::<Option<&Template>, Vec<&Claim>>::new();
    for claim in inventory
        .claims_in(&request.workload, &request.size_request.scope)
        .iter()
        .filter_map(|name| cluster.claims.get(name))
    {
        by_template.entry(set.and_then(|set| set.template_of(claim.name()))).or_default().push(claim);
    }
    let group = |(template, claims): (Option<&'a Template>, _)| {
        let step = match &request.size_request.sizes {
            Sizes::One(step) => step,
            Sizes::ByTemplate(steps) => steps.get(&template?.name)?,
            Sizes::Template | Sizes::Current | Sizes::OfVolume(_) => return None,
        };
        Some(Group { template, claims, step: *step })
    };
    by_template.into_iter().filter_map(group).collect()
}
