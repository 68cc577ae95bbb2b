//! Records an event on each StatefulSet or claim that Argo CD fails to sync.
//!
//! Applications change all the time, and most clusters have none, so they are read now and then and not watched.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::problem::{Problem, as_one_line};
use super::state::SharedState;
use crate::client::api::Api;
use crate::client::error::ApiError;
use crate::client::events::{self, Notice};
use crate::client::inventory;
use crate::k8s::kind::Kind;
use crate::status::gitops::{self, SyncTroubles, Trackers};
use crate::status::report::Rows;
use crate::text::clean::clean;

const INTERVAL: Duration = Duration::from_secs(30);
/// A large list of Applications is read less often, so that it takes only this part of the time.
const DUTY: u32 = 50;

/// The UID of an object, with what is wrong with it.
type Sighting = (String, String);

pub(super) async fn report(shared: &SharedState<'_>) -> Infallible {
    let process = shared.process;
    let api =
        process.settings.namespace.as_ref().map_or_else(|| process.api.clone(), |it| process.api.within(it));
    let (mut reporter, mut pause) = (Reporter::default(), Duration::ZERO);
    loop {
        sleep(process.settings.grace.clamp(Duration::from_secs(1), INTERVAL).max(pause)).await;
        let started = Instant::now();
        let trackers = Trackers::of(shared.cache.borrow().clusters());
        let mut not_checked = Vec::new();
        let troubles = trackers.read(&api, &mut not_checked).await;
        if let Err(error) = reporter.report(&api, &troubles).await {
            not_checked.push(format!("the objects that Argo CD fails to sync ({error})"));
        }
        for what in not_checked.into_iter().filter(|what| reporter.failures.insert(what.clone())) {
            warn!("Not checked: {}", clean(&what));
        }
        pause = (started.elapsed() * DUTY).min(10 * INTERVAL);
    }
}

#[derive(Default)]
struct Reporter {
    /// A sync can be between two states, so a problem gets its event at the second sighting.
    seen: BTreeSet<Sighting>,
    recorded: BTreeSet<Sighting>,
    /// What could not be read. Each cause is logged once.
    failures: BTreeSet<String>,
}

impl Reporter {
    async fn report(&mut self, api: &Api, troubles: &SyncTroubles) -> Result<(), ApiError> {
        let earlier = std::mem::take(&mut self.seen);
        for namespace in troubles.keys() {
            // The cache lacks the manifest that was last applied.
            let api = api.within(namespace);
            let inventory = inventory::read(&api).await?;
            let cluster = &inventory.cluster;
            for finding in gitops::examine(troubles, &inventory, |_| true, &mut Rows::new()) {
                let workload = finding.about.clone();
                let meta = match workload.kind {
                    Kind::StatefulSet => cluster.sets.get(&workload.name).map(|set| &set.meta),
                    _ => cluster.claims.get(&workload.name).map(|claim| &claim.meta),
                };
                let Some(meta) = meta else { continue };
                let Problem { reason, note, .. } = finding.into();
                let message = as_one_line(&note, namespace);
                let sighting = (meta.uid.clone(), message.clone());
                if earlier.contains(&sighting) && !self.recorded.contains(&sighting) {
                    warn!(namespace, %workload, reason, "{message}");
                    let notice = Notice { reason, message, is_warning: true, occasion: String::new() };
                    events::record(&api, workload.kind, &meta.object_version(), &notice).await?;
                    self.recorded.insert(sighting.clone());
                }
                self.seen.insert(sighting);
            }
        }
        self.recorded.retain(|sighting| self.seen.contains(sighting) || earlier.contains(sighting));
        Ok(())
    }
}
