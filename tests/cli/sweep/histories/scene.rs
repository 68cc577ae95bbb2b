//! The cluster that a history starts from, and the command that it is about.

use lab::{Lab, Namespace, Retention, StatefulSet};
use serde_json::json;

use crate::apply::{applying, with_template};
use crate::support::*;
use crate::sweep::operation::{Operation, leave_files};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    Resize,
    OfflineResize,
    Lower,
    Rebind,
    /// The replica is scaled down, so no pod can be held while its claim is absent.
    IdleRebind,
    /// The same, and a claim made from the template is too large for the replica's volume.
    OutgrownRebind,
    Rollback,
    RollbackAndDelete,
    Migrate,
    /// A label and a second template.
    Apply,
    Reconnect,
    ResizeWithSnapshot,
    Snapshot,
    Restore,
    Rename,
}

#[derive(Clone, Copy, Debug)]
pub struct Scene {
    pub start: Start,
    pub replicas: u32,
    pub when_scaled: Retention,
}

impl Start {
    pub const ALL: [Self; 15] = [
        Self::Resize,
        Self::OfflineResize,
        Self::Lower,
        Self::Rebind,
        Self::IdleRebind,
        Self::OutgrownRebind,
        Self::Rollback,
        Self::RollbackAndDelete,
        Self::Migrate,
        Self::Apply,
        Self::Reconnect,
        Self::ResizeWithSnapshot,
        Self::Snapshot,
        Self::Restore,
        Self::Rename,
    ];

    pub fn line(self, ns: &Namespace) -> String {
        let operation = match self {
            Self::Resize => Operation::Resize,
            Self::OfflineResize => Operation::OfflineResize,
            Self::Lower => Operation::Lower,
            Self::Rebind => Operation::Rebind,
            Self::Rollback => Operation::Rollback,
            Self::Migrate => Operation::Migrate,
            Self::Apply => Operation::Apply,
            Self::Reconnect => Operation::Reconnect,
            Self::Snapshot => Operation::Snapshot,
            Self::Restore => Operation::Restore,
            Self::Rename => Operation::Rename,
            Self::ResizeWithSnapshot => return "resize db 2Gi --snapshot -y".into(),
            Self::IdleRebind | Self::OutgrownRebind => return "recover db --to current -y".into(),
            Self::RollbackAndDelete => return "rollback db --delete-unused -y".into(),
        };
        operation.line_in(ns)
    }

    /// Roughly how many writes an undisturbed run makes.
    pub fn writes(self) -> usize {
        match self {
            Self::Lower => 12,
            Self::Resize | Self::IdleRebind | Self::OutgrownRebind => 18,
            Self::Rebind | Self::Rollback | Self::RollbackAndDelete => 21,
            Self::Snapshot => 7,
            Self::OfflineResize | Self::Apply | Self::Reconnect | Self::ResizeWithSnapshot | Self::Rename => {
                26
            }
            Self::Restore => 32,
            Self::Migrate => 40,
        }
    }

    pub fn is_idle(self) -> bool {
        matches!(self, Self::IdleRebind | Self::OutgrownRebind)
    }

    fn class(self) -> &'static str {
        match self {
            Self::OfflineResize => "offline",
            Self::ResizeWithSnapshot | Self::Snapshot | Self::Restore => "cloud",
            _ => "standard",
        }
    }

    pub fn is_rollback(self) -> bool {
        matches!(self, Self::Rollback | Self::RollbackAndDelete)
    }
}

impl Scene {
    fn set(self) -> StatefulSet {
        db(self.replicas, self.start.class()).retention(Retention::Delete, self.when_scaled)
    }

    /// A namespace in which the set has started, or for a rollback is stuck.
    pub fn create(self) -> Namespace {
        let ns = Lab::shared().namespace("history");
        Lab::shared().install_snapshots();
        let (class, set) = (self.start.class(), self.set());
        if self.start.is_rollback() {
            set.template("wal", "1Gi", "scarce").prefer_node("node-a").create(&ns);
            await_stuck(&ns, "data-db-0", "wal-db-0");
        } else if self.start == Start::OutgrownRebind {
            ns.create(claim("data-db-0", class));
            let size = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
            set.tweak(|set| *set.pointer_mut(size).unwrap() = "2Gi".into()).start(&ns);
        } else {
            set.start(&ns);
        }
        ns
    }

    /// Gives the command something to cure. The judge must have seen the replicas run by then.
    pub fn damage(self, ns: &Namespace) {
        if self.start.is_idle() {
            scale(ns, "db", 0);
        }
        if self.start.is_idle() || matches!(self.start, Start::Lower | Start::Rebind) {
            fail_expansion(ns, "data-db-0", "1000Gi");
        }
        match self.start {
            Start::Apply => {
                let manifest = self.set().template("wal", "1Gi", "standard").manifest();
                applying(ns, &with_template(manifest, json!({"metadata": {"labels": {"chart": "2"}}})));
            }
            Start::Reconnect => {
                let lost = json!({"volume": name(&lose_volume(ns))});
                ns.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "lost"}, "data": lost}));
            }
            Start::Restore => drop(volume(ns, Operation::Snapshot.line()).exits(0)),
            Start::Rename => drop(leave_files(ns, "standard")),
            _ => {}
        }
    }
}
