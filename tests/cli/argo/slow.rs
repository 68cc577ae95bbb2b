//! Every job beside every kind of Application, with a sync asked for at each step.

use super::*;
use crate::migrate::migrating;

#[derive(Clone, Copy, Debug)]
struct Style {
    tracking: Tracking,
    is_server_side: bool,
}

impl Style {
    fn create(self, hint: &str, manifests: &[Value]) -> Application {
        ArgoCd::shared(self.tracking).deploy(hint, manifests, |app| {
            if self.is_server_side {
                app["spec"]["syncPolicy"]["syncOptions"] = json!(["ServerSideApply=true"]);
                app["metadata"]["annotations"]["argocd.argoproj.io/compare-options"] =
                    json!("ServerSideDiff=true");
            }
        })
    }

    fn deploy(self, hint: &str, manifests: &[Value]) -> Application {
        let app = self.create(hint, manifests);
        app.await_synced();
        app
    }
}

fn in_every_style(case: fn(Style)) {
    for tracking in [Tracking::Annotation, Tracking::Label] {
        for is_server_side in [false, true] {
            let style = Style { tracking, is_server_side };
            eprintln!("{style:?}");
            case(style);
        }
    }
}

/// The set with the label that Helm charts put on pods and claims, and by which Argo CD may track objects.
fn labelled(mut set: Value, app: &str) -> Value {
    set["spec"]["selector"]["matchLabels"]["app.kubernetes.io/instance"] = json!(app);
    set["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/instance"] = json!(app);
    set
}

/// Deploys `set`, and returns the Application with the manifest as it is in git.
fn deploy_set(style: Style, job: &str, set: Value) -> (Application, Value) {
    let name = format!("{job}-{}", style.is_server_side);
    let set = labelled(set, &name);
    (style.deploy(&name, std::slice::from_ref(&set)), set)
}

fn with_template(mut set: Value, pointer: &str, value: Value) -> Value {
    *set["spec"]["volumeClaimTemplates"][0].pointer_mut(pointer).unwrap() = value;
    set
}

/// The command ends with the Application Synced, and Argo CD has created no claim or set meanwhile.
#[track_caller]
fn run(app: &Application, line: &str) {
    let watched = ["pvc", "statefulsets"].map(|kind| (app.ns.list(kind), app.ns.history(kind)));
    with_forced_syncs(app, line).exits(0);
    app.await_synced();
    assert_unpaused(app);
    for (before, history) in &watched {
        assert_argo_created_nothing(before, history);
    }
}

#[test]
#[ignore = "slow, and needs root"]
fn resize_and_apply() {
    in_every_style(|style| {
        let (app, set) = deploy_set(style, "apply", set_of("1Gi"));
        let before = identities(&app.ns);
        let set = with_template(set, "/spec/resources/requests/storage", json!("2Gi"));
        app.commit(std::slice::from_ref(&set));
        app.refresh();
        run(&app, "resize db 2Gi --yes");

        let set = with_template(set, "/metadata", json!({"name": "data", "labels": {"backup": "daily"}}));
        app.commit(&[set]);
        run(&app, &format!("apply -f {} --yes", app.repository().join("manifests.yaml").display()));

        assert_resized(&app.ns, "db", "2Gi");
        assert_eq!(identities(&app.ns), before);
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn migrate_a_set() {
    in_every_style(|style| {
        let (app, set) = deploy_set(style, "migrate", set_of("1Gi"));
        let old = volume_of(&app.ns, "data-db-0");
        app.commit(&[with_template(set, "/spec/storageClassName", json!("cloud"))]);
        app.refresh();
        run(&app, &migrating(&app.ns, "db --class cloud"));
        assert_parked(&app.ns, &old);
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn migrate_and_recover_a_declared_claim() {
    in_every_style(|style| {
        let app = style.deploy("declared", &declared("1Gi", "standard"));
        let old = volume_of(&app.ns, "files");
        app.commit(&declared("1Gi", "cloud"));
        app.refresh();
        run(&app, &migrating(&app.ns, "pvc/files --class cloud"));
        assert_parked(&app.ns, &old);

        app.commit(&declared("1Gi", "standard"));
        run(&app, &format!("recover pvc/files --volume {} --allow-restart --yes", name(&old)));
        assert_eq!(name(&volume_of(&app.ns, "files")), name(&old));
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn recover_a_set_from_a_failed_expansion() {
    in_every_style(|style| {
        let (app, _) = deploy_set(style, "recover", set_of("1Gi"));
        let old = volume_of(&app.ns, "data-db-0");
        fail_expansion(&app.ns, "data-db-0", "1000Gi");
        run(&app, "recover db --to current --allow-restart --yes");
        assert_eq!(name(&volume_of(&app.ns, "data-db-0")), name(&old));
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn rollback_declared_claims() {
    in_every_style(|style| {
        let mut pod = mounting(&["data", "wal"]);
        pod["spec"]["affinity"] = lopsided_db().manifest()["spec"]["template"]["spec"]["affinity"].take();
        let app =
            style.create("rollback", &[claim("data", "standard"), claim("wal", "scarce"), deployment(pod)]);
        let old = await_stuck(&app.ns, "data", "wal");
        run(&app, "rollback --yes");
        assert_parked(&app.ns, &old);
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn two_sets_of_one_application_share_its_pause() {
    let both = |size| {
        let other = set_of(size).to_string().replace("\"db\"", "\"cache\"");
        [set_of(size), serde_json::from_str(&other).unwrap()]
    };
    let app = deployed("shared", &both("1Gi"));
    let before = identities(&app.ns);
    app.commit(&both("2Gi"));
    app.refresh();
    run(&app, "resize sts/db sts/cache 2Gi --yes");
    assert_eq!(identities(&app.ns), before);
}
