use lab::{Lab, StatefulSet};

use crate::support::{assert_resized, volume};

#[test]
fn three_replicas_grow() {
    let ns = Lab::shared().namespace("grow");
    StatefulSet::new("db").replicas(3).template("data", "1Gi", "standard").start(&ns);

    let output = volume(&ns, "resize sts/db 2Gi --yes").exits(0);
    println!("{output}");

    assert_resized(&ns, "db", "2Gi");
}
