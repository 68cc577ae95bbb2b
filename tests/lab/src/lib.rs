//! A throwaway Kubernetes cluster for tests and the demo. `docs/testing.md` is its manual.
//!
//! ```text
//! testing/   what a test holds: a namespace, its objects, pods, users, proxies and webhooks
//! cluster/   the real control plane, and the keeper that cleans up after it
//! nodes/     stand-in kubelets, or real ones
//! storage/   the disks and their faults, and the stand-ins for the CSI sidecars
//! argo/      the real Argo CD, and Applications with a git repository each
//! binaries/  finding and caching Kubernetes, and the other programs that tests run
//! api/       the small JSON client that all of these share
//! ```
//!
//! The public API blocks, and panics with an explanation where a test could not go on.

mod api;
mod argo;
mod binaries;
mod cluster;
mod nodes;
mod size;
mod storage;
mod testing;
mod version;

pub use api::ApiError;
pub use argo::{Application, ArgoCd, Tracking};
pub use binaries::Package;
pub use cluster::{Audit, Call, EtcdCloner, Lab};
pub use nodes::real::sandbox::on_real_nodes;
pub use size::{GI, MI, bytes};
pub use storage::{Driver, Zones};
pub use testing::*;
pub use version::Version;

/// The nodes of every lab.
pub const NODES: [&str; 2] = ["node-a", "node-b"];

/// The only image that real nodes start with. Stand-in nodes accept any. It has no rsync.
pub const IMAGE: &str = "lab.test/busybox:1";

/// An image that a mover pod cannot pull, on either kind of node.
pub const MISSING_IMAGE: &str = "lab.test/missing:1";
