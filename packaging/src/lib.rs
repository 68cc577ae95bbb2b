//! Builds a release archive and the krew manifest that installs it, or the container image.

mod archive;
mod cargo;
pub mod image;
mod manifest;
mod platform;
mod smoke;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::platform::Platform;

/// Build the release archive for one platform, and a krew manifest for every archive built so far
#[derive(Debug, clap::Parser)]
pub struct Options {
    /// Build for this Rust target [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Pack this binary instead of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Unpack the archive into `unpacked` in the output folder, and check that its binary works on this machine
    #[arg(long)]
    smoke_test: bool,
    /// Only write the manifest, for the archives already in the output folder
    #[arg(long, conflicts_with_all = ["target", "binary", "smoke_test"])]
    manifest_only: bool,
    /// Only write the container image, with this name and tag, to `image.tar` in the output folder
    #[arg(long, value_name = "NAME:TAG", conflicts_with_all = ["smoke_test", "manifest_only"])]
    image: Option<String>,
    /// Where the archives will be published [default: a file: URL of the output folder]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The project's page, for the manifest
    #[arg(long, value_name = "URL")]
    homepage: Option<String>,
    /// The checkout to package
    #[arg(long, value_name = "DIR", default_value = ".")]
    source: PathBuf,
    /// The output folder
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: PathBuf,
}

/// Returns the files that it wrote.
pub fn run(options: &Options) -> Result<Vec<PathBuf>> {
    let version = format!("v{}", cargo::version(&options.source)?);
    let out = std::path::absolute(&options.out)?;
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;

    let mut written = Vec::new();
    if !options.manifest_only {
        let target = options.target.clone().map_or_else(cargo::host_target, Ok)?;
        let platform = Platform::of_target(&target)?;
        let binary = match &options.binary {
            Some(binary) => binary.clone(),
            None => cargo::build(&options.source, &target, platform)?,
        };
        if let Some(name) = &options.image {
            let (path, architecture) = (out.join("image.tar"), format!("{:?}", platform.arch).to_lowercase());
            write(&path, &image::pack(&binary, name, &architecture)?)?;
            return Ok(vec![path]);
        }
        let path = out.join(platform.archive_name(&version));
        let archive = archive::pack(&options.source, &binary, platform)?;
        if options.smoke_test {
            smoke::test(&archive, &out.join("unpacked"), platform, &version)?;
        }
        write(&path, &archive)?;
        written.push(path);
    }

    let base_url = options.base_url.clone().unwrap_or_else(|| format!("file://{}", out.display()));
    let release = manifest::Release {
        version: &version,
        archives: &out,
        base_url: base_url.trim_end_matches('/'),
        homepage: options.homepage.as_deref(),
    };
    written.push(manifest::publish(&options.source.join("krew-manifest.yaml"), &release)?);
    Ok(written)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::write(path, content).with_context(|| format!("cannot write {}", path.display()))
}
