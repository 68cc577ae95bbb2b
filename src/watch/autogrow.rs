//! Reads the `autogrow` annotation, and works out the sizes that it asks for now.
//!
//! Nothing is remembered. The largest request among a template's claims is the size that the others follow.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::desired_sizes::{TemplateSizes, terms};
use super::problem::{Problem, WatchReason};
use super::settings::{Allowance, Settings};
use super::workload_view::WorkloadView;
use crate::k8s::claim::Claim;
use crate::k8s::marks;
use crate::k8s::meta::Meta;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::k8s::size::typed::{SizeSpec, absolute};
use crate::sizing::by_usage::UsageVerdict;
use crate::sizing::by_usage::rule::{GrowthRule, percentage};
use crate::text::note::Note;

/// The sizes that a workload's `autogrow` annotations ask for.
#[derive(Default)]
pub(crate) struct Autogrow {
    pub templates: TemplateSizes,
    /// By the name of a claim that has an annotation of its own.
    pub claims: BTreeMap<String, Size>,
    pub problems: Vec<Problem>,
    /// Whether a volume is reported as full, even if that volume cannot grow now.
    pub is_due: bool,
    pub is_at_max: bool,
}

/// By the template that a rule names. The rule without a name is for the other templates.
type Rules = BTreeMap<Option<String>, GrowthRule>;

impl Autogrow {
    pub(crate) fn of(view: &WorkloadView, settings: &Settings) -> Self {
        let (mut it, cluster) = (Self::default(), &view.inventory.cluster);
        let mut own_limits = BTreeMap::new();
        for claim in view.claims() {
            for (_, rule) in it.rules(&claim.meta, None, settings) {
                let size = it.size(view, &rule, &[claim], Size::ZERO);
                it.claims.insert(claim.meta.name.clone(), size);
                own_limits.extend(rule.max.map(|max| (claim.name(), max)));
            }
        }
        if let Some(set) = view.set() {
            let rules = it.rules(&set.meta, Some(set), settings);
            for template in &set.templates {
                let Some(rule) = rules.get(&Some(template.name.clone())).or(rules.get(&None)) else {
                    continue;
                };
                let members = cluster.members(set).into_iter().filter(|member| member.template == template);
                let claims: Vec<_> =
                    members.map(|member| member.claim).filter(|claim| !claim.meta.terminating).collect();
                // The claims grow together, so one claim's limit holds for all of them.
                let limits = claims.iter().filter_map(|claim| own_limits.get(claim.name()).copied());
                let rule = GrowthRule { max: limits.chain(rule.max).min(), ..*rule };
                let size = it.size(view, &rule, &claims, template.size);
                it.templates.insert(template.name.clone(), size);
            }
        }
        if view.pods().any(|pod| pod.meta.annotation(marks::AUTOGROW).is_some()) {
            it.ignore(
                WatchReason::BadAnnotation,
                "it has no meaning on a pod. Put it on the StatefulSet or on the claim",
            );
        }
        it
    }

    fn rules(&mut self, meta: &Meta, set: Option<&Set>, settings: &Settings) -> Rules {
        let Some(text) = meta.annotation(marks::AUTOGROW) else { return Rules::new() };
        match parse_all(text, set) {
            Ok(_) if !settings.allowed.contains(&Allowance::Autogrow) => {
                self.ignore(WatchReason::NotPermitted, "watch mode's --allow does not list autogrow")
            }
            Ok(rules) => return rules,
            Err(why) => self.ignore(WatchReason::BadAnnotation, &why),
        }
        Rules::new()
    }

    fn ignore(&mut self, reason: WatchReason, why: &str) {
        let message = format!("The annotation {} is ignored: {why}", marks::AUTOGROW);
        self.problems.push(Problem::new(reason, &message, Note::new(&message)));
    }

    fn size(&mut self, view: &WorkloadView, rule: &GrowthRule, claims: &[&Claim], floor: Size) -> Size {
        let largest = claims.iter().map(|claim| claim.request).max().unwrap_or(floor);
        let present = rule.max.map_or(largest, |max| largest.min(max)).max(floor);
        let verdict = rule.judge(&view.inventory.cluster, claims, floor, &view.usages);
        self.is_due |= verdict != UsageVerdict::NotNeeded;
        match verdict {
            UsageVerdict::NotNeeded | UsageVerdict::Waits(_) => present,
            UsageVerdict::To(size, _) => size.max(present),
            UsageVerdict::Stuck(note) => {
                self.problems.push(Problem::new(WatchReason::NeedsPerson, present, note));
                present
            }
            UsageVerdict::AtMax(why) => {
                self.is_at_max = true;
                let note = Note::new(format!(
                    "{why}. Raise max in the annotation {}, on the StatefulSet and on any claim that has it, or free some space",
                    marks::AUTOGROW
                ));
                self.problems.push(Problem::new(WatchReason::AutogrowAtMax, present, note));
                present
            }
        }
    }
}

/// Returns the pause before used space is read again. A volume may have filled just after the last reading
/// began, so the next one starts early enough to act on that volume within `interval`.
pub(crate) fn pause_after_reading(interval: Duration, reading_took: Duration) -> Duration {
    const PLANNING: Duration = Duration::from_secs(1);
    // A slow source is not asked without a pause.
    interval.saturating_sub(reading_took.saturating_mul(2) + PLANNING).max(interval / 2)
}

fn parse_all(text: &str, set: Option<&Set>) -> Result<Rules, String> {
    let mut rules = Rules::new();
    for rule in text.split(';').filter(|rule| !rule.trim().is_empty()) {
        let (template, rule) = parse(rule, set)?;
        if rules.insert(template, rule).is_some() {
            return Err("two of its rules are for the same claims".into());
        }
    }
    Ok(rules)
}

/// Reads `at=80%,by=25%,max=500Gi`, and the template that the rule names.
fn parse(rule: &str, set: Option<&Set>) -> Result<(Option<String>, GrowthRule), String> {
    let (mut template, mut parsed) = (None, GrowthRule { at: 80, by: SizeSpec::MorePercent(25), max: None });
    let mut keys = BTreeSet::new();
    for term in terms(rule) {
        match term.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, _)) if !keys.insert(key) => return Err(format!("{key}= is given twice")),
            Some(("at", value)) => parsed.at = percentage(value)?,
            Some(("by", value)) => {
                parsed.by = format!("+{}", value.trim_start_matches('+'))
                    .parse::<SizeSpec>()
                    .map_err(|_| format!("{term:?} is not a step such as by=25% or by=10Gi"))?
            }
            Some(("max", value)) => parsed.max = Some(absolute(value)?),
            Some(("template", name)) if set.is_some_and(|set| set.template(name).is_some()) => {
                template = Some(name.to_owned())
            }
            Some(("template", name)) => return Err(format!("there is no template {name:?} here")),
            _ => {
                return Err(format!(
                    "{term:?} is not at=, by=, max= or template=. Write it as at=80%,by=25%,max=500Gi"
                ));
            }
        }
    }
    parsed.max.map(|_| (template, parsed)).ok_or_else(|| "it needs a limit, as in max=500Gi".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::World;

    #[test]
    fn the_next_reading_ends_within_the_interval_unless_the_source_is_slow() {
        let pause = |took| pause_after_reading(Duration::from_secs(60), Duration::from_secs(took)).as_secs();
        assert_eq!([0, 2, 14, 90].map(pause), [59, 55, 31, 30]);
    }

    #[test]
    fn a_rule_is_read_or_its_mistake_is_named() {
        let cluster = World::db(1).cluster();
        let read = |rule| parse(rule, cluster.sets.get("db"));
        let rule = GrowthRule { at: 90, by: SizeSpec::More(Size::gi(5)), max: Some(Size::gi(50)) };
        assert_eq!(read(" template=data, at=90%,\nby=5Gi,max=50Gi"), Ok((Some("data".into()), rule)));
        for (rule, mistake) in [
            ("at=80%", "needs a limit"),
            ("at=0%,max=1Gi", "percentage"),
            ("max=5GB", "5Gi"),
            ("template=wal,max=1Gi", "no template"),
            ("80%", "is not at="),
            ("by=25,max=1Gi", "such as by=25%"),
            ("max=5Gi,max=50Gi", "given twice"),
            ("max=5Gi;max=50Gi", "for the same claims"),
        ] {
            assert!(parse_all(rule, cluster.sets.get("db")).unwrap_err().contains(mistake), "{rule}");
        }
    }
}
