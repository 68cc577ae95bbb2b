//! Makes random changes to a tree, of every kind that a copy could miss.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;

use super::judge::walk;
use super::rig::on_path;

/// There are few, so that a name is often used again for something else.
const NAMES: [&[u8]; 16] = [
    b"a",
    b"b",
    b"c",
    b"d",
    b" two words ",
    b"-n",
    b"#x",
    b"*[a]?",
    b"new\nline",
    b"end\n",
    b"back\\n",
    b"\\#012",
    b"\xff\xfe",
    b"%s\t\x01",
    b"a => b",
    "\u{e9}".as_bytes(),
];

/// Writes other bytes of the same length, and puts the mtime back.
pub(super) fn rewrite_in_secret(path: &Path) -> io::Result<()> {
    let (before, old) = (path.metadata()?.modified()?, fs::read(path)?);
    let file = File::options().write(true).open(path)?;
    file.write_all_at(&Vec::from_iter(old.iter().take(100).map(|byte| byte.wrapping_add(1))), 0)?;
    file.set_modified(before)
}

/// The changes that not every test can have.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    pub owners: bool,
    pub pipes: bool,
}

pub(super) fn change(root: &Path, rng: &mut Rng, count: usize, allowed: Allowed) {
    for _ in 0..count {
        // A change that does not suit the files that it picked is left out.
        let _ = change_once(root, rng, allowed);
    }
}

fn change_once(root: &Path, rng: &mut Rng, allowed: Allowed) -> io::Result<()> {
    let all = walk(root);
    let mut pick = |suits: fn(&fs::Metadata) -> bool| {
        let suited: Vec<&PathBuf> =
            all.iter().filter(|path| suits(&path.symlink_metadata().unwrap())).collect();
        rng.choice(suited).ok_or(io::ErrorKind::NotFound)
    };
    let (dir, file, any) = (pick(fs::Metadata::is_dir)?, pick(fs::Metadata::is_file), pick(|_| true)?);
    let plain = pick(|meta| meta.is_dir() || meta.is_file())?;
    let new = dir.join(OsStr::from_bytes(NAMES[rng.usize(..NAMES.len())]));
    let run =
        |program, args: &[&str], path: &Path| Command::new(on_path(program)).args(args).arg(path).output();
    match rng.u8(..22) {
        0..3 => fs::create_dir(new),
        3..7 => File::create_new(new)?
            .write_all_at(&Vec::from_iter((0..rng.usize(..9000)).map(|_| rng.u8(..))), 0),
        7 => File::create_new(new)?.write_all_at(b"after a hole", 1 << 20),
        8 => symlink(["a", "../b", "/nowhere//at/all/", "."][rng.usize(..4)], new),
        9 => fs::hard_link(file?, new),
        10 if allowed.pipes => run("mkfifo", &[], &new).map(drop),
        11 | 12 => rewrite_in_secret(file?),
        13 if any != root => fs::rename(any, new),
        14 if any != root => fs::remove_file(any).or_else(|_| fs::remove_dir_all(any)),
        15 => {
            let modes =
                if plain.is_dir() { [0o555, 0o700, 0o2775, 0o1777] } else { [0o400, 0o600, 0o4755, 0o666] };
            let mode = if plain == root { 0o750 } else { modes[rng.usize(..4)] };
            fs::set_permissions(plain, Permissions::from_mode(mode))
        }
        16 if allowed.owners => lchown(any, Some(rng.u32(..3)), Some(rng.u32(..3))),
        17 => run("setfattr", &["-n", "user.note", "-v", &"x".repeat(rng.usize(1..60))], plain).map(drop),
        18 => run("setfacl", &["-m", ["u:7:rw", "g:8:r", "d:u:9:rx"][rng.usize(..3)]], plain).map(drop),
        19 => run("setfacl", &["-b"], plain).and(run("setfattr", &["-x", "user.note"], plain)).map(drop),
        20 if file.is_ok_and(|file| file.metadata().is_ok_and(|meta| meta.len() < 1 << 20)) => {
            // This parts a hard link, and leaves the content and the time as they were.
            let (file, twin) = (file?, root.join("twin"));
            fs::copy(file, &twin)?;
            File::open(&twin)?.set_modified(file.metadata()?.modified()?)?;
            fs::rename(twin, file)
        }
        21 if any != root => {
            fs::remove_file(any).or_else(|_| fs::remove_dir_all(any))?;
            if rng.bool() {
                fs::create_dir(any).and(fs::write(any.join("a"), "inside"))
            } else {
                symlink(".", any)
            }
        }
        _ => Ok(()),
    }
}
