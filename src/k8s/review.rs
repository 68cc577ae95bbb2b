//! The API server's answers about the user's own rights.

use serde_json::Value;

use super::json::Json;
use super::kind::Resource;

/// Reads a SelfSubjectAccessReview.
pub(crate) fn is_allowed(review: &Value) -> bool {
    review.flag("/status/allowed")
}

/// Whether a SelfSubjectRulesReview shows that the user may not list the resource.
pub(crate) fn forbids_list(review: &Value, resource: &Resource) -> bool {
    let group = resource.api_version.split_once('/').map_or("", |(group, _)| group);
    let allows = |rule: &Value| {
        let has =
            |field: &str, wanted: &str| rule.items(field).iter().any(|given| given == wanted || given == "*");
        has("/verbs", "list")
            && has("/apiGroups", group)
            && has("/resources", &resource.plural)
            && rule.items("/resourceNames").is_empty()
    };
    !review.flag("/status/incomplete") && !review.items("/status/resourceRules").iter().any(allows)
}
