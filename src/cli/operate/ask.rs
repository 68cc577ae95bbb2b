//! The question before the first write.

use std::io::IsTerminal;

use super::Session;
use crate::cli::args::DryRun;
use crate::render::page::Stream;

impl Session {
    /// Whether a plan with work would be put to someone at a terminal.
    pub fn will_ask(&self, stdin_is_spent: bool) -> bool {
        // With manifests on stdin, the prompt reads the controlling terminal instead.
        let has_keyboard = std::io::stdin().is_terminal()
            || (stdin_is_spent && (cfg!(windows) || std::fs::File::open("/dev/tty").is_ok()));
        let must_ask = self.writing.dry_run == DryRun::None && !self.writing.yes;
        must_ask && has_keyboard && Stream::Stderr.is_terminal()
    }

    pub(super) async fn ask(&self) -> bool {
        Stream::Stderr.print("\n");
        let question =
            || dialoguer::Confirm::new().with_prompt("Proceed?").default(false).wait_for_newline(true);
        let answer = self
            .interrupt
            .run_until_cancelled(tokio::task::spawn_blocking(move || question().interact()))
            .await;
        if !matches!(answer, Some(Ok(Ok(_)))) {
            // The prompt hides the cursor, and an interrupted one does not bring it back.
            let _ = console::Term::stderr().show_cursor();
            Stream::Stderr.print("\n");
        }
        matches!(answer, Some(Ok(Ok(true))))
    }
}
