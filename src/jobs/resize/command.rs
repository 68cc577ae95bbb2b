//! Implements `kubectl volume resize`.

use std::collections::BTreeMap;

use super::limits::LimitArgs;
use crate::command::args::{ConsentArgs, ManifestArgs, SelectorArgs, WriteArgs};
use crate::command::exit::{Exit, Failure};
use crate::command::proposal::Proposal;
use crate::command::select::{SelectedWorkloads, Selection};
use crate::command::session::Session;
use crate::command::words;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::kind::Kind;
use crate::k8s::target::Workload;
use crate::manifest::Manifest;
use crate::plan::consents::Consents;
use crate::plan::inventory::Inventory;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError};
use crate::sizing::manifests;
use crate::sizing::request::ResizeWorkloads;
use crate::sizing::sizes::ResizeRequest;
use crate::text::note::{Command, Cure, Note};

/// Grow a StatefulSet's claims and its template, or single claims
///
/// One claim grows first, and then the rest. A claim template cannot be edited, so the StatefulSet is
/// then deleted and created again, while its pods keep running. With no size, the claims grow to the size
/// of their template, and the command waits for expansions that have already begun.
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

  # Grow whatever is 80% full
  kubectl volume resize -A --if-used 80% +25% --max 500Gi
  # Match a chart's sizes before its upgrade
  helm template db ./chart | kubectl volume resize -f -")]
pub(crate) struct ResizeArgs {
    /// Targets (sts/NAME, deploy/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name), then the new size (20Gi)
    /// or the growth (+10Gi, +50%), or TEMPLATE=SIZE for each template
    #[arg(value_name = "TARGET|SIZE")]
    #[arg(conflicts_with = "manifests")]
    words: Vec<String>,
    #[command(flatten)]
    pub manifest_args: ManifestArgs,
    #[command(flatten)]
    selector_args: SelectorArgs,
    /// Grow the claims, and do not change the StatefulSet
    #[arg(long)]
    claims_only: bool,
    #[command(flatten)]
    limit_args: LimitArgs,
    #[command(flatten)]
    consent_args: ConsentArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

pub(crate) struct ResizeCommand {
    source: SizeSource,
    limit_args: LimitArgs,
    claims_only: bool,
    consents: Consents,
}

enum SizeSource {
    Words(Selection, Sizes),
    Files { manifests: Vec<Manifest>, input: ManifestArgs },
}

impl ResizeArgs {
    pub(crate) fn request(&self) -> Result<ResizeCommand, UsageError> {
        let consents = self.consent_args.consents();
        Ok(ResizeCommand {
            source: self.source()?,
            limit_args: self.limit_args.clone(),
            claims_only: self.claims_only,
            consents,
        })
    }

    fn source(&self) -> Result<SizeSource, UsageError> {
        if self.manifest_args.is_given() {
            if self.selector_args.selector.is_some() || self.selector_args.all_namespaces {
                return Err(UsageError("give either manifests, or -l and -A, not both".into()));
            }
            let manifests = self.manifest_args.read()?.with_volumes()?;
            return Ok(SizeSource::Files { manifests, input: self.manifest_args.clone() });
        }
        let (targets, sizes) = words::targets_and_sizes(&self.words)?;

        if targets.is_empty() && self.selector_args.selector.is_none() && !self.selector_args.all_namespaces {
            return Err(UsageError("say what to resize, as in: kubectl volume resize sts/db 20Gi".into()));
        }
        let LimitArgs { if_used, max, prometheus_args } = &self.limit_args;
        if sizes == Sizes::Template && (if_used.is_some() || max.is_some()) {
            return Err(UsageError(
                "say how much to grow, as in: kubectl volume resize -A --if-used 80% +25% --max 500Gi".into(),
            ));
        } else if prometheus_args.server().is_some() && if_used.is_none() {
            return Err(UsageError("--prometheus needs --if-used".into()));
        }
        Ok(SizeSource::Words(Selection::new(targets, &self.selector_args)?, sizes))
    }
}

/// If only a GitOps tool blocks the plan, a user at a terminal is offered to grow the claims without the
/// template, because the disk may be nearly full. A script gets the refusal.
pub(crate) async fn propose(session: &Session, command: ResizeCommand) -> Result<Proposal, Failure> {
    let mut requests = match &command.source {
        SizeSource::Words(selection, sizes) => selected(session, selection, sizes, &command).await?,
        SizeSource::Files { manifests, input } => from_manifests(session, manifests, input, &command).await?,
    };
    command.limit_args.apply(session, &mut requests).await?;
    let whole = session.prepare(&mut requests, &command.consents).await?;
    let blocked = whole.plans.iter().filter(|plan| !plan.blockers.is_empty());
    let left_for_later: Option<BTreeMap<_, _>> =
        blocked.map(|plan| Some((plan.workload.clone(), left_after_claims_only(plan)?))).collect();
    let Some(left_for_later) = left_for_later.filter(|rest| !rest.is_empty() && session.will_ask) else {
        return Ok(whole);
    };
    for request in requests.iter_mut().flat_map(|(_, workloads)| &mut workloads.requests) {
        request.size_request.claims_only |= left_for_later.contains_key(&request.workload);
    }
    let mut partial = session.prepare(&mut requests, &command.consents).await?;
    for plan in partial.plans.iter_mut().filter(|plan| left_for_later.contains_key(&plan.workload)) {
        plan.title += " now, and leave the template for later";
    }
    Ok(Proposal { left_for_later, ..partial })
}

async fn selected(
    session: &Session,
    selection: &Selection,
    sizes: &Sizes,
    command: &ResizeCommand,
) -> Result<Vec<(Inventory, ResizeWorkloads)>, Failure> {
    // A claim outside a StatefulSet fills up too.
    let kinds: &[Kind] = if command.limit_args.if_used.is_some() {
        &[Kind::StatefulSet, Kind::PersistentVolumeClaim]
    } else {
        &[Kind::StatefulSet]
    };
    let found = session.find(selection, kinds).await?;
    if found.iter().all(|namespace| namespace.workloads.is_empty()) {
        // A pipeline with a mistyped selector must not pass by doing nothing.
        return Err(Failure::new(Exit::Failed, "no StatefulSet or claim matches"));
    }
    let request = |(workload, scope)| ResizeRequest {
        workload,
        size_request: SizeRequest { scope, sizes: sizes.clone(), claims_only: command.claims_only },
        by_name: selection.is_by_name(),
        allow_restart: command.consents.allow_restart,
    };
    let in_namespace = |SelectedWorkloads { inventory, workloads }| {
        (
            inventory,
            ResizeWorkloads {
                requests: workloads.into_iter().map(request).collect(),
                ..ResizeWorkloads::default()
            },
        )
    };
    Ok(found.into_iter().map(in_namespace).collect())
}

/// Returns the work left after `--claims-only`, if that flag avoids the plan's only blocker.
fn left_after_claims_only(plan: &Plan) -> Option<Note> {
    let [blocker] = &plan.blockers[..] else { return None };
    let (Cure { command, .. }, rest) = blocker.note.suggestions.split_first()?;
    let is_way_round =
        blocker.reason == Reason::GitOps && command.words.iter().any(|word| word == "--claims-only");
    let message = format!("The template is still to be changed. {}", blocker.note.message);
    is_way_round.then(|| Note { message, suggestions: rest.to_vec() })
}

async fn from_manifests(
    session: &Session,
    manifests: &[Manifest],
    input: &ManifestArgs,
    command: &ResizeCommand,
) -> Result<Vec<(Inventory, ResizeWorkloads)>, Failure> {
    let (claims_only, allow_restart) = (command.claims_only, command.consents.allow_restart);
    let of_set = |all: &mut ResizeWorkloads,
                  inventory: &Inventory,
                  workload: Workload,
                  manifest: &Manifest,
                  server_minor| {
        let live = inventory.cluster.set_for(&workload);
        if !claims_only && let Some(note) = live.and_then(|live| manifest.conflict(live, server_minor)) {
            let apply = Command::plugin("apply").args(input.words());
            all.conflicts.insert(
                workload.clone(),
                note.suggest("To make these changes too, from the same manifests", apply),
            );
        }
        let size_request = SizeRequest {
            scope: Scope::WholeSet,
            sizes: Sizes::ByTemplate(manifest.sizes(live)?),
            claims_only,
        };

        all.requests.push(ResizeRequest { workload, size_request, by_name: true, allow_restart });
        Ok(())
    };
    let deployed = manifests::read(session, manifests, allow_restart).await?;
    Ok(deployed
        .into_iter()
        .map(|deployed| ResizeWorkloads::of_manifests(deployed, of_set))
        .collect::<Result<_, _>>()?)
}
