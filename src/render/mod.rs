//! Plans, progress and outcomes as text or as a document.

pub mod document;
pub mod outcome;
pub mod page;
pub mod plan;
pub mod progress;
