//! The guide "With Argo CD", from a commit whose sync has failed.

use super::*;

#[test]
#[ignore = "needs root"]
fn the_guides_commands_end_with_the_application_synced() {
    let app = deployed("guide", &[set_of("1Gi")]);
    let before = identities(&app.ns);
    app.commit(&[set_of("2Gi")]);
    app.refresh();
    app.await_retry();
    let status = await_finding(&app, "changes an immutable field");
    assert!(status.suggestion("resize").starts_with("resize statefulset/db SIZE"), "{status}");
    assert!(status.suggestion("apply").starts_with("apply -f MANIFESTS"), "{status}");
    volume(&app.ns, "status").says("out of sync");

    let ns = app.ns.clone();
    crate::guides::follow(&ns, "argo-cd.md", "");

    assert_eq!(app.get()["status"]["sync"]["status"], "Synced");
    assert_resized(&app.ns, "db", "2Gi");
    assert_eq!(identities(&app.ns), before);
    assert_unpaused(&app);
    volume(&app.ns, "status --problems").exits(0);
}
