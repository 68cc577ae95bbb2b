//! From `krew-manifest.yaml` to the manifest of one release.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::platform::Platform;

pub struct Release<'a> {
    pub version: &'a str,
    /// The folder that holds the archives.
    pub archives: &'a Path,
    pub base_url: &'a str,
    pub homepage: Option<&'a str>,
}

// krew ignores a misspelt key in silence, so these types refuse one.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Manifest {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    name: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    #[serde(skip_deserializing)]
    version: String,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    homepage: Option<String>,
    short_description: String,
    description: String,
    caveats: String,
    platforms: Vec<Download>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Download {
    selector: Selector,
    #[serde(skip_deserializing)]
    uri: String,
    #[serde(skip_deserializing)]
    sha256: String,
    bin: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Selector {
    match_labels: Platform,
}

/// Writes the manifest beside the archives, named after the plugin as a krew index requires.
pub fn publish(template: &Path, release: &Release) -> Result<PathBuf> {
    let mut manifest: Manifest = serde_saphyr::from_slice(&crate::read(template)?)
        .with_context(|| format!("cannot parse {}", template.display()))?;
    let spec = &mut manifest.spec;
    spec.version = release.version.to_owned();
    spec.homepage = release.homepage.map(str::to_owned);
    for download in std::mem::take(&mut spec.platforms) {
        let name = download.selector.match_labels.archive_name(release.version);
        let archive = release.archives.join(&name);
        if archive.exists() {
            let sha256 = format!("{:x}", Sha256::digest(crate::read(&archive)?));
            spec.platforms.push(Download { uri: format!("{}/{name}", release.base_url), sha256, ..download });
        }
    }
    let folder = release.archives.display();
    ensure!(!spec.platforms.is_empty(), "{folder} holds no archive of {}", release.version);

    let path = release.archives.join(format!("{}.yaml", manifest.metadata.name));
    crate::write(&path, serde_saphyr::to_string(&manifest)?.as_bytes())?;
    Ok(path)
}
