//! What a test holds. All of it blocks, and can be used from any thread.

mod disk;
mod inside;
mod namespace;
mod objects;
mod pod;
mod postgresql;
mod proxy;
mod serve;
mod statefulset;
mod user;
mod wait;
mod webhook;

pub use disk::{Disk, Stall};
pub use inside::{Data, Space};
pub use namespace::Namespace;
pub use objects::History;
pub use pod::Pod;
pub(crate) use pod::UNREADY_PROBE;
pub use proxy::{Proxy, Request, Verdict};
pub use statefulset::{Retention, StatefulSet};
pub use user::{Grant, User};
pub use wait::eventually;
pub use webhook::{Admission, Review, Webhook};

/// Ends a test that cannot go on, saying what it was doing.
trait OrFail<T> {
    fn or_fail(self, doing: &str) -> T;
}

impl<T, E: std::fmt::Display> OrFail<T> for Result<T, E> {
    #[track_caller]
    fn or_fail(self, doing: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("cannot {doing}: {error:#}"),
        }
    }
}
