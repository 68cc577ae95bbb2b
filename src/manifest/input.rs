//! Reads files, directories and standard input as text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::{fmt, thread};

use crate::k8s::size::Size;
use crate::plan::UsageError;

/// The size limit for all input together. It is far above any chart, and stops an endless pipe at once.
const LARGEST: Size = Size::from_bytes(64 << 20);
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) fn label(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Returns each file's label and text.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<(String, String)>, UsageError> {
    let (mut texts, mut left) = (Vec::new(), LARGEST.bytes());
    for path in paths {
        for file in files(path).map_err(|error| unreadable(path, &error))? {
            let bytes = open(&file).and_then(|source| up_to(left + 1, source));
            let bytes = bytes.map_err(|error| unreadable(&file, &error))?;
            left = left.checked_sub(bytes.len() as u64).ok_or_else(|| too_large(&label(&file)))?;
            texts.push((label(&file), decode(&bytes)));
        }
    }
    Ok(texts)
}

/// Returns a label, and the manifests that kubectl builds from the directory.
pub(crate) fn kustomize(directory: &Path) -> Result<(String, String), UsageError> {
    let label = format!("kubectl kustomize {}", directory.display());
    let (status, manifests, complaint) =
        run_kustomize(directory).map_err(|error| UsageError(format!("cannot run {label}: {error}")))?;
    if manifests.len() as u64 > LARGEST.bytes() {
        return Err(too_large(&label));
    } else if !status.success() {
        return Err(UsageError(format!("{label} failed: {}", decode(&complaint).trim())));
    }
    Ok((label, decode(&manifests)))
}

/// Returns the status, and the start of standard output and of standard error.
fn run_kustomize(directory: &Path) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
    let mut command = process::Command::new("kubectl");
    command.args(["kustomize", "--"]).arg(directory).stdin(Stdio::null());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
        return Err(io::Error::other("its output cannot be read"));
    };
    let complaint = thread::spawn(|| up_to(LARGEST.bytes(), stderr).unwrap_or_default());
    // This closes the pipe, which ends a program that has more to write.
    let manifests = up_to(LARGEST.bytes() + 1, stdout)?;
    Ok((child.wait()?, manifests, complaint.join().unwrap_or_default()))
}

fn too_large(label: &str) -> UsageError {
    UsageError(format!("{label} takes the manifests above the limit of {LARGEST}B"))
}

fn unreadable(path: &Path, error: &io::Error) -> UsageError {
    let hint = if label(path).contains("://") { "; download it, and pipe it to -f -" } else { "" };
    UsageError(format!("cannot read {}: {error}{hint}", label(path)))
}

/// Returns the manifests in a directory but not in its subdirectories, as `kubectl apply` would take them.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        // macOS keeps a file's attributes in a second, binary file whose name starts with `._`.
        let is_twin = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"));
        let is_manifest = |extension: &std::ffi::OsStr| {
            EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        };
        file.is_file() && !is_twin && file.extension().is_some_and(is_manifest)
    });
    files.sort();
    // Its other files can be patches, which look like whole manifests with fields missing.
    if ["kustomization.yaml", "kustomization.yml", "Kustomization"]
        .iter()
        .any(|name| path.join(name).is_file())
    {
        return Err(io::Error::other(format!(
            "it has a kustomization, so give it with -k {}",
            path.display()
        )));
    }
    if files.is_empty() {
        Err(io::Error::other("it has no .yaml, .yml or .json file, and subdirectories are not searched"))
    } else {
        Ok(files)
    }
}

fn open(file: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if is_stdin(file) { Box::new(io::stdin()) } else { Box::new(File::open(file)?) })
}

fn up_to(most: u64, source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Decodes a file. A manifest starts with ASCII, so its zero bytes reveal UTF-16 without a byte order mark.
/// Names and sizes are ASCII too, so a comment in a legacy code page does no harm.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let units = || bytes.as_chunks::<2>().0.iter().copied();
    let mut text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => {
            String::from_utf16_lossy(&Vec::from_iter(units().map(u16::from_le_bytes)))
        }
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => {
            String::from_utf16_lossy(&Vec::from_iter(units().map(u16::from_be_bytes)))
        }
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Files that were concatenated each have their own byte order mark.
    for (from, to) in [("\u{feff}", ""), ("\r\n", "\n"), ("\r", "\n")] {
        text = text.replace(from, to);
    }
    text
}

/// A place in the input. Documents and lines count from 1.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub file: String,
    pub document: usize,
    pub line: usize,
}

impl Origin {
    pub(crate) fn error(&self, problem: impl fmt::Display) -> UsageError {
        UsageError(format!("{self}: {problem}"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, document {}, line {}", self.file, self.document, self.line)
    }
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
