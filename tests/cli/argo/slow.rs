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

fn roll_back(style: Style, hint: &str, declare: fn(Value) -> Value) {
    let mut pod = mounting(&["data", "wal"]);
    pod["spec"]["affinity"] = lopsided_db().manifest()["spec"]["template"]["spec"]["affinity"].take();
    let app = style.create(
        hint,
        &[declare(claim("data", "standard")), declare(claim("wal", "scarce")), deployment(pod)],
    );
    let old = await_stuck(&app.ns, "data", "wal");
    run(&app, "rollback --yes");
    assert_parked(&app.ns, &old);
}

#[test]
#[ignore = "slow, and needs root"]
fn rollback_declared_claims() {
    in_every_style(|style| roll_back(style, "rollback", |claim| claim));
}

#[test]
#[ignore = "slow, and needs root"]
fn rollback_forced_claims() {
    for tracking in [Tracking::Annotation, Tracking::Label] {
        roll_back(Style { tracking, is_server_side: false }, "forced-rollback", forced);
    }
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

#[test]
#[ignore = "slow, and needs root"]
fn status_names_a_sync_that_fails_on_a_set_or_a_claim() {
    in_every_style(|style| {
        let all = |size, class| [&[set_of(size)][..], &declared("1Gi", class)].concat();
        let app = style.deploy("status", &all("1Gi", "standard"));
        // Argo CD caches a server-side diff that has failed as "no difference", until the next refresh.
        let reports = |words: &str| {
            lab::eventually(&format!("status says {words:?}"), || {
                app.refresh();
                volume(&app.ns, "status --problems").stdout.contains(words)
            });
        };
        app.commit(&all("2Gi", "standard"));
        reports("resize statefulset/db SIZE");
        volume(&app.ns, "resize db 2Gi --yes").exits(0).says("is Synced and Healthy");

        app.commit(&all("2Gi", "cloud"));
        reports("migrate pvc/files --class CLASS");
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn a_size_that_is_reverted_under_a_server_side_apply_is_reported() {
    let app = ArgoCd::shared(Tracking::Annotation).deploy("reverted", &[set_of("2Gi")], |app| {
        app["spec"]["syncPolicy"]["syncOptions"] = json!(["ServerSideApply=true"]);
    });
    let _running = crate::watch::admission::admitting(&app.ns, "--grace=1s");
    app.commit(&[set_of("1Gi")]);
    app.refresh();
    reports::await_reports(&app, "ommit 2Gi for \"data\"");
}

#[test]
#[ignore = "slow, and needs root"]
fn a_pause_whose_journal_was_discarded_is_reported() {
    let app = deployed("discarded", &[set_of("1Gi")]);
    killed_after(&app.ns, "resize db 2Gi --yes", |request| request.path.contains("/applications/"));
    app.ns.delete("configmap", "kubectl-volume-statefulset-db");

    follow_advice(&app, &await_finding(&app, "is still paused"), "To end that pause");

    assert_unpaused(&app);
}

#[test]
#[ignore = "slow, and needs root"]
fn recover_a_declared_claim_from_a_size_that_was_committed() {
    in_every_style(|style| {
        let app = style.deploy("too-large", &declared("1Gi", "standard"));
        let old = volume_of(&app.ns, "files");
        app.commit(&declared("1000Gi", "standard"));
        app.refresh();
        fail_expansion(&app.ns, "files", "1000Gi");
        app.commit(&declared("1Gi", "standard"));
        run(&app, "recover pvc/files --to current --allow-restart --yes");
        assert_eq!(name(&volume_of(&app.ns, "files")), name(&old));
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn restore_a_set_and_a_declared_claim() {
    in_every_style(|style| {
        ArgoCd::shared(style.tracking).lab().install_snapshots();
        let name = format!("restore-{}", style.is_server_side);
        let set = labelled(with_template(set_of("1Gi"), "/spec/storageClassName", json!("cloud")), &name);
        let app = style.deploy(&name, &[&[set][..], &declared("1Gi", "cloud")].concat());
        for (target, claim) in [("sts/db", "data-db-0"), ("pvc/files", "files")] {
            let old = volume_of(&app.ns, claim);
            volume(&app.ns, &format!("snapshot {target} --yes")).exits(0);
            run(&app, &format!("restore {target} --allow-restart --yes"));
            assert!(app.ns.disk(claim).restored_from().is_some());
            assert_parked(&app.ns, &old);
        }
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn rename_a_set() {
    in_every_style(|style| {
        let mut set = set_of("1Gi");
        set["spec"]["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
        let (app, set) = deploy_set(style, "rename", set);
        let old = volume_of(&app.ns, "data-db-0");
        let mut renamed = set;
        renamed["metadata"]["name"] = json!("store");
        // Argo CD would prune the old claim, which has its label and no longer an owner.
        let keep =
            json!({SYNC_OPTIONS: "Prune=false", "argocd.argoproj.io/compare-options": "IgnoreExtraneous"});
        app.ns.patch("pvc", "data-db-0", json!({"metadata": {"annotations": keep}}));
        app.commit(&[renamed]);
        app.refresh();
        app.await_synced();
        app.ns.wait_gone("pod", "db-0");

        run(&app, "rename sts/db sts/store --allow-restart --yes");

        assert_eq!(name(&volume_of(&app.ns, "data-store-0")), name(&old));
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn rename_a_declared_claim_by_the_printed_steps() {
    in_every_style(|style| {
        for is_committed in [true, false] {
            let app = style.deploy("renamed", &declared("1Gi", "standard"));
            let old = volume_of(&app.ns, "files");
            let stopped = |name: &str| {
                let mut web = deployment(mounting(&[name]));
                web["spec"]["replicas"] = json!(0);
                [claim(name, "standard"), web]
            };
            app.commit(&stopped("files"));
            app.refresh();
            lab::eventually("the pod is gone", || app.ns.list("pods").is_empty());
            let refusal = volume(&app.ns, "rename pvc/files pvc/documents --yes").exits(3);

            follow_advice(&app, &refusal, "First pause");
            if is_committed {
                app.commit(&stopped("documents"));
            }
            follow_advice(&app, &refusal, "is paused, commit");
            follow_advice(&app, &refusal, "Then unpause");

            // Even a user who forgets the commit loses nothing.
            if is_committed {
                app.await_synced();
            } else {
                app.ns.wait_for("pvc", "files", "is created again", |_| true);
                app.wait_until("has synced", |app| app["operation"].is_null());
            }
            assert!(app.ns.get("pvc", "documents")["metadata"]["deletionTimestamp"].is_null());
            assert_eq!(name(&volume_of(&app.ns, "documents")), name(&old));
        }
    });
}

#[test]
#[ignore = "slow, and needs root"]
fn the_pause_holds_under_a_parent_application_that_heals() {
    let app = deployed("child", &[set_of("1Gi")]);
    let child = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": app.ns.name()},
        "spec": app.get()["spec"],
    });
    let parent = ArgoCd::shared(Tracking::Annotation)
        .deploy("parent", &[child], |parent| parent["spec"]["destination"]["namespace"] = json!("argocd"));
    let before = identities(&app.ns);
    app.commit(&[set_of("2Gi")]);

    run(&app, "resize db 2Gi --yes");

    assert_eq!(identities(&app.ns), before);
    parent.await_synced();
}
