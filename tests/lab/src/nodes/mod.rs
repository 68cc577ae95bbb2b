//! The lab's nodes.

pub(crate) mod stand_in;

use std::sync::Arc;

use anyhow::Result;

use crate::{Version, cluster::ControlPlane, storage::Backend};

pub(crate) enum Nodes {
    StandIn(stand_in::Pods),
}

impl Nodes {
    pub async fn start(plane: &ControlPlane, backend: &Arc<Backend>, version: Version) -> Result<Self> {
        Ok(Self::StandIn(stand_in::start(&plane.api, backend, version).await?))
    }
}
