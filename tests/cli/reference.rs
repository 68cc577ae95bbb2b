//! The command reference is the binary's own help, laid out as Markdown.

use std::process::Command;

use crate::support::*;

const PREFACE: &str = "\
# Commands

A test keeps this page the same as `--help`. A TARGET is spelled as for kubectl: `sts/db`, `statefulset db`,
`pvc/data-db-0` or `pod/db-0`. A bare name is a StatefulSet's. Every command takes
[kubectl's global flags](connecting.md#flags), and has the same [exit codes](output.md).
";

fn help(words: &[&str]) -> String {
    Output::from(Command::new(BINARY).args(words).arg("--help").output().unwrap()).exits(0).stdout
}

/// The indented lines under a heading such as `Options:`.
fn section<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != heading).skip(1);
    lines.take_while(|line| line.is_empty() || line.starts_with(' '))
}

/// A table row for each argument and flag.
fn rows(help: &str) -> Vec<String> {
    let mut entries: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in
        section(help, "Arguments:").chain(section(help, "Options:")).filter(|line| !line.trim().is_empty())
    {
        // A command with few flags has each on one line.
        match line.trim().split_once("  ") {
            _ if line.starts_with("          ") => entries.last_mut().unwrap().1.push(line.trim()),
            Some((flag, words)) => entries.push((flag, vec![words.trim()])),
            None => entries.push((line.trim(), Vec::new())),
        }
    }
    entries.retain(|(flag, _)| *flag != "-h, --help");
    let cell = |text: &str| text.replace('|', "\\|");
    entries
        .iter()
        .map(|(flag, words)| format!("| `{}` | {} |\n", cell(flag), cell(&words.join(" "))))
        .collect()
}

fn page(command: &str) -> String {
    let help = help(&[command]);
    let (about, rest) = help.split_once("\n\nUsage: ").unwrap();
    let about =
        about.split_once("\n\n").map_or(format!("{about}."), |(first, more)| format!("{first}.\n\n{more}"));
    let examples: Vec<_> =
        section(&help, "Examples:").map(|line| line.strip_prefix("  ").unwrap_or(line)).collect();
    let rows = rows(&help).concat();
    let table = if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") };
    let usage = rest.lines().next().unwrap();
    format!("\n## {command}\n\n`{usage}`\n\n{about}\n\n{table}```sh\n{}\n```\n", examples.join("\n"))
}

#[test]
fn the_generated_files_include_the_command_reference() {
    let top = help(&[]);
    let commands = section(&top, "Commands:").filter_map(|line| line.split_whitespace().next());
    let pages: String = commands.filter(|command| *command != "help").map(page).collect();
    assert_generated("docs/commands.md", &format!("{PREFACE}{pages}"));
}
