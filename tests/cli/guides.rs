//! Runs the `sh` blocks of the manual, from the state that each page describes.

use std::fs;
use std::path::Path;

use lab::{Lab, Namespace, eventually};

use crate::apply::deploys::versioned_chart;
use crate::support::*;
use crate::unattended::prometheus::{Figure, Prometheus};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// `guide` is a page, or one section of a page, as in a link.
fn commands(guide: &str) -> Vec<String> {
    let (file, anchor) = guide.split_once('#').unwrap_or((guide, ""));
    let page = fs::read_to_string(format!("{CHECKOUT}/docs/{file}")).unwrap();
    let is_meant = |section: &&str| anchor.is_empty() || anchor_of(section.lines().next().unwrap()) == anchor;
    let text = String::from_iter(page.split("\n## ").filter(is_meant));
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.flat_map(str::lines).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches(['#', ' ']).to_lowercase();
    words.replace(' ', "-").replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
}

fn parked_volume(ns: &Namespace) -> String {
    let selector = format!("kubectl-volume.io/parked-from={}", ns.name());
    ns.kubectl(&["get", "pv", "--selector", &selector, "--output=jsonpath={.items[0].metadata.name}"])
}

/// Types the commands into a shell, and answers each question with `--yes`.
#[track_caller]
pub fn follow(ns: &Namespace, guide: &str, prometheus_url: &str) {
    let (commands, mut earlier_output) = (commands(guide), String::new());
    assert!(!commands.is_empty(), "{guide} has no commands");
    for line in commands {
        let fill = |word: &str| match word {
            "pv/PV" => format!("pv/{}", parked_volume(ns)),
            "PV" => parked_volume(ns),
            "URL" => prometheus_url.to_owned(),
            "ID" => earlier_output.split_once("Plan ID: ").unwrap().1.trim().to_owned(),
            _ => word.to_owned(),
        };
        let never_asks = ["volume status", "volume watch", "--dry-run", "--approve", "--yes"];
        let asks = line.contains("kubectl volume") && !never_asks.iter().any(|part| line.contains(part));
        let words = line.split(' ').take_while(|word| *word != "#").map(fill);
        let line = Vec::from_iter(words.chain(asks.then(|| "--yes".into()))).join(" ");

        let mut shell = ns.command("bash");
        shell.current_dir(ns.home()).args([
            "-o",
            "pipefail",
            "-c",
            &format!("PATH=$1:$2:$PATH; {line}"),
            "bash",
        ]);
        shell.env("KUBECTL_VOLUME_IMAGE", ns.lab().mover_image());
        let helm = ns.helm(4);
        shell.args(
            [Path::new(BINARY), Path::new(helm.get_program())].map(|program| program.parent().unwrap()),
        );
        let output = Output::from(shell.output().unwrap());
        let expected = if line.contains("--problems") { 3 } else { 0 };
        assert_eq!(output.code, Some(expected), "{guide}: {line}\n{output}");
        earlier_output = output.stdout;
    }
    ns.await_ready("db");
    assert!(!has_journal(ns));
}

/// Returns the targets of the links in the text that stay in the checkout.
fn links(text: &str) -> impl Iterator<Item = &str> {
    let targets = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
    targets.filter(|target| !target.contains("://"))
}

#[test]
fn every_situation_in_the_readme_has_a_test() {
    let source = concat!(include_str!("guides.rs"), include_str!("argo/guide.rs"));
    let situations = include_str!("../../README.md").lines().filter(|line| line.starts_with("| ["));
    let guides = Vec::from_iter(situations.filter_map(|row| links(row).next()?.strip_prefix("docs/")));
    assert!(!guides.is_empty());
    for guide in guides {
        assert!(source.contains(&format!("follow(&ns, {guide:?}")), "no test follows {guide}");
    }
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let pages = fs::read_dir(format!("{CHECKOUT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|file| Path::new(CHECKOUT).join(file))) {
        for link in links(&fs::read_to_string(&page).unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = fs::read_to_string(target).unwrap_or_default();
            let has_anchor = text.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor);
            assert!(!text.is_empty() && (anchor.is_empty() || has_anchor), "{}: {link}", page.display());
        }
    }
}

#[test]
fn the_disk_is_full() {
    let ns = running("guide-full", db(1, "standard"));
    follow(&ns, "resize.md", "");
    assert_resized(&ns, "db", "5Gi");
}

#[test]
fn the_size_was_wrong() {
    let ns = running("guide-size", db(1, "standard"));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    follow(&ns, "recover.md#i-typed-the-wrong-size", "");
    assert_eq!([request(&ns, "data-db-0"), capacity(&ns, "data-db-0")], ["5Gi"; 2]);
}

#[test]
fn a_field_is_immutable() {
    let ns = Lab::shared().namespace("guide-deploy");
    let helm = versioned_chart(&ns, 4);

    fs::write(ns.home().join("db.yaml"), helm("template store ./chart --set version=3").exits(0).stdout)
        .unwrap();
    let template = ns.home().join("chart/templates/set.yaml");
    fs::write(&template, fs::read_to_string(&template).unwrap().replace("{{ .Values.version }}", "2"))
        .unwrap();
    follow(&ns, "apply.md", "");
    assert_eq!(ns.get("pvc", "data-db-0")["metadata"]["labels"]["chart"], "db-3");
}

#[test]
fn a_pod_is_stuck() {
    let (ns, pinning) = stuck_db("guide-stuck", lopsided_db());
    follow(&ns, "rollback.md", "");
    assert!(ns.try_get("pv", name(&pinning)).is_none());
}

#[test]
fn a_claim_was_deleted() {
    let ns = running("guide-deleted", db(1, "standard"));
    let own = volume_of(&ns, "data-db-0");
    ns.delete("pvc", "data-db-0");
    follow(&ns, "recover.md#i-deleted-a-claim", "");
    assert_on_volume(&ns, "data-db-0", &own);
}

#[test]
fn a_volume_shrinks_and_moves() {
    let ns = running("guide-move", db(1, "standard").prefer_node("node-a").writing_data());
    follow(&ns, "migrate.md", "");
    assert_eq!(ns.get("pvc", "data-db-0")["spec"]["storageClassName"], "cloud");
}

#[test]
fn a_snapshot_is_restored_and_the_restore_is_undone() {
    Lab::shared().install_snapshots();
    let ns = running("guide-restore", db(1, "cloud"));
    let own = volume_of(&ns, "data-db-0");
    follow(&ns, "restore.md", "");
    assert_on_volume(&ns, "data-db-0", &own);
    assert_eq!(ns.lab().disk(&parked_volume(&ns)).restored_from().as_deref(), Some(name(&own)));
}

#[test]
fn a_release_was_renamed() {
    let ns = running("guide-rename", lab::StatefulSet::new("old").template("data", "1Gi", "standard"));
    let own = volume_of(&ns, "data-old-0");
    ns.delete("statefulset", "old");
    ns.wait_gone("pod", "old-0");
    db(1, "standard").start(&ns);
    follow(&ns, "rename.md", "");
    assert_on_volume(&ns, "data-db-0", &own);
}

#[test]
fn it_is_automated() {
    Lab::shared().install_snapshots();
    let ns = running("guide-automate", db(1, "cloud"));
    let prometheus = Prometheus::start(&ns);
    prometheus.report(&[Figure::new("data-db-0", 1024, 90)]);
    let status = format!("status --usage --prometheus {}", prometheus.url);
    eventually("Prometheus has scraped", || volume(&ns, &status).stdout.contains("90%"));
    follow(&ns, "automation.md", &prometheus.url);
    assert_eq!([capacity(&ns, "data-db-0"), template(&ns, "db")], ["5Gi"; 2]);
    assert_eq!(ns.list("volumesnapshots").len(), 1);
}
