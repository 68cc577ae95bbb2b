//! `kubectl volume status`, and the manners that it shares with kubectl.

mod manners;
mod report;
mod waits;
mod waste;

mod cures;
