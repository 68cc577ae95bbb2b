//! The mover as a process, without a cluster. The tests that mount filesystems run in the real nodes' sandbox.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use lab::eventually;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{BINARY, Output};

const COPY: &str = "copy --target=target --mark=mark --request=request --signs=. --report=report";

/// A folder with the directories `source` and `target`.
struct Folder(TempDir);

struct Mover(Child);

impl Drop for Mover {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let unmount = r#"findmnt -rn -o TARGET | grep "^$PWD/" | tac | xargs -r umount"#;
        let _ = Command::new("sh").args(["-c", unmount]).current_dir(&self.0).output();
    }
}

impl Folder {
    fn new(script: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.sh(&format!("mkdir source target; {script}"));
        folder
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        Output::from(output).exits(0).stdout
    }

    fn start(&self, words: &str) -> Mover {
        let mut command = Command::new(BINARY);
        command.args(["mover", "v1"]).args(words.split(' ')).current_dir(&self.0);
        Mover(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn await_file(&self, name: &str) {
        eventually(&format!("{name} exists"), || self.0.path().join(name).exists());
    }

    /// Asks for the last pass, and returns the outcome.
    fn finish(&self, mut mover: Mover) -> Value {
        self.sh("echo true >request");
        mover.0.wait().unwrap();
        serde_json::from_slice::<Value>(&fs::read(self.0.path().join("report")).unwrap()).unwrap()["outcome"]
            .take()
    }

    fn copy(&self) -> Value {
        self.finish(self.start(&format!("{COPY} --source=source")))
    }

    #[track_caller]
    fn assert_exact(&self, outcome: Value) {
        assert_eq!(outcome, "Copied");
        assert_eq!(self.sh("rsync -naHAXci --delete --modify-window=-1 source/ target/"), "");
    }
}

#[test]
fn a_copy_goes_on_when_either_end_is_killed() {
    let folder =
        Folder::new("seq 100 >secret; for n in 1 2 3 4; do head -c 10M /dev/urandom >source/$n; done");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let send =
        format!("send --source=source --address=127.0.0.1 --port={port} --secret-file=secret --report=sent");
    let receive = format!("{COPY} --sender=127.0.0.1:{port} --secret-file=secret");
    let (sender, receiver) = (folder.start(&send), folder.start(&receive));
    folder.await_file("target/1");
    drop(receiver);

    folder.sh("rm accepted");
    let receiver = folder.start(&receive);
    folder.await_file("accepted");
    drop(sender);
    folder.sh("echo more >>source/1");
    let _sender = folder.start(&send);

    assert_eq!(folder.finish(receiver), "Copied");
    // The lab's rsync needs no set-up. It knows no ACLs, and these files have none.
    let rsync = lab::Package::FileTools.directory().join("rsync");
    let compare = format!("'{}' -naHXci --delete --modify-window=-1 source/ target/", rsync.display());
    assert_eq!(folder.sh(&compare), "");
}

#[test]
fn a_mover_ends_on_sigterm_and_leaves_its_verdict() {
    let folder = Folder::new("echo data >source/file");
    let mut mover = folder.start(&format!("{COPY} --source=source"));
    folder.await_file("ready");

    folder.sh(&format!("kill -TERM {}", mover.0.id()));

    assert_eq!(mover.0.wait().unwrap().code(), Some(143));
    assert_eq!(folder.sh("cat report"), r#"{"isTargetAccepted":true,"outcome":null}"#);
    let other_version = Command::new(BINARY).args(["mover", "v0", "copy"]).output().unwrap();
    Output::from(other_version).exits(2).says("only protocol v1");
}

#[test]
#[ignore = "needs root: run it with `cargo real-nodes`"]
fn a_pool_that_fills_at_writeback_fails_the_copy() {
    for (mkfs, pool) in [("mkfs.ext4", "20M"), ("mkfs.xfs", "90M")] {
        let folder = Folder::new(&format!(
            "mkdir pool; mount -t tmpfs -o size={pool} tmpfs pool; truncate -s 400M pool/disk; {mkfs} -q pool/disk
             mount -o loop pool/disk target; head -c 40M /dev/urandom >source/file"
        ));
        let outcome = folder.copy();
        let failures = ["Full", "Unwritable", "Corrupt"].map(|name| &outcome["Failed"][name]);
        assert!(failures.iter().any(|failure| failure.is_object()), "{mkfs}: {outcome}");
    }
}

#[test]
#[ignore = "needs root: run it with `cargo real-nodes`"]
fn a_small_target_fails_only_if_the_files_do_not_fit() {
    let small = "mount -t tmpfs -o size=8M tmpfs target; mkdir -p source/a/b; head -c 5M /dev/urandom >source/a/b/file";
    assert!(
        Folder::new(&format!("{small}; cp source/a/b/file source")).copy()["Failed"]["TooSmall"].is_object()
    );

    for (change, fits) in [("cp source/a/b/file source", false), ("mv source/a/b/file source", true)] {
        let folder = Folder::new(small);
        let mover = folder.start(&format!("{COPY} --source=source"));
        folder.await_file("ready");
        folder.sh(change);
        let outcome = folder.finish(mover);
        if fits {
            folder.assert_exact(outcome);
        } else {
            assert!(outcome["Failed"]["Full"].is_object(), "{outcome}");
        }
    }
}

#[test]
#[ignore = "needs root: run it with `cargo real-nodes`"]
fn a_mount_is_not_crossed_and_what_a_target_cannot_hold_is_named() {
    let folder =
        Folder::new("mkdir source/inner other; echo other >other/file; mount --bind other source/inner");
    assert_eq!(folder.copy()["Failed"]["Mount"]["path"], "/inner");

    let folder = Folder::new(
        "touch target/.mark; mkdir target/inner other; echo other >other/file; mount --bind other target/inner",
    );
    assert_eq!(folder.copy()["Failed"]["Mount"]["path"], "/inner");
    assert_eq!(folder.sh("cat other/file"), "other\n");

    let folder =
        Folder::new("mount -t ramfs ramfs target; touch source/file; setfattr -n user.a -v b source/file");
    let not_kept = &folder.copy()["Failed"]["NotKept"];
    assert_eq!([&not_kept[0]["Xattr"], &not_kept[1]["path"]], ["user.a", "/file"]);
}

#[test]
#[ignore = "needs root: run it with `cargo real-nodes`"]
fn what_only_root_can_make_is_kept_also_by_a_second_mover() {
    let folder = Folder::new(
        "for side in source target; do truncate -s 300M $side.disk; mkfs.xfs -q $side.disk; mount -o loop $side.disk $side; done
         cd source; mkdir locked; echo a >locked/file; echo b >log; ln log link; mknod null c 1 3; ln -s log symlink
         cp /bin/true program; chown -h 5:6 program symlink; chmod 6755 program; setfacl -m u:7:r program
         setfattr -n security.capability -v 0sAQAAAgAgAAAAAAAAAAAAAAAAAAA= program
         setfattr -h -n trusted.a -v b symlink locked; chattr +a log; chattr +i locked/file locked .",
    );
    let first = folder.start(&format!("{COPY} --source=source"));
    folder.await_file("ready");
    drop(first);
    folder.sh(
        "echo c >>source/log; chattr -R -i source/locked; rm source/locked/file; chattr +i source/locked",
    );

    folder.assert_exact(folder.copy());

    let flags = "lsattr -d . locked log; getfattr -h -d -m '^(security|trusted.a)' program symlink";
    assert_eq!(folder.sh(&format!("cd target; {flags}")), folder.sh(&format!("cd source; {flags}")));
}
