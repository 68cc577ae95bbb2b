//! Stopping watch mode at the worst moment: the set is deleted, and its replacement is on the way.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use lab::{Admission, Namespace, Webhook};

use super::pods::Pods;
use crate::support::*;

pub struct HeldSwap {
    ns: Namespace,
    arrival: Receiver<()>,
    release: Sender<()>,
    _hook: Webhook,
}

impl HeldSwap {
    /// Holds the first create of a StatefulSet by watch mode's service account.
    pub fn new(ns: &Namespace, watch: &Pods) -> Self {
        let ((arrived, arrival), (release, released)) = (channel(), channel());
        let (user, first, released) = (watch.user(), FirstTime::default(), Mutex::new(released));
        let hook = ns.validating_webhook("statefulset", move |review| {
            if review.operation != "CREATE" || review.dry_run || review.user != user || !first.is_now() {
                return Admission::Allow;
            }
            arrived.send(()).unwrap();
            let _ = released.lock().unwrap().recv();
            Admission::Deny("it was held for too long".into())
        });
        Self { ns: ns.clone(), arrival, release, _hook: hook }
    }

    #[track_caller]
    pub fn await_gap(&self) {
        self.arrival.recv_timeout(Duration::from_secs(150)).expect("watch mode never re-created the set");
        assert_eq!(self.ns.try_get("statefulset", "db"), None);
    }

    pub fn refuse(&self) {
        self.release.send(()).unwrap();
    }
}
