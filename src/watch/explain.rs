//! What `status` would say of a workload.

use k8s_openapi::jiff::Timestamp;

use super::problem::Problem;
use super::scene::Scene;
use crate::cluster::api::{Api, Filter};
use crate::cluster::error::ApiError;
use crate::cluster::survey;
use crate::model::kind::Kind;
use crate::model::snapshot::Snapshot;
use crate::model::target::Target;
use crate::plan::status::{self, Concern, Part, Report, Sight};

/// `cluster` has volumes and nodes, if any were read.
pub fn examine(scene: &Scene, cluster: Snapshot) -> Report {
    let part = Part { survey: scene.survey.clone(), chosen: Some([scene.workload.target.clone()].into()) };
    status::report(&Sight { namespaces: vec![part], cluster, ..Sight::default() }, Timestamp::now())
}

pub fn journal(scene: &Scene) -> Vec<Problem> {
    let findings = examine(scene, Snapshot::default()).findings.into_iter();
    let about_it =
        findings.filter(|it| matches!(it.concern, Concern::UnfinishedOperation | Concern::UnreadableJournal));
    about_it.map(Problem::from).collect()
}

pub async fn stuck_pod(api: &Api, scene: &Scene, pod: &str) -> Result<Vec<Problem>, ApiError> {
    let (mut survey, mut cluster) = (scene.survey.clone(), Snapshot::default());
    survey::add_volumes(api, &mut survey, &scene.survey.snapshot.claims.keys().cloned().collect()).await?;
    // Nodes without volumes would make every pod look free to go anywhere.
    if survey.unreadable.is_empty()
        && let Some(nodes) = survey::if_allowed(api.list(Kind::Node, &Filter::default()).await)?
    {
        nodes.items.into_iter().for_each(|node| cluster.insert(Kind::Node, node));
    }
    cluster.volumes = survey.snapshot.volumes;
    let findings = examine(scene, cluster).findings.into_iter();
    let about_it =
        findings.filter(|it| it.concern == Concern::PodStuck && it.about == Target::new(Kind::Pod, pod));
    Ok(about_it.map(Problem::from).collect())
}
