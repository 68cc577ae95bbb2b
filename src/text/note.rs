//! A message for the user, with the commands that the user can run next.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Note {
    pub message: String,
    pub suggestions: Vec<Cure>,
}

/// What to type, and what for. Every cure is printed by `render`, and is never built as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cure {
    pub purpose: String,
    pub command: Command,
}

/// A kubectl command as a list of words. Rendering quotes the words, and adds the context and the namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    /// The words that follow `kubectl`.
    pub words: Vec<String>,
    /// The command's namespace, if it differs from the workload's namespace.
    pub namespace: Option<String>,
}

impl Note {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), suggestions: Vec::new() }
    }

    pub(crate) fn suggest(mut self, purpose: impl Into<String>, command: Command) -> Self {
        #[cfg(test)]
        tests::assert_parses(&command);
        self.suggestions.push(Cure { purpose: purpose.into(), command });
        self
    }

    /// Puts `text` in front of the message, and keeps the cures.
    pub(crate) fn prefixed(mut self, text: impl AsRef<str>) -> Self {
        self.message.insert_str(0, text.as_ref());
        self
    }
}

impl<T: Into<String>> From<T> for Note {
    fn from(message: T) -> Self {
        Self::new(message)
    }
}

impl Command {
    pub(crate) fn kubectl(verb: &str) -> Self {
        Self { words: vec![verb.to_owned()], namespace: None }
    }

    pub(crate) fn plugin(subcommand: &str) -> Self {
        Self::kubectl("volume").arg(subcommand)
    }

    pub(crate) fn merge_patch(target: impl ToString, patch: impl ToString) -> Self {
        Self::kubectl("patch").arg(target).args(["--type=merge", "-p"]).arg(patch)
    }

    pub(crate) fn arg(mut self, word: impl ToString) -> Self {
        self.words.push(word.to_string());
        self
    }

    pub(crate) fn args(self, words: impl IntoIterator<Item = impl ToString>) -> Self {
        words.into_iter().fold(self, Self::arg)
    }

    pub(crate) fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

/// Joins the items as in `a, b, c and 4 more`, so that a long list stays readable.
pub(crate) fn listing(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 5;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > SHOWN + 1 {
        let rest = items.split_off(SHOWN);
        items.push(format!("{} more", rest.len()));
    }
    full_listing(items)
}

/// Joins all the items as in `a, b and c`.
pub(crate) fn full_listing(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Formats a count with its noun, as in `1 claim` or `3 claims`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats an age in its largest unit, as kubectl does.
pub(crate) fn age(seconds: i64) -> String {
    let units = [("d", 86_400), ("h", 3_600), ("m", 60)];
    let (unit, length) = units.into_iter().find(|(_, length)| seconds >= 2 * length).unwrap_or(("s", 1));
    format!("{}{unit}", seconds.max(0) / length)
}

/// Returns a time to expect, such as `45 s` or `3 min`, rounded up.
pub(crate) fn time_in_words(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds => format!("{} min", seconds.div_ceil(60)),
    }
}

/// Formats a point in time, as in `2026-01-02 03:04:05 UTC`.
pub(crate) fn utc(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Mutex;

    use super::*;

    /// Every cure that any unit test brings about passes through here.
    pub(super) fn assert_parses(command: &Command) {
        static PARSED: Mutex<BTreeSet<Vec<String>>> = Mutex::new(BTreeSet::new());
        if command.words[0] == "volume" && PARSED.lock().unwrap().insert(command.words.clone()) {
            // Unoptimised, the parser needs more stack than a simulated run has left.
            let words = command.words.clone();
            let parsed = std::thread::spawn(|| crate::cli::parse(words).map(drop)).join().unwrap();
            assert!(parsed.is_ok(), "{:?}: {}", command.words, parsed.err().unwrap());
        }
    }

    #[test]
    #[should_panic(expected = "--no-such-flag")]
    fn a_cure_that_the_command_line_rejects_fails_its_test() {
        Note::new("").suggest("", Command::plugin("resume").arg("--no-such-flag"));
    }
}
