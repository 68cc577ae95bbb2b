//! Runs the real scripts on real files. `MOVER_SEEDS=FIRST..END` picks other generated trees.

mod judge;
mod rig;
mod tree;

use std::fs::{self, File, FileTimes, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use judge::{assert_same, change_times};
use rig::{Rig, on_path};

use super::CopyProgress;

#[track_caller]
fn assert_copies(rig: &mut Rig, case: &str) {
    let before = change_times(&rig.source);
    assert_eq!(rig.last_pass(), "copied", "{case}");
    assert_eq!(change_times(&rig.source), before, "the source was changed: {case}");
    assert_same(&rig.source, &rig.target, case);
}

fn rig_with_a_file() -> Rig {
    let rig = Rig::new();
    fs::write(rig.source.join("file"), "content").unwrap();
    rig
}

fn copy_generated_tree(seed: u64) {
    let (mut rig, mut rng, case) = (Rig::new(), Rng::with_seed(seed), format!("seed {seed}"));
    let [is_remote, is_unprivileged, is_busy] = [1, 2, 4].map(|bit| seed & bit != 0);
    if is_unprivileged {
        rig.drop_root();
    }
    let (source, at_rest) = (rig.source.clone(), tree::Allowed { owners: rig.is_root(), pipes: true });
    // rsync blocks on a file that becomes a named pipe after it was listed. The manual names that limit.
    let while_live = tree::Allowed { pipes: !is_busy, ..at_rest };
    tree::change(&source, &mut rng, 120, while_live);
    // An earlier mover pod may have left anything behind.
    tree::change(&rig.target, &mut rng, 30, at_rest);
    [&source, &rig.target].into_iter().for_each(|dir| rig.hand_over(dir));
    if is_remote {
        rig.start_sender();
    }
    rig.start();
    let is_ready = AtomicBool::new(false);
    let live = std::thread::scope(|scope| {
        let mut rng = rng.fork();
        let (source, is_ready) = (&source, &is_ready);
        // Root's new files would be unreadable for a moment to a mover that is not root.
        scope.spawn(move || {
            while is_busy && !is_unprivileged && !is_ready.load(Ordering::Relaxed) {
                tree::change(source, &mut rng, 1, while_live);
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        let live = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| rig.await_ready()));
        is_ready.store(true, Ordering::Relaxed);
        live.unwrap()
    });
    assert_eq!(live, Ok(()), "{case}");
    tree::change(&source, &mut rng, 40, at_rest);
    rig.hand_over(&source);
    assert_copies(&mut rig, &case);
}

#[test]
fn generated_trees_arrive_whole() {
    let seeds = std::env::var("MOVER_SEEDS").unwrap_or_else(|_| "0..6".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = Vec::from_iter(first.parse::<u64>().unwrap()..end.parse().unwrap());
    // A copy mostly sleeps, so several can run at once.
    for seeds in seeds.chunks(6) {
        std::thread::scope(|scope| {
            seeds.iter().for_each(|seed| drop(scope.spawn(|| copy_generated_tree(*seed))))
        });
    }
}

#[test]
fn files_on_a_volume_that_existed_before_are_left_alone() {
    let mut rig = rig_with_a_file();
    rig.may_overwrite = false;
    fs::write(rig.target.join("precious"), "kept").unwrap();
    rig.start();

    assert!(rig.await_ready().unwrap_err().starts_with("occupied"));
    assert_eq!(fs::read_to_string(rig.target.join("precious")).unwrap(), "kept");

    let mut rig = rig_with_a_file();
    rig.may_overwrite = false;
    fs::create_dir(rig.target.join("lost+found")).unwrap();
    rig.start();
    assert_eq!(rig.last_pass(), "copied");
}

#[test]
fn the_last_pass_handles_only_what_changed_even_in_secret() {
    let mut rig = rig_with_a_file();
    fs::write(rig.source.join("at-rest"), vec![7; 1 << 20]).unwrap();
    // When these directories trade names, their files keep their size, mtime and ctime.
    for name in ["x", "y"] {
        fs::create_dir(rig.source.join(name)).unwrap();
        let path = rig.source.join(name).join("file");
        fs::write(&path, name).unwrap();
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    rig.start();
    rig.await_ready().unwrap();
    assert!(CopyProgress::in_log(&rig.log()).unwrap().bytes > 2 << 20, "{}", rig.log());
    let at_rest = File::open(rig.target.join("at-rest")).unwrap();
    at_rest.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH)).unwrap();

    tree::rewrite_in_secret(&rig.source.join("file")).unwrap();
    for (from, to) in [("x", "z"), ("y", "x"), ("z", "y")] {
        fs::rename(rig.source.join(from), rig.source.join(to)).unwrap();
    }
    assert_eq!(rig.last_pass(), "copied");
    let was_read = at_rest.metadata().unwrap().accessed().unwrap() != SystemTime::UNIX_EPOCH;
    assert_same(&rig.source, &rig.target, "");
    // On other filesystems the ctime proves nothing, so every file is compared again.
    let kind = Command::new("stat").args(["-f", "-c", "%T"]).arg(&rig.source).output().unwrap().stdout;
    assert!(!(was_read && [&b"ext2/ext3\n"[..], b"xfs\n", b"btrfs\n"].contains(&&kind[..])));
}

/// Maps the file's first page, and returns a function that writes its first byte.
#[expect(unsafe_code, reason = "there is no safe way to map a file")]
fn map(path: &Path) -> impl Fn(u8) + use<> {
    unsafe extern "C" {
        fn mmap(
            address: usize,
            length: usize,
            protection: i32,
            flags: i32,
            file: i32,
            offset: isize,
        ) -> *mut u8;
    }
    const READ_AND_WRITE: i32 = 3;
    const SHARED: i32 = 1;
    let file = File::options().read(true).write(true).open(path).unwrap();
    // SAFETY: The kernel picks the address, so no memory of this process is affected.
    let page = unsafe { mmap(0, 1, READ_AND_WRITE, SHARED, file.as_raw_fd(), 0) };
    assert_ne!(page as isize, -1);
    // SAFETY: The page stays mapped, and nothing shortens the file.
    move |byte| unsafe { page.write_volatile(byte) }
}

#[test]
fn a_write_to_a_page_that_was_dirty_already_arrives() {
    // On tmpfs, such a write never changes the ctime. The target is there so that its sync is not the source's.
    let memory = Path::new("/dev/shm");
    for parent in [&std::env::temp_dir(), memory] {
        let (mut rig, source) = (Rig::under(memory), tempfile::tempdir_in(parent).unwrap());
        rig.source = source.path().to_owned();
        fs::write(rig.source.join("file"), "content").unwrap();
        fs::create_dir_all(rig.source.join("replaced/inner")).unwrap();
        let write = map(&rig.source.join("file"));
        write(b'1');
        rig.start();
        rig.await_ready().unwrap();
        write(b'2');
        fs::remove_dir_all(rig.source.join("replaced")).unwrap();
        symlink("file", rig.source.join("replaced")).unwrap();
        assert_copies(&mut rig, "");
        assert_eq!(fs::read(rig.target.join("file")).unwrap(), b"2ontent");
    }
}

#[test]
fn without_a_live_pass_the_last_copies_everything_or_nothing() {
    for mut rig in [rig_with_a_file(), Rig::new()] {
        fs::write(rig.target.join("stale"), "").unwrap();
        rig.request_last_pass();
        rig.start();
        assert_copies(&mut rig, "");
    }
}

#[test]
fn a_user_other_than_root_replaces_and_removes_what_is_in_read_only_directories() {
    for is_removed in [false, true] {
        let mut rig = Rig::new();
        let dir = rig.source.join("outer");
        let set_mode = |mode| fs::set_permissions(&dir, Permissions::from_mode(mode)).unwrap();
        fs::create_dir(&dir).unwrap();
        fs::write(dir.join("file"), "content").unwrap();
        set_mode(0o555);
        rig.drop_root();
        rig.start();
        rig.await_ready().unwrap();
        if is_removed {
            set_mode(0o755);
            fs::remove_file(dir.join("file")).unwrap();
            set_mode(0o555);
        } else {
            tree::rewrite_in_secret(&dir.join("file")).unwrap();
        }
        assert_copies(&mut rig, "");
    }
}

#[test]
fn a_sticky_directory_keeps_its_acl_in_either_pass() {
    let mut rig = Rig::new();
    let add = |dir: PathBuf| {
        fs::create_dir(&dir).unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o1777)).unwrap();
        assert!(Command::new(on_path("setfacl")).args(["-m", "g:8:r"]).arg(dir).status().unwrap().success());
    };
    add(rig.source.join("early"));
    rig.start();
    rig.await_ready().unwrap();
    add(rig.source.join("late"));
    assert_copies(&mut rig, "");
}

#[test]
fn lost_and_found_is_copied_only_if_it_holds_something() {
    for holds_something in [false, true] {
        let mut rig = rig_with_a_file();
        fs::create_dir(rig.source.join("lost+found")).unwrap();
        if holds_something {
            fs::write(rig.source.join("lost+found/#12"), "found").unwrap();
        }
        rig.request_last_pass();
        rig.start();
        assert_eq!(rig.last_pass(), "copied");
        assert_eq!(rig.target.join("lost+found").exists(), holds_something);
    }
}

#[test]
fn what_cannot_be_read_fails_the_live_pass() {
    for (is_remote, is_directory) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut rig = rig_with_a_file();
        let private = rig.source.join("private");
        if is_directory { fs::create_dir(&private) } else { fs::write(&private, "x") }.unwrap();
        fs::set_permissions(&private, Permissions::from_mode(0o000)).unwrap();
        rig.drop_root();
        if is_remote {
            rig.start_sender();
        }
        rig.start();
        let report = rig.await_ready().unwrap_err();
        assert!(report.starts_with("unreadable\n") && report.contains("private"), "{report}");
    }
}

#[test]
fn files_that_the_workload_removes_or_replaces_do_not_fail_a_listing() {
    let (rig, is_done) = (Rig::new(), AtomicBool::new(false));
    let directory = rig.source.join("new\nline");
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                fs::create_dir(&directory).unwrap();
                fs::write(directory.join("file"), "").unwrap();
                fs::remove_dir_all(&directory).unwrap();
                std::os::unix::fs::symlink(&directory, &directory).unwrap();
                fs::remove_file(&directory).unwrap();
            }
        });
        let result = (0..50).try_for_each(|_| rig.list());
        is_done.store(true, Ordering::Relaxed);
        result
    });
    assert_eq!(result, Ok(()));
}

#[test]
fn a_mover_with_a_guessed_user_reports_the_owner_of_files_that_are_not_its_own() {
    for (is_remote, owner) in [(false, Some(7)), (true, Some(7)), (false, None)] {
        let mut rig = rig_with_a_file();
        // Only root can make another user's file.
        if rig.is_root() {
            rig.drop_root();
            rig.is_user_guessed = true;
            lchown(rig.source.join("file"), owner, owner.and(Some(8))).unwrap();
            if is_remote {
                rig.start_sender();
            }
            rig.start();
            assert_eq!(rig.await_ready().err().as_deref(), owner.and(Some("user 7 8")));
        }
    }
}

#[test]
fn an_owner_that_cannot_be_kept_fails_the_live_pass() {
    let mut rig = rig_with_a_file();
    // Only root can make another user's file.
    if rig.is_root() {
        rig.drop_root();
        lchown(rig.source.join("file"), Some(7), None).unwrap();
        rig.start();
        assert_eq!(rig.await_ready().unwrap_err(), "owners\n/file");
    }
}

#[test]
fn a_copy_that_was_damaged_fails_either_pass() {
    for is_live in [true, false] {
        let mut rig = rig_with_a_file();
        rig.replace_rsync(Some(
            r#"$RSYNC "$@" || exit
            case $* in *--delete*) echo damage >"$TARGET/file"; $RSYNC -t --size-only "$SOURCE/file" "$TARGET/" ;; esac"#,
        ));
        if !is_live {
            rig.request_last_pass();
        }
        rig.start();
        let report = if is_live { rig.await_ready().unwrap_err() } else { rig.last_pass() };
        assert_eq!(report, "different\n/file");
    }
}

#[test]
fn a_write_during_the_last_pass_fails_it() {
    let mut rig = rig_with_a_file();
    rig.replace_rsync(Some(
        r#"$RSYNC "$@" || exit; case $* in *--dry-run*) echo late >"$SOURCE/late" ;; esac"#,
    ));
    rig.request_last_pass();
    rig.start();
    assert_eq!(rig.last_pass(), "written\n/late");
}

#[test]
fn an_image_without_a_fit_rsync_is_found_at_once() {
    for (script, report) in [
        (None, "missing rsync"),
        (Some("$RSYNC --version | sed '1s/version [^ ]*/version 3.1.3/'"), "old 3.1.3"),
        (Some("$RSYNC --version | sed 's/ACLs/no ACLs/'"), "missing rsync with ACLs and xattrs"),
    ] {
        let mut rig = rig_with_a_file();
        rig.replace_rsync(script);
        rig.start();
        assert_eq!(rig.await_ready().unwrap_err(), report);
    }
}

#[test]
fn the_sender_needs_the_password_and_takes_no_writes() {
    let mut rig = rig_with_a_file();
    let url = format!("rsync://mover@{}/source/", rig.start_sender());
    let rsync = |password, from: &str, to: &str| {
        let output =
            Command::new(on_path("rsync")).args(["-r", from, to]).env("RSYNC_PASSWORD", password).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    let target = rig.target.to_str().unwrap();
    assert!(rsync("wrong", &url, target).contains("auth failed"));
    assert!(rsync("right", target, &url).contains("read only"));
    assert_eq!(rsync("right", &url, target), "");
    assert_eq!(judge::walk(&rig.source).len(), 2);
}
