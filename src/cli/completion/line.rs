//! Parses an unfinished command line, using clap's own description of the commands.

use clap::{Arg, Command, Parser};

use crate::cli::args::Cli;
use crate::connect::ConnectFlags;

pub(crate) struct Line<'a> {
    pub command: &'a Command,
    /// The finished words that are neither flags nor their values.
    pub positionals: Vec<String>,
    /// The flag whose value is being typed.
    pub flag: Option<&'a Arg>,
    /// The word being typed, without any `--flag=` prefix. kubectl's scripts put that prefix back.
    pub partial: &'a str,
    /// kubectl's global flags, each as one word.
    globals: Vec<String>,
}

impl<'a> Line<'a> {
    /// Parses `words`. The caller must have called `build` on `root`.
    pub(crate) fn read(root: &'a Command, words: &'a [String]) -> Self {
        let (partial, finished) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
        let mut line = Self { command: root, positionals: vec![], flag: None, partial, globals: vec![] };
        for word in finished {
            if let Some(flag) = line.flag.take() {
                line.note(flag, Some(word));
            } else if word.starts_with('-') {
                match line.flag_in(word) {
                    Some((flag, None)) if takes_next_word(flag) => line.flag = Some(flag),
                    Some((flag, value)) => line.note(flag, value),
                    None => {}
                }
            } else if let Some(command) = line.command.find_subcommand(word) {
                line.command = command;
            } else {
                line.positionals.push(word.clone());
            }
        }
        if line.flag.is_none()
            && partial.contains('=')
            && let Some((flag, Some(value))) = line.flag_in(partial)
        {
            (line.flag, line.partial) = (Some(flag), value);
        }
        line
    }

    /// Returns `None` if a global flag is malformed, because the user then did not mean the default cluster.
    pub(crate) fn connect_flags(&self) -> Option<ConnectFlags> {
        let words = ["volume", "version"].into_iter().chain(self.globals.iter().map(String::as_str));
        let mut flags = Cli::try_parse_from(words).ok()?.connect;
        flags.unattended = true;
        Some(flags)
    }

    pub(crate) fn wants_file(&self) -> bool {
        const FILES: [&str; 5] =
            ["filename", "kubeconfig", "certificate-authority", "client-certificate", "client-key"];
        self.flag.and_then(Arg::get_long).is_some_and(|name| FILES.contains(&name))
    }

    /// Returns the flag in `--name`, `--name=value`, `-n`, `-nvalue` or `-yn=value`, and any value.
    fn flag_in(&self, word: &'a str) -> Option<(&'a Arg, Option<&'a str>)> {
        let flags = || self.command.get_arguments();
        if let Some(long) = word.strip_prefix("--") {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            return Some((flags().find(|flag| flag.get_long() == Some(name))?, value));
        }
        let letters = word.strip_prefix('-')?;
        letters.char_indices().find_map(|(at, letter)| {
            let flag = flags().find(|flag| flag.get_short() == Some(letter) && takes_next_word(flag))?;
            let rest = Some(&letters[at + letter.len_utf8()..]).filter(|rest| !rest.is_empty());
            Some((flag, rest.map(|rest| rest.strip_prefix('=').unwrap_or(rest))))
        })
    }

    fn note(&mut self, flag: &Arg, value: Option<&str>) {
        if flag.is_global_set()
            && let Some(name) = flag.get_long()
        {
            self.globals.push(value.map_or_else(|| format!("--{name}"), |value| format!("--{name}={value}")));
        }
    }
}

fn takes_next_word(flag: &Arg) -> bool {
    flag.get_action().takes_values() && !flag.is_require_equals_set()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn flags_and_their_values_are_told_from_targets() {
        let mut root = Cli::command();
        root.build();
        for (typed, namespace, flag, partial) in [
            ("resize -n shop db ", Some("shop"), None, ""),
            ("-nshop resize --dry-run db da", Some("shop"), None, "da"),
            ("resize db -yn=shop --context ", Some("shop"), Some("context"), ""),
            ("resize --timeout 1m db --namespace=sh", None, Some("namespace"), "sh"),
            ("resize --unknown db data=", None, None, "data="),
        ] {
            let words: Vec<String> = typed.split(' ').map(String::from).collect();
            let line = Line::read(&root, &words);
            assert_eq!(
                (line.command.get_name(), &line.positionals),
                ("resize", &vec!["db".into()]),
                "{typed}"
            );
            assert_eq!((line.flag.and_then(Arg::get_long), line.partial), (flag, partial), "{typed}");
            assert_eq!(line.connect_flags().unwrap().namespace.as_deref(), namespace, "{typed}");
        }
    }
}
