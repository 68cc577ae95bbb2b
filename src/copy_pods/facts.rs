//! What a plan says about a copy.

use super::copy::VolumeCopy;
use super::identity::{Identity, User};
use crate::k8s::cluster_state::ClusterState;

impl VolumeCopy {
    /// Returns whole sentences. Most are the same for every claim of a workload.
    pub(crate) fn facts(&self, cluster: &ClusterState) -> Vec<String> {
        let mut facts = vec![format!(
            "A pod with the image {}, called the mover, copies the files with rsync.",
            self.image
        )];
        let user = Identity::of(&self.workload, &self.source).user;
        facts.push(match user {
            User::Root if self.workload.is_null() => {
                "The mover runs as root, because no workload says who owns the files. If the namespace \
                 forbids root, the mover runs as the user who owns the files."
                    .into()
            }
            User::Root => {
                "The mover runs as root, because the workload's files might belong to root. Pod Security \
                 `baseline` allows that."
                    .into()
            }
            User::Known(id) => format!("The mover runs as user {id}, like the workload."),
            User::Guessed => {
                "The mover runs as the user who owns the files, because the workload forbids root and \
                 sets no runAsUser."
                    .into()
            }
        });
        if user != User::Root {
            facts.push("The new volume's top directory keeps its own owner, mode and time.".into());
        }
        if self.is_between_nodes() {
            facts.push(
                "The data goes from pod to pod, and is not encrypted unless the cluster's network does \
                 that. The sender requires a password that is made for this run, and a NetworkPolicy admits \
                 only the receiving pod."
                    .into(),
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
