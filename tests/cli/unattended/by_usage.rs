//! Growth by usage, on the command line and in watch mode. `scenarios/status.rs` reads real kubelets.

use lab::{Driver, eventually};
use serde_json::{Value, json};

use super::prometheus::{Figure, Prometheus, backdate_growth, percents, report_and_await};
use crate::support::*;
use crate::watch::{AUTOGROW, annotate, await_event, capacities};

#[test]
fn a_full_set_grows_once_for_the_same_figures() {
    let ns = running("if-used", db(2, "standard"));
    let prometheus = Prometheus::start(&ns);
    let line = format!("resize db --if-used 80% +100% --max 3Gi --prometheus {} -y", prometheus.url);
    volume(&ns, &line).exits(1).says("there is no recent figure");
    // The claim has moved, and its old node's series is still there. The other claim's only figure is too old.
    let moved = Figure { labels: r#"node="gone","#, age_seconds: 120, ..Figure::new("data-db-0", 1024, 99) };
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

#[test]
fn across_namespaces_only_the_full_workloads_grow() {
    let team = json!({"metadata": {"labels": {"team": "if-used-everywhere"}}});
    let [full, roomy] = ["everywhere-full", "everywhere-roomy"].map(|hint| running(hint, db(1, "standard")));
    let prometheus = Prometheus::start(&full);
    for ns in [&full, &roomy] {
        ns.patch("statefulset", "db", team.clone());
    }
    let elsewhere = Figure { namespace: Some(roomy.name()), ..Figure::new("data-db-0", 1024, 79) };
    prometheus.report(&[Figure { inodes_percent: 80, ..Figure::new("data-db-0", 1024, 10) }, elsewhere]);
    eventually("it has scraped", || percents(&roomy, &prometheus) == [79]);
    let line = format!(
        "resize -A -l team=if-used-everywhere --if-used 80% +100% --max 9Gi --prometheus {} -y",
        prometheus.url
    );

    volume(&roomy, &line).exits(0).says("has used 80% of its inodes");
    volume(&roomy, &line).exits(0).says("may be older than its last resize");

    assert_resized(&full, "db", "2Gi");
    assert_resized(&roomy, "db", "1Gi");
}

#[test]
fn nothing_more_is_requested_during_a_providers_cooldown() {
    let ns = lab::Lab::shared().namespace("usage-cooldown");
    let refusal = r#"volume "vol-1" in OPTIMIZING state, cannot currently modify"#;
    let faults = [("failures", "always"), ("failureCode", "Internal"), ("failureMessage", refusal)];
    db(1, &ns.class(Driver::Cloud, &faults)).start(&ns);
    let prometheus = Prometheus::start(&ns);
    report_and_await(&ns, &prometheus, Figure::new("data-db-0", 1024, 99));
    set_request(&ns, "data-db-0", "2Gi");
    let line = format!("resize db --if-used 80% +300% --prometheus {} -y", prometheus.url);

    eventually("the cooldown is named", || {
        volume(&ns, &line).exits(0).stdout.contains("(in the provider's cooldown)")
    });

    assert_eq!(request(&ns, "data-db-0"), "2Gi");
}

#[test]
fn watch_mode_grows_only_the_named_template_and_a_claim_that_asks_for_itself() {
    let ns = running("autogrow-named", db(1, "standard").template("wal", "1Gi", "standard"));
    let mut files = claim("files", "standard");
    files["metadata"]["annotations"][AUTOGROW] = "by=2Gi,max=9Gi".into();
    ns.create(files);
    ns.create(bare_pod("app", mounting(&["files"])));
    annotate(&ns, AUTOGROW, "template=wal,by=1Gi,max=9Gi");
    let prometheus = Prometheus::start(&ns);
    prometheus.report(&["data-db-0", "wal-db-0", "files"].map(|claim| Figure::new(claim, 1024, 90)));

    let _watcher = prometheus.start_watch_mode(&ns);

    eventually("both claims have grown", || {
        [capacity(&ns, "wal-db-0"), capacity(&ns, "files")] == ["2Gi", "3Gi"] && !has_journal(&ns)
    });
    assert_eq!(request(&ns, "data-db-0"), "1Gi");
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
    let watcher = prometheus.start_watch_mode(&ns);
    annotate(&ns, AUTOGROW, "at=80%,by=100%,max=3Gi");

    for (filesystem_mib, size) in [(1024, "2Gi"), (2048, "3Gi")] {
        prometheus.report(&[Figure::new("data-db-1", filesystem_mib, 85)]);
        let has_template = |set: Value| {
            set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] == size
        };
        eventually("the set has grown", || {
            capacities(&ns) == [size; 2] && ns.try_get("statefulset", "db").is_some_and(has_template)
        });
        backdate_growth(&ns, "data-db-1");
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

    let _watcher = prometheus.start_watch_mode(&ns);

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
