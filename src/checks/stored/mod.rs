//! Checks a stored journal before it is resumed. A journal is input, and not authority.

pub(crate) mod scope;
pub(crate) mod trust;
pub(crate) mod verify;
