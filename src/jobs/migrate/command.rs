//! Implements `kubectl volume migrate`.

use super::mover_args::MoverArgs;
use super::request::{MigrateOptions, MigrateWorkloads};
use super::retired;
use crate::command::args::{ConsentArgs, SelectorArgs, WriteArgs};
use crate::command::exit::{Exit, Failure};
use crate::command::proposal::Proposal;
use crate::command::select::{SelectedWorkloads, Selection};
use crate::command::session::Session;
use crate::command::words;
use crate::journal::size_request::Sizes;
use crate::k8s::kind::Kind;
use crate::plan::UsageError;

/// Copy claims to new volumes: smaller, of another class, or in another place
///
/// One replica at a time, the data is copied while the pod runs. The pod is then stopped for the last
/// changes, and starts on the new volume once the copy is verified.
///
/// The old volume is kept until you prune it. With no size, class or node, the claims
/// are made to match their template.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Shrink a StatefulSet's volumes
  kubectl volume migrate sts/db 20Gi --allow-restart
  # Move them to another class
  kubectl volume migrate sts/db --class fast --allow-restart
  # Move every volume that is pinned to a node
  kubectl volume migrate -A --from-node node-a --allow-restart
  # Retire a class
  kubectl volume migrate -A --from-class old --class fast --allow-restart")]
pub(crate) struct MigrateArgs {
    /// Targets (sts/NAME, deploy/NAME, pvc/NAME, pod/NAME), then a size such as 20Gi, or TEMPLATE=SIZE for
    /// each template
    #[arg(value_name = "TARGET|SIZE")]
    words: Vec<String>,
    /// The StorageClass of the new volumes
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
    /// Move only the claims of this template; can be repeated
    #[arg(long, value_name = "NAME")]
    template: Vec<String>,
    /// Put the new volumes on this node
    #[arg(long, value_name = "NODE", group = "to")]
    to_node: Option<String>,
    /// Put the new volumes in this zone
    #[arg(long, value_name = "ZONE", group = "to")]
    to_zone: Option<String>,
    /// Move the volumes that only this node can reach
    #[arg(long, value_name = "NODE", group = "from")]
    from_node: Option<String>,
    /// Move the volumes that only this zone can reach
    #[arg(long, value_name = "ZONE", group = "from")]
    from_zone: Option<String>,
    /// Move the claims and templates of this StorageClass to --class
    #[arg(long, value_name = "NAME", group = "from", requires = "class")]
    from_class: Option<String>,
    /// The access mode of the new volumes
    #[arg(long, value_name = "MODE", value_parser = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany"])]
    access_mode: Option<String>,
    #[command(flatten)]
    mover_args: MoverArgs,
    #[command(flatten)]
    selector_args: SelectorArgs,
    #[command(flatten)]
    consent_args: ConsentArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl MigrateArgs {
    pub(crate) fn request(&self) -> Result<(&Self, Selection, Sizes), UsageError> {
        let usage = |message: &str| Err(UsageError(message.into()));
        if self.words.iter().any(|word| word.contains(['+', '%'])) {
            return usage("give migrate the size itself, such as 20Gi, so that running it twice copies once");
        }
        let (targets, sizes) = words::targets_and_sizes(&self.words)?;
        let has_source = self.from_node.is_some() || self.from_zone.is_some() || self.from_class.is_some();
        if targets.is_empty() && self.selector_args.selector.is_none() && !has_source {
            return usage("say what to move, as in: kubectl volume migrate sts/db 20Gi");
        }
        if let Sizes::ByTemplate(sizes) = &sizes
            && !self.template.is_empty()
            && sizes.keys().any(|name| !self.template.contains(name))
        {
            return usage("a size is given for a template that --template leaves out");
        }
        for (flags, to, from) in [
            ("--to-node and --from-node name the same node", &self.to_node, &self.from_node),
            ("--to-zone and --from-zone name the same zone", &self.to_zone, &self.from_zone),
            ("--class and --from-class name the same class", &self.class, &self.from_class),
        ] {
            if to.is_some() && to == from {
                return usage(flags);
            }
        }
        Ok((self, Selection::new(targets, &self.selector_args)?, sizes))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (args, selection, sizes): (&MigrateArgs, Selection, Sizes),
) -> Result<Proposal, Failure> {
    let consents = args.consent_args.consents();
    let options = MigrateOptions {
        class: args.class.clone(),
        templates: args.template.clone(),
        to_node: args.to_node.clone(),
        from_node: args.from_node.clone(),
        to_zone: args.to_zone.clone(),
        from_zone: args.from_zone.clone(),
        from_class: args.from_class.clone(),
        access_mode: args.access_mode.clone(),
    };
    // The journals are selected too, because an interrupted migration may have left its claim absent.
    let found =
        session.find(&selection, &[Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::ConfigMap]).await?;
    if args.selector_args.selector.is_some() && found.iter().all(|namespace| namespace.workloads.is_empty()) {
        return Err(Failure::new(Exit::Failed, "no StatefulSet or claim matches"));
    }
    let mut requests = Vec::new();
    for SelectedWorkloads { inventory, workloads } in found {
        let request = MigrateWorkloads {
            workloads,
            sizes: sizes.clone(),
            options: options.clone(),
            mover: args.mover_args.clone(),
            by_name: selection.is_by_name(),
            allow_restart: consents.allow_restart,
            usage_source: Some(session.usage_source(None)),
            ..MigrateWorkloads::default()
        };
        requests.push((inventory, request));
    }
    let mut proposal = session.prepare(&mut requests, &consents).await?;
    args.mover_args.apply_to_resumed(&mut proposal.plans);
    if let Some(class) = options.from_class {
        let api = if args.selector_args.all_namespaces {
            session.api.clone()
        } else {
            session.api.within(session.namespace())
        };
        proposal.last_word = Some(Box::pin(retired::report(api, class)));
    }
    Ok(proposal)
}
