//! A migration of a real PostgreSQL, which takes writes throughout.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::{Namespace, Pod, eventually};

use crate::install::image;
use crate::support::*;

/// Returns the tokens of the rows that the server has confirmed, even if it stops midway.
fn insert_rows(ns: &Namespace) -> Vec<String> {
    let insert = "INSERT INTO rows VALUES (md5(random()::text), repeat('x', 1000)) RETURNING token;";
    let script = Pod::with_postgresql(r#"yes "$1" | head -n 300 | psql -Atq"#);
    let mut kubectl = ns.command("kubectl");
    let output = Output::from(
        kubectl.args(["exec", "db-0", "--", "sh", "-c", &script, "sh", insert]).output().unwrap(),
    );
    output.stdout.lines().filter(|token| token.len() == 32).map(str::to_owned).collect()
}

#[test]
#[ignore = "needs real nodes: run it with `cargo real-nodes`"]
fn no_committed_row_is_lost_when_the_volume_shrinks_and_changes_node() {
    let ns = running("postgresql", db(1, "standard").postgresql());
    let sql = |query| ns.pod("db-0").sql(query);
    sql("CREATE TABLE rows (token text PRIMARY KEY, filling text)");
    let node = || text(&ns.get("pod", "db-0"), "/spec/nodeName").to_owned();
    let other = if node() == "node-a" { "node-b" } else { "node-a" };
    let line = format!("migrate sts/db 600Mi --to-node {other} --image {} --allow-restart -y", image());

    let (committed, is_over) = (Mutex::new(BTreeSet::new()), AtomicBool::new(false));
    let count = || committed.lock().unwrap().len();
    let (before, output) = std::thread::scope(|scope| {
        committed.lock().unwrap().extend(insert_rows(&ns));
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let tokens = insert_rows(&ns);
                committed.lock().unwrap().extend(tokens);
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
        });
        let result = (count(), volume(&ns, &line));
        is_over.store(true, Ordering::Relaxed);
        result
    });

    output.exits(0);
    assert!(before > 0 && count() > before, "rows were written during the copy");
    assert_eq!([node(), capacity(&ns, "data-db-0")], [other, "600Mi"]);
    eventually("the database takes writes again", || !insert_rows(&ns).is_empty());
    let present = BTreeSet::from_iter(sql("SELECT token FROM rows").lines().map(str::to_owned));
    let lost = committed.lock().unwrap().difference(&present).count();
    assert_eq!(lost, 0, "of {} committed rows", count());
    ns.pod("db-0").assert_postgresql_checksums();
}
