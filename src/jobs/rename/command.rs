//! Implements `kubectl volume rename`.

use super::planner::RenameRequest;
use crate::client::inventory;
use crate::command::args::{ConsentArgs, WriteArgs};
use crate::command::exit::Failure;
use crate::command::proposal::Proposal;
use crate::command::session::Session;
use crate::command::words;
use crate::k8s::kind::Kind;
use crate::k8s::target::Target;
use crate::plan::UsageError;

/// Give volumes to other claim names, without copying
///
/// For two StatefulSets, each claim of OLD goes to the same template and ordinal of NEW. Neither set
/// need exist. The old claims are deleted, and their volumes are not. If a claim of the new name has a
/// volume already, that volume is kept until you prune it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # A release was renamed, and the new StatefulSet came up empty
  kubectl volume rename sts/old sts/db --allow-restart

  # A Deployment becomes a StatefulSet
  kubectl volume rename pvc/files pvc/data-db-0")]
pub(crate) struct RenameArgs {
    /// Two StatefulSets (sts/NAME), or two claims (pvc/NAME)
    #[arg(value_names = ["OLD", "NEW"], num_args = 2, required = true)]
    words: Vec<String>,
    #[command(flatten)]
    consent_args: ConsentArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl RenameArgs {
    pub(crate) fn request(&self) -> Result<(&Self, [Target; 2]), UsageError> {
        match <[Target; 2]>::try_from(words::targets(&self.words)?) {
            Ok([old, new]) if old.kind == new.kind && matches!(old.kind, Kind::StatefulSet | Kind::PersistentVolumeClaim) => {
                Ok((self, [old, new]))
            }
            _ => Err(UsageError(
                "name two different StatefulSets or two different claims, as in: kubectl volume rename pvc/files \
                 pvc/data-db-0"
                    .into(),
            )),
        }
    }
}

pub(crate) async fn propose(
    session: &Session,
    (args, [old, new]): (&RenameArgs, [Target; 2]),
) -> Result<Proposal, Failure> {
    let inventory = inventory::read(&session.api.within(session.namespace())).await?;
    let consents = args.consent_args.consents();
    let request = RenameRequest { old, new, allow_restart: consents.allow_restart, deployments: Vec::new() };
    session.prepare(&mut [(inventory, request)], &consents).await
}
