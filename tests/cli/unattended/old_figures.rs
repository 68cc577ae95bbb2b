//! Figures from before the last growth, which Prometheus serves with a later time.

use lab::eventually;

use super::prometheus::{Figure, Prometheus, backdate_growth, percents, report_and_await};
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

#[test]
fn a_figure_that_has_not_changed_since_a_small_growth_causes_no_second_step() {
    let ns = running("stuck-kubelet", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    let full = || Figure::new("data-db-0", 1024, 90);
    // The sample is from before the growth, once that is backdated.
    prometheus.report(&[Figure { age_seconds: 600, ..full() }]);
    prometheus.await_scrape();
    volume(&ns, "resize db 1040Mi -y").exits(0);
    backdate_growth(&ns, "data-db-0");
    report_and_await(&ns, &prometheus, full());

    let line = format!("resize db --if-used 80% +16Mi --prometheus {} -y", prometheus.url);
    volume(&ns, &line).exits(3).says("from before the claim got its size of 1040Mi");
    assert_eq!(request(&ns, "data-db-0"), "1040Mi");

    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1040, 89));
    volume(&ns, &line).exits(0);
    assert_eq!(request(&ns, "data-db-0"), "1056Mi");
}

#[test]
fn the_figure_of_a_namesake_on_another_volume_does_not_count() {
    let ns = running("namesake-volume", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 90));
    prometheus.report_volume("data-db-0", "pvc-of-another-cluster");
    eventually("it has scraped", || percents(&ns, &prometheus) != [90]);

    let line = format!("resize db --if-used 80% +1Gi --prometheus {} -y", prometheus.url);
    volume(&ns, &line).exits(1).says("on the volume pvc-of-another-cluster");
    assert_eq!(request(&ns, "data-db-0"), "1Gi");

    prometheus.report_volume("data-db-0", name(&volume_of(&ns, "data-db-0")));
    eventually("it has scraped", || percents(&ns, &prometheus) == [90]);
}
