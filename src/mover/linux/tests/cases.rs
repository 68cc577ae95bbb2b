//! What is kept, and how little is read and written for that.

use std::os::unix::net::UnixListener;

use super::super::attributes::only_repeats_mode;
use super::super::command::has_stopped_shrinking;
use super::super::read_back::ReadBack;
use super::super::{blocks, blocks::Block};
use super::*;

const BLOCK: u64 = blocks::SMALLEST_BLOCK;

#[test]
fn every_kind_of_file_and_attribute_is_kept() {
    let rig = Rig::new(
        r#"
        mkdir -p a/b read-only; echo one >a/file; ln a/file a/b/link; : >empty; mkfifo pipe
        ln -s /etc/passwd absolute; ln -s ../nowhere a/dangling; ln -P absolute absolute-too
        echo two >$'\xff\n name'; chmod 4751 a/file; chmod 3775 a/b
        setfattr -n user.rsync.%stat -v '100644 0,0 5:5' a/file; setfattr -n user.empty a
        # Linux stores the ACL u::rw,u:1234:rw,g::r,m::rw,o::r as a version and five entries.
        acl=0x0200000001000600ffffffff02000600d204000004000400ffffffff10000600ffffffff20000400ffffffff
        setfattr -n system.posix_acl_access -v $acl empty; setfattr -n system.posix_acl_default -v $acl a
        echo three >read-only/file; setfattr -n user.a -v b read-only/file; chmod 444 read-only/file
        chmod 555 read-only; touch -h -d '1969-01-01 00:00:00.123456789' empty absolute a
        chattr +dA empty || true"#,
    );
    UnixListener::bind(rig.path("source/socket")).unwrap();

    rig.copy(&rig.source(), &rig.target()).unwrap();

    assert_eq!(rig.differences(), "");
    let unseen_by_rsync = "getfattr -d -m '^(user|system)' a/file a empty; lsattr empty | cut -c 1-10; find . -printf '%p %T@\\n' | sort";
    assert_eq!(rig.sh(&format!("cd ../target; {unseen_by_rsync}")), rig.sh(unseen_by_rsync));
}

#[test]
fn a_path_may_be_longer_than_4096_bytes() {
    let descend = "long=$(printf 'x%.0s' {1..250}); for _ in {1..20}; do mkdir -p $long; cd $long; done";
    let rig = Rig::new(&format!("{descend}; echo deep >file; ln file link"));
    let (source, target) = (rig.source(), rig.target());
    let mut copy = rig.start(&source, &target).unwrap();

    copy.live_pass(&NEVER).unwrap();
    assert_eq!(rig.sh(&format!("cd ../target; {descend}; cat link; stat -c %h file")), "deep\n2\n");

    rig.sh("rm -r x*");
    copy.last_pass().unwrap();
    assert_eq!(rig.differences(), "");
}

#[test]
fn holes_are_kept_and_zeros_that_were_written_stay_written() {
    let rig = Rig::new(
        "head -c 1M /dev/urandom >punched; head -c 1M /dev/zero >zeros
         truncate -s 100G sparse; echo x | dd of=sparse bs=1G seek=50 conv=notrunc",
    );
    let (source, target) = (rig.source(), rig.target());
    let mut copy = rig.start(&source, &target).unwrap();
    copy.live_pass(&NEVER).unwrap();
    rig.sh("fallocate --punch-hole --offset 4K --length 512K punched");

    copy.last_pass().unwrap();

    let layout =
        "stat -c '%n %s %b' *; md5sum punched zeros; dd if=sparse bs=4K skip=$((50 << 18)) count=1 | md5sum";
    assert_eq!(rig.sh(&format!("cd ../target; {layout}")), rig.sh(layout));
}

#[test]
fn the_last_pass_reads_each_changed_file_once_and_sends_only_the_blocks_that_differ() {
    let rig = Rig::new("head -c 9M /dev/urandom >changing; head -c 1M /dev/urandom >resting");
    let (source, target) = (rig.source(), rig.target());
    let mut copy = rig.start(&source, &target).unwrap();
    copy.live_pass(&NEVER).unwrap();
    assert_eq!(source.take_counts(), [10 * MEBIBYTE; 2]);
    rig.sh("touch -r changing ../time; echo x | dd of=changing bs=1M seek=5 conv=notrunc; touch -r ../time changing");

    copy.last_pass().unwrap();

    let read = if target.volume.is_well_known { 9 } else { 10 };
    assert_eq!(source.take_counts(), [read * MEBIBYTE, BLOCK]);
    assert_eq!(rig.differences(), "");
    let progress = rig.meter.read();
    assert_eq!([progress.copied, progress.total], [10 * MEBIBYTE; 2]);
}

#[test]
fn a_new_mover_sends_only_what_the_target_lacks() {
    let rig = Rig::new("mkdir a; head -c 5M /dev/urandom >a/large; echo small >small; ln small a/link");
    let (source, target) = (rig.source(), rig.target());
    rig.start(&source, &target).unwrap().live_pass(&NEVER).unwrap();
    rig.sh(
        "cd ../target; echo x | dd of=a/large bs=1M seek=1 conv=notrunc; touch -r ../source/a/large a/large",
    );
    source.take_counts();

    rig.copy(&source, &rig.target()).unwrap();

    assert_eq!(source.take_counts()[1], BLOCK);
    assert_eq!(rig.differences(), "");
}

#[test]
fn a_change_at_any_moment_of_the_last_pass_is_copied_or_fails_the_pass() {
    let mut failures = 0;
    // The first and the eighth question are the surveys before and after the pass.
    for moment in 1..8 {
        let (rig, questions) = (Rig::new("mkdir a; echo old >a/file"), AtomicU64::new(0));
        let source = Spy::on(&rig.path("source"), || {
            if questions.fetch_add(1, Ordering::Relaxed) == moment {
                rig.sh("echo more >>a/file");
            }
        });
        match rig.copy(&source, &rig.target()) {
            Ok(()) => assert_eq!(rig.differences(), ""),
            Err(failure) => {
                assert_eq!(failure, Failure::Changed { path: "/a/file".into() });
                failures += 1;
            }
        }
    }
    assert!(failures > 0);
}

#[test]
fn no_symlink_is_followed_whenever_it_takes_the_place_of_a_directory() {
    for moment in 1..7 {
        let rig = Rig::new("mkdir a ../outside; echo own >a/file; echo secret >../outside/file");
        let questions = AtomicU64::new(0);
        let source = Spy::on(&rig.path("source"), || {
            if questions.fetch_add(1, Ordering::Relaxed) == moment {
                rig.sh("rm -r a; ln -s ../outside a");
            }
        });
        let target = rig.target();
        let mut copy = rig.start(&source, &target).unwrap();
        copy.live_pass(&NEVER).unwrap();
        assert_eq!(rig.sh("grep -r secret ../target || true"), "");

        // The target now gets the symlink, and then a directory in its place.
        copy.live_pass(&NEVER).unwrap();
        rig.sh("rm a; mkdir a; echo new >a/file");
        copy.last_pass().unwrap();
        assert_eq!(rig.differences() + &rig.sh("cat ../outside/*"), "secret\n");
    }
}

#[test]
fn bytes_that_the_disk_does_not_have_fail_the_copy() {
    let rig = Rig::new("printf found >../target/file");
    let target = rig.target();
    let read_back = ReadBack::new(&target.volume, &rig.meter);
    let written = Block { extent: 0..5, hash: blocks::hash(b"wrote") };
    read_back.add(&TreePath::TOP.join(&name("file")), vec![written]).unwrap();
    assert_eq!(read_back.finish(), Err(Failure::Corrupt { path: "/file".into() }));
}

#[test]
fn live_passes_go_on_while_they_get_much_shorter() {
    let has_stopped = |previous, took| has_stopped_shrinking(previous, Duration::from_millis(took));
    assert!(!has_stopped(Duration::MAX, 100_000) && !has_stopped(Duration::from_secs(100), 50_000));
    assert!(has_stopped(Duration::from_secs(10), 9_000) && has_stopped(Duration::MAX, 500));
}

#[test]
fn an_nfs4_acl_counts_only_if_it_names_someone() {
    let acl = |last: &[u8]| [&[0, 0, 0, 2][..], &[0; 12], b"\0\0\0\x06OWNER@\0\0", &[0; 12], last].concat();
    assert!(only_repeats_mode(&acl(b"\0\0\0\x09EVERYONE@\0\0\0")));
    assert!(!only_repeats_mode(&acl(b"\0\0\0\x041000")));
}
