//! The workloads that most tests start from, and the requests that mark a run's stages.

use lab::{Lab, Namespace, Request, Retention, StatefulSet};

/// The set `db`, with a template `data` of 1Gi.
pub fn db(replicas: u32, class: &str) -> StatefulSet {
    StatefulSet::new("db").replicas(replicas).template("data", "1Gi", class).parallel()
}

/// The same, with both retention policies at `Delete`, where a mistake loses claims.
pub fn fragile_db(replicas: u32, class: &str) -> StatefulSet {
    db(replicas, class).retention(Retention::Delete, Retention::Delete)
}

/// A new namespace in which the set is ready.
pub fn running(hint: &str, set: StatefulSet) -> Namespace {
    let ns = Lab::shared().namespace(hint);
    set.start(&ns);
    ns
}

pub fn deletes_set(request: &Request) -> bool {
    request.is_write() && request.is("DELETE", "/statefulsets/db")
}

pub fn creates_set(request: &Request) -> bool {
    request.is_write() && request.is("POST", "/statefulsets")
}

pub fn patches_set(request: &Request) -> bool {
    request.is_write() && request.is("PATCH", "/statefulsets/db")
}

pub fn patches_claim(request: &Request) -> bool {
    request.is_write() && request.method == "PATCH" && request.path.contains("/persistentvolumeclaims/")
}
