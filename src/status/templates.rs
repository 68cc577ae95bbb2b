//! Finds claims whose size differs from that of their template.

use std::collections::BTreeMap;

use super::growth::WaysToGrow;
use super::index::Index;
use super::input::StatusInput;
use super::report::{ClaimHealth, Concern, Finding, Rows, StatusRow};
use crate::diagnose::expansion::{CANNOT_SHRINK, is_typo};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::size::Size;
use crate::k8s::target::Target;
use crate::plan::migration;
use crate::text::note::{Note, listing};

/// Returns one finding per template for all its smaller claims, and one for all its larger claims.
pub(crate) fn examine(
    input: &StatusInput,
    cluster: &ClusterState,
    index: &Index,
    rows: &Rows,
) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<&StatusRow>>::new();
    for row in rows.values() {
        let concern = match row.state {
            ClaimHealth::Undersized => Concern::SmallerThanTemplate,
            ClaimHealth::Oversized => Concern::LargerThanTemplate,
            _ => continue,
        };
        // Halfway through an operation, claims and template differ by design.
        if let (Some(set), Some(template), Some(size)) = (&row.stateful_set, &row.template, row.template_size)
            && !index.is_busy(&Target::set(set))
        {
            groups.entry((set, template, size, concern)).or_default().push(row);
        }
    }
    let mut findings = Vec::new();
    for ((set, template, size, concern), mut rows) in groups {
        rows.sort_by_key(|row| row.ordinal);
        let claims = rows.iter().filter_map(|row| cluster.claims.get(&row.name)).collect();
        let mismatch = Mismatch { input, cluster, set, template, size, claims };
        let note =
            if concern == Concern::SmallerThanTemplate { mismatch.smaller() } else { mismatch.larger() };
        let claims = rows.iter().map(|row| row.name.clone()).collect();
        findings.push(Finding {
            concern,
            namespace: cluster.namespace.clone(),
            about: Target::set(set),
            claims,
            note,
        });
    }
    findings
}

/// The claims of one template that differ from its `size` in the same direction.
struct Mismatch<'a> {
    input: &'a StatusInput,
    cluster: &'a ClusterState,
    set: &'a str,
    template: &'a str,
    size: Size,
    claims: Vec<&'a Claim>,
}

impl Mismatch<'_> {
    fn smaller(&self) -> Note {
        // Only these claims are named, because `migrate` would shrink a replica that is larger.
        let names = self.claims.iter().map(|claim| claim.target().to_string());
        let ways = WaysToGrow {
            resize: ("grow the claims".into(), self.whole_set().into()),
            copy: (
                "copy the data to larger volumes".into(),
                names.chain([self.goal().to_string()]).collect(),
            ),
        };
        ways.suggest(self.input, self.cluster, &self.claims, self.describe("smaller"))
    }

    fn larger(&self) -> Note {
        let message = format!("{}. {CANNOT_SHRINK}", self.describe("larger"));
        let members = self.cluster.sets.get(self.set).into_iter().flat_map(|set| self.cluster.members(set));
        let behind = members.filter(|it| {
            it.template.name == self.template && it.claim.bound && it.claim.capacity < self.goal()
        });
        let behind: Vec<&Claim> = behind.map(|member| member.claim).collect();
        let way =
            ("give the template and the other claims that size too".to_owned(), self.whole_set().into());
        // Growing every replica to a typo would multiply the damage.
        let note = if self.claims.iter().any(|claim| is_typo(self.cluster, claim)) {
            Note::new(message)
        } else {
            WaysToGrow { resize: way.clone(), copy: way }.suggest(self.input, self.cluster, &behind, message)
        };
        let shrink =
            migration::command(&Target::set(self.set), None).arg(format!("--template={}", self.template));
        note.suggest(format!("If the data fits, to copy it to volumes of {}", self.size), shrink)
    }

    fn describe(&self, relation: &str) -> String {
        let named =
            listing(self.claims.iter().map(|claim| format!("pvc/{} ({})", claim.name(), claim.request)));
        let verb = if self.claims.len() == 1 { "is" } else { "are" };
        format!(
            "{named} {verb} {relation} than template {:?} of {} ({})",
            self.template,
            Target::set(self.set),
            self.size
        )
    }

    fn goal(&self) -> Size {
        self.claims.iter().map(|claim| claim.request).fold(self.size, Size::max)
    }

    fn whole_set(&self) -> [String; 2] {
        [Target::set(self.set).to_string(), format!("{}={}", self.template, self.goal())]
    }
}
