//! The plugin in a pseudo-terminal.

use lab::Namespace;
use rexpect::session::PtySession;

use super::BINARY;

/// Only a failing test waits this long.
const PATIENCE_MS: u64 = 150_000;

pub struct Terminal(PtySession);

impl Terminal {
    /// The shell reports the exit code on the screen, and outlives a Ctrl-C to do so.
    pub fn open(ns: &Namespace, line: &str) -> Self {
        let mut shell = ns.command("sh");
        shell
            .env("TERM", "xterm")
            .arg("-c")
            .arg(format!("trap : INT; \"$0\" {line}; echo \"exit=$?\""))
            .arg(BINARY);
        Self(rexpect::session::spawn_command(shell, Some(PATIENCE_MS)).unwrap())
    }

    /// Returns what was printed before `text`.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        self.0.exp_string(text).unwrap()
    }

    pub fn type_line(&mut self, text: &str) {
        self.0.send_line(text).unwrap();
    }

    pub fn ctrl_c(&mut self) {
        self.0.send_control('c').unwrap();
    }

    /// Returns the rest of what was printed.
    #[track_caller]
    pub fn exits(mut self, code: i32) -> String {
        let rest = self.0.exp_eof().unwrap();
        assert!(rest.contains(&format!("exit={code}")), "{rest}");
        rest
    }
}
