//! `kubectl volume resume`.

use super::args::{Choosing, Writing};
use super::exit::Failure;
use super::operate::Session;
use super::select::Selection;
use super::words;
use crate::cluster::survey;
use crate::model::kind::Kind;
use crate::plan::resume::{self, Intent};
use crate::plan::{Plan, UsageError};

/// Finish an operation that was interrupted, from any machine
///
/// Without a target, it finds the unfinished operations in the namespace. One that stopped
/// while an object was being re-created is taken up only by name.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # List what is unfinished
  kubectl volume resume --dry-run

  # Finish it
  kubectl volume resume sts/db

  # Return the workload to service, and no more
  kubectl volume resume sts/db --abort")]
pub struct ResumeArgs {
    /// sts/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    #[command(flatten)]
    choosing: Choosing,
    /// Return the workload to service without finishing
    #[arg(long)]
    abort: bool,
    #[command(flatten)]
    pub writing: Writing,
}

impl ResumeArgs {
    pub fn request(&self) -> Result<(Selection, Intent), UsageError> {
        let intent = if self.abort { Intent::Abort } else { Intent::Finish };
        Ok((Selection::new(words::targets(&self.words)?, &self.choosing)?, intent))
    }
}

pub async fn plans(
    session: &Session,
    (selection, intent): (Selection, Intent),
) -> Result<Vec<Plan>, Failure> {
    let (mut plans, by_name) = (Vec::new(), selection.is_by_name());
    for mut found in session.find(&selection, &[Kind::ConfigMap]).await? {
        survey::add_marked_volumes(&session.api, &mut found.survey).await?;
        for workload in found.workloads.keys() {
            match found.survey.record_of(workload) {
                Some(record) => {
                    plans.push(resume::plan(&found.survey.snapshot, workload, record, intent, by_name))
                }
                None if by_name => plans.push(Plan::new(workload, "nothing is unfinished")),
                None => {}
            }
        }
    }
    Ok(plans)
}
