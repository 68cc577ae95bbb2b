//! The people who scale the set, delete its pods and look at its volumes.

use std::time::{Duration, Instant};

use lab::Namespace;
use serde_json::{Value, json};

use super::script::Act;
use crate::support::*;

/// How long an act is given to take effect. It may never, as when a pod is held or a claim is absent.
const EFFECT: Duration = Duration::from_secs(2);

pub struct Cast {
    ns: Namespace,
    /// The counts that the set may end with.
    pub replicas: Vec<u64>,
    debug_pods: Vec<String>,
    debug_pods_ever: usize,
}

impl Cast {
    pub fn new(ns: &Namespace) -> Self {
        let replicas = vec![ns.get("statefulset", "db")["spec"]["replicas"].as_u64().unwrap()];
        Self { ns: ns.clone(), replicas, debug_pods: Vec::new(), debug_pods_ever: 0 }
    }

    pub fn has_debugged(&self) -> bool {
        self.debug_pods_ever > 0
    }

    pub fn is_debugging(&self) -> bool {
        !self.debug_pods.is_empty()
    }

    /// Returns whether it took effect in time.
    pub fn act(&mut self, act: Act) -> bool {
        match act {
            Act::Scale(replicas) => self.scale(replicas.into()),
            Act::DeletePod(ordinal) => self.delete_pod(&format!("db-{ordinal}")),
            Act::Debug(ordinal) => self.debug(ordinal),
            Act::DebugBriefly(ordinal) => self.debug(ordinal) & self.end_debugging(),
            Act::EndDebugging => self.end_debugging(),
            Act::RunJob(ordinal) => self.run_job(ordinal) & self.end_debugging(),
            Act::SlowKubelet(ordinal) => self.slow_down(ordinal),
        }
    }

    fn scale(&mut self, replicas: u64) -> bool {
        let Ok(set) = self.ns.try_patch("statefulset", "db", json!({"spec": {"replicas": replicas}})) else {
            return false;
        };
        // A set that is being deleted accepts the edit, and may go before anyone can read it.
        if set["metadata"]["deletionTimestamp"].is_null() {
            self.replicas.clear();
        }
        self.replicas.push(replicas);
        self.soon("statefulset", "db", |set| {
            let count = |field: &str| set.and_then(|set| set["status"][field].as_u64()).unwrap_or(0);
            count("replicas") == replicas && count("readyReplicas") == replicas
        })
    }

    fn delete_pod(&self, pod: &str) -> bool {
        let deleted = self.ns.request("DELETE", &self.ns.path("pod", pod), None);
        deleted.is_ok_and(|old| self.soon("pod", pod, |now| now.is_none_or(|now| uid(now) != uid(&old))))
    }

    fn debug(&mut self, ordinal: u32) -> bool {
        self.visit(mounting(&[&format!("data-db-{ordinal}")]), "Running")
    }

    fn run_job(&mut self, ordinal: u32) -> bool {
        let mut template = mounting(&[&format!("data-db-{ordinal}")]);
        template["spec"]["containers"][0]["command"] = json!(["true"]);
        template["spec"]["restartPolicy"] = json!("Never");
        self.visit(template, "Succeeded")
    }

    fn visit(&mut self, template: Value, phase: &str) -> bool {
        self.debug_pods_ever += 1;
        let pod = format!("debug-{}", self.debug_pods_ever);
        self.ns.create(bare_pod(&pod, template));
        self.debug_pods.push(pod.clone());
        self.soon("pod", &pod, |pod| pod.is_some_and(|pod| pod["status"]["phase"] == phase))
    }

    fn slow_down(&self, ordinal: u32) -> bool {
        let claim = self.ns.try_get("pvc", &format!("data-db-{ordinal}")).unwrap_or_default();
        let disk = self.ns.lab().disk(text(&claim, "/spec/volumeName"));
        disk.try_set_parameter("stopSeconds", "2")
    }

    fn end_debugging(&mut self) -> bool {
        let pods = std::mem::take(&mut self.debug_pods);
        for pod in &pods {
            self.ns.delete("pod", pod);
            self.ns.wait_gone("pod", pod);
        }
        !pods.is_empty()
    }

    fn soon(&self, kind: &str, name: &str, holds: impl Fn(Option<&Value>) -> bool) -> bool {
        let start = Instant::now();
        while start.elapsed() < EFFECT {
            std::thread::sleep(EFFECT / 10);
            if holds(self.ns.try_get(kind, name).as_ref()) {
                return true;
            }
        }
        false
    }
}
