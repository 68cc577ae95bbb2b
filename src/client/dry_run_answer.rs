//! What all dry runs share.

use serde_json::Value;

use super::error::{ApiError, ErrorKind};
use crate::plan::dry_run_results::DryRunAnswer;

/// Dry runs use this placeholder for the operation's ID, which does not exist yet.
pub(super) const OPERATION: &str = "dry-run";

/// Turns the server's refusal into an answer. Only a failure to get an answer stays an error.
pub(crate) fn refusal_as_answer(answer: Result<Value, ApiError>) -> Result<DryRunAnswer, ApiError> {
    match answer {
        Ok(object) => Ok(Ok(object)),
        Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Invalid) => {
            Ok(Err(error.message))
        }
        // The name is taken, as expected, or the object has changed since it was read. The run reads it
        // again.
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Conflict) => Ok(Ok(Value::Null)),
        Err(error) => Err(error),
    }
}
