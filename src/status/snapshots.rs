//! Finds each claim's newest VolumeSnapshot, for the formats that show it.

use std::collections::BTreeMap;

use super::report::{NewestSnapshot, StatusReport};
use crate::client::api::Api;
use crate::client::error::{ApiError, ErrorKind};
use crate::client::options::Filter;
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::snapshot::Snapshot;

pub(super) async fn add(api: &Api, report: &mut StatusReport) -> Result<(), ApiError> {
    let mut newest = BTreeMap::<_, Option<NewestSnapshot>>::new();
    let keep = |raw| {
        let snapshot = Snapshot::of(&raw);
        if snapshot.is_usable() {
            let found = NewestSnapshot { time: snapshot.time(), name: snapshot.meta.name };
            let kept = newest.entry((raw.object_namespace(), snapshot.claim)).or_default();
            *kept = kept.take().max(Some(found));
        }
    };
    match api.visit(Kind::VolumeSnapshot, &Filter::default(), keep).await {
        Ok(_) => {}
        // The cluster has no snapshot API.
        Err(error) if error.kind == ErrorKind::NotFound => {}
        Err(error) if error.kind == ErrorKind::Forbidden => {
            report.not_checked.push("the claims' snapshots (you may not list volumesnapshots)".into())
        }
        Err(error) => return Err(error),
    }
    for row in &mut report.rows {
        row.snapshot = newest.remove(&(Some(row.namespace.clone()), Some(row.name.clone()))).flatten();
    }
    Ok(())
}
