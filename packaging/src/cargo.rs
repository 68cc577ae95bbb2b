//! Everything that runs the Rust toolchain.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::platform::{Os, Platform};

const PACKAGE: &str = "kubectl-volume";

pub fn version(source: &Path) -> Result<String> {
    let metadata = output(cargo(source, "metadata").args(["--no-deps", "--offline", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let version = packages.find(|package| package["name"] == PACKAGE).and_then(|p| p["version"].as_str());
    version.map(str::to_owned).with_context(|| format!("{} is not a checkout of {PACKAGE}", source.display()))
}

pub fn host_target() -> Result<String> {
    Ok(output(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().to_owned())
}

/// Builds the release binary and returns its path.
pub fn build(source: &Path, target: &str, platform: Platform) -> Result<PathBuf> {
    let mut command = cargo(source, "build");
    command.args(["--release", "--locked", "--package", PACKAGE, "--target", target]);
    command.arg("--message-format=json-render-diagnostics");
    // With its C runtime linked in, the binary needs no particular glibc or Visual C++ runtime.
    // macOS has no static one.
    if platform.os != Os::Darwin {
        let inherited = std::env::var("RUSTFLAGS").unwrap_or_default();
        command.env("RUSTFLAGS", format!("{inherited} -Ctarget-feature=+crt-static"));
    }
    output(&mut command)?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no executable")
}

fn cargo(source: &Path, subcommand: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(subcommand).arg("--manifest-path").arg(source.join("Cargo.toml"));
    command
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
