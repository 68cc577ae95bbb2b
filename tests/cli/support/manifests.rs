//! What `watch --print-manifests` prints.

use std::io::Write;
use std::process::Stdio;

use lab::Namespace;
use serde::Deserialize;
use serde_json::Value;

use super::{Output, name, text, volume};

pub struct Manifests {
    /// The name of each of its objects.
    pub name: String,
    pub home: Namespace,
    pub yaml: String,
}

impl Manifests {
    /// It watches `ns`, unless the flags have `-A`.
    #[track_caller]
    pub fn print(ns: &Namespace, image: &str, flags: &str) -> Self {
        let yaml = volume(ns, &format!("watch --print-manifests --image {image} {flags}")).exits(0).stdout;
        let deployment = documents(&yaml).into_iter().find(|it| it["kind"] == "Deployment").unwrap();
        let home = ns.neighbour(text(&deployment, "/metadata/namespace"));
        Self { name: name(&deployment).to_owned(), home, yaml }
    }

    /// Pipes the manifests to kubectl, which must succeed without a warning.
    #[track_caller]
    pub fn pipe_to(&self, verb: &str) {
        assert_eq!(piped(&self.home, verb, &self.yaml).exits(0).stderr, "");
    }
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap()).collect()
}

/// `kubectl VERB -f -`
pub fn piped(ns: &Namespace, verb: &str, input: &str) -> Output {
    let mut kubectl = ns.command(ns.lab().kubectl_path());
    kubectl.args(verb.split(' ')).args(["-f", "-"]);
    let mut kubectl =
        kubectl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    kubectl.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    kubectl.wait_with_output().unwrap().into()
}
