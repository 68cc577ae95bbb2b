//! Sorts manifests by namespace and workload, for `resize -f` and `apply`.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::sizes::ResizeRequest;
use crate::client::inventory;
use crate::command::exit::{Exit, Failure};
use crate::command::select::NAMESPACES;
use crate::command::session::Session;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::kind::Kind;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::target::{Target, Workload};
use crate::manifest::Manifest;
use crate::plan::inventory::Inventory;
use crate::plan::{Plan, UsageError};
use crate::text::note::{Command, Note};

/// One namespace, with the manifests that belong in it.
pub(crate) struct Deployed<'a> {
    pub inventory: Inventory,
    /// The StatefulSets that exist, or that an interrupted run has deleted.
    pub sets: Vec<(Workload, &'a Manifest)>,
    /// The requests that grow claims with manifests of their own.
    pub claims: Vec<ResizeRequest>,
    /// A note for each workload with a claim whose manifest the server would refuse at any size.
    pub conflicts: BTreeMap<Workload, Note>,
    /// A plan for each object that is not in the cluster yet.
    pub absent: Vec<Plan>,
    /// The server's minor version, if a manifest's meaning depends on it.
    pub server_minor: Option<u64>,
}

pub(crate) async fn read<'a>(
    session: &'a Session,
    manifests: &'a [Manifest],
    allow_restart: bool,
) -> Result<Vec<Deployed<'a>>, Failure> {
    let in_namespace = async |(namespace, manifests): (&str, BTreeMap<&Target, &'a Manifest>)| {
        let inventory = inventory::read(&session.api.within(namespace)).await?;
        let mut deployed = Deployed {
            inventory,
            sets: Vec::new(),
            claims: Vec::new(),
            conflicts: BTreeMap::new(),
            absent: Vec::new(),
            server_minor: None,
        };
        // StatefulSets sort before claims.
        for (target, manifest) in manifests {
            match deployed.inventory.workload_of(target) {
                None => deployed.absent.push(absent(session, namespace, manifest)),
                Some(workload) if target.kind == Kind::StatefulSet => {
                    if deployed
                        .inventory
                        .cluster
                        .set_for(&workload)
                        .is_some_and(|live| manifest.changes_history_limit(live))
                    {
                        deployed.server_minor = session.api.minor_version().await?;
                    }
                    deployed.sets.push((workload, manifest));
                }
                Some(workload) => deployed.add_claim(workload, manifest, allow_restart)?,
            }
        }
        Ok(deployed)
    };
    stream::iter(by_namespace(session, manifests)?).map(in_namespace).buffered(NAMESPACES).try_collect().await
}

fn absent(session: &Session, namespace: &str, manifest: &Manifest) -> Plan {
    let workload = Workload::new(namespace, manifest.target.clone());
    let mut plan = Plan::new(&workload, "does not exist yet, so there is nothing to resize");
    if manifest.namespace.is_none() && !session.is_namespace_given {
        plan.warn(format!(
            "The manifest names no namespace, so only the namespace {namespace} was searched. Many charts leave \
             the namespace out even with helm template -n, so pass -n to this command too"
        ));
    }
    plan
}

impl Deployed<'_> {
    /// A workload gets one plan, so claims of one StatefulSet can only grow together.
    fn add_claim(
        &mut self,
        workload: Workload,
        manifest: &Manifest,
        allow_restart: bool,
    ) -> Result<(), Failure> {
        let (name, live) = (&manifest.target.name, self.inventory.cluster.claims.get(&manifest.target.name));
        let size = manifest.claim_size(live)?;
        self.conflicts
            .extend(live.and_then(|live| manifest.claim_conflict(live)).map(|note| (workload.clone(), note)));
        let is_shared = workload.set_name().is_some();
        if is_shared
            && live.is_some_and(|claim| claim.request == size)
            && !self.conflicts.contains_key(&workload)
        {
            return Ok(());
        }
        let sizes = Sizes::One(SizeSpec::Exactly(size));
        let apart = || {
            let why = format!(
                "{}: pvc/{name} belongs to {workload}, which has other sizes in these manifests",
                manifest.origin
            );
            let resize =
                Command::plugin("resize").arg(&manifest.target).arg(size).in_namespace(&workload.namespace);
            Failure { exit: Exit::Usage, note: Note::new(why).suggest("To resize the claim first", resize) }
        };
        if let Some((_, set)) = self.sets.iter().find(|(set, _)| *set == workload) {
            let template = self.inventory.cluster.set_for(&workload).and_then(|live| live.slot_of(name));
            let grows_with_set = template.is_some_and(|(template, _)| {
                set.sizes(None).is_ok_and(|all| all.get(&template.name) == Some(&SizeSpec::Exactly(size)))
            });
            return if grows_with_set { Ok(()) } else { Err(apart()) };
        }
        match self
            .claims
            .iter_mut()
            .find(|request| request.workload == workload)
            .map(|request| &mut request.size_request)
        {
            Some(SizeRequest { scope: Scope::Claims(names), sizes: theirs, .. }) if *theirs == sizes => {
                names.extend([name.clone()])
            }
            Some(_) => return Err(apart()),
            None => {
                let size_request =
                    SizeRequest { scope: Scope::Claims([name.clone()].into()), sizes, claims_only: false };
                self.claims.push(ResizeRequest { workload, size_request, by_name: true, allow_restart });
            }
        }
        Ok(())
    }
}

fn by_namespace<'a>(
    session: &'a Session,
    manifests: &'a [Manifest],
) -> Result<BTreeMap<&'a str, BTreeMap<&'a Target, &'a Manifest>>, UsageError> {
    let (default, mut sorted) = (session.namespace(), BTreeMap::<_, BTreeMap<_, &Manifest>>::new());
    for manifest in manifests {
        let Manifest { origin, target, .. } = manifest;
        let namespace = manifest.namespace.as_deref().unwrap_or(default);
        if session.is_namespace_given && namespace != default {
            return Err(origin.error(format!(
                "{target} is in namespace {namespace}, but the command line says {default}. \
                 Give the same one to whatever renders the manifests, or leave -n out"
            )));
        }
        let earlier = sorted.entry(namespace).or_default().insert(target, manifest);
        if let Some(earlier) = earlier.filter(|earlier| earlier.spec != manifest.spec) {
            return Err(origin.error(format!("{target} is also in {}, with another spec", earlier.origin)));
        }
    }
    Ok(sorted)
}
