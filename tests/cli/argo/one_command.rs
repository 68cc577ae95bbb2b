//! A change is one commit and one command, which pauses and unpauses Argo CD by itself.

use super::*;
use crate::migrate::migrating;

fn settings(value: &str) -> Value {
    let metadata = json!({"name": "settings", "annotations": {"argocd.argoproj.io/sync-wave": "1"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}})
}

#[test]
#[ignore = "needs root"]
fn the_rest_of_a_commit_whose_sync_failed_is_deployed_after_the_resize() {
    let app = deployed("committed", &[set_of("1Gi"), settings("old")]);
    let before = identities(&app.ns);
    app.commit(&[set_of("2Gi"), settings("new")]);
    app.refresh();
    app.await_retry();

    volume(&app.ns, "resize db 2Gi --yes").exits(0).says("is Synced and Healthy");

    assert_eq!(app.ns.get("configmap", "settings")["data"]["value"], "new");
    assert_resized(&app.ns, "db", "2Gi");
    assert_eq!(identities(&app.ns), before);
    assert_unpaused(&app);
}

#[test]
#[ignore = "needs root"]
fn a_commit_that_argo_has_not_seen_is_synced_and_a_missing_one_is_named() {
    let app = deployed("cached", &[set_of("1Gi")]);
    let before = identities(&app.ns);
    app.commit(&[set_of("2Gi")]);

    with_forced_syncs(&app, "resize db 2Gi --yes").exits(0).says("is Synced and Healthy");
    volume(&app.ns, "resize db 3Gi --yes").exits(0).says("until you commit");

    assert_resized(&app.ns, "db", "3Gi");
    assert_eq!(identities(&app.ns), before);
    assert_unpaused(&app);
}

#[test]
#[ignore = "needs root"]
fn a_scheduled_retry_does_not_create_a_claim_that_a_migration_has_deleted() {
    let app = deployed("retry", &declared("1Gi", "standard"));
    let (before, history) = (app.ns.list("pvc"), app.ns.history("pvc"));
    app.commit(&declared("1Gi", "cloud"));
    app.refresh();
    let retries = app.await_retry()["status"]["operationState"]["retryCount"].as_u64().unwrap();
    // A person's pause, which leaves the retry in the controller's queue.
    app.patch(json!({"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}}));

    let line = migrating(&app.ns, "pvc/files --class cloud");
    let (output, _) = disturbed(&app.ns, &line, move |request, _| {
        let is_final = request.is_write() && request.method == "POST" && name(&request.body) == "files";
        if is_final {
            // The claim stays absent until the retry is overdue. The pause doubles from 5 s.
            std::thread::sleep(Duration::from_secs((5 << retries) + 2));
        }
        Verdict::Forward
    });

    output.exits(0).says("stays paused");
    assert_argo_created_nothing(&before, &history);
    app.patch(json!({"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": null}}}));
    app.await_synced();
    assert_unpaused(&app);
}
