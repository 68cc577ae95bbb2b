//! Plans, progress, outcomes and the status as text or as a document.

pub mod document;
pub mod outcome;
pub mod page;
pub mod plan;
pub mod progress;
pub mod status;
