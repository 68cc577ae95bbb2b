//! Growth by usage, on the command line and in watch mode. `scenarios/status.rs` reads real kubelets.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use lab::{Namespace, eventually};
use serde_json::{Value, json};

use super::prometheus::{Figure, Prometheus};
use crate::support::*;
use crate::watch::{Installation, annotate, await_event, capacities};

const AUTOGROW: &str = "kubectl-volume.io/autogrow";

fn percents(ns: &Namespace, prometheus: &Prometheus) -> Vec<Value> {
    let mut document =
        volume(ns, &format!("status --usage --prometheus {} -o json", prometheus.url)).exits(0).json();
    document["claims"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .map(|claim| claim["usage"]["percent"].take())
        .collect()
}

#[test]
fn a_full_set_grows_once_for_the_same_figures() {
    let ns = running("if-used", db(2, "standard"));
    let prometheus = Prometheus::start(&ns);
    let line = format!("resize db --if-used 80% +100% --max 3Gi --prometheus {} -y", prometheus.url);
    volume(&ns, &line).exits(1).says("there is no recent figure");
    // The claim has moved, and its old node's series is still there. The other claim's only figure is too old.
    let moved = Figure { node: "node-b", age_seconds: 120, ..Figure::new("data-db-0", 1024, 99) };
    prometheus.report(&[
        Figure { age_seconds: 900, ..Figure::new("data-db-1", 1024, 99) },
        moved,
        Figure::new("data-db-0", 1024, 50),
    ]);
    eventually("it has scraped", || percents(&ns, &prometheus) == [50.into(), Value::Null]);
    volume(&ns, &line).exits(0).says("nothing to do").says("the used space of pvc/data-db-1");

    prometheus.report(&[Figure::new("data-db-0", 1024, 90)]);
    eventually("it has scraped again", || percents(&ns, &prometheus)[0] == 90);
    volume(&ns, &line).exits(0).says("pvc/data-db-0 is 90% full");
    volume(&ns, &line).exits(0).says("nothing to do").says("may be older than its last resize");
    assert_resized(&ns, "db", "2Gi");

    let (whole, elsewhere) = (&prometheus.url, format!("{}/wrong", prometheus.url));
    volume(&ns, &line.replace(whole, &elsewhere)).exits(1).says("it answered with the HTTP status 404)");

    drop(prometheus);
    volume(&ns, &line).exits(1).says("cannot be read");
}

/// Grows `data-db-0` as a person would, and returns the command that grows it by usage.
fn grow_by_hand(ns: &Namespace, prometheus: &Prometheus, size: &str) -> String {
    volume(ns, &format!("resize db {size} -y")).exits(0);
    format!("resize db --if-used 80% +25% --prometheus {} -y", prometheus.url)
}

fn report_and_await(ns: &Namespace, prometheus: &Prometheus, figure: Figure) {
    let percent = figure.percent;
    prometheus.report(&[figure]);
    eventually("it has scraped", || percents(ns, prometheus) == [percent]);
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
    volume(&ns, &line).exits(3).says("does not show the last expansion, to 51Gi");

    let options = format!("--allow=autogrow --usage-interval=1s --prometheus={}", prometheus.url);
    let watcher = Installation::new(&ns, &options).start();
    annotate(&ns, AUTOGROW, "by=25%,max=60Gi");
    assert!(await_event(&ns, "NeedsPerson").contains("does not show the last expansion"));
    watcher.await_metric("kubectl_volume_autogrow_stopped{reason=\"blocked\"} 1");
    assert_eq!(capacities(&ns), ["51Gi"]);

    // A figure that changes this late was measured after the growth.
    prometheus.report(&[old(91, 0)]);
    eventually("the claim has grown", || capacities(&ns) == ["60Gi"]);
}

#[test]
fn a_full_disk_that_cannot_expand_is_cured_by_what_status_prints() {
    let ns = running("full-fixed", db(1, "cloud-fixed"));
    let prometheus = Prometheus::start(&ns);
    prometheus.report(&[Figure::new("data-db-0", 1024, 100)]);
    let status = format!("status --usage --prometheus {}", prometheus.url);
    eventually("it has scraped", || percents(&ns, &prometheus) == [100]);
    paste_all(&ns, &volume(&ns, &status).says("does not allow expansion"));
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn the_plan_says_what_the_maximum_did_to_the_size() {
    let ns = running("max", db(1, "standard"));
    volume(&ns, "resize db +300% --max 3Gi -y").exits(0).says("to 3Gi, instead of 4Gi");
    volume(&ns, "resize db +100% --max 2Gi -y").exits(0).says("is 3Gi already");
    assert_resized(&ns, "db", "3Gi");

    volume(&ns, "resize db wal=+1Gi --max 9Gi -y").exits(2).says("has no template");

    // A claim that is named grows from its own size, not from its template's.
    volume(&ns, "resize pvc/data-db-0 4Gi -y").exits(0);
    volume(&ns, "resize pvc/data-db-0 +1Gi --max 9Gi -y").exits(0);
    assert_eq!(capacity(&ns, "data-db-0"), "5Gi");
}

#[test]
fn watch_mode_keeps_the_set_together_and_stops_at_the_maximum() {
    let ns = running("autogrow", db(2, "standard"));
    let prometheus = Prometheus::start(&ns);
    let watcher = Installation::new(
        &ns,
        &format!("--allow=autogrow --usage-interval=1s --prometheus={}", prometheus.url),
    )
    .start();
    annotate(&ns, AUTOGROW, "at=80%,by=100%,max=3Gi");

    for (filesystem_mib, size) in [(1024, "2Gi"), (2048, "3Gi")] {
        prometheus.report(&[Figure::new("data-db-1", filesystem_mib, 85)]);
        let has_template = |set: Value| {
            set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] == size
        };
        eventually("the set has grown", || {
            capacities(&ns) == [size; 2] && ns.try_get("statefulset", "db").is_some_and(has_template)
        });
    }
    prometheus.report(&[Figure::new("data-db-1", 3072, 85)]);

    assert!(await_event(&ns, "AutogrowAtMax").contains("maximum of 3Gi"));
    watcher.await_metric("kubectl_volume_autogrow_stopped{reason=\"max\"} 1");
}

#[test]
fn a_template_that_is_deployed_keeps_its_size_so_that_the_next_deploy_passes() {
    let ns = lab::Lab::shared().namespace("autogrow-deployed");
    let manifest = db(2, "standard")
        .tweak(|set| set["metadata"]["annotations"][AUTOGROW] = "by=1Gi,max=5Gi".into())
        .manifest()
        .to_string();
    piped(&ns, "apply", &manifest).exits(0);
    ns.await_ready("db");
    let prometheus = Prometheus::start(&ns);
    prometheus.report(&[Figure::new("data-db-0", 1024, 95)]);

    let _watcher = Installation::new(
        &ns,
        &format!("--allow=autogrow --usage-interval=1s --prometheus={}", prometheus.url),
    )
    .start();

    eventually("both claims have grown", || capacities(&ns) == ["2Gi"; 2] && !has_journal(&ns));
    piped(&ns, "apply", &manifest).exits(0);
    assert_eq!(template(&ns, "db"), "1Gi");
}

#[test]
fn only_its_own_unfinished_resize_is_finished_by_a_command_with_limits() {
    let ns = running("limits-unfinished", db(1, "standard"));
    let prometheus = Prometheus::start(&ns);
    let by_usage = format!("resize db --if-used 80% +25% --prometheus {} -y", prometheus.url);
    killed_after(&ns, "resize db 2Gi -y", patches_claim);
    volume(&ns, &by_usage).exits(3).says("Nothing grows while the resize to 2Gi");
    assert_eq!(template(&ns, "db"), "1Gi");

    volume(&ns, "resize db 3Gi --max 9Gi -y").exits(0);
    assert_resized(&ns, "db", "3Gi");

    killed_after(&ns, "resize db +1Gi --max 9Gi -y", creates_set);
    volume(&ns, "resize db +1Gi --max 9Gi -y").exits(0);
    assert_resized(&ns, "db", "4Gi");
}
