//! Waiting for a condition.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Long enough for the kubelet's slowest sync on a busy machine. Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(150);

/// Tries until `attempt` gives a value, or else gives up with its last complaint.
pub(super) fn poll<T, E>(mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let start = Instant::now();
    loop {
        match attempt() {
            // Quick at first, when most waits end, and cheap later.
            Err(_) if start.elapsed() < DEADLINE => {
                thread::sleep(
                    (start.elapsed() / 8).clamp(Duration::from_millis(25), Duration::from_millis(250)),
                );
            }
            outcome => return outcome,
        }
    }
}

/// Waits until `holds`, and panics with `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(()).ok_or(())).is_ok(), "gave up waiting until {what}");
}
