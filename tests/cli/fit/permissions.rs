use lab::{Grant, Lab, Namespace, Retention, User};
use serde_json::{Value, json};

use super::{db, reasons, started};
use crate::support::{
    assert_resized, fail_expansion, killed_after, lopsided_db, owner_uids, request, scale, stuck_db,
    template, uid, volume_via,
};

/// The Role of this name on the page.
fn documented(name: &str) -> Value {
    let blocks = include_str!("../../../docs/permissions.md").split("```yaml\n").skip(1);
    let mut roles =
        blocks.map(|block| serde_saphyr::from_str::<Value>(block.split("```").next().unwrap()).unwrap());
    roles.find(|role| role["metadata"]["name"] == name).unwrap()
}

fn holder(ns: &Namespace, role: Value) -> User {
    ns.user(&[Grant::Role(ns.create(role)["metadata"]["name"].as_str().unwrap())])
}

#[test]
fn the_documented_role_resizes_and_resumes() {
    let ns = started("role", db(1).retention(Retention::Delete, Retention::Delete));
    // Without the optional rule for pods, a run waits a minute or more for the kubelet.
    let [role, extras] = ["kubectl-volume-resize", "kubectl-volume-extras"];
    for name in [role, extras] {
        ns.create(documented(name));
    }
    let user = ns.user(&[Grant::Role(role), Grant::Role(extras)]);
    let output = volume_via(&ns, user.kubeconfig(), "resize db 2Gi --yes").exits(0);
    assert!(!output.stderr.contains("Warning"), "{output}");
    assert_resized(&ns, "db", "2Gi");

    killed_after(&ns, "resize db 3Gi --yes", |request| request.is("DELETE", "/statefulsets/db"));
    volume_via(&ns, ns.user(&[Grant::Role(role)]).kubeconfig(), "resume db --yes").exits(0);
    assert_resized(&ns, "db", "3Gi");
}

#[test]
fn the_documented_role_alone_is_enough_and_has_no_verb_to_spare() {
    let ns = started("minimal", db(1));
    let role = documented("kubectl-volume-resize");
    for (index, rule) in role["rules"].as_array().unwrap().iter().enumerate() {
        for verb in rule["verbs"].as_array().unwrap() {
            let mut less = role.clone();
            less["metadata"]["name"] = json!(format!("without-{index}-{}", verb.as_str().unwrap()));
            less["rules"][index]["verbs"].as_array_mut().unwrap().retain(|other| other != verb);
            let output = volume_via(&ns, holder(&ns, less).kubeconfig(), "resize db 2Gi --dry-run");
            assert_ne!(output.code, Some(0), "{verb} {} is not needed", rule["resources"]);
        }
    }
    // Scaled down, so that no kubelet has to be waited for.
    scale(&ns, "db", 0);
    volume_via(&ns, holder(&ns, role).kubeconfig(), "resize db 2Gi --yes").exits(0);
    assert_eq!([template(&ns, "db"), request(&ns, "data-db-0")], ["2Gi", "2Gi"]);
}

#[test]
fn the_edit_role_resizes_and_is_told_what_was_not_checked() {
    let ns = started("edit", db(1));
    let editor = ns.user(&[Grant::ClusterRole("edit")]);
    volume_via(&ns, editor.kubeconfig(), "resize db 2Gi --yes")
        .exits(0)
        .says("Not checked: storageclass/standard");
    assert_resized(&ns, "db", "2Gi");
}

#[test]
fn the_documented_cluster_role_leaves_only_the_kinds_unchecked_that_edit_may_not_list() {
    let ns = started("sighted", db(1));
    ns.create(documented("kubectl-volume-checks"));
    let user = ns.user(&[Grant::ClusterRole("edit"), Grant::ClusterWide("kubectl-volume-checks")]);
    let output = volume_via(&ns, user.kubeconfig(), "resize db 2Gi --dry-run -o json").exits(0);
    let document = output.json();
    let [unchecked] = &document["workloads"][0]["plan"]["notChecked"].as_array().unwrap()[..] else {
        panic!("{output}")
    };
    assert!(unchecked.as_str().unwrap().starts_with("whether the set owns podtemplates, "), "{output}");
}

#[test]
fn the_view_role_can_plan_and_is_refused_in_one_sentence() {
    let ns = started("view", db(1));
    let viewer = ns.user(&[Grant::ClusterRole("view")]);
    volume_via(&ns, viewer.kubeconfig(), "resize db 2Gi --dry-run=client").exits(0);
    let output = volume_via(&ns, viewer.kubeconfig(), "resize db 2Gi --yes -o json").exits(3);
    assert_eq!(reasons(&output), [["permission"]]);
}

/// A user with these of the page's Roles and ClusterRoles, named without their prefix.
fn holder_of(ns: &Namespace, names: &[&str]) -> User {
    let create = |name: &&str| {
        let mut role = documented(&format!("kubectl-volume-{name}"));
        let name = format!("{}-{name}-{}", ns.name(), names.len());
        role["metadata"]["name"] = json!(name);
        (ns.create(role)["kind"] == "Role", name)
    };
    let roles: Vec<_> = names.iter().map(create).collect();
    let grants = roles
        .iter()
        .map(|(is_local, name)| if *is_local { Grant::Role(name) } else { Grant::ClusterWide(name) });
    ns.user(&grants.collect::<Vec<_>>())
}

#[test]
fn the_documented_roles_rebind_and_fewer_are_refused_beforehand() {
    let ns = started("recover-role", db(1));
    fail_expansion(&ns, "data-db-0", "1000Gi");
    let line = "recover db --to current --allow-restart --yes";
    volume_via(&ns, holder_of(&ns, &["resize", "volumes"]).kubeconfig(), line)
        .exits(3)
        .says("create and delete persistentvolumeclaims");
    volume_via(&ns, holder_of(&ns, &["resize", "recover", "volumes"]).kubeconfig(), line).exits(0);
    assert_eq!(request(&ns, "data-db-0"), "1Gi");
}

#[test]
fn the_documented_roles_roll_back_and_prune() {
    let (ns, _) = stuck_db("rollback-role", lopsided_db());
    let disk = ns.disk("data-db-0");
    let user = holder_of(&ns, &["resize", "recover", "volumes", "rollback"]);
    volume_via(&ns, user.kubeconfig(), "rollback --yes").exits(0).says("Not checked: what other namespaces");
    volume_via(&ns, holder_of(&ns, &["volumes"]).kubeconfig(), "prune --yes").exits(0);
    assert!(!disk.exists());
}

#[test]
fn the_documented_roles_migrate_between_nodes() {
    let ns = started("migrate-role", db(1));
    let node = ns.get("pod", "db-0")["spec"]["nodeName"].take();
    let line = crate::migrate::migrating(&ns, &format!("db 512Mi --from-node {}", node.as_str().unwrap()));
    let roles = ["resize", "recover", "volumes", "rollback", "migrate"];
    volume_via(&ns, holder_of(&ns, &roles[..4]).kubeconfig(), &line).exits(3).says("You lack permissions");
    volume_via(&ns, holder_of(&ns, &roles).kubeconfig(), &line).exits(0);
    assert_eq!(request(&ns, "data-db-0"), "512Mi");
}

#[test]
fn where_owners_are_protected_a_swap_is_blocked_up_front_or_works() {
    let ns =
        Lab::with_admission_plugin("OwnerReferencesPermissionEnforcement").unwrap().namespace("openshift");
    db(2).retention(Retention::Delete, Retention::Retain).start(&ns);
    scale(&ns, "db", 1);
    let roles = ["kubectl-volume-resize", "kubectl-volume-extras", "kubectl-volume-owners"];
    for name in roles {
        ns.create(documented(name));
    }

    let user = ns.user(&[Grant::Role(roles[0]), Grant::Role(roles[1])]);
    volume_via(&ns, user.kubeconfig(), "resize db 2Gi --yes")
        .exits(3)
        .says("statefulsets/finalizers")
        .says("--claims-only");
    assert_eq!(request(&ns, "data-db-0"), "1Gi");

    let output =
        volume_via(&ns, ns.user(&roles.map(Grant::Role)).kubeconfig(), "resize db 2Gi --yes").exits(0);
    assert!(!output.stderr.contains("Warning"), "{output}");
    assert_resized(&ns, "db", "2Gi");
    assert_eq!(owner_uids(&ns.get("pvc", "data-db-1")), [uid(&ns.get("statefulset", "db"))]);
}
