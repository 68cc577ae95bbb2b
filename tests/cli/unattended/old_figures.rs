//! Figures from before the last growth, which Prometheus serves with a later time.

use lab::eventually;

use super::prometheus::{Figure, Prometheus, backdate_growth, report_and_await};
use crate::migrate::migrating;
use crate::support::*;
use crate::watch::{AUTOGROW, annotate, await_event, capacities};

#[test]
fn after_a_growth_a_figure_counts_only_once_it_is_late_enough_and_has_the_new_size() {
    let ns = running("old-figure", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 90));
    volume(&ns, "resize db 2Gi -y").exits(0);
    let line = format!("resize db --if-used 80% +25% --prometheus {} -y", prometheus.url);
    volume(&ns, &line).exits(0).says("may be older than its last resize");

    backdate_growth(&ns, "data-db-0");
    volume(&ns, &line).exits(3).says("from before the claim got its size of 2Gi");
    let watcher = prometheus.start_watch_mode(&ns);
    annotate(&ns, AUTOGROW, "by=50%,max=60Gi");
    assert!(await_event(&ns, "NeedsPerson").contains("from before the claim got its size"));
    watcher.await_metric("kubectl_volume_autogrow_stopped{reason=\"blocked\"} 1");
    assert_eq!(capacities(&ns), ["2Gi"]);

    prometheus.report(&[Figure::new("data-db-0", 2048, 91)]);
    eventually("the claim has grown", || capacities(&ns) == ["3Gi"]);
}

#[test]
fn the_figure_of_a_volume_that_was_copied_does_not_count_for_its_copy() {
    let ns = running("copied-figure", db(1, "cloud"));
    let prometheus = Prometheus::start(&ns);
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 99));
    volume(&ns, &migrating(&ns, "db 1050Mi --class standard")).exits(0);

    let line = format!("resize db --if-used 80% +1Gi --prometheus {} -y", prometheus.url);
    volume(&ns, &line).exits(0).says("may be older than its last resize");
    assert_eq!(request(&ns, "data-db-0"), "1050Mi");
}
