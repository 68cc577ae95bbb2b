//! Random trees that change during and between passes. `MOVER_SEEDS=500` tries more of them.

use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::sync::Mutex;
use std::time::SystemTime;

use fastrand::Rng;
use rustix::fs::{CWD, FallocateFlags, Mode, XattrFlags};

use super::*;

struct Workload {
    top: PathBuf,
    random: Rng,
}

impl Workload {
    /// There are few names, so that changes meet each other's files.
    fn path(&mut self) -> PathBuf {
        let mut path = self.top.clone();
        loop {
            path.push(["a", "b", "c", "d"][self.random.usize(..4)]);
            if !path.symlink_metadata().is_ok_and(|file| file.is_dir()) || self.random.u8(..4) == 0 {
                return path;
            }
        }
    }

    /// Many changes do not fit the file that they meet, and fail.
    fn change(&mut self, count: usize) {
        for _ in 0..count {
            let _ = self.try_change();
        }
    }

    fn try_change(&mut self) -> io::Result<()> {
        let (path, other, random) = (self.path(), self.path(), &mut self.random);
        let is_special = path.symlink_metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        let open = || fs::OpenOptions::new().write(true).create(true).truncate(false).open(&path);
        // Offsets lie around the starts of blocks and spans.
        let offset = [0, 64 << 10, 4 << 20][random.usize(..3)] + random.u64(..9000);
        let offset = offset.saturating_sub(4500);
        match random.u8(..17) {
            0..=2 => fs::create_dir(&path),
            3 | 4 => fs::rename(&path, other),
            5 | 6 => fs::hard_link(&path, other),
            7 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
            8 if random.bool() => symlink(format!("nowhere-{offset}"), &path),
            8 => Ok(rustix::fs::mkfifoat(CWD, &path, Mode::RWXU)?),
            _ if is_special => fs::remove_file(&path),
            9 => fs::set_permissions(&path, fs::Permissions::from_mode(0o500 | random.u32(..0o10000))),
            10 if random.bool() => Ok(rustix::fs::removexattr(&path, "user.test")?),
            10 => Ok(rustix::fs::setxattr(&path, "user.test", &[random.u8(..)], XattrFlags::empty())?),
            11 => open()?.set_len(offset),
            12 => {
                let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                Ok(rustix::fs::fallocate(open()?, flags, offset, random.u64(1..100_000))?)
            }
            _ => {
                // Few contents, so that a block often gets back what it had. The mtime hides each write.
                let file = open()?;
                file.write_all_at(&vec![random.u8(..3); [1, 5000, 140_000][random.usize(..3)]], offset)?;
                file.set_modified(SystemTime::UNIX_EPOCH)
            }
        }
    }
}

fn copy_a_changing_tree(seed: u64) {
    let (rig, mut random) = (Rig::new(""), Rng::with_seed(seed));
    let workload = Mutex::new(Workload { top: rig.path("source"), random: random.fork() });
    let change = |count| workload.lock().unwrap().change(count);
    let (is_running, interrupt) = (AtomicBool::new(true), AtomicBool::new(false));
    let source = Spy::on(&rig.path("source"), || {
        let mut workload = workload.lock().unwrap();
        if is_running.load(Ordering::Relaxed) && workload.random.u8(..4) == 0 {
            workload.change(1);
            interrupt.fetch_or(workload.random.u8(..30) == 0, Ordering::Relaxed);
        }
    });
    change(120);
    let target = rig.target();
    let mut copy = rig.start(&source, &target).unwrap();
    for _ in 0..3 {
        interrupt.store(false, Ordering::Relaxed);
        assert_eq!(copy.live_pass(&interrupt).err(), None, "seed {seed}");
        change(random.usize(..25));
        if random.u8(..5) == 0 {
            copy = rig.start(&source, &target).unwrap();
        }
    }
    is_running.store(false, Ordering::Relaxed);
    assert_eq!(copy.last_pass(), Ok(()), "seed {seed}");
    assert_eq!(rig.differences(), "", "seed {seed}");
}

#[test]
fn the_copy_of_a_tree_that_keeps_changing_is_exact() {
    let seeds = std::env::var("MOVER_SEEDS").map_or(12, |count| count.parse().unwrap());
    (0..seeds).for_each(copy_a_changing_tree);
}
