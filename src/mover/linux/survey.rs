//! One walk over a volume that reads no content, and what it finds.

use std::collections::BTreeSet;
use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::error::{Context, Result};
use super::meter::locked;
use super::node::Node;
use super::path::{Name, TreePath};
use super::stat::{Kind, Stat, Time};
use super::volume::{BATCH, Volume, names_in, walk};
use crate::mover::report::Failure;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Survey {
    /// Without holes.
    pub bytes: u64,
    /// The bytes, with each file rounded up to whole pages.
    pub room: u64,
    /// Each name of a file with hard links counts for its share.
    pub files: f64,
    /// The sum of all stamps, which changes with any file.
    pub digest: u64,
    /// The file that changed last.
    pub newest: (Time, String),
    /// The owners of everything below the top directory.
    pub users: BTreeSet<u32>,
    pub groups: BTreeSet<u32>,
    pub has_mark: bool,
    /// A directory that could not be read. The walk goes on, since the owners may show who could read it.
    pub failure: Option<Failure>,
}

impl Survey {
    /// Also looks for a file called `mark`.
    pub(super) fn of(volume: &Volume, mark: &Name) -> Result<Self> {
        let top = volume.top.stat_again().reading(&TreePath::TOP)?;
        let newest = (top.changed, TreePath::TOP.to_string());
        let survey = Mutex::new(Self { digest: top.stamp().get(), newest, ..Self::default() });
        walk(TreePath::TOP, |path| {
            Ok(visit(volume, &path, mark, &survey).unwrap_or_else(|failure| {
                locked(&survey).failure.get_or_insert(failure);
                Vec::new()
            }))
        })?;
        Ok(locked(&survey).clone())
    }

    fn add(&mut self, directory: &TreePath, name: &Name, stat: &Stat) {
        self.digest = self.digest.wrapping_add(stat.stamp().get());
        self.users.insert(stat.user);
        self.groups.insert(stat.group);
        if stat.changed > self.newest.0 {
            self.newest = (stat.changed, directory.join(name).to_string());
        }
        let names = if stat.kind == Kind::Directory { 1 } else { stat.links.max(1) };
        self.files += 1.0 / f64::from(names);
        if stat.kind == Kind::File {
            // Space that is reserved beyond the end of a file is not copied.
            self.bytes += stat.allocated.min(stat.size) / u64::from(names);
            self.room += stat.allocated.min(stat.size.next_multiple_of(4096)) / u64::from(names);
        }
    }
}

/// Returns the subdirectories.
fn visit(volume: &Volume, path: &TreePath, mark: &Name, survey: &Mutex<Survey>) -> Result<Vec<TreePath>> {
    let opened = volume.node(path).and_then(|node| Ok((names_in(&node, path)?, node)));
    let Some((names, directory)) = opened.if_present().reading(path)? else { return Ok(Vec::new()) };
    locked(survey).has_mark |= names.binary_search(mark).is_ok();
    let batches = names.par_chunks(BATCH).map(|names| {
        let stats = stats_in(&directory, path, names)?;
        let (mut survey, mut below) = (locked(survey), Vec::new());
        for (name, stat) in names.iter().zip(&stats) {
            let Some(stat) = stat else { continue };
            survey.add(path, name, stat);
            if stat.kind == Kind::Directory {
                below.push(path.join(name));
            }
        }
        Ok(below)
    });
    Ok(batches.collect::<Result<Vec<_>>>()?.concat())
}

/// Returns `None` for each name that is gone.
pub(super) fn stats_in(directory: &Node, path: &TreePath, names: &[Name]) -> Result<Vec<Option<Stat>>> {
    let stat =
        |name| directory.stat_of(name).if_present().or_else(|error| Err(error).reading(&path.join(name)));
    names.iter().map(stat).collect()
}
