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

/// The flags of a row, such as `-y, --yes`.
fn flag_of(row: &str) -> &str {
    row.split('`').nth(1).unwrap()
}

fn table(rows: &[&String]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!("| Argument | Meaning |\n|---|---|\n{}\n", String::from_iter(rows.iter().map(|row| row.as_str())))
}

/// A flag in `shared` is only named.
fn page(command: &str, shared: &[&String]) -> String {
    let help = help(&[command]);
    let (about, rest) = help.split_once("\n\nUsage: ").unwrap();
    let about =
        about.split_once("\n\n").map_or(format!("{about}."), |(first, more)| format!("{first}.\n\n{more}"));
    let examples: Vec<_> =
        section(&help, "Examples:").map(|line| line.strip_prefix("  ").unwrap_or(line)).collect();
    let rows = rows(&help);
    let (named, own): (Vec<_>, Vec<_>) = rows.iter().partition(|row| shared.contains(row));
    let mut table = table(&own);
    if !named.is_empty() {
        let long = |row: &&String| {
            format!("`--{}`", flag_of(row).split_once("--").unwrap().1.split([' ', '[']).next().unwrap())
        };
        table += &format!("Also: {}.\n\n", Vec::from_iter(named.iter().map(long)).join(", "));
    }
    let usage = rest.lines().next().unwrap();
    format!("\n## {command}\n\n`{usage}`\n\n{about}\n\n{table}```sh\n{}\n```\n", examples.join("\n"))
}

#[test]
fn the_generated_files_include_the_command_reference() {
    let top = help(&[]);
    let commands = section(&top, "Commands:").filter_map(|line| line.split_whitespace().next());
    let commands = Vec::from_iter(commands.filter(|command| *command != "help"));
    let all = Vec::from_iter(commands.iter().flat_map(|command| rows(&help(&[command]))));
    let mut shared = Vec::new();
    for row in all.iter().filter(|row| flag_of(row).contains("--")) {
        let is_rival = |other: &&String| flag_of(other) == flag_of(row);
        if all.iter().filter(|other| *other == row).count() > 1 && !shared.iter().any(is_rival) {
            shared.push(row);
        }
    }
    let pages: String = commands.iter().map(|command| page(command, &shared)).collect();
    let shared = table(&shared);
    assert_generated(
        "docs/commands.md",
        &format!("{PREFACE}\n## Flags of several commands\n\n{}\n{pages}", shared.trim_end()),
    );
}
