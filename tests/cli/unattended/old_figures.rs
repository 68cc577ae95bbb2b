//! Figures from before the last growth, which Prometheus serves with a later time.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use lab::{Namespace, eventually};
use serde_json::json;

use super::prometheus::{Figure, Prometheus, percents, report_and_await};
use crate::migrate::migrating;
use crate::support::*;
use crate::watch::{AUTOGROW, annotate, await_event, capacities};

/// Grows `data-db-0` without regard to usage, and returns the command that grows it by usage.
fn grow_by_hand(ns: &Namespace, prometheus: &Prometheus, size: &str) -> String {
    volume(ns, &format!("resize db {size} -y")).exits(0);
    format!("resize db --if-used 80% +25% --prometheus {} -y", prometheus.url)
}

/// Makes the API server's record say that the claim has grown this long ago.
fn backdate_growth(ns: &Namespace, seconds: i64) {
    let time = Timestamp::now() - SignedDuration::from_secs(seconds);
    let mut meta = ns.get("pvc", "data-db-0")["metadata"].take();
    for writer in meta["managedFields"].as_array_mut().unwrap() {
        writer["time"] = format!("{time:.0}").into();
    }
    // The API server ignores a write that changes only those times.
    let meta = json!({"managedFields": meta["managedFields"], "annotations": {"lab.test/backdated": "yes"}});
    ns.patch("pvc", "data-db-0", json!({"metadata": meta}));
}

#[test]
fn after_a_slight_growth_only_a_figure_of_the_new_filesystem_counts() {
    let ns = running("slight-growth", db(1, "standard"));
    volume(&ns, "resize db 50Gi --allow-large -y").exits(0);
    let prometheus = Prometheus::start(&ns);
    report_and_await(&ns, &prometheus, Figure { age_seconds: 60, ..Figure::new("data-db-0", 50 << 10, 90) });
    let line = grow_by_hand(&ns, &prometheus, "51Gi");
    backdate_growth(&ns, 30);

    // The kubelet measured this just before the growth, and Prometheus scrapes it afterwards.
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 50 << 10, 91));
    volume(&ns, &line).exits(0).says("may be older than its last resize");
    assert_resized(&ns, "db", "51Gi");

    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 51 << 10, 92));
    volume(&ns, &line).exits(0).says("pvc/data-db-0 is 92% full");
    assert_resized(&ns, "db", "65280Mi");
}

#[test]
fn a_figure_that_stays_the_same_after_a_growth_is_reported_and_never_acted_on() {
    let ns = running("same-figure", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    let line = grow_by_hand(&ns, &prometheus, "51Gi --allow-large");
    let old = |percent, age_seconds| Figure { age_seconds, ..Figure::new("data-db-0", 50 << 10, percent) };
    report_and_await(&ns, &prometheus, old(89, 230));
    backdate_growth(&ns, 200);
    report_and_await(&ns, &prometheus, old(90, 150));
    prometheus.report(&[old(90, 0)]);
    eventually("it has scraped the same figure again", || volume(&ns, &line).code == Some(3));
    volume(&ns, &line).exits(3).says("from before the claim got its size of 51Gi");

    let watcher = prometheus.start_watch_mode(&ns);
    annotate(&ns, AUTOGROW, "by=25%,max=60Gi");
    assert!(await_event(&ns, "NeedsPerson").contains("from before the claim got its size"));
    watcher.await_metric("kubectl_volume_autogrow_stopped{reason=\"blocked\"} 1");
    assert_eq!(capacities(&ns), ["51Gi"]);

    // A figure that changes this late was measured after the growth.
    prometheus.report(&[old(91, 0)]);
    eventually("the claim has grown", || capacities(&ns) == ["60Gi"]);
}

#[test]
fn a_claim_that_has_grown_does_not_grow_again_if_its_earlier_samples_cannot_be_read() {
    let ns = running("no-history", db(1, "standard"));
    // This is enough for the present figure, but not for the samples of 20 seconds.
    let prometheus = Prometheus::with_flags(&ns, &["--query.max-samples=20"]);
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 90));
    let line = grow_by_hand(&ns, &prometheus, "2Gi");
    eventually("there are too many samples", || volume(&ns, &line).code == Some(1));

    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 2048, 91));

    volume(&ns, &line).exits(1).says("it answered with the HTTP status 422");

    // With a figure for another claim, the run goes on, and still names the cause.
    scale(&ns, "db", 2);
    prometheus.report(&[Figure::new("data-db-0", 2048, 91), Figure::new("data-db-1", 2048, 10)]);
    eventually("it has scraped both claims", || percents(&ns, &prometheus) == [91, 10]);
    ns.await_ready("db");
    volume(&ns, &line).exits(0).says("the used space of pvc/data-db-0").says("the HTTP status 422");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn the_figure_of_a_volume_that_was_copied_does_not_count_for_its_copy() {
    let ns = running("copied-figure", db(1, "cloud"));
    let prometheus = Prometheus::start(&ns);
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 99));
    volume(&ns, &migrating(&ns, "db 1050Mi --class standard")).exits(0);
    let line = format!("resize db --if-used 80% +1Gi --prometheus {} -y", prometheus.url);

    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 98));
    volume(&ns, &line).exits(0).says("may be older than its last resize");

    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1050, 97));
    volume(&ns, &line).exits(0).says("pvc/data-db-0 is 97% full");
}

#[test]
fn series_from_the_same_scrape_are_never_mixed() {
    let ns = running("two-series", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    let on_b = |filesystem_mib, percent| Figure {
        node: "node-b",
        ..Figure::new("data-db-0", filesystem_mib, percent)
    };
    // The fuller one counts, unless the other has a larger filesystem and so is newer.
    for (other, percent) in [(on_b(1000, 10), 99), (on_b(1024, 20), 20)] {
        prometheus.report(&[Figure::new("data-db-0", 1000, 99), other]);
        eventually("one series counts", || percents(&ns, &prometheus) == [percent]);
    }
}
