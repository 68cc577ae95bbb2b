//! What a release consists of: archives that the real krew installs, and the image.

mod image;
mod krew;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use clap::Parser;
use lab::{GI, Lab, Namespace, StatefulSet};
use serde_json::Value;
use tempfile::TempDir;

pub use self::image::{assert_both_ways_make_the_same_image, image};
use self::krew::{Index, Krew};
use crate::support::{BINARY, Output, text};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = command.output();
    let output =
        output.unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display()));
    Output::from(output).exits(0)
}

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

/// Installs from the files in `folder/dist`, with the archive that this entry of the manifest's `platforms`
/// names.
fn install_file(krew: &Krew, folder: &Path, platform: &Value) -> Output {
    let (_, archive) = text(platform, "/uri").rsplit_once('/').unwrap();
    let dist = folder.join("dist").display().to_string();
    krew.run(&["install", &format!("--manifest={dist}/volume.yaml"), &format!("--archive={dist}/{archive}")])
}

fn is_executable(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o111 == 0o111
}

/// Runs kubectl so that it finds no plugins but krew's and those in the user's home.
fn kubectl(ns: &Namespace, krew: &Krew, args: &[&str]) -> Output {
    let mut kubectl = ns.command(ns.lab().kubectl_path());
    let path = std::env::join_paths([&krew.bin(), ns.home()]).unwrap();
    kubectl.current_dir(ns.home()).env("PATH", path).args(args).output().unwrap().into()
}

#[track_caller]
fn assert_resizes(ns: &Namespace, krew: &Krew, gibibytes: u64) {
    let size = format!("{gibibytes}Gi");
    kubectl(ns, krew, &["volume", "resize", "sts/db", &size, "--yes"]).exits(0);
    assert_eq!(ns.disk("data-db-0").size(), gibibytes * GI);
    let set = ns.get("statefulset", "db");
    assert_eq!(text(&set, "/spec/volumeClaimTemplates/0/spec/resources/requests/storage"), size);
}

// This is one test because packing the debug binary is its slowest part.
#[test]
fn krew_installs_a_plugin_that_resizes_from_a_file_and_from_a_custom_index() {
    let ns = Lab::shared().namespace("install");
    StatefulSet::new("db").template("data", "1Gi", "standard").create(&ns);
    let url = krew::serve(ns.home().join("dist"));
    let flags = ["--binary", BINARY, "--base-url", &url, "--smoke-test"];
    let manifest = package(Path::new(CHECKOUT), ns.home(), &flags).unwrap();
    ns.await_ready("db");

    let krew = Krew::new();
    install_file(&krew, ns.home(), &manifest["spec"]["platforms"][0]).exits(0).says("For tab completion");
    assert_resizes(&ns, &krew, 2);

    // The manifest's caveats advise this.
    let helper = kubectl(&ns, &krew, &["volume", "completion", "kubectl"]).exits(0).stdout;
    let packed = krew.store(VERSION).join("completions/kubectl_complete-volume");
    assert_eq!(fs::read_to_string(&packed).unwrap(), helper);
    symlink(packed, ns.home().join("kubectl_complete-volume")).unwrap();
    kubectl(&ns, &krew, &["__complete", "volume", "resi"]).exits(0).says("resize\t");

    krew.run(&["uninstall", "volume"]).exits(0);
    kubectl(&ns, &krew, &["volume", "version"]).exits(1).says("unknown command");

    let index = Index::create(ns.home().join("index"));
    index.publish(&ns.home().join("dist/volume.yaml"));
    krew.run(&["index", "add", "mine", &index.url()]).exits(0);
    krew.run(&["install", "mine/volume"]).exits(0);
    assert_resizes(&ns, &krew, 3);
}

#[test]
fn krew_upgrades_to_the_next_release_in_an_index() {
    let (checkout, binary) = small_checkout();
    let folder = checkout.path();
    let (url, index) = (krew::serve(folder.join("dist")), Index::create(folder.join("index")));
    let release = || {
        package(folder, folder, &[&binary, "--base-url", &url]).unwrap();
        index.publish(&folder.join("dist/volume.yaml"));
    };
    release();
    let krew = Krew::new();
    krew.run(&["index", "add", "mine", &index.url()]).exits(0);
    krew.run(&["install", "mine/volume"]).exits(0);

    let cargo = folder.join("Cargo.toml");
    fs::write(&cargo, fs::read_to_string(&cargo).unwrap().replace("1.2.3", "1.3.0-rc.1")).unwrap();
    release();
    krew.run(&["upgrade", "volume"]).exits(0);

    let linked = fs::read_link(krew.bin().join("kubectl-volume")).unwrap();
    assert_eq!(linked, krew.store("v1.3.0-rc.1").join("kubectl-volume"));
}

#[test]
fn krew_installs_the_right_archive_for_each_of_the_workflows_targets() {
    let workflow = fs::read(Path::new(CHECKOUT).join(".github/workflows/build.yml")).unwrap();
    let workflow: Value = kubectl_volume::yaml::from_slice(&workflow).unwrap();
    let (checkout, binary) = small_checkout();
    let folder = checkout.path();
    for job in workflow["jobs"]["build"]["strategy"]["matrix"]["include"].as_array().unwrap() {
        // Each archive gets its own checksum, so krew would refuse it for another platform.
        fs::write(folder.join("LICENSE"), text(job, "/target")).unwrap();
        package(folder, folder, &[&binary, "--target", text(job, "/target")]).unwrap();
    }

    let manifest =
        package(folder, folder, &["--manifest-only", "--base-url=https://example.com/v/"]).unwrap();
    let platforms = manifest["spec"]["platforms"].as_array().unwrap();
    assert_eq!(platforms[0]["uri"], "https://example.com/v/kubectl-volume-v1.2.3-linux-amd64.tar.gz");
    let installed = platforms.iter().map(|platform| {
        let krew = Krew::on(platform);
        install_file(&krew, folder, platform).exits(0);
        fs::read_to_string(krew.bin().join(text(platform, "/bin"))).unwrap()
    });
    let systems = ["unknown-linux-musl", "apple-darwin", "pc-windows-msvc"];
    let targets = systems.map(|system| ["x86_64", "aarch64"].map(|arch| format!("{arch}-{system}")));
    assert_eq!(Vec::from_iter(installed), targets.concat());
}

#[test]
fn completions_are_packed_as_plain_files_and_always_to_the_same_bytes() {
    let (checkout, binary) = small_checkout();
    let folder = checkout.path();
    fs::create_dir_all(folder.join("completions/zsh")).unwrap();
    fs::write(folder.join("completions/kubectl_complete-volume"), "#!/bin/sh\n").unwrap();
    symlink("../../LICENSE", folder.join("completions/zsh/linked")).unwrap();

    let manifest = package(folder, folder, &[&binary]).unwrap();
    let krew = Krew::new();
    install_file(&krew, folder, &manifest["spec"]["platforms"][0]).exits(0);
    let completions = krew.store("v1.2.3").join("completions");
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
    assert!(error(&["--binary=/usr/bin/true", "--smoke-test"]).contains("`version` did not print \"1.2.3\""));

    let template = checkout.path().join("krew-manifest.yaml");
    fs::write(&template, fs::read_to_string(&template).unwrap().replace("caveats:", "caveat:")).unwrap();
    assert!(error(&[&binary]).contains("unknown field `caveat`"));
}
