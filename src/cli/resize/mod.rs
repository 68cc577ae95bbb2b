//! `kubectl volume resize`.

mod files;
mod propose;

use std::path::PathBuf;

use propose::{Order, propose};

use super::args::{Choosing, Writing};
use super::exit::{Exit, Failure};
use super::operate::{Proposal, Session};
use super::select::Selection;
use super::words;
use crate::manifest::{self, Manifest};
use crate::model::kind::Kind;
use crate::model::target::Workload;
use crate::model::wish::{Scope, Sizes, Wish};
use crate::plan::{UsageError, resize};
use crate::preflight::Consents;

/// Grow a StatefulSet's claims and its template, or single claims
///
/// One claim grows first, and the rest follow once it has. The StatefulSet is then re-created
/// around its running pods, because its template cannot be edited. With no size, claims are
/// brought up to their template, and expansions under way are followed to their end.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Grow every claim, and the template
  kubectl volume resize sts/db 20Gi

  # Show the plan for a set with several templates
  kubectl volume resize sts/db data=20Gi wal=+50% --dry-run

  # Grow one claim
  kubectl volume resize pvc/data-db-0 +10Gi

  # Bring claims up to their template
  kubectl volume resize sts/db

  # Match a chart's sizes before its upgrade
  helm template db ./chart | kubectl volume resize -f -")]
pub struct ResizeArgs {
    /// Targets (sts/NAME, pvc/NAME, or a StatefulSet's name), then a size (20Gi, +10Gi, +50%) or
    /// TEMPLATE=SIZE for each template
    #[arg(value_name = "TARGET|SIZE")]
    words: Vec<String>,
    /// Take the targets and sizes from the StatefulSets in this file or directory, or - for stdin
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["words", "selector", "all_namespaces"])]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    choosing: Choosing,
    /// Grow the claims and leave the StatefulSet alone
    #[arg(long)]
    claims_only: bool,
    /// If the driver expands only detached volumes, stop the pods one at a time
    #[arg(long)]
    allow_restart: bool,
    /// Allow growth of more than tenfold
    #[arg(long)]
    allow_large: bool,
    /// Go ahead although this GitOps tool or operator manages the workload; can be repeated
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    ignore_manager: Vec<String>,
    #[command(flatten)]
    pub writing: Writing,
}

pub struct Request {
    source: Source,
    claims_only: bool,
    consents: Consents,
}

enum Source {
    Words(Selection, Sizes),
    Files { manifests: Vec<Manifest>, has_stdin: bool },
}

impl ResizeArgs {
    pub fn request(&self) -> Result<Request, UsageError> {
        let consents = Consents {
            allow_large: self.allow_large,
            allow_restart: self.allow_restart,
            ignored_managers: self.ignore_manager.iter().cloned().collect(),
        };
        Ok(Request { source: self.source()?, claims_only: self.claims_only, consents })
    }

    fn source(&self) -> Result<Source, UsageError> {
        if !self.filename.is_empty() {
            let has_stdin = self.filename.iter().any(|path| manifest::is_stdin(path));
            return Ok(Source::Files { manifests: manifest::read(&self.filename)?, has_stdin });
        }
        let (targets, sizes) = words::targets_and_sizes(&self.words)?;
        if let Some(pod) = targets.iter().find(|target| target.kind == Kind::Pod) {
            return Err(UsageError(format!("resize takes StatefulSets and claims: name those of {pod}")));
        }
        if targets.is_empty() && self.choosing.selector.is_none() && !self.choosing.all_namespaces {
            return Err(UsageError("say what to resize, as in: kubectl volume resize sts/db 20Gi".into()));
        }
        Ok(Source::Words(Selection::new(targets, &self.choosing)?, sizes))
    }
}

pub async fn plans(session: &Session, request: Request) -> Result<Proposal, Failure> {
    let (orders, stdin_is_spent) = match &request.source {
        Source::Words(selection, sizes) => (selected(session, &request, selection, sizes).await?, false),
        Source::Files { manifests, has_stdin } => {
            (files::orders(session, &request, manifests).await?, *has_stdin)
        }
    };
    propose(session, orders, &request.consents, stdin_is_spent).await
}

async fn selected(
    session: &Session,
    request: &Request,
    selection: &Selection,
    sizes: &Sizes,
) -> Result<Vec<Order>, Failure> {
    let mut orders = Vec::new();
    for found in session.find(selection, &[Kind::StatefulSet]).await? {
        let on = |(workload, scope): (_, &Scope)| {
            request.on(workload, scope.clone(), sizes.clone(), selection.is_by_name())
        };
        orders.push(Order::new(session, found.workloads.iter().map(on).collect(), found).await?);
    }
    if orders.iter().all(|order| order.requests.is_empty()) {
        // A pipeline with a mistyped selector must not pass by doing nothing.
        return Err(Failure::new(Exit::Failed, "no StatefulSet or claim matches"));
    }
    Ok(orders)
}

impl Request {
    fn on(&self, workload: &Workload, scope: Scope, sizes: Sizes, by_name: bool) -> resize::Request {
        let wish = Wish { scope, sizes, claims_only: self.claims_only };
        resize::Request {
            workload: workload.clone(),
            wish,
            by_name,
            allow_restart: self.consents.allow_restart,
        }
    }
}
