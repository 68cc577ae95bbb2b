//! Checks for operators. Some operators put a claim's old size back, and some delete the claim.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::deployer::Deployer;
use super::field::{FieldLocation, OperatorEvidence};
use super::operators::{Growth, OPERATORS, Operator, Switch};
use crate::checks::input::{CheckInput, ResizedClaim};
use crate::checks::lookups::{CustomResource, Lookup};
use crate::k8s::claim::Claim;
use crate::k8s::cluster_state::Member;
use crate::k8s::json;
use crate::k8s::meta::Meta;
use crate::k8s::set::Set;
use crate::k8s::size::Size;
use crate::plan::Plan;
use crate::plan::consents::ignore_flag;
use crate::plan::reason::Reason;
use crate::text::note::{Command, Note, listing};

/// A workload that a known operator manages.
struct OperatedSet<'a> {
    input: &'a CheckInput<'a>,
    operator: &'static Operator,
    reference: CustomResource,
    /// The operator's custom resource, or null if the resource cannot be read.
    resource: &'a Value,
}

/// Returns whether an operator manages the workload.
pub(crate) fn check(plan: &mut Plan, input: &CheckInput) -> bool {
    let claims = input.goal.claims.iter().filter_map(|wanted| input.cluster.claims.get(&wanted.name));
    let of_claims = claims.flat_map(|claim| evidence(input, claim).holders);
    let holders: Vec<&Meta> = input.set.map(|set| &set.meta).into_iter().chain(of_claims).collect();
    let known = OperatedSet::find(input, &holders);
    let Some((name, title)) = known.as_ref().map(OperatedSet::title).or_else(|| unlisted_operator(&holders))
    else {
        return false;
    };
    // The table of operators knows only what they do about sizes.
    let is_about_sizes = input.goal.copy.is_none() && input.goal.set_edit.is_none();
    if is_about_sizes && is_catching_up(input) {
        return true;
    }
    let workload = input.workload;
    if input.ignores(&name) {
        let message = format!(
            "{title} manages {workload}, and --ignore-manager tells this command to go ahead. The operator \
             may undo the change, or delete a claim"
        );
        plan.warn(message);
        return true;
    }
    let refusal = match known {
        Some(known) if is_about_sizes => known.check_pools(plan),
        _ => Some(Note::new(format!(
            "{title} manages {workload}. Some operators undo a change that they did not make, and some \
             delete the claim, so make the change in the resource that this operator reads"
        ))),
    };
    if let Some(note) = refusal {
        let anyway = input.command().arg(ignore_flag(&name));
        plan.block(Reason::Operator, note.suggest("To go ahead regardless, at the risk of the data", anyway));
    }
    true
}

/// Returns whether the claims grow no further than the template's size, which the operator itself wrote.
fn is_catching_up(input: &CheckInput) -> bool {
    let template = |claim: &Claim| Some(input.set?.slot_of(claim.name())?.0.size);
    input.goal.route.is_none()
        && input
            .resized()
            .all(|r| r.to > r.claim.request && template(r.claim).is_some_and(|size| r.to <= size))
}

fn evidence<'a>(input: &CheckInput<'a>, claim: &'a Claim) -> OperatorEvidence<'a> {
    // A set's own pods add nothing to the set's metadata, and other pods, such as a backup job's, are
    // no evidence.
    let pods = input.cluster.users(claim.name()).filter(|pod| input.set.is_none() && !pod.ended);
    let holders = [&claim.meta].into_iter().chain(input.set.map(|set| &set.meta));
    OperatorEvidence { claim, set: input.set, holders: holders.chain(pods.map(|pod| &pod.meta)).collect() }
}

pub(crate) fn api_group(owner: &OwnerReference) -> &str {
    owner.api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Finds an operator that is not in `OPERATORS`. Returns its names for `--ignore-manager` and for messages.
pub(crate) fn unlisted_operator(holders: &[&Meta]) -> Option<(String, String)> {
    // Only custom resources have a dot in their group.
    let owner = holders.iter().flat_map(|meta| &meta.owners).find(|owner| api_group(owner).contains('.'));
    let by_owner = owner.map(|owner| {
        let kind = owner.kind.to_lowercase();
        (kind.clone(), format!("The operator of {kind}/{}", owner.name))
    });
    let labels = holders.iter().filter_map(|meta| meta.label("app.kubernetes.io/managed-by"));
    let mut by_label = labels.filter(|name| name.to_lowercase().contains("operator"));
    by_owner.or_else(|| by_label.next().map(|name| (name.to_owned(), name.to_owned())))
}

impl<'a> OperatedSet<'a> {
    fn find(input: &'a CheckInput<'a>, holders: &[&Meta]) -> Option<Self> {
        OPERATORS.iter().find_map(|operator| {
            let custom = operator.resource;
            let mut owners = holders.iter().flat_map(|meta| &meta.owners);
            let owner = owners.find(|owner| owner.kind == custom.kind && api_group(owner) == custom.group);
            let by_label = || holders.iter().find_map(|meta| named_by_label(operator, meta));
            let reference =
                custom.named(input.namespace(), owner.map(|o| o.name.as_str()).or_else(by_label)?);
            let resource = match input.ask(Lookup::Resource(reference.clone())) {
                // A label alone is no proof: labels outlive the resource, and Helm charts use them too.
                Some([]) if owner.is_none() => return None,
                found => found.and_then(<[_]>::first).unwrap_or(&Value::Null),
            };
            Some(Self { input, operator, reference, resource })
        })
    }

    fn title(&self) -> (String, String) {
        (self.operator.name.to_owned(), format!("{} ({})", self.operator.name, self.reference))
    }

    /// Returns the refusal, unless the operator is paused and its resource already has the new size.
    fn check_pools(&self, plan: &mut Plan) -> Option<Note> {
        let (manages, sizes) = (format!("{} manages {}", self.title().1, self.input.workload), self.sizes());
        let Some(sizes) = sizes.filter(|sizes| !sizes.is_empty()) else {
            return Some(Note::new(format!("{manages}, so change the size in {}", self.reference)));
        };
        let is_below_template = |resized: ResizedClaim| {
            let slot = self.input.set.and_then(|set| set.slot_of(resized.claim.name()));
            slot.is_some_and(|(template, _)| resized.to < template.size)
        };
        if let Some(advice) = self.operator.instead_of_lowering
            && self.input.resized().any(is_below_template)
        {
            return Some(Note::new(format!("{manages}, and refuses a smaller size. {advice}")));
        }
        let is_held = sizes.iter().all(|(place, size)| place.size_in(self.resource) == Some(*size));
        let settings = listing(sizes.iter().map(|(place, size)| format!("{} to {size}", place.in_words())));
        let source = Deployer::of(self.input.namespace(), self.resource);
        let source = source.map(|by| format!(". {by} deploys that resource, so change its source too"));
        let source = source.unwrap_or_default();
        let input = self.input;
        // A size below the resource's size would leave the operator something to correct.
        let mut ends = input.resized().map(|r| r.to).chain(input.templates().map(|(_, change)| change.to));
        match (self.pause(), &self.operator.growth) {
            (Some(unpause), _) if is_held && ends.all(|to| sizes.values().any(|size| *size == to)) => {
                let note =
                    Note::new(format!("{manages}. The operator is paused, and has the new size{source}"));
                let note = self.resizing(note, &sizes, |set| {
                    input.goal.route.is_none() || set.name() != input.workload.target.name
                });
                plan.warn(note.suggest("Then unpause it", unpause));
                None
            }
            (_, Growth::Never) => Some(self.by_hand(
                &sizes,
                format!(
                    "{manages}. This operator does not grow claims, and restarts every pod if the size is \
                     edited while the operator is not paused. The command below pauses the operator and \
                     sets {settings}{source}"
                ),
            )),
            (pause, _) => {
                let message = if is_held {
                    format!("{manages}, and already has the new size. The operator grows the claims itself")
                } else {
                    format!("{manages}, and grows the claims itself: set {settings}{source}")
                };
                let caveat = self.operator.caveat.map(|caveat| format!(". {caveat}")).unwrap_or_default();
                Some(self.by_operator(&sizes, Note::new(message + &caveat), pause))
            }
        }
    }

    fn by_operator(
        &self,
        sizes: &BTreeMap<FieldLocation, Size>,
        mut note: Note,
        unpause: Option<Command>,
    ) -> Note {
        // An operator that has the newer switch's section ignores the older switch.
        if let Growth::OptIn(switches) = self.operator.growth
            && !switches
                .iter()
                .rfind(|switch| switch.has_parent(self.resource))
                .is_some_and(|switch| switch.is_on(self.resource))
        {
            // The server drops a field that this version of the operator does not know.
            let mut patch = Value::Null;
            for (path, on) in switches.iter().map(Switch::on) {
                json::put(&mut patch, path, on);
            }
            note = note.suggest("To let the operator grow claims", self.reference.patch(&patch));
        }
        for (place, size) in sizes.iter().filter(|(place, size)| place.size_in(self.resource) != Some(**size))
        {
            if let Some(patch) = place.patch(self.resource, *size, None) {
                note = note.suggest("To set the size", self.reference.patch(&patch));
            }
        }
        if let Some(unpause) = unpause {
            note = note.suggest("Then unpause it", unpause);
        }
        note.suggest("Then, to follow the expansion", Command::plugin("resize").arg(self.input.workload))
    }

    fn by_hand(&self, sizes: &BTreeMap<FieldLocation, Size>, message: String) -> Note {
        let mut note = Note::new(message);
        let Some(pause) = self.operator.pauses.first() else { return note };
        for patch in
            sizes.iter().filter_map(|(place, size)| place.patch(self.resource, *size, Some(pause.on())))
        {
            note = note.suggest("To do that", self.reference.patch(&patch));
        }
        self.resizing(note, sizes, |_| true)
            .suggest("Then unpause it", self.reference.patch(&pause.patch(false)))
    }

    /// Suggests a resize for each of the resource's sets, such as shards, that the operator would replace.
    fn resizing(
        &self,
        note: Note,
        fields: &BTreeMap<FieldLocation, Size>,
        is_wanted: impl Fn(&Set) -> bool,
    ) -> Note {
        let (Some(own), Growth::Never) = (self.input.set, &self.operator.growth) else {
            return note;
        };
        let size =
            |member: Member| Some((member.template.name.clone(), *fields.get(&self.place(member.claim)?)?));
        let sizes: BTreeMap<_, _> = self.input.cluster.members(own).into_iter().filter_map(size).collect();
        let is_sibling =
            |set: &&Set| own.meta.owners.iter().any(|owner| set.meta.owner(&owner.uid).is_some());
        let sets = self.input.cluster.sets.values().filter(is_sibling);
        sets.filter(|set| is_wanted(set) && !set.has_sizes(&sizes)).fold(note, |note, set| {
            let resize = Command::plugin("resize").arg(format!("statefulset/{}", set.name()));
            note.suggest(
                "Then resize",
                resize.args(sizes.iter().map(|(name, size)| format!("{name}={size}"))),
            )
        })
    }

    /// Returns the size that a template must get, if the template or one of its claims changes.
    /// No claim may end up larger than its template.
    fn size_for(&self, set: &Set, template: &str) -> Option<Size> {
        let is_own = |claim: &Claim| set.slot_of(claim.name()).is_some_and(|(slot, _)| slot.name == template);
        let changed = self.input.resized().filter(|r| is_own(r.claim)).map(|r| r.to);
        let wanted =
            self.input.templates().filter(|(name, _)| *name == template).map(|(_, change)| change.to);
        let members = self.input.cluster.members(set).into_iter().filter(|member| is_own(member.claim));
        let least = changed.chain(wanted).max()?;
        Some(members.map(|member| self.final_size(member.claim)).fold(least, Size::max))
    }

    /// Returns the size that each field must hold, or `None` if some claim's field is not known.
    fn sizes(&self) -> Option<BTreeMap<FieldLocation, Size>> {
        let input = self.input;

        let mut sizes = BTreeMap::new();
        for member in input.set.iter().flat_map(|set| input.cluster.members(set)) {
            if let Some(size) = input.set.and_then(|set| self.size_for(set, &member.template.name)) {
                sizes.insert(self.place(member.claim)?, size);
            }
        }
        let without_set = if input.set.is_none() { input.resized().collect() } else { Vec::new() };
        for resized in without_set {
            // One field sizes the claims of every replica, and an operator cannot shrink the largest claim.
            let own = self.place(resized.claim)?;
            let shares =
                |other: &&'a Claim| self.is_over(&other.meta) && self.place(other).as_ref() == Some(&own);
            let others = input.cluster.claims.values().filter(shares);
            let size = others.map(|claim| self.final_size(claim)).fold(resized.to, Size::max);
            sizes.insert(own, size);
        }
        // A plan that only grows claims never lowers the size in the resource.
        if input.resized().all(|resized| resized.to > resized.claim.request) {
            for (place, size) in &mut sizes {
                *size = place.size_in(self.resource).map_or(*size, |held| held.max(*size));
            }
        }
        Some(sizes)
    }

    fn place(&self, claim: &Claim) -> Option<FieldLocation> {
        evidence(self.input, claim).place(self.operator.fields, &self.reference.name)
    }

    fn is_over(&self, object: &Meta) -> bool {
        let CustomResource { custom, name, .. } = &self.reference;
        named_by_label(self.operator, object) == Some(name)
            || object.owners.iter().any(|owner| owner.kind == custom.kind && owner.name == *name)
    }

    fn final_size(&self, claim: &Claim) -> Size {
        self.input.goal.claim(claim.name()).map_or(claim.request, |wanted| wanted.change.to)
    }

    /// Returns the command that unpauses the operator, if the operator is paused.
    fn pause(&self) -> Option<Command> {
        let reference = match self.operator.paused_through {
            None => self.reference.clone(),
            Some((parent, label)) => {
                parent.named(self.input.namespace(), Meta::of(self.resource).label(label)?)
            }
        };
        let holder = self.input.ask(Lookup::Resource(reference.clone()))?.first()?;
        let switch = self.operator.pauses.iter().find(|switch| switch.is_on(holder))?;
        Some(reference.patch(&switch.patch(false)))
    }
}

pub(crate) fn named_by_label<'a>(operator: &Operator, object: &'a Meta) -> Option<&'a str> {
    let is_marked = operator.marked.is_none_or(|(key, value)| object.label(key) == Some(value));
    if is_marked { object.label(operator.named_by?) } else { None }
}
