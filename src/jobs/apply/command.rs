//! Implements `kubectl volume apply`.

use super::request::{ApplyManifests, ApplyOptions};
use crate::command::args::{ConsentArgs, ManifestArgs, WriteArgs};
use crate::command::exit::Failure;
use crate::command::proposal::Proposal;
use crate::command::session::Session;
use crate::manifest::Manifest;
use crate::plan::UsageError;
use crate::sizing::manifests;
use crate::sizing::request::ResizeWorkloads;

/// Make the volumes match your manifests, so that the deploy that follows passes
///
/// It changes what Kubernetes refuses to update in a StatefulSet: the sizes, labels, annotations and classes
/// of its claim templates, and the list of templates. It changes nothing else, and is safe to run before
/// every deploy.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Prepare a Helm upgrade
  helm template db ./chart | kubectl volume apply -f - --yes
  # Show the plan for a kustomization
  kubectl volume apply -k overlays/prod --dry-run")]
pub(crate) struct ApplyArgs {
    #[command(flatten)]
    pub manifest_args: ManifestArgs,
    #[command(flatten)]
    consent_args: ConsentArgs,
    #[command(flatten)]
    pub write_args: WriteArgs,
}

impl ApplyArgs {
    pub(crate) fn request(&self) -> Result<(&Self, Vec<Manifest>), UsageError> {
        if !self.manifest_args.is_given() {
            return Err(UsageError(
                "say which manifests to read, as in: kubectl volume apply -f db.yaml".into(),
            ));
        }
        Ok((self, self.manifest_args.read()?.all()?))
    }
}

pub(crate) async fn propose(
    session: &Session,
    (args, manifests): (&ApplyArgs, Vec<Manifest>),
) -> Result<Proposal, Failure> {
    let consents = args.consent_args.consents();
    let options = ApplyOptions { input: args.manifest_args.words(), allow_restart: consents.allow_restart };
    let mut requests = Vec::new();
    for deployed in manifests::read(session, &manifests, consents.allow_restart).await? {
        let (inventory, sizes) =
            ResizeWorkloads::of_manifests(deployed, |all, inventory, workload, manifest, minor| {
                options.add(all, inventory, workload, manifest, minor)
            })?;
        requests.push((inventory, ApplyManifests { sizes }));
    }
    session.prepare(&mut requests, &consents).await
}
