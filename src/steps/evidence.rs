//! Reads the evidence about the volumes that a rollback releases, after the approval.

use futures::future;

use super::result::StepResult;
use super::send::StepSender;
use crate::client::error::ApiError;
use crate::client::inventory;
use crate::client::options::Filter;
use crate::journal::Journal;
use crate::journal::progress::EvidenceReading;
use crate::k8s::kind::Kind;
use crate::placement::facts::UsageTraces;

impl StepSender<'_> {
    pub(super) async fn read_evidence(self, journal: &Journal) -> Result<StepResult, ApiError> {
        let view = self.mirror.subscribe();
        let releasing = &journal.progress.releasing;
        let is_gone = |name: &str, uid: &str| {
            view.borrow().cluster.claims.get(name).is_none_or(|claim| claim.meta.uid != uid)
        };
        let finals: Vec<bool> =
            releasing.iter().map(|release| is_gone(&release.mark.claim, &release.mark.claim_uid)).collect();
        let pods = async {
            match self.history {
                Some(history) => history.read().await,
                None => Ok(Default::default()),
            }
        };
        let pods = pods.await?;
        let refreshed =
            [Kind::Pod, Kind::VolumeAttachment, Kind::Node].map(|kind| self.mirror.refresh(kind, ""));
        let events = async { inventory::if_allowed(self.api.list(Kind::Event, &Filter::default()).await) };
        let (_, events) = future::try_join(future::try_join_all(refreshed), events).await?;
        let has_attachments = self.mirror.has_all(Kind::VolumeAttachment);
        let traces = UsageTraces { events: events.map(|listing| listing.items), has_attachments, pods };

        let cluster = &view.borrow().cluster;

        let readings = releasing.iter().zip(finals).map(|(release, is_final)| {
            let doubt = self.job(journal).doubt(cluster, &traces, journal, release);
            (release.volume.clone(), EvidenceReading { is_final, doubt })
        });
        Ok(StepResult::EvidenceRead(readings.collect()))
    }
}
