//! `recover`, `restore` and `rename`, on the stand-in nodes. The recorded failures are among the scenarios.

mod lower;
mod rebind;
mod reconnect;
mod rename;
mod restore;
