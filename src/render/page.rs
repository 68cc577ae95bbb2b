//! Formats text for people. All text passes through here, so that nothing from a cluster can act on
//! a terminal or break out of a suggested command.

use std::io::{IsTerminal, Write};

use comfy_table::{Table, presets};
use console::{Style, Term};

use crate::text::clean::clean;
use crate::text::note::{Command, Note};

/// The most columns that a table takes in a file or a pipe.
const TABLE_WIDTH: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub(crate) fn is_terminal(self) -> bool {
        match self {
            Self::Stdout => std::io::stdout().is_terminal(),
            Self::Stderr => std::io::stderr().is_terminal(),
        }
    }

    /// Prints `text` and ignores errors. A closed pipe must not stop a run that has a StatefulSet to
    /// re-create.
    pub(crate) fn print(self, text: &str) {
        let _ = match self {
            Self::Stdout => std::io::stdout().lock().write_all(text.as_bytes()),
            Self::Stderr => std::io::stderr().lock().write_all(text.as_bytes()),
        };
    }

    /// Returns whether to use colour, by kubectl's rule: even an empty `NO_COLOR` turns colour off.
    fn has_colour(self) -> bool {
        self.is_terminal() && std::env::var_os("NO_COLOR").is_none() && !is_dumb()
    }

    /// Files and pipes are not wrapped, so that a message stays on one line for grep.
    fn width(self) -> Option<usize> {
        const WIDEST: usize = 110;
        let term = if self == Self::Stdout { Term::stdout() } else { Term::stderr() };
        self.is_terminal().then(|| usize::from(term.size().1).clamp(40, WIDEST))
    }
}

pub(crate) fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// The cluster that the user's commands go to.
#[derive(Clone, Debug, Default)]
pub(crate) struct KubeContext {
    pub context: Option<String>,
    /// Flags that point a pasted command at the same cluster.
    pub flags: Vec<String>,
}

impl KubeContext {
    pub(crate) fn spell(&self, command: &Command, namespace: &str) -> String {
        let namespace = command.namespace.as_deref().unwrap_or(namespace);
        let scope = if namespace.is_empty() { vec![] } else { vec!["-n", namespace] };
        let words = command
            .words
            .iter()
            .map(String::as_str)
            .chain(scope)
            .chain(self.flags.iter().map(String::as_str));
        ["kubectl"].into_iter().chain(words).map(quote).collect::<Vec<_>>().join(" ")
    }
}

fn quote(word: &str) -> String {
    let word = clean(word);
    // shlex would also quote `=`, which makes every flag harder to read and none safer.
    let is_plain =
        !word.starts_with('=') && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:@,+".contains(c));
    if is_plain && !word.is_empty() {
        word
    } else {
        shlex::try_quote(&word).map(Into::into).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Good,
    Caution,
    Bad,
}

#[derive(Default)]
pub(crate) struct Page {
    text: String,
    width: Option<usize>,
    has_colour: bool,
}

impl Page {
    pub(crate) fn on(stream: Stream) -> Self {
        Self { text: String::new(), width: stream.width(), has_colour: stream.has_colour() }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Adds one empty line, unless the page is empty or already ends with an empty line.
    pub(crate) fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Adds a line that is never wrapped.
    pub(crate) fn line(&mut self, tone: Tone, text: &str) {
        let line = self.paint(tone, &clean(text));
        self.text += &(line + "\n");
    }

    pub(crate) fn paragraph(&mut self, tone: Tone, text: &str) {
        for line in self.wrap(&clean(text), "") {
            self.line(tone, &line);
        }
    }

    /// Adds `Label: text`, with the label styled by `tone`.
    pub(crate) fn labelled(&mut self, tone: Tone, label: &str, text: &str) {
        let wrapped = self.wrap(&format!("{label}: {}", clean(text)), "  ").join("\n");
        let label = format!("{label}:");
        self.text += &(wrapped.replacen(&label, &self.paint(tone, &label), 1) + "\n");
    }

    pub(crate) fn note(
        &mut self,
        tone: Tone,
        label: &str,
        note: &Note,
        place: &KubeContext,
        namespace: &str,
    ) {
        self.labelled(tone, label, &note.message);
        for suggestion in &note.suggestions {
            self.line(Tone::Plain, &format!("  {}:", suggestion.purpose));
            self.line(Tone::Strong, &format!("    {}", place.spell(&suggestion.command, namespace)));
        }
    }

    /// Adds a table without borders, like kubectl's tables. If the table is too wide, the last cell of
    /// each row goes on lines of its own.
    pub(crate) fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| clean(&cell))));
        let lines = |columns: usize| {
            let mut table = Table::new();
            table.load_style(presets::NOTHING).set_header(&header[..columns]);
            table.add_rows(rows.iter().map(|row| &row[..columns]));
            for column in table.column_iter_mut() {
                column.set_padding((0, 3));
            }
            Vec::from_iter(table.lines().map(|line| line.trim_end().to_owned()))
        };
        let (whole, width) = (lines(N), self.width.unwrap_or(TABLE_WIDTH));
        if whole.iter().all(|line| console::measure_text_width(line) <= width) {
            return whole.iter().for_each(|line| self.line(Tone::Plain, line));
        }
        let last_cells = [""].into_iter().chain(rows.iter().map(|row| row[N - 1].as_str()));
        for (line, cell) in lines(N - 1).iter().zip(last_cells) {
            self.line(Tone::Plain, line);
            for part in wrap(cell, width - 2, "").iter().filter(|part| !part.is_empty()) {
                self.line(Tone::Plain, &format!("  {part}"));
            }
        }
    }

    fn wrap(&self, text: &str, indent: &str) -> Vec<String> {
        self.width.map_or_else(|| vec![text.to_owned()], |width| wrap(text, width, indent))
    }

    fn paint(&self, tone: Tone, text: &str) -> String {
        let style = Style::new().force_styling(self.has_colour);
        let style = match tone {
            Tone::Plain => style,
            Tone::Strong => style.bold(),
            Tone::Good => style.green(),
            Tone::Caution => style.yellow(),
            Tone::Bad => style.red(),
        };
        style.apply_to(text).to_string()
    }
}

fn wrap(text: &str, width: usize, indent: &str) -> Vec<String> {
    // Names stay whole, so that they can be copied.
    let options = textwrap::Options::new(width).subsequent_indent(indent).break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_with_long_names_fits_80_columns() {
        let claim = "data-orders-postgresql-0";
        let mut page = Page::default();
        let note =
            "requested; it grows after the next mount, which finishes an earlier expansion, and no sooner";
        page.table(
            ["CLAIM", "POD", "NOW", "NEW", "NOTE"],
            [[claim, "orders-postgresql-0", "1000Gi", "1500Gi", note].map(Into::into)],
        );
        let volume = "pvc-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f";
        page.table(
            ["PARKED VOLUME", "FROM CLAIM", "SIZE", "EVIDENCE"],
            [[volume, claim, "1000Gi", "may hold data"].map(Into::into)],
        );

        assert!(page.text().lines().all(|line| line.len() <= 80), "{}", page.text());
        let words = Vec::from_iter(page.text().split_whitespace()).join(" ");
        assert!(words.contains(note) && words.ends_with("1000Gi may hold data"), "{words}");
    }

    #[test]
    fn text_from_the_cluster_cannot_act_on_the_terminal() {
        let mut page = Page::default();
        page.labelled(Tone::Bad, "error", "disk\u{1b}[2J\u{9b}0m\u{202e} full\nBlocked: no");
        assert_eq!(page.text(), "error: disk\\u{1b}[2J\\u{9b}0m\\u{202e} full Blocked: no\n");
    }

    #[test]
    fn a_suggested_command_reads_back_as_the_same_words() {
        let place = KubeContext { context: None, flags: vec!["--context=prod; rm -rf ~".into()] };
        let spelled = place.spell(&Command::plugin("resize").args(["$(id)", "it's", "data=20Gi"]), "shop");
        let words = [
            "kubectl",
            "volume",
            "resize",
            "$(id)",
            "it's",
            "data=20Gi",
            "-n",
            "shop",
            "--context=prod; rm -rf ~",
        ];
        assert_eq!(shlex::split(&spelled).unwrap(), words);
        assert!(spelled.contains(" '$(id)' ") && spelled.contains(" data=20Gi "), "{spelled}");
    }
}
