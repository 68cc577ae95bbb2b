//! Records what a release writes into a cluster, for the tests in `src/simulation/formats.rs`.
//! Never edit a recording. Record a new folder for each new format version.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use lab::{Namespace, Verdict};
use serde_json::{Value, json};

use crate::support::*;
use crate::sweep::operation::{Operation, Storage};

/// Objects by kind and name.
type Objects = BTreeMap<(String, String), Value>;

fn objects(ns: &Namespace) -> Objects {
    let kinds = ["configmaps", "statefulsets", "controllerrevisions", "pods", "pvc", "pv", "volumesnapshots"];
    let is_relevant = |object: &Value| match text(object, "/kind") {
        "ConfigMap" => name(object).starts_with("kubectl-volume"),
        "PersistentVolume" => object["spec"]["claimRef"]["namespace"] == ns.name(),
        _ => true,
    };
    let objects = kinds.into_iter().flat_map(|kind| ns.list(kind)).filter(is_relevant).map(|mut object| {
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        if let Some(content) = object.pointer_mut("/data/journal.json") {
            let mut journal: Value = serde_json::from_str(content.as_str().unwrap()).unwrap();
            for field in ["/startedBy", "/writer"] {
                journal.pointer_mut(field).into_iter().for_each(|who| *who = "user@host".into());
            }
            *content = journal.to_string().replace(ns.home().to_str().unwrap(), ".").into();
        }
        ((text(&object, "/kind").to_owned(), name(&object).to_owned()), object)
    });
    objects.collect()
}

/// One line for each write, with the objects that differ from those of the line before.
fn record(binary: &str, operation: Operation, flags: &str) -> String {
    lab::Lab::shared().install_snapshots();
    let (ns, _) = operation.prepare_on(if flags.is_empty() { Storage::Pinned } else { Storage::Cloud });
    let recording = Arc::new(Mutex::new((Objects::new(), String::new())));
    let (lab, shared) = (ns.clone(), Arc::clone(&recording));
    let proxy = ns.proxy(move |request| {
        let (lab, shared) = (lab.clone(), Arc::clone(&shared));
        let write = format!("{} {}", request.method, request.path);
        if !request.is_write() || write.contains("/leases") || write.ends_with("/events") {
            return Verdict::Forward;
        }
        Verdict::forward_then(move || {
            let (before, lines) = &mut *shared.lock().unwrap();
            let now = objects(&lab);
            let changed: Vec<_> = now
                .iter()
                .filter(|(key, object)| before.get(key) != Some(object))
                .map(|(_, object)| object)
                .collect();
            let removed: Vec<_> = before.keys().filter(|key| !now.contains_key(key)).collect();
            *lines += &format!("{}\n", json!({"after": write, "changed": changed, "removed": removed}));
            *before = now;
        })
    });
    let mut command = ns.command(binary);
    command
        .env("KUBECONFIG", proxy.kubeconfig())
        .args(format!("{} {flags}", operation.line_in(&ns)).split_whitespace());
    Output::from(command.output().unwrap()).exits(0);
    std::mem::take(&mut recording.lock().unwrap().1)
}

#[test]
#[ignore = "records a format version: set RECORD_FORMAT, and RECORD_BINARY to the release that writes it"]
fn record_fixtures() {
    let [format, binary] = ["RECORD_FORMAT", "RECORD_BINARY"].map(|key| std::env::var(key).expect(key));
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journals").join(format).join("steps");
    assert!(!folder.exists(), "this version has its recordings already");
    fs::create_dir_all(&folder).unwrap();
    let jobs = [
        ("resize", Operation::Resize, ""),
        ("offline-resize", Operation::OfflineResize, ""),
        ("lower", Operation::Lower, ""),
        ("rebind", Operation::Rebind, ""),
        ("rollback", Operation::Rollback, ""),
        ("undelete", Operation::Undelete, ""),
        ("reconnect", Operation::Reconnect, ""),
        ("apply", Operation::Apply, ""),
        ("migrate", Operation::Migrate, ""),
        ("resize-with-snapshot", Operation::Resize, "--snapshot"),
    ];
    std::thread::scope(|scope| {
        for (file, operation, flags) in jobs {
            let (path, binary) = (folder.join(format!("{file}.jsonl")), &binary);
            scope.spawn(move || fs::write(path, record(binary, operation, flags)).unwrap());
        }
    });
}
