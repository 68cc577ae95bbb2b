//! A manifest that renames a claim template, and keeps its mount path.

use lab::{History, Request, Verdict};
use serde_json::json;

use super::*;

const OLD_CLAIMS: [&str; 2] = ["data-db-0", "data-db-1"];
const NEW_CLAIMS: [&str; 2] = ["disk-db-0", "disk-db-1"];

pub struct Scene {
    pub ns: Namespace,
    manifest: Value,
    volumes: [Value; 2],
    claims: History,
}

impl Scene {
    pub fn new(hint: &str) -> Self {
        let ns = running(hint, fragile_db(2, "standard"));
        let change = json!({"metadata": {"name": "disk", "labels": {"chart": "2"}}});
        let mut manifest = with_template(fragile_db(2, "standard").manifest(), change);
        manifest["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["name"] = json!("disk");
        let volumes = OLD_CLAIMS.map(|claim| volume_of(&ns, claim));
        Self { claims: ns.history("pvc"), ns, manifest, volumes }
    }

    pub fn line(&self) -> String {
        format!("{} --allow-restart", applying(&self.ns, &self.manifest))
    }

    #[track_caller]
    pub fn assert_as_before(&self) {
        assert_eq!(Vec::from_iter(self.ns.list("pvc").iter().map(name)), OLD_CLAIMS);
        for (claim, original) in OLD_CLAIMS.iter().zip(&self.volumes) {
            assert_on_volume(&self.ns, claim, original);
        }
        assert_tidy(&self.ns);
    }

    #[track_caller]
    pub fn assert_renamed(&self) {
        let ns = &self.ns;
        ns.await_ready("db");
        assert_eq!(Vec::from_iter(ns.list("pvc").iter().map(name)), NEW_CLAIMS);
        for (claim, original) in NEW_CLAIMS.iter().zip(&self.volumes) {
            assert_on_volume(ns, claim, original);
            assert_eq!(ns.get("pvc", claim)["metadata"]["labels"]["chart"], "2");
            let mut versions = self.claims.versions().into_iter().filter(|version| name(version) == *claim);
            assert!(versions.all(|version| version["spec"]["volumeName"] == name(original)));
        }
        assert_deploys(ns, &self.manifest);
    }
}

fn creates_claim(request: &Request) -> bool {
    request.is_write() && request.is("POST", "/persistentvolumeclaims")
}

#[test]
fn the_claims_of_the_new_name_get_the_volumes() {
    let scene = Scene::new("renamed-template");
    let refusal = volume(&scene.ns, &applying(&scene.ns, &scene.manifest)).exits(3);
    let consenting = refusal.says("is renamed to \"disk\"").says("needs --allow-restart").suggestion("apply");

    volume(&scene.ns, &format!("{consenting} -y")).exits(0).says("pod/db-0 and pod/db-1 together");

    scene.assert_renamed();
}

#[test]
fn an_abort_takes_the_new_claims_back_until_the_set_has_changed_and_then_goes_on() {
    let scene = Scene::new("renamed-aborted");
    let (ns, before) = (&scene.ns, identities(&scene.ns));
    killed_after(ns, &scene.line(), creates_claim);
    volume(ns, "resume db --abort -y").exits(0);
    assert_eq!(identities(ns), before);
    scene.assert_as_before();

    killed_after(ns, &scene.line(), creates_set);
    // This pod's replacement has the new template, and must wait for its volume.
    ns.delete("pod", "db-0");
    ns.wait_for("pod", "db-0", "is replaced", |pod| pod["spec"].to_string().contains("disk-db-0"));
    volume(ns, "resume db --abort -y").exits(0);

    scene.assert_renamed();
}

#[test]
fn a_claim_whose_creation_arrives_after_the_abort_takes_no_volume_and_serves_the_next_rename() {
    let scene = Scene::new("renamed-late");
    let (ns, before) = (&scene.ns, identities(&scene.ns));
    let (_, requests) = disturbed(ns, &format!("{} --lease-seconds=1", scene.line()), |request, process| {
        if !creates_claim(request) {
            return Verdict::Forward;
        }
        process.signal("KILL");
        Verdict::Drop
    });
    volume(ns, "resume db --abort -y").exits(0);
    assert_eq!(identities(ns), before);

    ns.create(requests.into_iter().find(creates_claim).unwrap().body);
    for (claim, original) in OLD_CLAIMS.iter().zip(&scene.volumes) {
        assert_on_volume(ns, claim, original);
    }

    volume(ns, &scene.line()).exits(0);
    scene.assert_renamed();
}

#[test]
fn an_eviction_that_is_refused_after_the_swap_leaves_the_rest_to_resume() {
    let scene = Scene::new("renamed-refused");
    let (output, _) = disturbed(&scene.ns, &scene.line(), |request, _| {
        if evicts(request) && request.path.contains("/db-1/") {
            return Verdict::refuse(403, "a policy forbids this eviction");
        }
        Verdict::Forward
    });
    let cure = output.exits(1).says("a policy forbids this eviction").suggestion("resume");

    volume(&scene.ns, &format!("{cure} -y")).exits(0);
    scene.assert_renamed();
}
