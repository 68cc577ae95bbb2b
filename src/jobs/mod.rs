//! Each job has its own folder or file. No job imports another job.

pub(crate) mod apply;
pub(crate) mod migrate;
pub(crate) mod prune;
pub(crate) mod recover;
pub(crate) mod rename;
pub(crate) mod resize;
pub(crate) mod restore;
pub(crate) mod rollback;
pub(crate) mod snapshot;

use crate::journal::goal::JobName;
use crate::plan::job::Job;

/// Returns the job with this name. This match is the only list of the jobs that keep a journal.
pub(crate) fn of(name: JobName) -> &'static dyn Job {
    match name {
        JobName::Resize => &resize::job::Resize,
        JobName::Apply => &apply::job::Apply,
        JobName::Migrate => &migrate::job::Migrate,
        JobName::Snapshot => &snapshot::Snapshot,
        JobName::Restore => &restore::job::Restore,
        JobName::Rename => &rename::job::Rename,
        JobName::Recover => &recover::job::Recover,
        JobName::Rollback => &rollback::job::Rollback,
    }
}
