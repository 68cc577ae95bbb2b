//! Acting on one pod.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Namespace, OrFail};
use crate::{
    api::Object,
    nodes::{Nodes, real},
};

/// The readiness probe that [`Pod::set_ready`] can fail.
pub(crate) const UNREADY_PROBE: [&str; 4] = ["test", "!", "-e", "/tmp/unready"];

/// Whichever pod has this name at the time of each call.
pub struct Pod {
    pub(super) ns: Namespace,
    pub(super) name: String,
}

impl Namespace {
    pub fn pod(&self, name: &str) -> Pod {
        Pod { ns: self.clone(), name: name.to_owned() }
    }
}

impl Pod {
    #[track_caller]
    fn object(&self) -> Value {
        self.ns.get("pod", &self.name)
    }

    #[track_caller]
    pub fn uid(&self) -> String {
        self.object().uid().to_owned()
    }

    /// How often its containers have restarted, in all.
    #[track_caller]
    pub fn restarts(&self) -> u64 {
        let pod = self.object();
        pod["status"]["containerStatuses"].items().iter().filter_map(|it| it["restartCount"].as_u64()).sum()
    }

    #[track_caller]
    pub fn await_running(&self) -> Value {
        let running = |pod: &Value| pod["status"]["phase"] == "Running" && !pod.is_terminating();
        self.ns.wait_for("pod", &self.name, "is Running", running)
    }

    #[track_caller]
    pub fn await_ready(&self) -> Value {
        self.ns.wait_for("pod", &self.name, "is Ready", |pod| is_ready(pod) && !pod.is_terminating())
    }

    /// Sends SIGKILL to its first container, which deleting the pod would precede with SIGTERM. Real nodes only.
    #[track_caller]
    pub fn kill(&self) {
        assert!(self.ns.lab().has_real_nodes(), "a stand-in node runs no container");
        let pod = self.await_running();
        let id =
            pod["status"]["containerStatuses"][0]["containerID"].text().trim_start_matches("containerd://");
        let kill = ["tasks", "kill", "--signal=SIGKILL", id];
        real::ctr(&self.ns.lab().0.plane.keeper, pod["spec"]["nodeName"].text(), &kill)
            .or_fail("kill the container");
    }

    /// Changes an annotation, which makes the kubelet sync the pod at once.
    #[track_caller]
    pub fn touch(&self) {
        let version = self.object()["metadata"]["resourceVersion"].take();
        self.ns.patch("pod", &self.name, json!({"metadata": {"annotations": {"lab.test/touched": version}}}));
    }

    /// Fails or passes the probe of [`crate::StatefulSet::switchable_readiness`], and waits for the effect.
    #[track_caller]
    pub fn set_ready(&self, ready: bool) {
        let pod = self.await_running();
        let probe = &pod["spec"]["containers"][0]["readinessProbe"]["exec"]["command"];
        assert_eq!(*probe, json!(UNREADY_PROBE), "{} was not built with switchable_readiness", self.name);
        match &self.ns.lab().0.nodes {
            Nodes::StandIn(pods) => drop(pods.tell(pod.uid(), |input| input.unready = !ready)),
            Nodes::Real => {
                drop(self.exec(if ready { r#"rm -f "$1""# } else { r#"touch "$1""# }, &[UNREADY_PROBE[3]]))
            }
        }
        self.ns.wait_for("pod", &self.name, "shows its new readiness", |pod| is_ready(pod) == ready);
    }

    /// Brings a stand-in's next periodic sync of this pod forward. Returns the time saved: none on real nodes.
    #[track_caller]
    pub fn skip_ahead(&self, time: Duration) -> Duration {
        let pod = self.await_running();
        match &self.ns.lab().0.nodes {
            Nodes::StandIn(pods) if pods.tell(pod.uid(), |input| input.skipped += time) => time,
            _ => Duration::ZERO,
        }
    }
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"].items().iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}
