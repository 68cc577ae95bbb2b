//! What the installer has chosen.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use crate::model::marks;
use crate::model::target::shortened;

/// The limit on the name of a namespace or a Service.
const LONGEST_LABEL: usize = 63;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The namespace that is watched; `None` for all.
    pub namespace: Option<String>,
    /// `--home`, if it was given.
    pub chosen_home: Option<String>,
    /// The most that an annotation can consent to.
    pub allowed: Allowances,
    pub has_admission: bool,
    pub is_report_only: bool,
    /// How long a pod is stuck, or an expansion unanswered, before that counts.
    pub grace: Duration,
    /// How long a deployed set is quiet before it is re-created.
    pub settle: Duration,
    pub lease_duration: Duration,
    pub address: IpAddr,
    /// For health and metrics.
    pub port: u16,
    pub admission_port: u16,
}

/// The consent that a flag or a command gives on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Allowance {
    Recover,
    Rollback,
    Restart,
    Large,
}

pub type Allowances = BTreeSet<Allowance>;

impl Allowance {
    pub const ALL: [Self; 4] = [Self::Recover, Self::Rollback, Self::Restart, Self::Large];

    pub fn word(self) -> &'static str {
        match self {
            Self::Recover => "recover",
            Self::Rollback => "rollback",
            Self::Restart => "restart",
            Self::Large => "large",
        }
    }
}

impl Settings {
    /// The name of each installed object, and of the leader's Lease. Each scope has its own.
    pub fn name(&self) -> String {
        match &self.namespace {
            Some(namespace) => shortened(format!("{}-{namespace}", marks::MANAGER), LONGEST_LABEL),
            None => marks::MANAGER.to_owned(),
        }
    }

    /// Its own namespace, for its journals, its Lease and its certificate.
    pub fn home(&self) -> String {
        self.chosen_home.clone().unwrap_or_else(|| self.name())
    }
}
