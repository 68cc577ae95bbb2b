//! The release archive. krew unpacks `.tar.gz` on every platform, Windows included.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::platform::Platform;

type Archive = tar::Builder<GzEncoder<Vec<u8>>>;

/// The same files always give the same bytes: no time, owner or directory order gets in.
pub fn pack(source: &Path, binary: &Path, platform: Platform) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    add_file(&mut archive, platform.binary_name(), &crate::read(binary)?, true)?;
    add(&mut archive, source, "LICENSE")?;
    if source.join("completions").exists() {
        add(&mut archive, source, "completions")?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// Adds a file or a folder. Links are followed, because krew refuses an archive that holds one.
fn add(archive: &mut Archive, source: &Path, name: &str) -> Result<()> {
    let path = source.join(name);
    if !path.is_dir() {
        let content = crate::read(&path)?;
        // A Windows checkout has no executable bit to copy.
        return add_file(archive, name, &content, content.starts_with(b"#!"));
    }
    let mut children = fs::read_dir(&path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>, _>>())
        .with_context(|| format!("cannot list {}", path.display()))?;
    children.sort();
    children.iter().try_for_each(|child| add(archive, source, &format!("{name}/{}", child.display())))
}

pub fn add_file(
    archive: &mut tar::Builder<impl Write>,
    name: &str,
    content: &[u8],
    executable: bool,
) -> Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(content.len().try_into()?);
    header.set_mode(if executable { 0o755 } else { 0o644 });
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, name, content).with_context(|| format!("cannot pack {name}"))
}
