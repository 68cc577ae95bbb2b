//! Pods of the product's image on real nodes.

use std::ops::Deref;

use lab::{Lab, Namespace, eventually};
use serde_json::{Value, json};

use crate::install::image;
use crate::support::*;
use crate::unattended::prometheus::{Figure, Prometheus};

/// An installation for one namespace. If the test fails, it shows what its pods said.
pub struct Pods(Manifests);

impl Pods {
    /// Returns before they are ready.
    #[track_caller]
    pub fn install(ns: &Namespace, flags: &str) -> Self {
        let pods = Self(Manifests::print(ns, image(), flags));
        pods.pipe_to("apply");
        pods
    }

    #[track_caller]
    pub fn await_ready(&self) -> Vec<Value> {
        self.home.wait_for("deployment", &self.name, "is ready", |it| it["status"]["readyReplicas"] == 2);
        self.home.list("pods")
    }

    /// The name of the pod that holds the Lease.
    #[track_caller]
    pub fn leader(&self) -> String {
        let mut leader = None;
        eventually("a pod leads", || {
            let lease = self.home.try_get("lease", &self.name).unwrap_or_default();
            let mut pods = self.home.list("pods").into_iter().map(|pod| name(&pod).to_owned());
            leader = pods.find(|pod| text(&lease, "/spec/holderIdentity").contains(pod));
            leader.is_some()
        });
        leader.unwrap()
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.home.name(), self.name)
    }

    #[track_caller]
    pub fn await_powerless(&self, ns: &Namespace) {
        let attributes =
            json!({"namespace": ns.name(), "group": "apps", "resource": "statefulsets", "verb": "create"});
        let review = json!({"spec": {"user": self.user(), "resourceAttributes": attributes}});
        eventually("its rights are gone", || {
            let answer = ns.request(
                "POST",
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                Some(review.clone()),
            );
            answer.unwrap()["status"]["allowed"] == false
        });
    }

    fn logs(&self) -> String {
        let mut kubectl = self.home.command(self.home.lab().kubectl_path());
        kubectl.args(["logs", "--selector=app.kubernetes.io/name", "--prefix", "--tail=-1"]);
        Output::from(kubectl.output().unwrap()).to_string()
    }

    /// No pod has crashed or lacked a right, and no journal is left.
    #[track_caller]
    pub fn assert_untroubled(&self) {
        eventually("it has ended its run", || !has_original(&self.home));
        for pod in self.home.list("pods") {
            assert_eq!(self.home.pod(name(&pod)).restarts(), 0);
        }
        assert!(!self.logs().contains("is forbidden"));
    }
}

fn has_original(home: &Namespace) -> bool {
    home.list("configmaps").iter().any(|config_map| name(config_map) != "kube-root-ca.crt")
}

impl Deref for Pods {
    type Target = Manifests;

    fn deref(&self) -> &Manifests {
        &self.0
    }
}

impl Drop for Pods {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("watch mode's pods said:\n{}", self.logs());
        }
    }
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn the_image_runs_the_mover_as_any_user() {
    let ns = Lab::shared().namespace("pod-image");
    // The first is the image's own user, and the second is like those that OpenShift assigns.
    let users = [("default", None), ("unknown", Some(1_000_680_000)), ("root", Some(0))];
    for (pod, user) in users {
        let container = json!({
            "name": "check",
            "image": image(),
            "args": ["mover", "v1", "check", "--target=/dev/shm", "--mark=test", "--report=/dev/termination-log"],
            "securityContext": {"runAsUser": user, "allowPrivilegeEscalation": false},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let spec = json!({"restartPolicy": "Never", "containers": [container]});
        ns.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec}));
    }

    for (pod, _) in users {
        let has_ended = |pod: &Value| matches!(text(pod, "/status/phase"), "Succeeded" | "Failed");
        let status = &ns.wait_for("pod", pod, "has ended", has_ended)["status"];
        assert_eq!(status["phase"], "Succeeded", "{pod}: {:#}", status["containerStatuses"]);
    }
}

#[test]
#[ignore = "needs real nodes: cargo real-nodes scenarios::watch"]
fn the_image_grows_a_volume_by_the_figures_of_prometheus() {
    let ns = running("pod-prometheus", db(1, "standard"));
    let prometheus = Prometheus::start_at(&ns, text(&ns.get("pod", "db-0"), "/status/hostIP"));
    prometheus.report(&[Figure::new("data-db-0", 1024, 90)]);
    let flags = format!("--allow=autogrow --usage-interval=1s --prometheus={}", prometheus.url);
    let watch = Pods::install(&ns, &flags);

    super::annotate(&ns, "autogrow", "by=1Gi,max=2Gi");

    eventually("the claim has grown", || capacity(&ns, "data-db-0") == "2Gi");
    super::await_closed(&ns);
    watch.assert_untroubled();
}

#[test]
#[ignore = "needs root: cargo real-nodes scenarios::watch"]
fn the_image_is_the_same_with_and_without_the_dockerfile() {
    crate::install::assert_both_ways_make_the_same_image();
}
