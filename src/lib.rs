//! The inside of `kubectl volume`.
//!
//! This library is internal and changes without notice: the command line is the public interface.

pub mod cluster;
pub mod yaml;
