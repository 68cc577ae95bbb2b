//! Implements `kubectl volume restore`.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::choice::Choice;
use super::request::RestoreWorkloads;
use crate::client::{inventory, movers};
use crate::command::args::{ConsentArgs, WriteArgs};
use crate::command::exit::{Exit, Failure};
use crate::command::proposal::Proposal;
use crate::command::session::Session;
use crate::command::words;
use crate::journal::size_request::Scope;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::pod::Pod;
use crate::k8s::target::{Target, Workload};
use crate::plan::UsageError;
use crate::text::name::is_valid_name;

/// Put a workload's claims back to VolumeSnapshots
///
/// Each claim gets its newest ready snapshot, on a new volume and under its own name. The new volumes
/// are made first. Then all the pods stop together, and start again on those volumes. The claims and
/// the pods need not exist.
///
/// The present volumes are kept until you prune them, and the result says how to go back to them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See which snapshots would be used
  kubectl volume restore sts/db --allow-restart --dry-run

  # Go back to the last snapshots before an accident
  kubectl volume restore sts/db --before 2026-01-02T15:00:00Z --allow-restart

  # Restore one claim from one snapshot
  kubectl volume restore pvc/data-db-0 --from SNAPSHOT --allow-restart")]
pub(crate) struct RestoreArgs {
    /// sts/NAME, deploy/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    /// Take the newest snapshots from before this time, such as 2026-01-02T15:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "from")]
    before: Option<Timestamp>,
    /// Take these snapshots, one for each claim; or, to undo a restore, the parked volumes as pv/NAME
    #[arg(long, value_name = "SNAPSHOT", num_args = 1..)]
    from: Vec<String>,
    #[command(flatten)]
    consent_args: ConsentArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

fn time(text: &str) -> Result<Timestamp, String> {
    let problem = "give a time with its zone, such as 2026-01-02T15:00:00Z or '2026-01-02 16:00+01:00'";
    text.replace(" UTC", "Z").parse().map_err(|_| problem.into())
}

impl RestoreArgs {
    pub(crate) fn request(&self) -> Result<(&Self, Vec<Target>, Choice), UsageError> {
        if self.words.is_empty() {
            return Err(UsageError("say first what to restore, as in: kubectl volume restore sts/db".into()));
        }
        let (mut snapshots, mut volumes) = (Vec::new(), Vec::new());
        for word in &self.from {
            match word.split_once('/') {
                Some(("pv" | "persistentvolume", _)) => volumes.push(words::volume(word)?),
                Some((kind, name))
                    if (kind == "vs" || kind.starts_with("volumesnapshot")) && is_valid_name(name) =>
                {
                    snapshots.push(name.to_owned())
                }
                None if is_valid_name(word) => snapshots.push(word.clone()),
                _ => return Err(UsageError(format!("{word:?} is not the name of a VolumeSnapshot"))),
            }
        }
        if !snapshots.is_empty() && !volumes.is_empty() {
            return Err(UsageError("give --from either snapshots or volumes, not both".into()));
        }
        let choice = if !snapshots.is_empty() {
            Choice::Snapshots(snapshots)
        } else if !volumes.is_empty() {
            Choice::Volumes(volumes)
        } else {
            Choice::Newest { before: self.before }
        };
        Ok((self, words::targets(&self.words)?, choice))
    }
}

/// The targets are resolved here, because a restore is needed most when they no longer exist.
pub(crate) async fn propose(
    session: &Session,
    (args, targets, choice): (&RestoreArgs, Vec<Target>, Choice),
) -> Result<Proposal, Failure> {
    let api = session.api.within(session.namespace());
    let (mut inventory, deployments) = tokio::try_join!(inventory::read(&api), movers::deployments(&api))?;
    inventory::add_snapshots(&api, &mut inventory.cluster).await?;
    let mut workloads = BTreeMap::new();
    for target in targets {
        let named = |deployment: &&serde_json::Value| deployment.object_name().as_ref() == Some(&target.name);
        let pod = match target.kind {
            Kind::StatefulSet => {
                workloads.insert(Workload::new(session.namespace(), target), Scope::WholeSet);
                continue;
            }
            Kind::Pod => inventory.cluster.pods.get(&target.name).cloned(),
            Kind::Deployment => deployments.iter().find(named).map(|it| Pod::of(it.pod_template())),
            _ => None,
        };
        let claims = match pod {
            Some(pod) if !pod.claims.is_empty() => pod.claims.into_iter().map(|used| used.claim).collect(),
            None if target.kind == Kind::PersistentVolumeClaim => vec![target.name],
            _ => {
                let why = format!("there is no {target} with a claim in namespace {}", session.namespace());
                return Err(Failure::new(Exit::Failed, why));
            }
        };
        for claim in claims {
            let scope =
                workloads.entry(inventory.workload_of_name(&claim)).or_insert(Scope::Claims([].into()));
            if let Scope::Claims(names) = scope {
                names.insert(claim);
            }
        }
    }
    let consents = args.consent_args.consents();
    let request = RestoreWorkloads {
        workloads,
        choice,
        deployments,
        allow_restart: consents.allow_restart,
        ..Default::default()
    };
    session.prepare(&mut [(inventory, request)], &consents).await
}
