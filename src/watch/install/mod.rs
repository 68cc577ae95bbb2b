//! Builds the objects that install watch mode. Keep `docs/watch-install.md` in step with them.

mod deployment;
mod metadata;
mod prometheus;
mod rights;
mod webhook;

use serde_json::{Value, json};

use self::metadata::object;
pub(crate) use self::prometheus::PrometheusAccess;
use super::settings::Settings;

/// Returns the objects in apply order. The Deployment is last, so that its pods find all that they need.
pub(crate) fn manifests(settings: &Settings, image: &str, prometheus: &PrometheusAccess) -> Vec<Value> {
    let home = settings.home();
    // A namespace from `--home` is left out, so that `kubectl delete` on this output never deletes it.
    let mut objects = Vec::from_iter(settings.chosen_home.is_none().then(|| namespace(settings)));
    objects.push(object(settings, "v1", "ServiceAccount", Some(&home), json!({})));
    objects.extend(rights::objects(settings));
    if settings.has_admission {
        objects.extend(webhook::objects(settings));
    }
    objects.push(deployment::object(settings, image, prometheus));
    objects
}

fn namespace(settings: &Settings) -> Value {
    let mut namespace = object(settings, "v1", "Namespace", None, json!({}));
    namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = json!("restricted");
    namespace
}
