//! What a plan says about a copy.

use super::copy::VolumeCopy;
use crate::k8s::cluster_state::ClusterState;

impl VolumeCopy {
    /// Returns whole sentences. Most are the same for every claim of a workload.
    pub(crate) fn facts(&self, cluster: &ClusterState) -> Vec<String> {
        let mut facts = vec![format!(
            "A pod with the image {}, called the mover, copies the data and reads it back from the new disk.",
            self.image
        )];
        if self.is_block(cluster) {
            facts.push(format!(
                "pvc/{} is a raw block volume, so its last pass reads the whole device.",
                self.source
            ));
        } else {
            facts.push(
                "The mover runs as root if the namespace admits that. Otherwise it runs as the user who owns \
                 the files, and the new volume's top directory keeps its own owner, mode and time."
                    .into(),
            );
        }
        if self.is_between_nodes() {
            facts.push(
                "The data goes from pod to pod over TLS, with keys that are made for this copy.".into(),
            );
        }
        if let Some(why) = self.why_no_live_pass(cluster) {
            facts.push(format!(
                "Nothing is copied while the pod runs, because {why}. The pod is down for the whole copy, \
                 and only then is it checked that the files fit and can be read."
            ));
        }
        facts
    }
}
