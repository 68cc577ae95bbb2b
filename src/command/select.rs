//! Resolves targets, `-l` and `-A` to workloads, each with the inventory of its namespace.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::args::SelectorArgs;
use super::exit::{Exit, Failure};
use crate::client::api::Api;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::options::Filter;
use crate::client::{inventory, journals};
use crate::journal::Journal;
use crate::journal::size_request::Scope;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::meta::{Labels, is_stateful_set, selects};
use crate::k8s::pod::Pod;
use crate::k8s::target::{Target, Workload};
use crate::plan::UsageError;
use crate::plan::inventory::Inventory;
use crate::text::note::{Command, Note, listing};

/// The number of namespaces that are read at a time. Each inventory takes several list requests.
pub(crate) const NAMESPACES: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub targets: Vec<Target>,
    pub selector_args: SelectorArgs,
}

/// The selected workloads of one namespace, with that namespace's inventory.
pub(crate) struct SelectedWorkloads {
    pub inventory: Inventory,
    pub workloads: BTreeMap<Workload, Scope>,
}

impl Selection {
    pub(crate) fn new(targets: Vec<Target>, selector_args: &SelectorArgs) -> Result<Self, UsageError> {
        if !targets.is_empty() && (selector_args.all_namespaces || selector_args.selector.is_some()) {
            return Err(UsageError("give either names, or -l and -A, not both".into()));
        }
        Ok(Self { targets, selector_args: selector_args.clone() })
    }

    pub(crate) fn is_by_name(&self) -> bool {
        !self.targets.is_empty()
    }

    /// With neither names nor `-l`, every object of the `sweep` kinds is selected.
    pub(crate) async fn find(
        &self,
        api: &Api,
        namespace: &str,
        sweep: &[Kind],
    ) -> Result<Vec<SelectedWorkloads>, Failure> {
        let by_namespace = if self.is_by_name() {
            BTreeMap::from([(namespace.to_owned(), self.targets.clone())])
        } else if self.selector_args.all_namespaces {
            self.search(api, sweep).await?
        } else {
            self.search(&api.within(namespace), sweep).await?
        };
        if by_namespace.is_empty() && !self.selector_args.all_namespaces {
            require_namespace(api, namespace).await?;
        }
        let look = async |(namespace, targets): (String, Vec<Target>)| {
            let api = api.within(&namespace);
            let inventory = inventory::read(&api).await?;
            let targets = with_claims_for_deployments(&api, &inventory, targets).await?;
            Ok(SelectedWorkloads { workloads: self.resolve(&inventory, &targets)?, inventory })
        };
        stream::iter(by_namespace).map(look).buffered(NAMESPACES).try_collect().await
    }

    async fn search(&self, api: &Api, sweep: &[Kind]) -> Result<BTreeMap<String, Vec<Target>>, Failure> {
        let selector = &self.selector_args.selector;
        let kinds =
            if selector.is_some() { &[Kind::StatefulSet, Kind::PersistentVolumeClaim] } else { sweep };
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for &kind in kinds {
            let labels =
                if kind == Kind::ConfigMap { Some(marks::JOURNAL.to_owned()) } else { selector.clone() };
            for item in api.list(kind, &Filter { labels, ..Filter::metadata() }).await?.items {
                let [namespace, name] =
                    [item.object_namespace(), item.object_name()].map(Option::unwrap_or_default);
                found.entry(namespace).or_default().push(Target::new(kind, name));
            }
        }
        // A set that an interrupted run has deleted must not drop out of the selection unnoticed.
        let records =
            if kinds.contains(&Kind::StatefulSet) { journals::list(api).await? } else { Vec::new() };
        for record in records {
            let Ok(Journal { workload, progress, .. }) = record.journal else { continue };
            let labels = progress.swap.and_then(|swap| swap.saved_set).map(|saved| saved.set.labels());
            if labels.is_some_and(|labels| {
                selector.as_deref().is_none_or(|selector| may_select(selector, &labels))
            }) {
                found.entry(workload.namespace).or_default().push(workload.target);
            }
        }
        Ok(found)
    }

    fn resolve(
        &self,
        inventory: &Inventory,
        targets: &[Target],
    ) -> Result<BTreeMap<Workload, Scope>, Failure> {
        let mut workloads = BTreeMap::new();
        for target in targets {
            let workload = match inventory.workload_of(target) {
                Some(workload) => workload,
                None if self.is_by_name() => return Err(not_found(inventory, target)),
                None => continue,
            };
            let claims: Vec<String> = match target.kind {
                Kind::PersistentVolumeClaim => vec![target.name.clone()],
                Kind::Pod => inventory.cluster.pods[&target.name]
                    .claims
                    .iter()
                    .map(|used| used.claim.clone())
                    .collect(),
                // A claim outside a set is its own workload, whether the claim or its journal was found.
                _ if workload.target.kind == Kind::PersistentVolumeClaim => {
                    vec![workload.target.name.clone()]
                }
                _ => {
                    workloads.insert(workload, Scope::WholeSet);
                    continue;
                }
            };
            for claim in claims {
                let Some(workload) = inventory.workload_of(&Target::claim(&claim)) else { continue };
                if let Scope::Claims(names) =
                    workloads.entry(workload).or_insert(Scope::Claims(BTreeSet::new()))
                {
                    names.insert(claim);
                }
            }
        }
        Ok(workloads)
    }
}

/// Fails if the namespace is known not to exist, so that a mistyped name does not pass as "nothing to do".
pub(crate) async fn require_namespace(api: &Api, namespace: &str) -> Result<(), Failure> {
    match api.within(namespace).get(Kind::Namespace, namespace).await {
        Err(ApiError { kind: ErrorKind::NamespaceDeleted, .. }) => {
            Err(Failure::new(Exit::Failed, format!("there is no namespace {namespace}")))
        }
        _ => Ok(()),
    }
}

/// Returns whether the selector may match. Only `key=value` terms are tested; other terms count as a match.
fn may_select(selector: &str, labels: &Labels) -> bool {
    let mut terms =
        selector.split(',').filter(|term| !term.contains("!=")).filter_map(|term| term.split_once('='));
    terms.all(|(key, value)| {
        labels.get(key.trim()).is_some_and(|own| own == value.trim_start_matches('=').trim())
    })
}

pub(crate) fn not_found(inventory: &Inventory, target: &Target) -> Failure {
    let cluster = &inventory.cluster;
    if target.kind == Kind::Pod && cluster.pods.contains_key(&target.name) {
        return without_claims(target, &cluster.namespace);
    }
    if let Some(message) = of_other_kind(inventory, target) {
        return Failure::new(Exit::Failed, message);
    }
    let sets = cluster.sets.keys().map(Target::set);
    let claims = cluster.claims.keys().map(Target::claim);
    let pods =
        cluster.pods.keys().map(|name| Target::new(Kind::Pod, name)).filter(|pod| pod.kind == target.kind);
    let is_near = |other: &Target| {
        let typos = if other.kind == target.kind { 2 } else { 0 };
        strsim::damerau_levenshtein(&other.name, &target.name) <= typos
    };
    let near: Vec<_> = sets.chain(claims).chain(pods).filter(is_near).collect();
    let hint = if near.is_empty() && ["client", "server"].contains(&target.name.as_str()) {
        format!("; did you mean --dry-run={}?", target.name)
    } else if near.is_empty() {
        String::new()
    } else {
        format!("; did you mean {}?", listing(near).replace(" and ", " or "))
    };
    Failure::new(Exit::Failed, format!("there is no {target} in namespace {}{hint}", cluster.namespace))
}

/// Recognises a workload of another project, such as OpenKruise's StatefulSet, by the owner of its pods.
fn of_other_kind(inventory: &Inventory, target: &Target) -> Option<String> {
    let is_owned = |pod: &&Pod| {
        pod.meta.controller().is_some_and(|owner| owner.name == target.name && !is_stateful_set(owner))
    };
    let pods: Vec<&Pod> = inventory.cluster.pods.values().filter(is_owned).collect();
    let claims: BTreeSet<Target> =
        pods.iter().flat_map(|pod| &pod.claims).map(|used| Target::claim(&used.claim)).collect();
    let owner = pods.first()?.meta.controller()?;
    if claims.is_empty() {
        return None;
    }
    Some(format!(
        "{} is a {} of {}, and not a {} of Kubernetes itself, so this tool does not change it. Name its claims \
         instead: {}",
        target.name,
        owner.kind,
        owner.api_version,
        target.kind.name(),
        listing(claims)
    ))
}

fn without_claims(target: &Target, namespace: &str) -> Failure {
    let status = Command::plugin("status").arg("--problems").in_namespace(namespace);
    let note = Note::new(format!("{target} uses no claim that exists"));
    Failure {
        exit: Exit::Failed,
        note: note.suggest("To see why a claim is missing, and its earlier volume", status),
    }
}

/// Replaces each Deployment by the claims that its pod template and its pods name.
async fn with_claims_for_deployments(
    api: &Api,
    inventory: &Inventory,
    targets: Vec<Target>,
) -> Result<Vec<Target>, Failure> {
    let (deployments, mut targets): (Vec<_>, Vec<_>) =
        targets.into_iter().partition(|target| target.kind == Kind::Deployment);
    for target in deployments {
        let deployment =
            api.get(target.kind, &target.name).await?.ok_or_else(|| not_found(inventory, &target))?;
        let pods = inventory.cluster.pods.values().filter(|pod| {
            selects(deployment.selector(), &pod.meta.labels)
                && pod.meta.controller().is_some_and(|owner| owner.kind == "ReplicaSet")
        });
        let template = Pod::of(deployment.pod_template());
        let claims =
            pods.chain([&template]).flat_map(|pod| &pod.claims).map(|used| Target::claim(&used.claim));
        let claims: BTreeSet<_> = claims.filter(|claim| inventory.workload_of(claim).is_some()).collect();
        if claims.is_empty() {
            return Err(without_claims(&target, api.namespace()));
        }
        targets.extend(claims);
    }
    Ok(targets)
}
