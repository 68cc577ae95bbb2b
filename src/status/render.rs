//! Renders the status as text or as a JSON/YAML document. The document's fields are a public interface,
//! described in `docs/status.md`: add fields, but never rename or remove one.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::report::{ClaimHealth, Finding, StatusReport, StatusRow, Waste, WasteReason};
use crate::k8s::kind::Kind;
use crate::k8s::size::{Size, roughly};
use crate::render::document::note;
use crate::render::page::{KubeContext, Page, Tone};
use crate::text::clean::clean;
use crate::text::note::{Note, age, counted};
use crate::usage::space::Space;

const FORMAT_VERSION: u32 = 1;

/// The optional columns that the table shows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Columns {
    pub usage: bool,
    pub wide: bool,
}

type Column = (&'static str, fn(&StatusRow) -> Option<String>);

impl Columns {
    fn list(self) -> Vec<Column> {
        let mut columns: Vec<Column> = vec![("CLAIM", |row| Some(format!("  {}", row.name)))];
        // The usage bar needs the room of two columns.
        let has_room = self.wide || !self.usage;
        if has_room {
            columns.push(("TEMPLATE", |row| row.template_size.map(|size| size.to_string())));
        }
        columns.push(("REQUEST", |row| Some(row.request.to_string())));
        columns.push(("CAPACITY", |row| row.capacity.map(|size| size.to_string())));
        if self.wide {
            columns.push(("CLASS", |row| row.class.clone()));
        } else if has_room {
            columns.push(("CLASS", |row| {
                row.class.as_ref().map(|class| console::truncate_str(class, 11, "~").into_owned())
            }));
        }
        if self.usage {
            columns.push(("USED", |row| Some(row.usage.map_or_else(|| "unknown".into(), bar))));
        }
        if self.usage && self.wide {
            columns.push(("FILESYSTEM", |row| row.usage.map(amounts)));
        }
        columns.push(("STATE", |row| Some(tone(row.state).0.into())));
        if self.wide {
            columns.push(("POD", |row| few(&row.pods)));
            columns.push(("NODE", |row| few(&row.nodes)));
            columns.push(("VOLUME", |row| row.volume.clone()));
            columns.push(("SNAPSHOT", |row| {
                let snapshot = row.snapshot.as_ref()?;
                Some(format!(
                    "{} ({})",
                    snapshot.name,
                    age(Timestamp::now().duration_since(snapshot.time).as_secs())
                ))
            }));
        }
        columns
    }
}

/// Prints the table with one header, and with columns that line up across the groups.
pub(crate) fn table(page: &mut Page, report: &StatusReport, shown: Columns) {
    let columns = shown.list();
    let header: Vec<String> = columns.iter().map(|(title, _)| (*title).into()).collect();
    let cells = |row| columns.iter().map(|(_, cell)| clean(cell(row).as_deref().unwrap_or("-"))).collect();
    let body: Vec<Vec<String>> = report.rows.iter().map(cells).collect();
    let width = |at: usize| body.iter().chain([&header]).map(|cells| cells[at].len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns.len()).map(width).collect();

    let line = |cells: &[String]| {
        let padded: Vec<_> =
            cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        padded.join("  ").trim_end().to_owned()
    };

    page.line(Tone::Plain, &line(&header));
    let mut group = None;
    for (row, cells) in report.rows.iter().zip(&body) {
        if group.replace(row.group()) != Some(row.group()) {
            let owner =
                row.stateful_set.as_ref().map_or("other claims".into(), |set| format!("statefulset/{set}"));
            page.line(Tone::Strong, &format!("{owner} in {}", row.namespace));
        }
        page.line(tone(row.state).1, &line(cells));
    }
}

fn tone(health: ClaimHealth) -> (&'static str, Tone) {
    match health {
        ClaimHealth::Ok => ("ok", Tone::Plain),
        ClaimHealth::Unused => ("unused", Tone::Plain),
        ClaimHealth::Unbound => ("unbound", Tone::Plain),
        ClaimHealth::Growing => ("growing", Tone::Plain),
        ClaimHealth::Oversized => ("enlarged", Tone::Plain),
        ClaimHealth::LowSpace => ("low space", Tone::Caution),
        ClaimHealth::Undersized => ("undersized", Tone::Caution),
        ClaimHealth::OutOfSync => ("out of sync", Tone::Caution),
        ClaimHealth::Waiting => ("waiting", Tone::Caution),
        ClaimHealth::Deleting => ("deleting", Tone::Caution),
        ClaimHealth::Full => ("full", Tone::Bad),
        ClaimHealth::Failed => ("failed", Tone::Bad),
        ClaimHealth::PodStuck => ("pod stuck", Tone::Bad),
        ClaimHealth::Lost => ("lost", Tone::Bad),
    }
}

fn bar(space: Space) -> String {
    const CELLS: usize = 6;
    let filled = (usize::try_from(space.percent).unwrap_or(100) * CELLS + 50) / 100;
    format!("[{:CELLS$}] {:>3}%", "#".repeat(filled), space.percent)
}

fn amounts(space: Space) -> String {
    let rounded = |bytes| roughly(Size::from_bytes(bytes));
    format!("{} of {}", rounded(space.used_bytes), rounded(space.capacity_bytes))
}

/// Returns the first name and a count of the rest, because a shared claim can have hundreds of pods.
fn few(names: &[String]) -> Option<String> {
    let (first, rest) = names.split_first()?;
    Some(if rest.is_empty() { first.clone() } else { format!("{first}+{}", rest.len()) })
}

/// Prints the table of storage that no pod uses.
pub(crate) fn waste(page: &mut Page, report: &StatusReport, names_namespaces: bool, now: Timestamp) {
    if report.waste.is_empty() {
        return;
    }
    let cells = |waste: &Waste| {
        let place = if names_namespaces { format!(" in {}", waste.namespace) } else { String::new() };
        let why = match waste.reason {
            WasteReason::Parked => format!("parked, of {}", waste.claim),
            WasteReason::Released => format!("Released, of {}", waste.claim),
            WasteReason::NoPod => "no pod uses it".into(),
            WasteReason::ScaledDown => "scaled down".into(),
            WasteReason::MostlyEmpty => "mostly empty".into(),
        };
        let age = waste.since.map_or("-".into(), |since| age(now.as_second() - since.as_second()));
        [format!("{}/{}", waste.kind, waste.name), roughly(waste.size), age, why + &place]
    };
    page.gap();
    page.table(["UNUSED", "SIZE", "AGE", "WHY"], report.waste.iter().map(cells));
}

pub(crate) fn total(page: &mut Page, report: &StatusReport, shows_usage: bool) {
    let capacity: Size = report.rows.iter().filter_map(|row| row.capacity).sum();
    let measured: Vec<Size> =
        report.rows.iter().filter_map(|row| Some(Size::from_bytes(row.usage?.used_bytes))).collect();
    let used = match measured.len() {
        _ if !shows_usage => String::new(),
        0 => "; no usage is known".into(),
        count => {
            format!("; {} used in the {count} that could be measured", roughly(measured.into_iter().sum()))
        }
    };
    let volumes = report.waste.iter().filter(|waste| waste.kind == Kind::PersistentVolume);
    let (count, size) = (volumes.clone().count(), volumes.map(|waste| waste.size).sum::<Size>());
    let mut places = counted(report.rows.len(), "claim");
    if count > 0 {
        places += &format!(" and {}", counted(count, "parked or Released volume"));
    }
    page.gap();
    page.line(Tone::Plain, &format!("Total: {} in {places}{used}", roughly(capacity + size)));
    if !report.waste.is_empty() {
        page.line(
            Tone::Plain,
            &format!("Unused: {}", roughly(report.waste.iter().map(|waste| waste.size).sum())),
        );
    }
}

pub(crate) fn names(page: &mut Page, report: &StatusReport) {
    for row in &report.rows {
        page.line(Tone::Plain, &format!("persistentvolumeclaim/{}", row.name));
    }
}

pub(crate) fn findings(page: &mut Page, findings: &[Finding], place: &KubeContext, names_namespaces: bool) {
    for Finding { concern, namespace, note, .. } in findings {
        let (tone, word) =
            if concern.is_problem() { (Tone::Bad, "Problem") } else { (Tone::Caution, "Notice") };
        let label = if names_namespaces { format!("{word} in {}", clean(namespace)) } else { word.into() };
        page.gap();
        page.note(tone, &label, note, place, namespace);
    }
}

pub(crate) fn not_checked(page: &mut Page, report: &StatusReport) {
    if !report.not_checked.is_empty() {
        page.gap();
    }
    for check in &report.not_checked {
        page.labelled(Tone::Caution, "Not checked", check);
    }
}

pub(crate) fn document(
    report: &StatusReport,
    place: &KubeContext,
    exit_code: u8,
    error: Option<&Note>,
) -> Value {
    let entry = |finding: &Finding| {
        let mut entry = note(&finding.note, place, &finding.namespace);
        entry["reason"] = json!(finding.concern);
        entry["namespace"] = json!(finding.namespace);
        entry["kind"] = json!(finding.about.kind);
        entry["name"] = json!(finding.about.name);
        entry["claims"] = json!(finding.claims);
        entry
    };
    let (problems, notices): (Vec<_>, Vec<_>) = report.findings.iter().partition(|f| f.concern.is_problem());
    json!({
        "formatVersion": FORMAT_VERSION,
        "context": place.context,
        "exitCode": exit_code,
        "error": error.map(|error| note(error, place, "")),
        "claims": report.rows,
        "problems": problems.into_iter().map(entry).collect::<Value>(),
        "notices": notices.into_iter().map(entry).collect::<Value>(),
        "unused": report.waste,
        "notChecked": report.not_checked,
    })
}
