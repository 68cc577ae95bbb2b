//! Splits a file's text into its documents, and parses one document at a time.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::footprint::Footprint;
use super::input::Origin;
use crate::plan::UsageError;
use crate::text::yaml;

/// The number of bytes by which YAML aliases may grow a file beyond its own length.
const EXPANSION: usize = 8 << 20;
/// The most memory that the documents between two `---` lines may take.
const MOST_MEMORY: usize = 512 << 20;
/// A shorter text cannot reach that limit, and so is parsed only once.
const SHORT_TEXT: usize = 1 << 20;
/// The most JSON documents in a row. Each takes memory even if it is empty.
const MOST_DOCUMENTS: usize = 1_000_000;
pub(super) const TOO_MANY_VALUES: &str =
    "it has too many values to be read. Give only the StatefulSets and claims";
const JSON_COMMENT: &str = "JSON cannot have comments";

pub(crate) struct Document {
    pub origin: Origin,
    pub content: Value,
}

pub(crate) fn each(
    file: &str,
    text: &str,
    mut take: impl FnMut(Document) -> Result<(), UsageError>,
) -> Result<(), UsageError> {
    let (mut allowance, mut document) = (EXPANSION + 2 * text.len(), 0);
    for (first_line, part) in parts(text) {
        let origin =
            |document, line: usize| Origin { file: file.to_owned(), document, line: first_line + line - 1 };
        let explain = |(before, yaml::Broken { line, problem })| {
            let (line, problem) = pasted(part, line).unwrap_or((line, &problem));
            origin(document + before + 1, line).error(problem)
        };
        if part.len() > SHORT_TEXT {
            let mut bytes = 0;
            for (before, (line, Footprint(size))) in parse(part).map_err(explain)?.into_iter().enumerate() {
                bytes += size;
                if bytes > MOST_MEMORY {
                    return Err(origin(document + before + 1, line).error(TOO_MANY_VALUES));
                }
            }
        }
        for (line, content) in parse(part).map_err(explain)? {
            document += 1;
            let origin = origin(document, line);
            // The whole file has a limit too, because many small documents would get past the
            // per-document limits.
            allowance = allowance.checked_sub(weight(&content)).ok_or_else(|| origin.error(yaml::RUNAWAY))?;
            take(Document { origin, content })?;
        }
    }
    Ok(())
}

/// Returns the parts between `---` lines, each from its first line with content, with that line's number.
/// kubectl also splits before it parses, so a marker ends even a quoted string.
fn parts(text: &str) -> Vec<(usize, &str)> {
    let (mut parts, mut start, mut offset) = (Vec::new(), None, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let marked = line.strip_prefix("---").or_else(|| line.strip_prefix("..."));
        let after_marker = marked.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\n', '#']));
        if after_marker.is_some() {
            parts.extend(start.take().map(|(number, from)| (number, &text[from..offset])));
        }
        offset += line.len();
        let content = after_marker.unwrap_or(line);
        if start.is_none() && !content.trim().is_empty() && !content.trim_start().starts_with(['#', '%']) {
            start = Some((index + 1, offset - content.len()));
        }
    }
    parts.extend(start.map(|(number, from)| (number, &text[from..])));
    parts
}

/// Returns each value with its line number. An error comes with the number of good values before it.
fn parse<T: DeserializeOwned>(part: &str) -> Result<Vec<(usize, T)>, (usize, yaml::Broken)> {
    let as_yaml = || yaml::from_manifest(part).map(|value| vec![(1, value)]).map_err(|error| (0, error));
    let Some(inside) = part.trim_start().strip_prefix(['{', '[']) else { return as_yaml() };
    // YAML can also start with a bracket. If a quote follows, the JSON parser's error is shown.
    let is_json = inside.trim_start_matches(['{', ' ', '\t', '\n']).starts_with('"');
    match as_json(part) {
        // YAML would read the comment as the start of the next key, and so lose that field.
        Err(of_json) if of_json.1.problem == JSON_COMMENT || of_json.0 == MOST_DOCUMENTS => Err(of_json),
        Err(of_json) => as_yaml().map_err(|of_yaml| if is_json { of_json } else { of_yaml }),
        values => values,
    }
}

/// Parses a stream of JSON values. `jq` and `kubectl` print objects one after another, which YAML forbids.
fn as_json<T: DeserializeOwned>(part: &str) -> Result<Vec<(usize, T)>, (usize, yaml::Broken)> {
    let (mut stream, mut values) = (serde_json::Deserializer::from_str(part).into_iter(), Vec::new());
    let (mut line, mut counted) = (1, 0);
    loop {
        let start = part.len() - part[stream.byte_offset()..].trim_start().len();
        line += part[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            None => return Ok(values),
            Some(_) if values.len() == MOST_DOCUMENTS => {
                return Err((values.len(), yaml::Broken::at(line, &TOO_MANY_VALUES)));
            }
            Some(Ok(value)) => values.push((line, value)),
            Some(Err(error)) => {
                let text = part.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
                let is_comment = text.as_bytes().get(error.column().saturating_sub(1)) == Some(&b'/');
                let problem = if is_comment { JSON_COMMENT.to_owned() } else { error.to_string() };
                return Err((values.len(), yaml::Broken::at(error.line(), &problem)));
            }
        }
    }
}

/// Finds a copy-and-paste mistake, such as a Markdown fence, at or just above the line where parsing failed.
fn pasted(part: &str, failed_at: usize) -> Option<(usize, &'static str)> {
    let mut near = (1..).zip(part.lines()).take(failed_at).skip(failed_at.saturating_sub(2));
    let cause = |text: &str| match text.trim_start_matches([' ', '\t']) {
        text if text.starts_with("```") => Some("this is a Markdown fence, not part of a manifest"),
        text if text.starts_with('\u{a0}') || text.contains(":\u{a0}") => {
            Some("a no-break space (U+00A0) stands for a plain one")
        }
        _ => None,
    };
    near.find_map(|(line, text)| Some((line, cause(text)?)))
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}
