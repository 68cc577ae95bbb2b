//! Implements `kubectl volume rollback`.

use std::collections::{BTreeMap, BTreeSet};

use super::planner::RollbackRequest;
use super::request::RollbackWorkloads;
use super::stored::RollbackOptions;
use crate::command::args::{SelectorArgs, SnapshotArgs, WriteArgs};
use crate::command::exit::Failure;
use crate::command::proposal::Proposal;
use crate::command::select::{SelectedWorkloads, Selection};
use crate::command::session::Session;
use crate::command::words;
use crate::k8s::kind::Kind;
use crate::k8s::target::Workload;
use crate::plan::UsageError;
use crate::plan::consents::Consents;

/// Move a pod that cannot start because only some of its volumes were provisioned
///
/// The pod gets new, empty volumes. This does not undo a resize: see `recover` for that.
///
/// The command chooses a node that fits, and provisions the missing volumes there. Only then does the pod
/// give up the volumes that this node cannot reach. Those volumes are kept until you prune them. Without a
/// target, the command finds the stuck pods in the namespace.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Explain why pods are Pending
  kubectl volume rollback --dry-run

  # Move one to a node that fits
  kubectl volume rollback pod/db-0

  # Give up a volume whose node is gone
  kubectl volume rollback pod/db-0 --abandon data-db-0")]
pub(crate) struct RollbackArgs {
    /// pod/NAME, sts/NAME, pvc/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    /// Move the pod to this node
    #[arg(long, value_name = "NODE")]
    to_node: Option<String>,
    /// Give this claim a new, empty volume although the old one may hold data. The old volume is kept. Can be
    /// repeated
    #[arg(long, value_name = "CLAIM")]
    abandon: Vec<String>,
    /// Once the pod has a node, delete the old volumes that no pod has used
    #[arg(long)]
    delete_unused: bool,
    #[command(flatten)]
    snapshot_args: SnapshotArgs,
    #[command(flatten)]
    selector_args: SelectorArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl RollbackArgs {
    pub(crate) fn request(&self) -> Result<(Selection, RollbackOptions, Consents), UsageError> {
        if !self.abandon.is_empty() && self.selector_args.all_namespaces {
            return Err(UsageError(
                "--abandon names a claim in one namespace, so it does not go with -A".into(),
            ));
        }
        let abandon =
            self.abandon.iter().map(|claim| claim.strip_prefix("pvc/").unwrap_or(claim).to_owned()).collect();
        let options =
            RollbackOptions { to_node: self.to_node.clone(), abandon, delete_unused: self.delete_unused };
        let selection = Selection::new(words::targets(&self.words)?, &self.selector_args)?;
        Ok((selection, options, self.snapshot_args.consents()))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (selection, options, consents): (Selection, RollbackOptions, Consents),
) -> Result<Proposal, Failure> {
    let (mut requests, by_name) = (Vec::new(), selection.is_by_name());
    for found in
        session.find(&selection, &[Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::ConfigMap]).await?
    {
        let workloads = pods_by_workload(&found, &selection);
        let cluster = &found.inventory.cluster;
        let pods = || workloads.values().flatten().filter_map(|name| cluster.pods.get(name));
        if let Some(claim) = options.abandon.iter().find(|claim| !pods().any(|pod| pod.names(claim))) {
            return Err(
                UsageError(format!("--abandon names pvc/{claim}, which none of the pods uses")).into()
            );
        }
        let request =
            |(workload, pods)| RollbackRequest { workload, pods, options: options.clone(), by_name };
        requests
            .push((found.inventory, RollbackWorkloads::new(workloads.into_iter().map(request).collect())));
    }
    session.prepare(&mut requests, &consents).await
}

/// Returns the pods that use the selected claims, by workload.
fn pods_by_workload(
    found: &SelectedWorkloads,
    selection: &Selection,
) -> BTreeMap<Workload, BTreeSet<String>> {
    let cluster = &found.inventory.cluster;
    let claims: BTreeSet<_> = found
        .workloads
        .iter()
        .flat_map(|(workload, scope)| found.inventory.claims_in(workload, scope))
        .collect();
    let only_pods = selection.is_by_name() && selection.targets.iter().all(|target| target.kind == Kind::Pod);
    let shown = found
        .workloads
        .keys()
        .filter(|workload| workload.set_name().is_some() || found.inventory.record_of(workload).is_some());
    let mut workloads: BTreeMap<_, BTreeSet<_>> =
        shown.map(|workload| (workload.clone(), BTreeSet::new())).collect();
    for pod in cluster.pods.values().filter(|pod| pod.claims.iter().any(|used| claims.contains(&used.claim)))
    {
        let itself = pod.target();
        if !only_pods || selection.targets.contains(&itself) {
            workloads
                .entry(Workload::new(&cluster.namespace, pod.counts_as()))
                .or_default()
                .insert(pod.meta.name.clone());
        }
    }
    workloads
}
