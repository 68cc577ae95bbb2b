//! The lab's nodes: stand-ins, or real kubelets inside [`crate::on_real_nodes`].

pub(crate) mod real;
pub(crate) mod stand_in;

use std::sync::Arc;

use anyhow::Result;

use crate::{
    Version,
    cluster::{ControlPlane, Listen},
    storage::Backend,
};

pub(crate) enum Nodes {
    StandIn(stand_in::Pods),
    Real,
}

impl Nodes {
    pub async fn start(
        plane: &ControlPlane,
        backend: &Arc<Backend>,
        version: Version,
        listen: Listen,
    ) -> Result<Self> {
        match listen {
            Listen::Loopback => stand_in::start(&plane.api, backend, version).await.map(Self::StandIn),
            Listen::Sandbox(network) => real::start(plane, backend, network).await.map(|()| Self::Real),
        }
    }
}
