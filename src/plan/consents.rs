//! The consents that the user gave on the command line.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use crate::text::note::Note;

#[derive(Clone, Debug, Default)]
pub(crate) struct Consents {
    pub allow_large: bool,
    pub allow_restart: bool,
    /// How many workloads may have a pod stopped at one time, if not one.
    pub parallel: Option<NonZeroUsize>,
    /// `--snapshot` is no consent, but every suggested command must repeat it too. An empty name means the
    /// default class.
    pub snapshot_class: Option<String>,
    pub ignored_managers: BTreeSet<String>,
}

impl Consents {
    /// Adds the consent flags to the note's commands, which would otherwise be refused
    /// for lack of those flags.
    pub(crate) fn repeat_in(&self, note: &mut Note) {
        for words in note.suggestions.iter_mut().map(|suggestion| &mut suggestion.command.words) {
            let is = |subcommand: &str| words.iter().take(2).eq(["volume", subcommand]);
            let switches = [(self.allow_large, "--allow-large"), (self.allow_restart, "--allow-restart")];
            let switches = switches.into_iter().filter(|(given, _)| *given).map(|(_, flag)| flag.to_owned());
            let snapshot = self.snapshot_class.iter().map(|class| {
                if class.is_empty() { "--snapshot".into() } else { format!("--snapshot={class}") }
            });
            let flags: Vec<String> =
                if ["resize", "recover", "apply", "migrate", "restore", "rename"].into_iter().any(is) {
                    switches
                        .chain(snapshot)
                        .chain(self.ignored_managers.iter().map(|name| ignore_flag(name)))
                        .collect()
                } else if is("rollback") {
                    snapshot.collect()
                } else {
                    continue;
                };
            for flag in flags {
                if !words.contains(&flag) {
                    words.push(flag);
                }
            }
        }
    }
}

pub(crate) fn ignore_flag(manager: &str) -> String {
    format!("--ignore-manager={manager}")
}
