//! The admission webhook's certificate, which watch mode makes and rotates itself.
//!
//! ```text
//! issue ──► Secret ──► caBundle, beside the previous certificate ──► served
//! ```
//!
//! Every replica runs the same steps. Each write is a compare-and-swap, and a replica that loses reads again.

mod decide;
mod followed;
mod pair;

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use self::decide::{Callers, CertificateAction};
use self::followed::Followed;
use self::pair::{Pair, Pem};
use super::repeats::WriteBackoff;
use super::settings::Settings;
use crate::client::api::Api;
use crate::client::error::{ApiError, Backoff};
use crate::client::options::Patch;
use crate::k8s::kind::Kind;
use crate::k8s::meta::Meta;
use crate::k8s::patches;
use crate::text::clean::clean;

/// The wait before a new certificate is served.
/// Each API server learns of a new `caBundle` through its own watch, usually within milliseconds.
const PROPAGATION: Duration = Duration::from_secs(5);
/// How often the certificate's expiry is checked. The check sends no request.
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(600);
/// A rotation takes three rounds, and a few more when replicas race.
const MOST_ROUNDS: u32 = 8;
/// The minimum time between two rounds, in case something else keeps changing the objects.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(200);

pub(crate) struct Keeper {
    store: CertificateStore,
    served: Arc<Served>,
    tls: Arc<ServerConfig>,
}

impl Keeper {
    /// Returns once there is a certificate that the webhook configuration trusts.
    pub(crate) async fn start(api: &Api, settings: &Settings) -> Result<Self> {
        let store = CertificateStore {
            home: api.within(&settings.home()),
            name: settings.name(),
            repeats: RefCell::default(),
        };
        let settled = store.settle().await.context("cannot set up the certificate for admission")?;
        let served = Arc::new(Served(RwLock::new(settled.pair)));
        let tls = ServerConfig::builder_with_provider(Arc::new(pair::provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(served.clone());
        Ok(Self { store, served, tls: Arc::new(tls) })
    }

    /// Returns a TLS configuration that presents the current certificate at each handshake.
    pub(crate) fn tls(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.tls)
    }

    /// Keeps rotating and repairing the certificate. After an error, the last certificate is still served.
    pub(crate) async fn run(&self) -> Infallible {
        let (mut backoff, mut reported) = (Backoff::default(), None);
        loop {
            match self.keep().await {
                Ok(()) => {
                    (backoff, reported) = (Backoff::default(), None);
                    sleep(PAUSE_BETWEEN_ROUNDS).await;
                }
                Err(error) => {
                    let error = clean(&format!("{error:#}"));
                    if reported.as_ref() != Some(&error) {
                        warn!(%error, "Cannot keep the certificate up to date");
                    }
                    reported = Some(error);
                    sleep(backoff.next_pause()).await;
                }
            }
        }
    }

    /// Brings the Secret and the `caBundle` up to date, and returns when they must be checked again.
    async fn keep(&self) -> Result<()> {
        let Settled { secret, configuration, callers, pair } = self.store.settle().await?;
        let serve_until_due = async {
            let old = self.served.get();
            if old != pair {
                if callers.accept(&old, SystemTime::now()) {
                    sleep(PROPAGATION).await;
                }
                self.served.set(pair);
                info!("Serving the new certificate");
            }
            let is_good = |secret| {
                matches!(decide::next(secret, &callers, SystemTime::now()), CertificateAction::Serve(_))
            };
            while secret.object.as_ref().is_some_and(is_good) {
                sleep(EXPIRY_CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            () = serve_until_due => Ok(()),
            changed = secret.changed() => Ok(changed?),
            changed = configuration.changed() => Ok(changed?),
        }
    }
}

#[derive(Debug)]
struct Served(RwLock<Pair>);

impl Served {
    fn get(&self) -> Pair {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, pair: Pair) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = pair;
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.get().signer)
    }
}

/// The Secret and the webhook configuration, which share a name.
struct CertificateStore {
    home: Api,
    name: String,
    repeats: RefCell<WriteBackoff>,
}

struct Settled {
    secret: Followed,
    configuration: Followed,
    callers: Callers,
    pair: Pair,
}

impl CertificateStore {
    async fn settle(&self) -> Result<Settled> {
        let mut backoff = Backoff::default();
        // Each write can take two steps: one waits for the backoff, and the next sends the write.
        for _ in 0..2 * MOST_ROUNDS {
            match self.step().await {
                Ok(Some(settled)) => return Ok(settled),
                Ok(None) => {}
                Err(error)
                    if error.downcast_ref().is_some_and(ApiError::is_retryable)
                        && backoff.failures() < MOST_ROUNDS / 2 =>
                {
                    sleep(backoff.next_pause()).await;
                }
                Err(error) => return Err(error),
            }
        }
        bail!("something else keeps changing secret/{} or the webhook's caBundle", self.name)
    }

    /// Reads both objects and makes at most one write.
    /// After a backoff wait, the write is left to the next step.
    async fn step(&self) -> Result<Option<Settled>> {
        const HOOKS: Kind = Kind::MutatingWebhookConfiguration;
        const CURE: &str = "apply the output of --print-manifests with the same flags";
        let Self { home, name, .. } = self;
        // Read the configuration first, so that a `caBundle` is never written from an
        // older read of the Secret.
        let configuration = Followed::read(home, HOOKS, name).await?;
        let secret = Followed::read(home, Kind::Secret, name).await?;
        let Some(hooks) = &configuration.object else { bail!("{HOOKS}/{name} does not exist: {CURE}") };
        let Some(stored) = &secret.object else {
            bail!("secret/{name} does not exist in namespace {}: {CURE}", home.namespace())
        };
        let callers = Callers::of(hooks).with_context(|| format!("cannot use {HOOKS}/{name}"))?;
        let now = SystemTime::now();
        match decide::next(stored, &callers, now) {
            CertificateAction::Serve(pair) => {
                return Ok(Some(Settled { secret, configuration, callers, pair }));
            }
            CertificateAction::Issue(_) if self.has_waited(Kind::Secret).await => {}
            CertificateAction::Trust(_) if self.has_waited(HOOKS).await => {}
            CertificateAction::Issue(why) => {
                let data = decide::stored(&Pem::issue(&callers.names, now)?);
                self.patch(Kind::Secret, &Patch::if_unchanged(&Meta::of(stored).object_version(), data))
                    .await?;
                info!(?why, "Issued a certificate");
            }
            CertificateAction::Trust(mut operations) => {
                operations.push(patches::require_version(&Meta::of(hooks).version));
                self.patch(HOOKS, &Patch::Operations(operations)).await?;
                info!("Put the certificate in the webhook's caBundle");
            }
        }
        Ok(None)
    }

    async fn has_waited(&self, kind: Kind) -> bool {
        let Some(wait) = self.repeats.borrow().wait(kind.plural(), Instant::now()) else { return false };
        sleep(wait).await;
        true
    }

    async fn patch(&self, kind: Kind, patch: &Patch) -> Result<(), ApiError> {
        let written = self.home.patch(kind, &self.name, patch).await;
        self.repeats.borrow_mut().note(kind.plural(), Instant::now());
        written.map(drop)
    }
}

#[cfg(test)]
mod tests;
