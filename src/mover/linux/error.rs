//! Turns the errors of system calls into failures that name the file.

use std::io::{self, ErrorKind};

use rustix::io::Errno;

use super::path::TreePath;
use crate::mover::report::{Failure, Fault, Property};

pub(super) type Result<T> = std::result::Result<T, Failure>;

pub(super) trait Context<T> {
    /// For a call on the source.
    fn reading(self, path: &TreePath) -> Result<T>;
    /// For a call on the target.
    fn writing(self, path: &TreePath) -> Result<T>;
    fn keeping(self, property: Property, path: &TreePath) -> Result<T>;
    /// Returns `None` if the file does not exist, as when the workload has just removed it.
    fn if_present(self) -> io::Result<Option<T>>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn reading(self, path: &TreePath) -> Result<T> {
        self.map_err(|error| failure(&error.into(), path, Failure::Unreadable))
    }

    fn writing(self, path: &TreePath) -> Result<T> {
        self.map_err(|error| match error.into() {
            error if is_full(&error) => failure(&error, path, Failure::Full),
            error => failure(&error, path, Failure::Unwritable),
        })
    }

    fn keeping(self, property: Property, path: &TreePath) -> Result<T> {
        // ext4 also says that it is full if one file's xattrs are too large.
        let is_xattr = matches!(property, Property::Xattr(_));
        self.map_err(|error| match error.into() {
            error if is_full(&error) && !is_xattr => failure(&error, path, Failure::Full),
            error => failure(&error, path, |fault| Failure::NotKept(property, fault)),
        })
    }

    fn if_present(self) -> io::Result<Option<T>> {
        match self.map_err(Into::into) {
            Ok(value) => Ok(Some(value)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::StaleNetworkFileHandle)
}

fn failure(error: &io::Error, path: &TreePath, otherwise: impl FnOnce(Fault) -> Failure) -> Failure {
    let path = path.to_string();
    if Errno::from_io_error(error) == Some(Errno::XDEV) {
        return Failure::Mount { path };
    }
    otherwise(Fault {
        path,
        cause: error.to_string(),
        is_denied: error.kind() == ErrorKind::PermissionDenied,
    })
}
