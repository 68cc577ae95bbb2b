//! With `Force=true`, a sync deletes an object that it cannot change back.

use super::*;
use crate::watch::{Installation, SIZE, await_event};

/// The resize is refused, and its steps grow `claim` although Argo CD has the old commit in its cache.
fn the_printed_steps_lose_nothing(app: &Application, target: &str, claim: &str, resized: &[Value]) {
    let before = identities(&app.ns);

    let (refusal, writes) = recorded(&app.ns, &format!("resize {target} 2Gi --yes"));
    let refusal = refusal.exits(3).says("with force");
    assert!(writes.is_empty(), "{writes:#?}");

    follow_advice(app, &refusal, "First pause");
    app.commit(resized);
    follow_advice(app, &refusal, "is paused, commit");
    follow_advice(app, &refusal, "Then unpause");
    app.await_synced();
    assert_eq!((capacity(&app.ns, claim), identities(&app.ns)), ("2Gi".to_owned(), before));
    assert_unpaused(app);
}

fn forced_claim(size: &str) -> [Value; 2] {
    let [files, web] = declared(size, "standard");
    [forced(files), web]
}

#[test]
#[ignore = "needs root"]
fn a_forced_set_is_resized_only_by_the_printed_steps() {
    let app = deployed("forced-set", &[forced(set_of("1Gi"))]);
    the_printed_steps_lose_nothing(&app, "db", "data-db-0", &[forced(set_of("2Gi"))]);
}

#[test]
#[ignore = "needs root"]
fn a_forced_claim_is_resized_only_by_the_printed_steps() {
    let app = deployed("forced-claim", &forced_claim("1Gi"));
    the_printed_steps_lose_nothing(&app, "pvc/files", "files", &forced_claim("2Gi"));
}

#[test]
#[ignore = "needs root"]
fn watch_mode_does_not_grow_a_forced_claim() {
    let app = deployed("forced-watch", &forced_claim("1Gi"));
    app.ns.patch("pvc", "files", json!({"metadata": {"annotations": {SIZE: "2Gi"}}}));

    let _watcher = Installation::new(&app.ns, "").start();

    assert!(await_event(&app.ns, "GitOps").contains("with force"));
    assert_eq!(request(&app.ns, "files"), "1Gi");
}
