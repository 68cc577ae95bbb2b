//! The packaging command, checked by the rules that krew applies. krew itself is not run.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use clap::Parser;
use lab::{Driver, GI, Lab, StatefulSet};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs the packaging command with `folder/dist` as its output, and returns the manifest.
fn package(source: &Path, folder: &Path, flags: &[&str]) -> anyhow::Result<Value> {
    let out = folder.join("dist");
    let fixed =
        ["package".as_ref(), "--source".as_ref(), source.as_os_str(), "--out".as_ref(), out.as_os_str()];
    packaging::run(&packaging::Options::try_parse_from(
        fixed.into_iter().chain(flags.iter().map(OsStr::new)),
    )?)?;
    kubectl_volume::yaml::from_slice(&fs::read(out.join("volume.yaml"))?)
}

/// A checkout with no code and no completions. Its licence stands in for the binary.
fn small_checkout() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let cargo = "package = {name = 'kubectl-volume', version = '1.2.3', edition = '2024'}\n\
                 lib = {path = 'LICENSE'}\n[workspace]";
    fs::write(folder.path().join("Cargo.toml"), cargo).unwrap();
    for name in ["LICENSE", "krew-manifest.yaml"] {
        fs::copy(Path::new(CHECKOUT).join(name), folder.path().join(name)).unwrap();
    }
    let binary = format!("--binary={}", folder.path().join("LICENSE").display());
    (folder, binary)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// The rules of krew's `internal/index/validation` and `cmd/validate-krew-manifest`. Returns the platforms.
fn validate(manifest: &Value) -> BTreeSet<String> {
    assert_eq!(manifest["apiVersion"], "krew.googlecontainertools.github.com/v1alpha2");
    assert_eq!(manifest["kind"], "Plugin");
    // It must equal the file's name.
    assert_eq!(manifest["metadata"]["name"], "volume");
    let spec = &manifest["spec"];
    let summary = text(&spec["shortDescription"]);
    assert!(!summary.is_empty() && !summary.contains(['\r', '\n']));
    let release = text(&spec["version"]).strip_prefix('v').unwrap().split(['-', '+']).next().unwrap();
    assert_eq!(release.split('.').map(|part| part.parse::<u32>().is_ok()).collect::<Vec<_>>(), [true; 3]);

    let mut covered = BTreeSet::new();
    for platform in spec["platforms"].as_array().unwrap() {
        assert!(!text(&platform["uri"]).is_empty() && !text(&platform["bin"]).is_empty());
        let sha256 = text(&platform["sha256"]);
        assert!(sha256.len() == 64 && sha256.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')));
        // Without `files`, krew installs the whole archive, as `install` does.
        assert!(platform.get("files").is_none());
        let labels = &platform["selector"]["matchLabels"];
        let (os, arch) = (text(&labels["os"]), text(&labels["arch"]));
        assert_eq!(platform["selector"], json!({"matchLabels": {"os": os, "arch": arch}}));
        assert!(["linux", "darwin", "windows"].contains(&os) && ["amd64", "arm64"].contains(&arch));
        assert!(covered.insert(format!("{os}/{arch}")), "two selectors match {os}/{arch}");
    }
    assert!(!covered.is_empty());
    covered
}

/// Does what `krew install --manifest --archive` does. Returns the plugin's folder in `folder/store`.
fn install(folder: &Path, platform: &Value) -> PathBuf {
    let name = text(&platform["uri"]).rsplit('/').next().unwrap();
    let bytes = fs::read(folder.join("dist").join(name)).unwrap();
    assert_eq!(format!("{:x}", Sha256::digest(&bytes)), text(&platform["sha256"]));

    let store = folder.join("store").join(name);
    fs::create_dir_all(&store).unwrap();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(&bytes[..])).entries().unwrap() {
        let mut entry = entry.unwrap();
        assert!(entry.header().entry_type().is_file(), "krew refuses links");
        assert!(entry.unpack_in(&store).unwrap(), "krew refuses paths that leave the folder");
    }
    assert!(store.join("LICENSE").is_file() && is_executable(&store.join(text(&platform["bin"]))));
    store
}

fn is_executable(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o111 == 0o111
}

#[test]
fn the_archive_installs_as_a_plugin_that_resizes() {
    let ns = Lab::shared().namespace("install");
    let class = ns.class(Driver::Disk, &[]);
    StatefulSet::new("db").template("data", "1Gi", &class).create(&ns);

    let binary = concat!("--binary=", env!("CARGO_BIN_EXE_kubectl-volume"));
    let manifest = package(Path::new(CHECKOUT), ns.home(), &[binary]).unwrap();
    assert_eq!(validate(&manifest).len(), 1);
    assert_eq!(manifest["spec"]["version"], concat!("v", env!("CARGO_PKG_VERSION")));
    let platform = &manifest["spec"]["platforms"][0];
    let bin = ns.home().join("bin");
    fs::create_dir(&bin).unwrap();
    let store = install(ns.home(), platform);
    symlink(store.join(text(&platform["bin"])), bin.join("kubectl-volume")).unwrap();

    // As the manifest's caveats advise.
    fs::copy(store.join("completions/kubectl_complete-volume"), bin.join("kubectl_complete-volume")).unwrap();
    let mut tab = ns.command(ns.lab().kubectl_path());
    let offered = tab.env("PATH", &bin).args(["__complete", "volume", "resi"]).output().unwrap().stdout;
    assert!(offered.starts_with(b"resize\t"), "{}", String::from_utf8_lossy(&offered));

    ns.await_ready("db");
    let mut kubectl = ns.command(ns.lab().kubectl_path());
    kubectl.current_dir(ns.home()).env("PATH", bin).args(["volume", "resize", "sts/db", "2Gi", "--yes"]);
    let output = kubectl.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(ns.disk("data-db-0").size(), 2 * GI);
    let template = &ns.get("statefulset", "db")["spec"]["volumeClaimTemplates"][0];
    assert_eq!(template["spec"]["resources"]["requests"]["storage"], "2Gi");
}

#[test]
fn the_release_workflows_targets_make_one_manifest_for_every_platform() {
    let workflow = fs::read(Path::new(CHECKOUT).join(".github/workflows/release.yml")).unwrap();
    let workflow: Value = kubectl_volume::yaml::from_slice(&workflow).unwrap();
    let (checkout, binary) = small_checkout();
    let folder = checkout.path();
    for job in workflow["jobs"]["build"]["strategy"]["matrix"]["include"].as_array().unwrap() {
        package(folder, folder, &[&binary, "--target", text(&job["target"])]).unwrap();
    }

    let manifest =
        package(folder, folder, &["--manifest-only", "--base-url=https://example.com/v/"]).unwrap();
    assert_eq!(validate(&manifest).len(), 6);
    let platforms = manifest["spec"]["platforms"].as_array().unwrap();
    assert_eq!(platforms[0]["uri"], "https://example.com/v/kubectl-volume-v1.2.3-linux-amd64.tar.gz");
    for platform in platforms {
        assert_eq!(fs::read_dir(install(folder, platform)).unwrap().count(), 2);
    }
}

#[test]
fn completions_are_packed_as_plain_files_and_always_to_the_same_bytes() {
    let (checkout, binary) = small_checkout();
    let folder = checkout.path();
    fs::create_dir_all(folder.join("completions/zsh")).unwrap();
    fs::write(folder.join("completions/kubectl_complete-volume"), "#!/bin/sh\n").unwrap();
    symlink("../../LICENSE", folder.join("completions/zsh/linked")).unwrap();

    let manifest = package(folder, folder, &[&binary]).unwrap();
    let completions = install(folder, &manifest["spec"]["platforms"][0]).join("completions");
    assert!(is_executable(&completions.join("kubectl_complete-volume")));
    assert!(!is_executable(&completions.join("zsh/linked")));

    let licence = fs::File::options().write(true).open(folder.join("LICENSE")).unwrap();
    licence.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(package(folder, folder, &[&binary]).unwrap(), manifest);
}

#[test]
fn packaging_names_what_is_wrong() {
    let (checkout, binary) = small_checkout();
    let error =
        |flags: &[&str]| format!("{:#}", package(checkout.path(), checkout.path(), flags).unwrap_err());
    assert!(error(&["--manifest-only"]).contains("holds no archive of v1.2.3"));
    assert!(error(&["--binary=missing"]).contains("cannot read missing"));
    assert!(error(&[&binary, "--target=riscv64gc-unknown-linux-gnu"]).contains("not an x86_64 or aarch64"));

    let template = checkout.path().join("krew-manifest.yaml");
    fs::write(&template, fs::read_to_string(&template).unwrap().replace("caveats:", "caveat:")).unwrap();
    assert!(error(&[&binary]).contains("unknown field `caveat`"));
}
