//! The alert rules for watch mode, as Prometheus evaluates them.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use crate::watch::Installation;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/alerts.yaml");
const FAILED: &str = r#"operations_total{outcome="failed"}"#;
/// A series without the metrics' prefix, its value in each minute, and the alert that fires after 40 minutes.
const CASES: [(&str, &str, Option<&str>); 13] = [
    ("leader", "1x20 0x20", Some("VolumeWatchHasNoLeader")),
    ("leader", "1x36 0x4", None),
    ("usage_readable", "0x40", Some("VolumeUsageUnreadable")),
    (r#"usage_readable{pod="standby"}"#, "0x40", None),
    (r#"autogrow_stopped{reason="max"}"#, "1x40", Some("VolumeFullAndNotGrowing")),
    (r#"autogrow_stopped{reason="max"}"#, "1x20 0x20", None),
    (r#"claims{state="failed"}"#, "1x40", Some("VolumeClaimBroken")),
    (r#"claims{state="unused"}"#, "9x40", None),
    ("stuck_pods", "1x40", Some("VolumeClaimWaiting")),
    ("stuck_pods", "0x35 1x5", None),
    (FAILED, "_x35 1x5", Some("VolumeOperationFailed")),
    (FAILED, "1x35 2x5", Some("VolumeOperationFailed")),
    (FAILED, "1x40", None),
];

#[test]
#[ignore = "needs promtool, which conda-forge lacks: run it with `cargo alerts`"]
fn each_alert_fires_for_its_trouble_and_for_no_other() {
    let test = |(series, values, alert): (&str, &str, Option<&str>)| {
        let mut input = vec![json!({"series": format!("kubectl_volume_{series}"), "values": values})];
        if series != "leader" {
            input.push(json!({"series": "kubectl_volume_leader", "values": "1x40"}));
        }
        let firing = Value::from_iter(
            alert.map(|name| json!({"labels": format!("{{alertname={name:?}}}"), "value": 1})),
        );
        let query = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
        json!({"interval": "1m", "input_series": input, "promql_expr_test": [{"expr": query, "eval_time": "40m", "exp_samples": firing}]})
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"rule_files": [RULES], "tests": CASES.map(test)}).to_string()).unwrap();

    let output = Command::new("promtool").args(["test", "rules"]).arg(file.path()).output();
    Output::from(output.expect("promtool is not on PATH")).exits(0);
}

#[test]
fn the_rules_read_only_metrics_that_watch_mode_has() {
    let ns = running("alerts", db(1, "standard"));
    let watcher = Installation::new(&ns, "").start();
    crate::watch::annotate(&ns, crate::watch::SIZE, "2Gi");
    watcher.await_metric("kubectl_volume_usage_readable 1");
    watcher.await_metric(r#"kubectl_volume_operations_total{operation="resize",outcome="done"} 2"#);

    let (rules, metrics) = (std::fs::read_to_string(RULES).unwrap(), watcher.get("/metrics"));
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    // `old_figures.rs` sees this one, which has no series until a volume is full.
    for name in
        words.filter(|word| word.starts_with("kubectl_volume_") && !word.ends_with("autogrow_stopped"))
    {
        assert!(metrics.contains(&format!("\n{name}")), "{name} is not in\n{metrics}");
    }
}
