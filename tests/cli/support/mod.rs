//! Running the plugin, and checking what it left.

mod checks;
mod plugin;

pub use checks::*;
pub use plugin::*;
