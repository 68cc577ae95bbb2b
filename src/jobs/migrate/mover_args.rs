//! The flags about the mover, which `migrate` and `resume` share.

use std::time::Duration;

use crate::command::args::duration;
use crate::journal::copy::CopyGoal;
use crate::plan::reason::Reason;
use crate::plan::{Plan, Work};
use crate::text::note::Note;

/// An official release is built with its own image as the default.
const DEFAULT_IMAGE: Option<&str> = option_env!("KUBECTL_VOLUME_DEFAULT_IMAGE");

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct MoverArgs {
    /// This plugin's own image, for the pods that copy [default: $KUBECTL_VOLUME_IMAGE]
    #[arg(long)]
    pub image: Option<String>,
    /// Stop no pod if its last pass is expected to take longer than this; 0 accepts any downtime
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub max_downtime: Option<Duration>,
}

impl MoverArgs {
    /// A flag replaces what a journal has. The environment and the default only fill a gap.
    pub(super) fn write_to(&self, copy: &mut CopyGoal) {
        if self.image.is_some() {
            (copy.image, copy.is_image_typed) = (self.image.clone(), true);
        } else if copy.image.is_none() {
            let from_environment =
                std::env::var("KUBECTL_VOLUME_IMAGE").ok().filter(|image| !image.is_empty());
            copy.image = from_environment.or(DEFAULT_IMAGE.map(str::to_owned));
        }
        if let Some(most) = self.max_downtime {
            copy.max_downtime = (!most.is_zero()).then_some(most);
        }
    }

    /// Applies the flags to the plans that finish a migration.
    pub(crate) fn apply_to_resumed(&self, plans: &mut [Plan]) {
        for plan in plans {
            let Work::Resume(journal) = &mut plan.work else { continue };
            let is_moved = |claim: &String| journal.progress.parked.values().any(|moved| moved == claim);
            let Some(copy) =
                journal.goal.copy.as_mut().filter(|copy| !copy.destinations.keys().all(is_moved))
            else {
                continue;
            };
            self.write_to(copy);
            if copy.image == copy.rsync_image {
                copy.image = None;
            }
            match copy.image.clone() {
                Some(image) => plan
                    .facts
                    .push(format!("The copy runs in pods with the image {image}, which read the claims.")),
                None => plan.block(Reason::NeedsImage, needs_image()),
            }
        }
    }
}

pub(super) fn needs_image() -> Note {
    Note::new(
        "The copy runs in pods with this plugin's own image, and this build does not know where that image is. \
         Name it with --image, or set KUBECTL_VOLUME_IMAGE. docs/install.md says how to build the image, which \
         needs no Docker",
    )
}
