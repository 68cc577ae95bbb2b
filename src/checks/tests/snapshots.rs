use super::*;
use crate::journal::goal::SnapshotGoal;
use crate::plan::Work;

fn with_classes(classes: &[(&str, &str, bool)]) -> Case {
    classes.iter().fold(Case::of(World::db(1)), |case, (name, driver, is_default)| {
        let annotations = json!({"snapshot.storage.kubernetes.io/is-default-class": is_default.to_string()});
        case.with(
            "VolumeSnapshotClass",
            name,
            json!({"driver": driver, "metadata": {"annotations": annotations}}),
        )
    })
}

fn snapshotting(case: &Case, class: Option<&str>) -> Plan {
    let mut plan = case.draft("db", "20Gi");
    let Work::Start(goal) = &mut plan.work else { panic!("{}", shown(&plan)) };
    let claims = ["data-db-0".into()].into();
    goal.snapshots = Some(SnapshotGoal { class: class.map(Into::into), claims, first_operation: None });
    case.checked(&[plan]).remove(0)
}

#[test]
fn a_snapshot_needs_the_named_class_or_one_default_class_of_the_driver() {
    let (daily, hourly) = (("daily", "disk.test", true), ("hourly", "disk.test", false));
    let foreign = ("foreign", "other.test", true);
    assert_clear(&snapshotting(&with_classes(&[daily, hourly, foreign]), None));
    assert_clear(&snapshotting(&with_classes(&[hourly]), Some("hourly")));
    for (classes, class, words) in [
        (&[][..], None, "no snapshot API"),
        (&[foreign], None, "no VolumeSnapshotClass for disk.test"),
        (&[daily, foreign], Some("foreign"), "has no VolumeSnapshotClass foreign. It has: daily"),
        (&[hourly, foreign], None, "no single default"),
        (&[daily, ("weekly", "disk.test", true)], None, "no single default"),
    ] {
        assert_says(&snapshotting(&with_classes(classes), class), &[Reason::NoSnapshotClass], &[words]);
    }
    let blind = with_classes(&[daily]).forbidding(|lookup| matches!(lookup, Lookup::SnapshotClasses));
    assert_says(&snapshotting(&blind, None), &[], &["Not checked: whether there is a VolumeSnapshotClass"]);
}
