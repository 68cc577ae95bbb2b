//! A kill after every write of the operations that do not end with `data-db-0` in its StatefulSet, which is all
//! that the checker can judge.

use std::sync::Mutex;

use lab::{Lab, Namespace, Verdict, eventually};
use serde_json::{Value, json};

use super::place::Place;
use super::{WORKERS, pool};
use crate::apply::renamed;
use crate::migrate::migrating;
use crate::support::*;

trait Scene: Sized {
    const TARGET: &str;
    fn start() -> (Self, Namespace, String);
    fn check(&self, ns: &Namespace, is_finished: bool);
}

fn kill_at_every_write<S: Scene>() {
    let (_, ns, line) = S::start();
    let places = Place::all(&recorded(&ns, &line).1);
    let cases = Vec::from_iter(places.iter().flat_map(|place| [(place, true), (place, false)]));
    let results = pool::run_all(&cases, WORKERS, |&(place, is_aborted)| {
        let ((scene, ns, line), is_it) = (S::start(), Mutex::new(place.finder()));
        let (first, _) = disturbed(&ns, &format!("{line} --lease-seconds=1"), move |request, process| {
            let process = process.clone();
            if !is_it.lock().unwrap()(request) {
                return Verdict::Forward;
            }
            Verdict::forward_then(move || process.signal("KILL"))
        });
        let line = if is_aborted { format!("resume {} --abort -y", S::TARGET) } else { line };
        let output = volume(&ns, &line);
        assert_eq!(output.code, Some(0), "{place:?}\n{first}\n{output}");
        scene.check(&ns, !is_aborted);
        first.code.is_none()
    });
    let met = results.iter().filter(|(_, result)| *result == Some(true)).count();
    let failed = Vec::from_iter(results.iter().filter(|(_, result)| result.is_none()).map(|(case, _)| case));
    println!("{} cases, of which {met} met their write", cases.len());
    assert!(failed.is_empty() && met > cases.len() / 2, "these cases failed: {failed:#?}");
}

impl Scene for renamed::Scene {
    const TARGET: &str = "db";

    fn start() -> (Self, Namespace, String) {
        let scene = Self::new("kill-renamed");
        let (ns, line) = (scene.ns.clone(), scene.line());
        (scene, ns, line)
    }

    fn check(&self, ns: &Namespace, is_finished: bool) {
        if is_finished || ns.try_get("pvc", "disk-db-0").is_some() {
            self.assert_renamed();
        } else {
            self.assert_as_before();
        }
        ns.delete("statefulset", "db");
    }
}

/// A Deployment's claim that only one pod can mount, with the volume that it had first.
struct SingleMount(Value);

fn await_pod(ns: &Namespace) {
    let is_up =
        |pod: &Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
    eventually("only the Deployment's pod runs", || matches!(&ns.list("pods")[..], [pod] if is_up(pod)));
}

impl Scene for SingleMount {
    const TARGET: &str = "pvc/uploads";

    fn start() -> (Self, Namespace, String) {
        let (ns, mut uploads) = (Lab::shared().namespace("kill-single"), claim("uploads", "standard"));
        uploads["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
        ns.create(uploads);
        ns.create(deployment(mounting(&["uploads"])));
        await_pod(&ns);
        let line = migrating(&ns, "pvc/uploads 512Mi");
        (Self(volume_of(&ns, "uploads")), ns, line)
    }

    fn check(&self, ns: &Namespace, is_finished: bool) {
        eventually("no temporary claim is left", || ns.list("pvc").len() == 1);
        await_pod(ns);
        if uid(&volume_of(ns, "uploads")) == uid(&self.0) {
            assert!(!is_finished, "the claim has not moved");
            assert_on_volume(ns, "uploads", &self.0);
        } else {
            assert_eq!(capacity(ns, "uploads"), "512Mi");
            assert_parked(ns, &self.0);
        }
        assert!(ns.lab().disk(name(&self.0)).exists());
        assert_tidy(ns);
        ns.delete("deployment", "web");
    }
}

#[test]
#[ignore = "takes minutes: run it with `cargo sweep`"]
fn a_renamed_template() {
    kill_at_every_write::<renamed::Scene>();
}

#[test]
#[ignore = "takes minutes: run it with `cargo sweep`"]
fn a_deployment_whose_claim_allows_no_second_mount() {
    kill_at_every_write::<SingleMount>();
}
