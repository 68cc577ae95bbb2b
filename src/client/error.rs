//! Describes a failed request, and decides when to retry the request.

use std::time::Duration;

use http::header::RETRY_AFTER;
use kube::core::Status;

use crate::connect;

/// The words by which the refusal of an eviction names a PodDisruptionBudget that allows none now.
const BUDGET: &str = "disruption budget";

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {message}")]
pub(crate) struct ApiError {
    /// The action that failed, such as `patch pvc/data-db-0`.
    pub action: String,
    pub message: String,
    pub kind: ErrorKind,
    /// The delay before a retry. It is set when the server is too busy, or has said when to retry.
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    NotFound,
    /// A precondition failed, or the name is taken.
    Conflict,
    /// Authorization, admission, a quota or a disruption budget refused the request.
    Forbidden,
    Invalid,
    /// The server gave no answer, or said to retry later. A write may still have happened.
    Transient,
    /// Another process has taken the workload since this process locked it, so the write was not sent.
    TakenOver,
    /// The namespace is being deleted, or is gone.
    NamespaceDeleted,
    Other,
}

impl ApiError {
    pub(crate) fn sentence(&self) -> String {
        format!("Cannot {}: {}", self.action, self.message)
    }

    pub(crate) fn new(action: &str, kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { action: action.to_owned(), message: message.into(), kind, retry_after: None }
    }

    /// Builds the error from an HTTP response. API Priority and Fairness refuses in plain text, and gives
    /// the retry delay only in a header.
    pub(crate) fn from_answer(action: &str, head: &http::response::Parts, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Status>(body).unwrap_or_default();
        let error = Self::from_status(action, &status.with_code(head.status.as_u16()));
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Self { retry_after: seconds.map(Duration::from_secs).or(error.retry_after), ..error }
    }

    pub(crate) fn from_status(action: &str, status: &Status) -> Self {
        let details = status.details.as_ref();
        let mut causes = details.into_iter().flat_map(|details| &details.causes);
        let kind = match status.code {
            404 if details.is_some_and(|details| details.kind == "namespaces") => ErrorKind::NamespaceDeleted,
            403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => ErrorKind::NamespaceDeleted,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            403 => ErrorKind::Forbidden,
            429 if status.message.contains(BUDGET) => ErrorKind::Forbidden,
            // An eviction that matches several budgets always gets this 500, so a retry cannot help.
            500 if status.message.contains("more than one PodDisruptionBudget") => ErrorKind::Forbidden,
            400 | 422 => ErrorKind::Invalid,
            408 | 429 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Other,
        };
        let message = match status.code {
            401 => "the server rejected the credentials; log in again".to_owned(),
            code if status.message.is_empty() => format!("the server answered {code}"),
            _ => status.message.clone(),
        };
        let seconds = details.map(|details| details.retry_after_seconds).filter(|s| *s > 0);
        Self {
            retry_after: seconds
                .map(|s| Duration::from_secs(s.into()))
                .or((status.code == 429).then_some(Backoff::FIRST)),
            ..Self::new(action, kind, message)
        }
    }

    pub(crate) fn from_kube(action: &str, error: &kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::from_status(action, status);
        }
        let failure = connect::explain(error);
        Self::new(
            action,
            if failure.transient { ErrorKind::Transient } else { ErrorKind::Other },
            failure.message,
        )
    }

    /// Returns whether the run must stop writing, because it has lost its workload or its namespace.
    pub(crate) fn ends_the_run(&self) -> bool {
        matches!(self.kind, ErrorKind::TakenOver | ErrorKind::NamespaceDeleted)
    }

    /// Returns whether reading the object again and retrying can help.
    pub(crate) fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::Conflict | ErrorKind::NotFound)
    }
}

/// An exponential backoff, whose pause between attempts doubles from `FIRST` up to `LONGEST`.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(50);
    const LONGEST: Duration = Duration::from_secs(5);

    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    pub(crate) fn after(&mut self, error: &ApiError) -> Duration {
        self.next_pause().max(error.retry_after.unwrap_or_default()).min(Self::LONGEST)
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        let pause = Self::FIRST.saturating_mul(1 << self.failures.min(16));
        self.failures += 1;
        pause.min(Self::LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_by_priority_and_fairness_says_how_long_to_wait() {
        let (head, ()) =
            http::Response::builder().status(429).header(RETRY_AFTER, "3").body(()).unwrap().into_parts();
        let error = ApiError::from_answer("list pods", &head, b"Too many requests, please try again later.");
        assert_eq!(
            (error.kind, Backoff::default().after(&error)),
            (ErrorKind::Transient, Duration::from_secs(3))
        );
    }
}
