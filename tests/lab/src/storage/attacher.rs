//! Stands in for external-attacher. The real controller manager creates and deletes the VolumeAttachments.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    Backend, Driver,
    queue::{self, Controller, Next},
    volume_handle,
};
use crate::api::{Api, Object, now, volume_path};

const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

pub(super) fn start(api: &Api, backend: &Arc<Backend>) {
    let api = api.named("csi-attacher");
    queue::run(&api, Attacher { api: api.clone(), backend: backend.clone() });
    queue::run(&api, Releaser { api: api.clone() });
}

/// The node of a VolumeAttachment for that volume, whatever state it is in.
pub(super) async fn attached_node(api: &Api, volume: &Value) -> Result<Option<String>> {
    let (attachments, _) = api.list(ATTACHMENTS).await?;
    let own = attachments.iter().find(|attachment| volume_name(attachment) == volume.name());
    Ok(own.map(|attachment| attachment["spec"]["nodeName"].text().to_owned()))
}

fn volume_name(attachment: &Value) -> &str {
    attachment["spec"]["source"]["persistentVolumeName"].text()
}

/// It goes on the VolumeAttachment and on the PV.
fn finalizer(driver: &str) -> String {
    format!("external-attacher/{}", driver.replace('.', "-"))
}

struct Attacher {
    api: Api,
    backend: Arc<Backend>,
}

impl Controller for Attacher {
    type Memory = ();
    const ROOT: &str = "/apis/storage.k8s.io/v1";
    const RESOURCE: &str = "volumeattachments";

    /// Its own writes do not wake it, or an error would be retried without a pause.
    fn wakes(&self, before: Option<&Value>, after: &Value) -> bool {
        Driver::named(after["spec"]["attacher"].text()).is_some_and(Driver::is_cloud)
            && before.is_none_or(|before| before.is_terminating() != after.is_terminating())
    }

    async fn reconcile(&self, attachment: Value, (): &mut ()) -> Result<Next> {
        let path = format!("{ATTACHMENTS}/{}", attachment.name());
        let (field, outcome) = if attachment.is_terminating() {
            ("detachError", self.detach(&path, &attachment).await)
        } else {
            ("attachError", self.attach(&path, &attachment).await)
        };
        if let Err(error) = &outcome {
            let status = json!({"status": {field: {"message": error.to_string(), "time": now()}}});
            self.api.patch(&format!("{path}/status"), &status).await?;
        }
        outcome.map(|()| Next::Idle)
    }
}

impl Attacher {
    async fn attach(&self, path: &str, attachment: &Value) -> Result<()> {
        let (spec, name) = (&attachment["spec"], volume_name(attachment));
        let finalizer = finalizer(spec["attacher"].text());
        let volume = self.api.get(&volume_path(name)).await?;
        ensure!(!volume.is_terminating(), "PersistentVolume {name:?} is marked for deletion");
        self.api.set_finalizer(&volume_path(name), &finalizer, true).await?;
        let annotations = json!({"csi.alpha.kubernetes.io/node-id": spec["nodeName"]});
        self.api
            .patch(path, &json!({"metadata": {"annotations": annotations, "finalizers": [finalizer]}}))
            .await?;

        self.backend.attach(volume_handle(&volume), spec["nodeName"].text())?;
        let status = json!({"status": {"attached": true, "attachError": null}});
        self.api.patch(&format!("{path}/status"), &status).await?;
        Ok(())
    }

    async fn detach(&self, path: &str, attachment: &Value) -> Result<()> {
        let (spec, volume_path) = (&attachment["spec"], volume_path(volume_name(attachment)));
        let volume = self.api.get(&volume_path).await?;
        self.backend.detach(volume_handle(&volume), spec["nodeName"].text()).await;
        // The object goes with its finalizer, so it never shows `attached: false`.
        self.api.set_finalizer(path, &finalizer(spec["attacher"].text()), false).await?;
        release(&self.api, &self.api.get(&volume_path).await?).await
    }
}

/// The half that lets go of a deleted PV, once no VolumeAttachment names it.
struct Releaser {
    api: Api,
}

impl Controller for Releaser {
    type Memory = ();
    const RESOURCE: &str = "persistentvolumes";

    fn wakes(&self, _: Option<&Value>, volume: &Value) -> bool {
        volume.is_terminating() && Driver::of(volume).is_some_and(Driver::is_cloud)
    }

    async fn reconcile(&self, volume: Value, (): &mut ()) -> Result<Next> {
        release(&self.api, &volume).await.map(|()| Next::Idle)
    }
}

async fn release(api: &Api, volume: &Value) -> Result<()> {
    if volume.is_terminating() && attached_node(api, volume).await?.is_none() {
        let finalizer = finalizer(volume["spec"]["csi"]["driver"].text());
        api.set_finalizer(&volume_path(volume.name()), &finalizer, false).await?;
    }
    Ok(())
}
