//! Implements `kubectl volume recover`.

use super::planner::case::RecoverRequest;
use super::planner::choice::{Choice, choices};
use super::request::RecoverWorkloads;
use crate::client::inventory;
use crate::command::args::{ConsentArgs, SelectorArgs, WriteArgs};
use crate::command::exit::{Exit, Failure};
use crate::command::proposal::Proposal;
use crate::command::select::{SelectedWorkloads, Selection};
use crate::command::session::Session;
use crate::command::words;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::kind::Kind;
use crate::k8s::size::typed::SizeSpec;
use crate::k8s::target::Target;
use crate::plan::consents::Consents;
use crate::plan::reason::Reason;
use crate::plan::{Plan, UsageError};
use crate::render::page::{Page, Stream, Tone};
use crate::text::clean::clean;

/// Get a claim out of a failed expansion, or back on a volume that it has lost
///
/// The command says what the driver answered, and then either lowers the request, with no downtime, or
/// re-creates the claim on the same volume, which stops its pod. A claim that is Lost, or was
/// deleted under its running pod, is put back on its volume. Without a target, the command finds
/// such claims in the namespace.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Explain what is wrong
  kubectl volume recover --dry-run

  # Settle for 100Gi
  kubectl volume recover sts/db --to 100Gi

  # Go back to the size that it has
  kubectl volume recover sts/db --to current --allow-restart

  # Put a claim back on a Released or parked volume
  kubectl volume recover pvc/data-db-0 --volume PV --allow-restart")]
pub(crate) struct RecoverArgs {
    /// sts/NAME, deploy/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    /// The size to end at, or `current` for the present capacity
    #[arg(long, value_name = "SIZE", value_parser = destination, overrides_with = "to")]
    to: Option<Sizes>,
    /// Bind the claim, which need not exist, to this Released volume. The volume that the claim has now is kept
    #[arg(long, value_name = "PV", conflicts_with = "to")]
    volume: Option<String>,
    #[command(flatten)]
    consent_args: ConsentArgs,
    #[command(flatten)]
    selector_args: SelectorArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

pub(crate) struct RecoverCommand {
    selection: Selection,
    sizes: Sizes,
    consents: Consents,
}

impl RecoverArgs {
    pub(crate) fn request(&self) -> Result<RecoverCommand, UsageError> {
        let (targets, sizes) = words::targets_and_sizes(&self.words)?;
        if sizes != Sizes::Template {
            return Err(UsageError("recover takes its size as --to SIZE".into()));
        }
        let volume = self.volume.as_deref().map(words::volume).transpose()?;
        if volume.is_some() && !matches!(&targets[..], [Target { kind: Kind::PersistentVolumeClaim, .. }]) {
            return Err(UsageError(
                "--volume needs one claim as its target, as in: kubectl volume recover pvc/data-db-0 \
                 --volume PV"
                    .into(),
            ));
        }
        let selection = Selection::new(targets, &self.selector_args)?;
        let consents = self.consent_args.consents();
        Ok(RecoverCommand {
            selection,
            sizes: volume.map(Sizes::OfVolume).or(self.to.clone()).unwrap_or_default(),
            consents,
        })
    }
}

fn destination(text: &str) -> Result<Sizes, String> {
    match text {
        "current" => Ok(Sizes::Current),
        _ => match text.parse::<SizeSpec>().map_err(|error| error.to_string())? {
            size @ SizeSpec::Exactly(_) => Ok(Sizes::One(size)),
            _ => Err("give the size itself, such as 100Gi, or `current`".into()),
        },
    }
}

pub(crate) async fn propose(session: &Session, command: RecoverCommand) -> Result<Proposal, Failure> {
    let RecoverCommand { selection, sizes, consents } = &command;
    let request = |(workload, scope)| RecoverRequest {
        workload,
        size_request: SizeRequest { scope, sizes: sizes.clone(), claims_only: false },
        chosen: None,
        by_name: selection.is_by_name(),
        allow_restart: consents.allow_restart,
        lowerable: None,
    };
    let found = match (sizes, selection.targets.first()) {
        (Sizes::OfVolume(_), Some(claim)) => vec![claim_present_or_not(session, claim).await?],
        _ => session.find(selection, &[Kind::StatefulSet, Kind::PersistentVolumeClaim]).await?,
    };
    let found = found.into_iter();
    let mut requests: Vec<_> = found
        .map(|it| (it.inventory, RecoverWorkloads(it.workloads.into_iter().map(request).collect())))
        .collect();
    let proposal = session.prepare(&mut requests, consents).await?;

    let needs_only_a_size =
        |plan: &&Plan| matches!(&plan.blockers[..], [only] if only.reason == Reason::NeedsSize);
    let open: Vec<&Plan> = proposal.plans.iter().filter(needs_only_a_size).collect();
    if open.is_empty() || !session.will_ask {
        return Ok(proposal);
    }
    for (inventory, RecoverWorkloads(requests)) in &mut requests {
        for request in requests {
            if let Some(plan) = open.iter().find(|plan| plan.workload == request.workload) {
                ask_for_size(plan, &inventory.cluster, request).await?;
            }
        }
    }
    session.prepare(&mut requests, consents).await
}

/// A claim that is missing counts as the set whose replica would use it.
async fn claim_present_or_not(session: &Session, claim: &Target) -> Result<SelectedWorkloads, Failure> {
    let inventory = inventory::read(&session.api.within(session.namespace())).await?;
    let workload = inventory.workload_of_name(&claim.name);
    Ok(SelectedWorkloads {
        workloads: [(workload, Scope::Claims([claim.name.clone()].into()))].into(),
        inventory,
    })
}

async fn ask_for_size(
    plan: &Plan,
    cluster: &ClusterState,
    request: &mut RecoverRequest,
) -> Result<(), Failure> {
    let mut page = Page::on(Stream::Stderr);
    for finding in &plan.findings {
        page.paragraph(Tone::Plain, finding);
    }
    page.gap();
    Stream::Stderr.print(page.text());
    let choices = choices(cluster, request);
    let Ok(Ok(Some(choice))) = tokio::task::spawn_blocking(move || choose(choices)).await else {
        let _ = console::Term::stderr().show_cursor();
        return Err(Failure::new(Exit::Refused, "no size was chosen; nothing was changed"));
    };
    Stream::Stderr.print("\n");
    // Choosing a size that needs a restart is consent to the restart. The user still has to approve the plan.
    request.allow_restart |= choice.restarts;
    request.chosen = Some(choice.sizes);
    Ok(())
}

fn choose(choices: Vec<Choice>) -> dialoguer::Result<Option<Choice>> {
    let items = choices.iter().map(|choice| clean(&choice.words)).chain(["Another size".to_owned()]);
    let Some(index) =
        dialoguer::Select::new().with_prompt("Recover to").items(items).default(0).interact_opt()?
    else {
        return Ok(None);
    };
    if let Some(choice) = choices.into_iter().nth(index) {
        return Ok(Some(choice));
    }
    let check = |text: &String| destination(text).map(drop);
    let words: String = dialoguer::Input::new().with_prompt("Size").validate_with(check).interact_text()?;
    Ok(destination(&words).ok().map(|sizes| Choice { sizes, words, restarts: false }))
}
