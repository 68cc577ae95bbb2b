//! `kubectl volume resize`.

use super::args::{Choosing, Writing};
use super::exit::{Exit, Failure};
use super::operate::Session;
use super::select::Selection;
use super::words;
use crate::cluster::survey;
use crate::model::kind::Kind;
use crate::model::wish::{Sizes, Wish};
use crate::plan::{Plan, UsageError, resize};

/// Grow a StatefulSet's claims and its template, or single claims
///
/// One claim grows first, and the rest follow once it has. The StatefulSet is then re-created
/// around its running pods, because its template cannot be edited. With no size, claims are
/// brought up to their template, and expansions under way are followed to their end.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl volume resize sts/db 20Gi               Grow every claim, and the template
  kubectl volume resize sts/db data=20Gi wal=5Gi  Name the templates if there are several
  kubectl volume resize sts/db +50% --dry-run     Show the plan for half as much again
  kubectl volume resize pvc/data-db-0 +10Gi       Grow one claim
  kubectl volume resize sts/db                    Bring claims up to their template")]
pub struct ResizeArgs {
    /// Targets (sts/NAME, pvc/NAME, or a StatefulSet's name), then a size (20Gi, +10Gi, +50%) or
    /// TEMPLATE=SIZE for each template
    #[arg(value_name = "TARGET|SIZE")]
    words: Vec<String>,
    #[command(flatten)]
    choosing: Choosing,
    /// Grow the claims and leave the StatefulSet alone
    #[arg(long)]
    claims_only: bool,
    /// If the driver expands only detached volumes, stop the pods one at a time
    #[arg(long)]
    allow_restart: bool,
    #[command(flatten)]
    pub writing: Writing,
}

pub struct Request {
    selection: Selection,
    sizes: Sizes,
    claims_only: bool,
    allow_restart: bool,
}

impl ResizeArgs {
    pub fn request(&self) -> Result<Request, UsageError> {
        let (targets, sizes) = words::targets_and_sizes(&self.words)?;
        if let Some(pod) = targets.iter().find(|target| target.kind == Kind::Pod) {
            return Err(UsageError(format!("resize takes StatefulSets and claims: name those of {pod}")));
        }
        if targets.is_empty() && self.choosing.selector.is_none() && !self.choosing.all_namespaces {
            return Err(UsageError("say what to resize, as in: kubectl volume resize sts/db 20Gi".into()));
        }
        Ok(Request {
            selection: Selection::new(targets, &self.choosing)?,
            sizes,
            claims_only: self.claims_only,
            allow_restart: self.allow_restart,
        })
    }
}

pub async fn plans(session: &Session, request: Request) -> Result<Vec<Plan>, Failure> {
    let mut plans = Vec::new();
    for mut found in session.find(&request.selection, &[Kind::StatefulSet]).await? {
        let api = session.api.within(&found.survey.snapshot.namespace);
        let claims = found.claims();
        survey::add_volumes(&api, &mut found.survey, &claims).await?;
        let mut drafts = Vec::new();
        for (workload, scope) in found.workloads {
            let wish = Wish { scope, sizes: request.sizes.clone(), claims_only: request.claims_only };
            let request = resize::Request {
                workload,
                wish,
                by_name: request.selection.is_by_name(),
                allow_restart: request.allow_restart,
            };
            drafts.push(resize::plan(&found.survey, &request)?);
        }
        plans.extend(session.rehearse(&found.survey.snapshot, drafts).await?);
    }
    if plans.is_empty() {
        // A pipeline with a mistyped selector must not pass by doing nothing.
        return Err(Failure::new(Exit::Failed, "no StatefulSet or claim matches"));
    }
    Ok(plans)
}
