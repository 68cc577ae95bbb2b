//! Asks the user for confirmation before the first write.

use std::io::IsTerminal;

use tokio_util::sync::CancellationToken;

use super::args::{DryRun, Stdin, WriteArgs};
use crate::render::page::Stream;

/// Returns whether a user at a terminal would be asked to confirm a plan that has work.
pub(crate) fn will_ask(write_args: &WriteArgs, stdin: Stdin) -> bool {
    // With manifests on stdin, the prompt reads the controlling terminal instead.
    let has_keyboard = std::io::stdin().is_terminal()
        || (stdin == Stdin::HeldManifests && (cfg!(windows) || std::fs::File::open("/dev/tty").is_ok()));
    let must_ask = write_args.dry_run == DryRun::None && !write_args.yes && write_args.approve.is_none();
    must_ask && has_keyboard && Stream::Stderr.is_terminal()
}

pub(crate) async fn proceed(interrupt: &CancellationToken, asks_for_restart: bool) -> bool {
    Stream::Stderr.print("\n");
    let prompt = if asks_for_restart {
        "This plan stops running pods, as it says above. Allow that, and proceed?"
    } else {
        "Proceed?"
    };
    let question =
        move || dialoguer::Confirm::new().with_prompt(prompt).default(false).wait_for_newline(true);
    let answer =
        interrupt.run_until_cancelled(tokio::task::spawn_blocking(move || question().interact())).await;
    if !matches!(answer, Some(Ok(Ok(_)))) {
        // The prompt hides the cursor, and an interrupted prompt does not show the cursor again.
        let _ = console::Term::stderr().show_cursor();
        Stream::Stderr.print("\n");
    }
    matches!(answer, Some(Ok(Ok(true))))
}
