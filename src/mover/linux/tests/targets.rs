//! Which targets are written to.

use super::*;

/// Returns the failure, after checking that the target was not accepted and that no file has changed.
fn refusal(rig: &Rig, source: &str, target: &str, may_overwrite: bool) -> Failure {
    let files = || rig.sh("find .. | sort; find .. -type f -exec md5sum {} + | sort");
    let before = files();
    let (source, target) = (Spy::on(&rig.path(source), || {}), target_at(&rig.path(target), may_overwrite));
    let failure = Copy::start(&source, &target, &rig.meter, || panic!("accepted")).err().unwrap();
    assert_eq!(files(), before);
    failure
}

#[test]
fn a_target_with_other_files_is_refused() {
    for file in ["file", ".mark-of-another-copy", "lost+found/#12"] {
        let rig =
            Rig::new(&format!("echo new >file; mkdir ../target/lost+found; echo old >'../target/{file}'"));
        assert!(matches!(refusal(&rig, "source", "target", false), Failure::Occupied { .. }));
        assert!(matches!(rig.target().check_alone(), Err(Failure::Occupied { .. })));
    }
}

#[test]
fn an_empty_lost_and_found_is_neither_data_nor_in_the_way() {
    let rig = Rig::new("mkdir ../target/lost+found; echo new >file");
    rig.target().check_alone().unwrap();
    rig.copy(&rig.source(), &rig.target()).unwrap();
    assert_eq!(rig.sh("LC_ALL=C ls -A ../target"), "file\nlost+found\n");

    rig.sh("mkdir lost+found; echo saved >lost+found/file");
    rig.copy(&rig.source(), &target_at(&rig.path("target"), true)).unwrap();
    assert_eq!(rig.differences(), "");
}

#[test]
fn a_target_that_shares_storage_with_the_source_is_refused_even_if_it_may_be_overwritten() {
    let rig = Rig::new("mkdir -p a/empty; echo data >a/file");
    for (source, target) in [("source", "source"), ("source", "source/a/empty"), ("source/a", ".")] {
        assert_eq!(refusal(&rig, source, target, true), Failure::Overlap);
    }
    assert_eq!(refusal(&rig, "source", "source/a/empty", false), Failure::Overlap);
    assert_eq!(refusal(&rig, "target", "target", false), Failure::Overlap);
    assert!(matches!(refusal(&rig, "source", ".", false), Failure::Occupied { .. }));
}

/// Regular files stand for the devices.
#[test]
fn a_device_is_copied_to_one_that_starts_with_zeros_and_is_large_enough() {
    let rig =
        Rig::new("head -c 5M /dev/urandom >disk; cp disk used; truncate -s 4M small; truncate -s 6M large");
    assert!(matches!(refusal(&rig, "source/disk", "source/used", false), Failure::Occupied { .. }));
    assert_eq!(refusal(&rig, "source/disk", "source/disk", true), Failure::Overlap);
    let source = Spy::on(&rig.path("source/disk"), || {});
    let [small, large] = ["source/small", "source/large"].map(|path| target_at(&rig.path(path), false));
    assert_eq!(
        rig.copy(&source, &small),
        Err(Failure::TooSmall { needed: 5 * MEBIBYTE, room: 4 * MEBIBYTE })
    );

    let mut copy = rig.start(&source, &large).unwrap();
    copy.live_pass(&NEVER).unwrap();
    source.take_counts();
    rig.sh("echo x | dd of=disk bs=1M seek=4 conv=notrunc");
    copy.last_pass().unwrap();

    assert_eq!(source.take_counts(), [5 * MEBIBYTE, 64 << 10]);
    assert_eq!(rig.sh("cmp -n 5M disk large; stat -c %s large"), format!("{}\n", 6 * MEBIBYTE));
}
