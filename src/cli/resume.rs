//! Implements `kubectl volume resume`.

use crate::command::args::{ParallelArgs, SelectorArgs, WriteArgs};
use crate::command::exit::Failure;
use crate::command::proposal::Proposal;
use crate::command::select::Selection;
use crate::command::session::Session;
use crate::command::words;
use crate::engine::resume::{ResumeRequest, ResumeWorkloads};
use crate::jobs::migrate::mover_args::MoverArgs;
use crate::k8s::kind::Kind;
use crate::plan::UsageError;
use crate::plan::consents::Consents;
use crate::plan::job::Intent;

/// Finish an operation that was interrupted, from any machine
///
/// Without a target, it finds the unfinished operations in the namespace. If an operation can
/// re-create an object, edit a volume or stop a pod, you must name its workload.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # List what is unfinished
  kubectl volume resume --dry-run

  # Finish it
  kubectl volume resume sts/db

  # Get the workload running again, without finishing
  kubectl volume resume sts/db --abort")]
pub(crate) struct ResumeArgs {
    /// sts/NAME, deploy/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    #[command(flatten)]
    selector_args: SelectorArgs,
    /// Give up, and only get the pods running. Grown volumes stay grown, and an unfinished copy is deleted
    #[arg(long)]
    abort: bool,
    /// Stop pods if that is needed, although the first command did not allow it
    #[arg(long)]
    allow_restart: bool,
    #[command(flatten)]
    parallel_args: ParallelArgs,
    #[command(flatten)]
    mover_args: MoverArgs,
    /// Allow growth of more than tenfold
    #[arg(long)]
    allow_large: bool,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl ResumeArgs {
    pub(crate) fn request(&self) -> Result<(Selection, Intent, Consents, &MoverArgs), UsageError> {
        let intent = if self.abort { Intent::Abort } else { Intent::Finish };
        let consents = Consents {
            allow_restart: self.allow_restart,
            allow_large: self.allow_large,
            parallel: self.parallel_args.parallel,
            ..Consents::default()
        };
        Ok((
            Selection::new(words::targets(&self.words)?, &self.selector_args)?,
            intent,
            consents,
            &self.mover_args,
        ))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (selection, intent, consents, mover_args): (Selection, Intent, Consents, &MoverArgs),
) -> Result<Proposal, Failure> {
    let by_name = selection.is_by_name();
    let request =
        ResumeRequest { intent, by_name, allow_restart: consents.allow_restart, delete_unused: false };
    let found = session.find(&selection, &[Kind::ConfigMap]).await?.into_iter();
    let mut requests: Vec<_> = found
        .map(|it| (it.inventory, ResumeWorkloads { workloads: it.workloads.into_keys().collect(), request }))
        .collect();
    let mut proposal = session.prepare(&mut requests, &consents).await?;
    mover_args.apply_to_resumed(&mut proposal.plans);
    Ok(proposal)
}
