//! The operations under test, and the cluster that each starts from.

use lab::{Lab, Namespace};

use super::checker::Before;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Resize,
    OfflineResize,
    Lower,
    Rebind,
    Rollback,
    Prune,
}

impl Operation {
    pub const ALL: [Self; 6] =
        [Self::Resize, Self::OfflineResize, Self::Lower, Self::Rebind, Self::Rollback, Self::Prune];

    pub fn line(self) -> &'static str {
        match self {
            Self::Resize => "resize db 2Gi -y",
            Self::OfflineResize => "resize db 2Gi --allow-restart -y",
            Self::Lower => "recover db --to 2Gi -y",
            Self::Rebind => "recover db --to current --allow-restart -y",
            Self::Rollback => "rollback db -y",
            Self::Prune => "prune -y",
        }
    }

    /// Every set has both retention policies at `Delete`, under which a mistake loses a disk.
    pub fn prepare(self) -> (Namespace, Before) {
        let ns = Lab::shared().namespace(&format!("sweep-{self:?}"));
        let class = if self == Self::OfflineResize { "offline" } else { "standard" };
        if matches!(self, Self::Rollback | Self::Prune) {
            fragile_db(1, class).template("wal", "1Gi", "scarce").prefer_node("node-a").create(&ns);
            await_stuck(&ns, "data-db-0", "wal-db-0");
        } else {
            fragile_db(1, class).writing_data().start(&ns);
        }
        let pinning = ns.disk("data-db-0");
        match self {
            Self::Lower | Self::Rebind => fail_expansion(&ns, "data-db-0", "1000Gi"),
            Self::Prune => {
                volume(&ns, Self::Rollback.line()).exits(0);
                ns.await_ready("db");
            }
            _ => {}
        }
        let before = Before::take(&ns, self, pinning);
        (ns, before)
    }
}
