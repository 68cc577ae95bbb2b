//! Renders a plan as text that can be read at a glance.

use similar::{ChangeTag, TextDiff};

use super::page::{KubeContext, Page, Tone};
use crate::k8s::size::Size;
use crate::k8s::target::Workload;
use crate::plan::{Diff, Plan, Row};
use crate::text::yaml;

pub(crate) fn write(page: &mut Page, plan: &Plan, place: &KubeContext) {
    let namespace = &plan.workload.namespace;
    page.gap();
    page.paragraph(Tone::Strong, &format!("{}: {}", location(&plan.workload, place), plan.title));
    for finding in &plan.findings {
        page.gap();
        page.paragraph(Tone::Plain, finding);
    }
    if !plan.rows.is_empty() {
        page.gap();
        page.table(["CLAIM", "POD", "NOW", "NEW", "NOTE"], plan.rows.iter().map(cells));
    }
    if let Some(diff) = &plan.diff {
        page.gap();
        write_diff(page, diff);
    }
    let is_blocked = !plan.blockers.is_empty();
    if !plan.facts.is_empty() && !is_blocked {
        page.gap();
        page.paragraph(Tone::Plain, &plan.facts.join(" "));
    }
    if !plan.warnings.is_empty() || !plan.not_checked.is_empty() {
        page.gap();
    }
    for warning in &plan.warnings {
        page.note(Tone::Caution, "Warning", warning, place, namespace);
    }
    for check in &plan.not_checked {
        page.labelled(Tone::Caution, "Not checked", check);
    }
    for blocker in &plan.blockers {
        page.gap();
        page.note(Tone::Bad, "Blocked", &blocker.note, place, namespace);
    }
}

fn location(workload: &Workload, place: &KubeContext) -> String {
    let context = place.context.as_ref().map(|context| format!(" (context {context})")).unwrap_or_default();
    format!("{workload} in {}{context}", workload.namespace)
}

fn cells(row: &Row) -> [String; 5] {
    let size = |size: Option<Size>| size.map_or_else(|| "-".into(), |size| size.to_string());
    let pod = row.pod.clone().unwrap_or_else(|| "-".into());
    [row.claim.clone(), pod, size(row.capacity), size(row.new_size), row.note.clone()]
}

fn write_diff(page: &mut Page, diff: &Diff) {
    page.paragraph(Tone::Plain, &format!("{}:", diff.heading));
    let [before, after] = [&diff.before, &diff.after].map(|side| match side {
        serde_json::Value::Null => String::new(),
        _ => yaml::to_string(side).unwrap_or_default(),
    });
    for change in TextDiff::from_lines(&before, &after).iter_all_changes() {
        let (tone, sign) = match change.tag() {
            ChangeTag::Equal => (Tone::Plain, ' '),
            ChangeTag::Delete => (Tone::Bad, '-'),
            ChangeTag::Insert => (Tone::Good, '+'),
        };
        page.line(tone, &format!("{sign}  {}", change.value().trim_end()));
    }
}
