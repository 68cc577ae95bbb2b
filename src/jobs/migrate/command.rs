//! Implements `kubectl volume migrate`.

use super::request::{MigrateOptions, MigrateWorkloads};
use crate::command::args::{ConsentArgs, SelectorArgs, WriteArgs};
use crate::command::exit::{Exit, Failure};
use crate::command::select::{SelectedWorkloads, Selection};
use crate::command::session::{Proposal, Session};
use crate::command::words;
use crate::journal::size_request::Sizes;
use crate::k8s::kind::Kind;
use crate::placement::facts::PlacementFacts;
use crate::plan::UsageError;
use crate::plan::migration::DEFAULT_IMAGE;

/// Copy claims to new volumes: smaller, of another class, or on another node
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
  kubectl volume migrate sts/db 20Gi --image IMAGE --allow-restart
  # Move them to another class
  kubectl volume migrate sts/db --class fast --image IMAGE --allow-restart
  # Move every volume that is pinned to a node
  kubectl volume migrate -A --from-node node-a --image IMAGE --allow-restart")]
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
    #[arg(long, value_name = "NODE")]
    to_node: Option<String>,
    /// Move the volumes that only this node can reach
    #[arg(long, value_name = "NODE")]
    from_node: Option<String>,
    /// An image with rsync 3.2 and busybox, for the pods that copy [default: $KUBECTL_VOLUME_IMAGE]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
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
        if targets.is_empty() && self.selector_args.selector.is_none() && self.from_node.is_none() {
            return usage("say what to move, as in: kubectl volume migrate sts/db 20Gi");
        } else if matches!(&sizes, Sizes::ByTemplate(sizes) if !self.template.is_empty() && sizes.keys().any(|name| !self.template.contains(name)))
        {
            return usage("a size is given for a template that --template leaves out");
        } else if self.to_node.is_some() && self.to_node == self.from_node {
            return usage("--to-node and --from-node name the same node");
        }
        Ok((self, Selection::new(targets, &self.selector_args)?, sizes))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (args, selection, sizes): (&MigrateArgs, Selection, Sizes),
) -> Result<Proposal, Failure> {
    let consents = args.consent_args.consents();
    let from_environment = std::env::var("KUBECTL_VOLUME_IMAGE").ok().filter(|image| !image.is_empty());
    let image = args.image.clone().or(from_environment).or(DEFAULT_IMAGE.map(str::to_owned));
    let options = MigrateOptions {
        class: args.class.clone(),
        templates: args.template.clone(),
        to_node: args.to_node.clone(),
        from_node: args.from_node.clone(),
    };
    // The journals are selected too, because an interrupted migration may have left its claim absent.
    let found =
        session.find(&selection, &[Kind::StatefulSet, Kind::PersistentVolumeClaim, Kind::ConfigMap]).await?;
    if args.selector_args.selector.is_some() && found.iter().all(|namespace| namespace.workloads.is_empty()) {
        return Err(Failure::new(Exit::Failed, "no StatefulSet or claim matches"));
    }
    let request = |SelectedWorkloads { inventory, workloads }| {
        let (sizes, options, image) = (sizes.clone(), options.clone(), image.clone());
        let (by_name, allow_restart) = (selection.is_by_name(), consents.allow_restart);
        (
            inventory,
            MigrateWorkloads {
                workloads,
                sizes,
                options,
                image,
                by_name,
                allow_restart,
                placement: PlacementFacts::default(),
                deployments: Vec::new(),
                relocations: Default::default(),
            },
        )
    };
    session.prepare(&mut Vec::from_iter(found.into_iter().map(request)), &consents).await
}
