//! A proxy in front of the API server, so that a test can watch and disturb a client from outside.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, bail};
use http::{StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Bytes;
use serde_json::{Value, json};

use super::{
    Namespace, User, eventually,
    serve::{Answer, Callbacks, Server, json_answer},
};
use crate::api::Api;

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Request {
    /// In capitals.
    pub method: String,
    pub path: String,
    /// As it was sent, without the question mark.
    pub query: String,
    pub headers: http::HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
    /// The API server's status, even if the answer was then lost, or the one that the test gave.
    /// None while the request is under way, and for one that was dropped.
    pub status: Option<u16>,
}

impl Request {
    /// Whether it has that method, and a path that ends so.
    pub fn is(&self, method: &str, path_end: &str) -> bool {
        self.method == method && self.path.ends_with(path_end)
    }

    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1")
    }

    pub fn is_renewal(&self) -> bool {
        self.method == "PATCH" && self.path.contains("/leases/")
    }

    pub fn is_dry_run(&self) -> bool {
        self.query.split('&').any(|pair| pair == "dryRun=All")
            || [&self.body, &self.body["deleteOptions"]].iter().any(|options| options["dryRun"][0] == "All")
    }

    /// Whether it would change the cluster, which dry runs and access reviews do not.
    pub fn is_write(&self) -> bool {
        let review = ["/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/"];
        self.method != "GET" && !self.is_dry_run() && !review.iter().any(|group| self.path.starts_with(group))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} {}{}{}",
            self.method,
            self.path,
            if self.query.is_empty() { "" } else { "?" },
            self.query
        )
    }
}

/// What becomes of a request.
pub enum Verdict {
    Forward,
    /// Forward it, and run this once the API server has answered but before the client hears.
    ForwardThen(Box<dyn FnOnce() + Send>),
    /// Forward it, then close the connection instead of answering.
    LoseAnswer,
    /// Close the connection. The API server never sees it.
    Drop,
    /// Answer with this status and body. The API server never sees it.
    Answer(u16, Value),
}

impl Verdict {
    pub fn forward_then(action: impl FnOnce() + Send + 'static) -> Self {
        Self::ForwardThen(Box::new(action))
    }

    /// Answers with a `Status`, as the API server does when it refuses.
    pub fn refuse(code: u16, message: &str) -> Self {
        let reason = match code {
            410 => "Expired".to_owned(),
            422 => "Invalid".to_owned(),
            500 => "InternalError".to_owned(),
            504 => "Timeout".to_owned(),
            _ => StatusCode::from_u16(code)
                .ok()
                .and_then(|it| it.canonical_reason())
                .unwrap_or("")
                .replace(' ', ""),
        };
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {},
            "status": "Failure", "code": code, "reason": reason, "message": message,
        });
        Self::Answer(code, status)
    }
}

/// See [`Namespace::proxy`]. Dropping it closes its connections, and passes on a panic in its rule.
pub struct Proxy {
    kubeconfig: PathBuf,
    relay: Arc<Relay>,
    _server: Server,
}

impl Proxy {
    /// Like [`Namespace::kubeconfig`], but through this proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.relay.log().clone()
    }

    /// The requests for which [`Request::is_write`] holds.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// Call this once the client is killed or suspended. A late renewal would make the client look alive.
    #[track_caller]
    pub fn await_renewals(&self) {
        eventually("the last renewal has been answered", || {
            self.requests().iter().all(|request| !request.is_renewal() || request.status.is_some())
        });
    }
}

impl Namespace {
    /// Starts a proxy that asks `rule` about every request. The rule may block, which holds up that
    /// request only, and may use the lab.
    pub fn proxy(&self, rule: impl Fn(&Request) -> Verdict + Send + Sync + 'static) -> Proxy {
        self.start_proxy(&self.api().token, Box::new(rule))
    }

    /// The same, with a kubeconfig for `user`.
    pub fn proxy_as(&self, user: &User, rule: impl Fn(&Request) -> Verdict + Send + Sync + 'static) -> Proxy {
        self.start_proxy(&user.token, Box::new(rule))
    }

    fn start_proxy(&self, token: &str, rule: Rule) -> Proxy {
        let relay = Arc::new(Relay { api: self.api().clone(), rule, log: Mutex::default() });
        let serving = relay.clone();
        let server =
            Server::start(self, move |head, body, callbacks| serving.clone().pass(head, body, callbacks));
        let name = self.lab().unique_name(&format!("{}-proxy", self.name()));
        Proxy { kubeconfig: self.write_kubeconfig(&name, &server.url, token), relay, _server: server }
    }
}

type Rule = Box<dyn Fn(&Request) -> Verdict + Send + Sync>;

struct Relay {
    api: Api,
    rule: Rule,
    log: Mutex<Vec<Request>>,
}

impl Relay {
    fn log(&self) -> MutexGuard<'_, Vec<Request>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn pass(self: Arc<Self>, mut head: Parts, body: Bytes, callbacks: Callbacks) -> Result<Answer> {
        let mut request = Request {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers.clone(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            status: None,
        };
        // Requests end up in failure messages.
        request.headers.remove(header::AUTHORIZATION);
        let index = {
            let mut log = self.log();
            log.push(request.clone());
            log.len() - 1
        };
        let (relay, watch) = (self.clone(), request.is_watch());
        let verdict = callbacks.run(move || (relay.rule)(&request)).await?;
        match &verdict {
            Verdict::Drop => bail!("dropped"),
            Verdict::Answer(status, body) => {
                self.log()[index].status = Some(*status);
                return json_answer(*status, body);
            }
            _ => {}
        }

        head.uri = format!("{}{}", self.api.server, head.uri).parse()?;
        head.headers.remove(header::HOST);
        head.headers.remove(header::TRANSFER_ENCODING);
        let response = self.api.send(http::Request::from_parts(head, Full::new(body))).await?;
        self.log()[index].status = Some(response.status().as_u16());
        match verdict {
            Verdict::LoseAnswer => {
                if !watch {
                    response.into_body().collect().await?;
                }
                bail!("lost")
            }
            Verdict::ForwardThen(action) => callbacks.run(action).await?,
            _ => {}
        }
        Ok(response.map(Either::Right))
    }
}
