//! Builds the `status` report: a row for each claim, and a finding for each thing that needs attention.

pub(crate) mod claim_findings;
mod claims;
mod cluster_wide;
pub(crate) mod command;
pub(crate) mod gitops;
mod growth;
mod index;
pub(crate) mod input;
mod merge;
mod operations;
mod pods;
mod predecessors;
mod read;
mod render;
pub(crate) mod report;
pub(crate) mod sets;
mod snapshots;
mod templates;
pub(crate) mod usage;
pub(crate) mod volumes;
mod waste;

use k8s_openapi::jiff::Timestamp;

use self::index::Index;
use self::input::StatusInput;
use self::report::{SortKey, StatusReport};

pub(crate) fn report(input: &StatusInput, now: Timestamp) -> StatusReport {
    let mut report = StatusReport { not_checked: input.not_checked.clone(), ..StatusReport::default() };
    let parked = operations::parked_by_namespace(&input.cluster_wide);
    let released = volumes::released_by_namespace(&input.cluster_wide);
    for part in &input.namespaces {
        let index = Index::new(&part.inventory, &input.cluster_wide);
        let (mut rows, mut findings) = claims::examine(part, &index, now);
        let cluster = &part.inventory.cluster;
        findings.extend(templates::examine(input, cluster, &index, &rows));
        findings.extend(usage::examine(input, cluster, &mut rows));
        findings.extend(sets::examine(part, &index, &rows));
        findings.extend(
            predecessors::examine(cluster, &rows, now).into_iter().filter(|it| !index.is_busy(&it.about)),
        );
        let own = released.get(&cluster.namespace).map(Vec::as_slice).unwrap_or_default();
        findings.extend(volumes::examine(part, &input.cluster_wide, own, &rows));
        findings.extend(pods::examine(part, &index, &mut rows, now));
        findings.extend(gitops::examine(
            &input.sync_troubles,
            &part.inventory,
            |it| part.covers(it),
            &mut rows,
        ));
        claim_findings::forbid_pod_stops(cluster, &mut findings);
        findings.extend(operations::unfinished(part, &rows, &input.locks, now));
        report.waste.extend(own.iter().filter_map(|volume| waste::of_volume(part, &rows, volume, None)));
        for (volume, mark) in parked.get(&cluster.namespace).into_iter().flatten() {
            findings.extend(operations::parked(part, &rows, volume, mark, now));
            report.waste.extend(waste::of_volume(part, &rows, volume, Some(mark)));
        }
        report.waste.extend(waste::of_claims(part, &rows));
        report.rows.extend(rows.into_values());
        report.findings.extend(findings);
    }
    if input.classes_for_growth.is_none()
        && report.findings.iter().any(|it| growth::is_cured_by_growth(it.concern))
    {
        report.not_checked.push("whether the volumes can expand (you may not read storageclasses)".into());
    }
    report.findings.sort_by_key(|finding| finding.concern);
    report.waste.sort_by_key(|waste| (waste.reason, waste.since));
    report.sort(SortKey::Name);
    report
}

#[cfg(test)]
mod tests;
