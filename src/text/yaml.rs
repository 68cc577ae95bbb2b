//! Reads and writes YAML. Only this module uses `serde_yaml`, which is no longer maintained.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_saphyr::DuplicateKeyPolicy;
use serde_yaml::Value;
use serde_yaml::with::singleton_map_recursive;

/// Reads one YAML document.
pub fn from_slice<T: DeserializeOwned>(text: &[u8]) -> anyhow::Result<T> {
    let mut value: Value = serde_yaml::from_slice(text)?;
    value.apply_merge()?;
    Ok(serde_yaml::from_value(value)?)
}

/// The place and cause of a parse error. The error never quotes the document, which can hold Secrets.
#[derive(Debug)]
pub(crate) struct Broken {
    pub line: usize,
    pub problem: String,
}

pub(crate) const RUNAWAY: &str = "it nests too deeply, or grows too large through its aliases";

impl Broken {
    /// Creates the error, dropping the parser's own line number, which counts from the start of the document.
    pub(crate) fn at(line: usize, error: &impl fmt::Display) -> Self {
        let message = error.to_string();
        let problem = message.split_once(" at line ").map_or(&*message, |(problem, _)| problem);
        let is_runaway = ["budget breached", "limit exceeded"].iter().any(|words| problem.contains(words));
        Self { line: line.max(1), problem: if is_runaway { RUNAWAY } else { problem }.to_owned() }
    }
}

/// Reads one document of a manifest as kubectl does: `no` is false, and the last duplicate key wins.
/// This function uses kube's parser, because serde_yaml cannot limit what aliases expand to.
pub(crate) fn from_manifest<T: DeserializeOwned>(text: &str) -> Result<T, Broken> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 100_000 },
        // The budget is large because a List of a whole cluster's objects is one document.
        budget: serde_saphyr::budget! {
            max_events: 8_000_000,
            max_nodes: 4_000_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().and_then(|at| usize::try_from(at.line()).ok());
        Broken::at(line.unwrap_or(1), error.without_snippet())
    })
}

/// Writes one YAML document, which means to kubectl what the same value in JSON would.
pub fn to_string(value: &impl Serialize) -> anyhow::Result<String> {
    // Enums become maps, as in JSON, rather than `!tags`.
    let value = singleton_map_recursive::serialize(value, serde_yaml::value::Serializer)?;
    // serde_yaml quotes by the rules of YAML 1.2, and cannot be asked to quote more. But serde_yaml must
    // quote a string that starts with `@`, so such a marker is put in front and removed from the output.
    let unmarked = serde_yaml::to_string(&value)?;
    let mut marker = String::from("@q");
    while unmarked.contains(&marker) {
        marker.push('q');
    }
    Ok(serde_yaml::to_string(&mark(value, &marker))?.replace(&marker, ""))
}

fn mark(value: Value, marker: &str) -> Value {
    match value {
        Value::String(text) if needs_quotes(&text) => Value::String(format!("{marker}{text}")),
        Value::Sequence(items) => items.into_iter().map(|item| mark(item, marker)).collect(),
        Value::Mapping(entries) => Value::Mapping(
            entries.into_iter().map(|(key, value)| (mark(key, marker), mark(value, marker))).collect(),
        ),
        other => other,
    }
}

/// Whether YAML 1.1, which kubectl reads, might take the bare text for something other than a string.
fn needs_quotes(text: &str) -> bool {
    const WORDS: [&str; 8] = ["y", "n", "yes", "no", "on", "off", "<<", "="];
    let text = text.to_ascii_lowercase();
    WORDS.contains(&text.as_str()) || resembles_number(&text) || resembles_timestamp(&text)
}

/// Whether the text looks like a number, such as `1_000`, `0777`, `0X1F`, `1e3` or base 60 (`12:30`).
fn resembles_number(lowercase: &str) -> bool {
    let text = lowercase.replace('_', "");
    let unsigned = text.trim_start_matches(['+', '-']);
    match ["0x", "0o", "0b"].iter().find_map(|radix| unsigned.strip_prefix(radix)) {
        Some(digits) => digits.chars().all(|c| c.is_ascii_hexdigit() || "+-".contains(c)),
        None => {
            unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') && digits_and(unsigned, ".:e+-")
        }
    }
}

fn resembles_timestamp(lowercase: &str) -> bool {
    lowercase
        .split_once('-')
        .is_some_and(|(year, rest)| year.len() == 4 && digits_and(year, "") && digits_and(rest, "-:.,+tz "))
}

fn digits_and(text: &str, others: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || others.contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_that_yaml_1_1_would_misread_are_quoted_wherever_they_stand() {
        let words = "on Off NO y N yes true null ~ << = 1_000 0777 08 0X1F 0b1_0 -1_0.5 .5 1e3 12:30 .inf";
        let times = ["2026-01-02", "2026-1-2 3:04:05", "2026-01-02T03:04:05.6+07:00", "2026-01-02T03:04:05Z"];
        for text in words.split(' ').chain(times) {
            assert_eq!(to_string(&json!({ text: [text] })).unwrap(), format!("'{text}':\n- '{text}'\n"));
        }
    }

    #[test]
    fn ordinary_strings_and_real_scalars_stay_bare() {
        let value = json!(["10Gi", "data-db-0", "only", "1b2c3d4e-0000", 777, true, null]);
        let expected = "- 10Gi\n- data-db-0\n- only\n- 1b2c3d4e-0000\n- 777\n- true\n- null\n";
        assert_eq!(to_string(&value).unwrap(), expected);
    }

    #[test]
    fn fields_keep_their_order_and_enums_look_as_in_json() {
        #[derive(Serialize)]
        enum PathSegment {
            Grow { to: &'static str, from: &'static str },
        }
        let text = to_string(&[PathSegment::Grow { to: "2", from: "no" }]).unwrap();
        assert_eq!(text, "- Grow:\n    to: '2'\n    from: 'no'\n");
    }

    #[test]
    fn merge_keys_are_applied_on_reading() {
        let value: serde_json::Value = from_slice(b"a: &a {size: 1}\nb: {<<: *a}").unwrap();
        assert_eq!(value["b"], json!({"size": 1}));
    }

    proptest! {
        #[test]
        fn quoting_never_changes_a_string(texts in prop::collection::vec("(@q{0,3}|on|[0-9_:.' \n-]){0,4}", 0..6)) {
            let text = to_string(&texts).unwrap();
            prop_assert_eq!(from_slice::<Vec<String>>(text.as_bytes()).unwrap(), texts);
        }
    }
}
