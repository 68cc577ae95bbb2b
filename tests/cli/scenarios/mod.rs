//! The main scenarios, which also run on real kubelets and on the oldest supported Kubernetes.

mod offline;
mod recover;
mod resize;
mod rollback;
mod status;
