//! Running what `status` prints, to see whether that cures what it found.

use lab::{Namespace, eventually};
use serde_json::Value;

use super::{Output, text, volume};

fn finding(ns: &Namespace, flags: &str, reason: &str) -> Option<Value> {
    let document = volume(ns, &format!("status {flags} -o json")).json();
    ["problems", "notices"]
        .iter()
        .flat_map(|list| document[list].as_array().unwrap())
        .find(|finding| finding["reason"] == reason)
        .cloned()
}

/// Waits for a finding, pastes its commands in order, and waits until it is gone. Returns its message.
#[track_caller]
pub fn cure(ns: &Namespace, flags: &str, reason: &str) -> String {
    let mut found = None;
    eventually(&format!("status finds {reason}"), || {
        found = finding(ns, flags, reason);
        found.is_some()
    });
    let found = found.unwrap();
    let suggestions = found["suggestions"].as_array().unwrap();
    assert!(!suggestions.is_empty(), "no command is printed: {found:#}");
    for suggestion in suggestions {
        paste(ns, text(suggestion, "/command"));
    }
    eventually(&format!("{reason} is cured"), || finding(ns, flags, reason).is_none());
    text(&found, "/message").to_owned()
}

/// Runs a suggested command, which must finish or stop safely.
#[track_caller]
pub fn paste(ns: &Namespace, line: &str) {
    if let Some(words) = line.strip_prefix("kubectl volume ") {
        let output = volume(ns, &format!("{words} -y"));
        assert!(matches!(output.code, Some(0 | 4)), "{line}\n{output}");
    } else {
        let words = shlex::split(line).unwrap();
        ns.kubectl(&Vec::from_iter(words[1..].iter().map(String::as_str)));
    }
}

/// Runs every command that the output suggests, in order.
#[track_caller]
pub fn paste_all(ns: &Namespace, output: &Output) {
    let lines = output.stdout.lines().chain(output.stderr.lines());
    let lines = Vec::from_iter(lines.filter(|line| line.starts_with("    kubectl ")));
    assert!(!lines.is_empty(), "no command is printed:\n{output}");
    for line in lines {
        paste(ns, line.trim_start());
    }
}
