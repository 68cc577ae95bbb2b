//! Implements `kubectl volume prune`.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::planner::{self, Choice};
use crate::client::options::Filter;
use crate::client::{dry_run, placement};
use crate::command::args::{DryRun, WriteArgs, duration};
use crate::command::exit::{Exit, Failure};
use crate::command::proposal::Proposal;
use crate::command::session::Session;
use crate::command::words;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::parked::Parked;
use crate::k8s::storage::Volume;
use crate::plan::reason::Reason;
use crate::plan::{UsageError, Work};

/// Delete the old volumes that other commands have kept
///
/// Commands never delete a volume that a claim leaves. They park it, which means that it is kept
/// without a claim. Without names, prune takes the volumes that were parked from this namespace. You must
/// name a volume that may hold data, was provisioned statically, or had the policy Retain before.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # List what was parked from this namespace
  kubectl volume prune --dry-run

  # Prune what was parked from any namespace
  kubectl volume prune -A

  # Prune what was parked a month ago or earlier, even if it holds data
  kubectl volume prune --older-than 30d

  # Prune one volume, even if it holds data
  kubectl volume prune pv/NAME")]
pub(crate) struct PruneArgs {
    /// PersistentVolumes, as NAME or pv/NAME
    #[arg(value_name = "PV", conflicts_with = "all_namespaces")]
    volumes: Vec<String>,
    /// Take the volumes that were parked from any namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Take only the volumes that were parked at least this long ago, which counts as naming them
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "volumes")]
    older_than: Option<Duration>,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl PruneArgs {
    pub(crate) fn request(&self) -> Result<(&Self, Vec<String>), UsageError> {
        Ok((self, self.volumes.iter().map(|word| words::volume(word)).collect::<Result<_, _>>()?))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (args, names): (&PruneArgs, Vec<String>),
) -> Result<Proposal, Failure> {
    const KIND: Kind = Kind::PersistentVolume;
    let (api, mut cluster) = (&session.api, ClusterState::new(session.namespace()));
    for name in &names {
        match api.get(KIND, name).await? {
            Some(volume) => cluster.insert(KIND, volume),
            // A pipeline that repeats an approved plan finds its volumes gone.
            None if session.write_args.approve.is_some() => {}
            None => return Err(Failure::new(Exit::Failed, format!("there is no pv/{name}"))),
        }
    }
    if names.is_empty() {
        let label = if args.all_namespaces {
            marks::PARKED_FROM.into()
        } else {
            format!("{}={}", marks::PARKED_FROM, cluster.namespace)
        };
        cluster.extend(KIND, api.list(KIND, &Filter::labels(label)).await?.items);
    }
    let mut plans = Vec::new();
    let choice = match args.older_than {
        Some(_) => Choice::ByAge,
        None if names.is_empty() => Choice::All,
        None => Choice::ByName,
    };
    let is_old_enough = |volume: &&Volume| {
        let age = Parked::on(volume).map(|mark| Timestamp::now().duration_since(mark.parked_at));
        args.older_than
            .is_none_or(|least| age.is_some_and(|age| Duration::try_from(age).is_ok_and(|age| age >= least)))
    };
    for volume in cluster.volumes.values().filter(is_old_enough) {
        let cluster = match volume.meta.label(marks::PARKED_FROM) {
            Some(_) => placement::around_parked(api, volume).await?,
            None => ClusterState::new(session.namespace()),
        };
        let mut plan = planner::plan(&cluster, volume, choice, Timestamp::now());
        if let Work::Prune { volume, disposal, .. } = &plan.work
            && session.write_args.dry_run != DryRun::Client
            && let Err(refusal) = dry_run::prune(api, volume, *disposal).await?
        {
            plan.block(Reason::RefusedByServer, format!("The server refuses: {refusal}"));
        }
        if plan.has_work() && cluster.nodes.is_empty() {
            plan.not_checked.push("whether its node still exists (you may not list nodes)".into());
        }
        plans.push(plan);
    }
    Ok(Proposal { plans, ..Proposal::default() })
}
