//! With watch mode, a commit is enough. Where it is not, `status` and an event say why, with the cure.

use super::*;
use crate::unattended::prometheus::{Figure, Prometheus};
use crate::watch::admission::{admitting, await_settled};
use crate::watch::{AUTOGROW, Installation, events};

pub const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

/// Returns what `status` prints, once it and an event have these words.
#[track_caller]
pub fn await_reports(app: &Application, words: &str) -> Output {
    let status = await_finding(app, words);
    lab::eventually(&format!("an event says {words:?}"), || {
        events(&app.ns, "OutOfSync").iter().any(|message| message.contains(words))
    });
    status
}

#[test]
#[ignore = "needs root"]
fn a_commit_alone_grows_the_claims_and_a_reverted_size_is_reported() {
    let app = deployed("admitted", &[set_of("1Gi")]);
    let before = identities(&app.ns);
    let _running = admitting(&app.ns, "--settle=1s --grace=1s");

    app.commit(&[set_of("2Gi")]);
    app.refresh();
    await_settled(&app.ns, "2Gi");
    app.await_synced();
    assert_eq!((capacity(&app.ns, "data-db-0"), identities(&app.ns)), ("2Gi".to_owned(), before));
    assert_eq!(events(&app.ns, "OutOfSync"), [""; 0]);

    app.commit(&[set_of("1Gi")]);
    app.refresh();
    await_reports(&app, "Commit 2Gi for \"data\"");
}

#[test]
#[ignore = "needs root"]
fn a_server_side_diff_that_hides_a_size_is_reported_until_it_is_cured() {
    let app = ArgoCd::shared(Tracking::Annotation).deploy("hidden", &[set_of("1Gi")], |app| {
        app["metadata"]["annotations"][COMPARE_OPTIONS] = json!("ServerSideDiff=true");
    });
    app.await_synced();
    volume(&app.ns, "status --problems").exits(0);
    let (watcher, _installation) = admitting(&app.ns, "--settle=1s --grace=1s");
    app.commit(&[set_of("2Gi")]);
    app.refresh();

    let status = await_reports(&app, "IncludeMutationWebhook=true");
    let advised = || watcher.log().iter().filter(|it| it["dry_run"] == true).count();
    let before = advised();
    paste_all(&app.ns, &status);

    await_settled(&app.ns, "2Gi");
    app.await_synced();
    assert_eq!(capacity(&app.ns, "data-db-0"), "2Gi");
    assert_eq!(advised(), before, "{:#?}", watcher.log());
    volume(&app.ns, "status --problems").exits(0);
}

#[test]
#[ignore = "needs root"]
fn a_declared_claim_that_watch_mode_has_grown_is_reported_until_it_is_cured() {
    let app = deployed("grown", &declared("1Gi", "standard"));
    let prometheus = Prometheus::start(&app.ns);
    prometheus.report(&[Figure::new("files", 1024, 90)]);
    let flags = format!("--grace=1s --allow=autogrow --usage-interval=1s --prometheus={}", prometheus.url);
    let _watcher = Installation::new(&app.ns, &flags).start();
    app.ns.patch("pvc", "files", json!({"metadata": {"annotations": {AUTOGROW: "by=1Gi,max=9Gi"}}}));

    paste_all(&app.ns, &await_reports(&app, "Commit 2Gi"));

    app.await_synced();
    assert_eq!(request(&app.ns, "files"), "2Gi");
    volume(&app.ns, "status --problems").exits(0);
}
