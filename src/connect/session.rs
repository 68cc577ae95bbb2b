//! Sends each request with current credentials, renewing them on expiry or after a 401.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use http::header::{ACCEPT, AUTHORIZATION, WARNING};
use http::{Request, StatusCode};
use kube::client::Body;
use tokio::sync::Mutex;

use super::credential::Credential;
use super::credential_source::CredentialSource;
use super::failure::TransportFailure;
use super::report::Reporter;
use super::settings::ConnectionSettings;
use super::transport::{Answer, Endpoint, Transport};

/// One credential and the connections that were opened with it.
struct AuthenticatedClient {
    credential: Credential,
    transport: Transport,
}

struct Login {
    source: CredentialSource,
    endpoint: Endpoint,
    current: Arc<AuthenticatedClient>,
}

#[derive(Clone)]
pub(crate) struct Reauthenticator {
    /// The lock is held during a renewal, so that concurrent requests share one run of a plugin.
    state: Arc<Mutex<Login>>,
    reporter: Arc<Reporter>,
}

impl Reauthenticator {
    pub(crate) async fn open(
        settings: &ConnectionSettings,
        unattended: bool,
        reporter: Arc<Reporter>,
    ) -> Result<Self> {
        let endpoint = Endpoint::new(&settings.server, &settings.cluster)?;
        let mut source = CredentialSource::choose(settings, unattended, reporter.clone())?;
        let credential = source.fetch().await?;
        let transport = endpoint.transport(credential.identity.as_ref());
        let current = Arc::new(AuthenticatedClient { credential, transport });
        Ok(Self { state: Arc::new(Mutex::new(Login { source, endpoint, current })), reporter })
    }

    pub(crate) async fn send(self, request: Request<Body>) -> Result<Answer, TransportFailure> {
        let mut session = self.state.lock().await.current.clone();
        if session.credential.has_expired() {
            session = self.replace(&session).await?;
        }
        let (head, body) = request.into_parts();
        let spare = body.try_clone().map(|body| Request::from_parts(head.clone(), body));
        let answer = self.attempt(&session, Request::from_parts(head, body)).await?;
        if answer.status() != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        // The server did not process the request, so even a write is safe to send again.
        let renewed = self.replace(&session).await?;
        let (old, new) = (&session.credential, &renewed.credential);
        let has_changed = old.authorization != new.authorization || old.identity != new.identity;
        match spare {
            Some(request) if has_changed => self.attempt(&renewed, request).await,
            _ => Ok(answer),
        }
    }

    async fn attempt(
        &self,
        session: &AuthenticatedClient,
        mut request: Request<Body>,
    ) -> Result<Answer, TransportFailure> {
        if let Some(value) = &session.credential.authorization {
            request.headers_mut().insert(AUTHORIZATION, value.clone());
        }
        let line = self.reporter.request(&request);
        let started = Instant::now();
        // Metadata is listed only to search every kind, so a deprecated kind is nothing that the user has asked for.
        let is_search = request
            .headers()
            .get(ACCEPT)
            .is_some_and(|accept| accept.to_str().is_ok_and(|it| it.contains("PartialObjectMetadataList")));
        let mut answer = session.transport.send(request).await;
        if is_search && let Ok(answer) = &mut answer {
            answer.headers_mut().remove(WARNING);
        }
        self.reporter.answer(line, answer.as_ref(), started.elapsed());
        answer
    }

    async fn replace(
        &self,
        stale: &Arc<AuthenticatedClient>,
    ) -> Result<Arc<AuthenticatedClient>, TransportFailure> {
        let mut state = self.state.clone().lock_owned().await;
        if !Arc::ptr_eq(&state.current, stale) {
            return Ok(state.current.clone());
        }
        // The login runs in its own task, so that it outlives the deadline of the request that started it.
        let renewal = tokio::spawn(async move {
            let credential = state.source.fetch().await?;
            let transport = if credential.identity == state.current.credential.identity {
                state.current.transport.clone()
            } else {
                state.endpoint.transport(credential.identity.as_ref())
            };
            state.current = Arc::new(AuthenticatedClient { credential, transport });
            anyhow::Ok(state.current.clone())
        });
        let renewed = renewal.await.map_err(anyhow::Error::from).flatten();
        renewed.map_err(|error| TransportFailure::permanent(&format!("{error:#}")))
    }
}
