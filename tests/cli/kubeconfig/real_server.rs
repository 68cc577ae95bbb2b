//! The same client against a real API server.

use lab::{Driver, StatefulSet};
use serde_json::Value;

use super::bench::Bench;
use super::logins::plugin_giving;

#[test]
fn an_expired_login_is_renewed_and_impersonation_takes_effect() {
    let bench = Bench::new();
    let ns = &bench.ns;
    StatefulSet::new("db").template("data", "1Gi", &ns.class(Driver::Disk, &[])).start(ns);
    let admin: Value = serde_json::from_str(&ns.kubectl(&["config", "view", "--raw", "-ojson"])).unwrap();
    let (cluster, login) = (&admin["clusters"][0]["cluster"], &admin["users"][0]["user"]);
    let answers = [serde_json::json!({"token": "expired"}), login.clone()];
    bench.configure(cluster.clone(), plugin_giving(&bench, &answers));

    let output = bench.plugin_command().args(["--kubeconfig=config", "-n", ns.name()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(bench.read("runs").lines().count(), 2);

    bench.configure(cluster.clone(), login.clone());
    assert!(bench.plugin("--as=nobody").contains("nobody"));
    bench.plugin_says("--token=hush", "rejected the credentials");
}
