//! The main scenarios, which also run on real kubelets and on the oldest supported Kubernetes.

mod apply;
mod database;
mod kills;
mod migrate;
mod offline;
mod recover;
mod resize;
mod restore;
mod rollback;
mod status;
mod watch;
