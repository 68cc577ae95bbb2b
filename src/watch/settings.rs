//! The settings that watch mode's flags choose.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use crate::k8s::marks;
use crate::text::name::{LONGEST_LABEL, shortened};
use crate::usage::prometheus::Prometheus;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The watched namespace. `None` means all namespaces.
    pub namespace: Option<String>,
    /// The value of `--home`, if the flag was given.
    pub chosen_home: Option<String>,
    /// The most that an annotation can consent to.
    pub allowed: Allowances,
    pub has_admission: bool,
    pub is_report_only: bool,
    /// How long a problem other than a failed expansion must last before watch mode acts or reports.
    pub grace: Duration,
    /// How long a StatefulSet must stay unchanged after a deploy before it is re-created.
    pub settle: Duration,
    /// Where used space is read. `None` means from the kubelets.
    pub prometheus: Option<Prometheus>,
    pub usage_interval: Duration,
    pub lease_duration: Duration,
    pub address: IpAddr,
    /// The port for the probes and metrics.
    pub port: u16,
    pub admission_port: u16,
}

/// The consent that a flag or a command gives on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Allowance {
    Recover,
    Rollback,
    Restart,
    Large,
    Autogrow,
}

pub(crate) type Allowances = BTreeSet<Allowance>;

impl Allowance {
    pub(crate) const ALL: [Self; 5] =
        [Self::Recover, Self::Rollback, Self::Restart, Self::Large, Self::Autogrow];

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Recover => "recover",
            Self::Rollback => "rollback",
            Self::Restart => "restart",
            Self::Large => "large",
            Self::Autogrow => "autogrow",
        }
    }
}

impl Settings {
    /// Returns the name of every installed object and of the leader's Lease.
    /// Each watched scope has its own name.
    pub(crate) fn name(&self) -> String {
        match &self.namespace {
            Some(namespace) => shortened(format!("{}-{namespace}", marks::NAME), LONGEST_LABEL),
            None => marks::NAME.to_owned(),
        }
    }

    /// Returns watch mode's own namespace, which holds its journals, its Lease and its certificate.
    pub(crate) fn home(&self) -> String {
        self.chosen_home.clone().unwrap_or_else(|| self.name())
    }

    /// Returns a warning if tenants may be able to write to the home namespace.
    /// A dry run gets no warning, because it trusts no journal.
    pub(crate) fn home_warning(&self) -> Option<String> {
        let (home, default) = (self.home(), self.name());
        let why = match &self.namespace {
            // The installed Deployment passes `--home` even for the default, so compare the names.
            _ if self.is_report_only || home == default => return None,
            Some(watched) if *watched != home => return None,
            Some(_) => "the namespace that is watched",
            None => "a namespace that is watched, as all are with -A",
        };
        Some(format!(
            "--home {home} is {why}. Whoever can write ConfigMaps there can forge journals that watch mode \
             trusts, and so use its rights. Make sure that only administrators can, or drop --home to use \
             namespace {default}"
        ))
    }

    /// Describes what watch mode may change, for the first lines of its log.
    pub(crate) fn describe_scope(&self) -> Vec<String> {
        let scope =
            self.namespace.as_ref().map_or("every namespace".into(), |name| format!("namespace {name}"));
        if self.is_report_only {
            return vec![format!(
                "Dry run: it changes nothing in {scope}, and only records events about problems"
            )];
        }
        let (size, allow) = (marks::SIZE, marks::ALLOW);
        let mut lines = vec![format!(
            "In {scope}, it may grow the claims of a StatefulSet that has {size}, and re-create the set \
             while its pods keep running"
        )];
        lines.extend(self.allowed.iter().map(|allowance| {
            let deed = match allowance {
                Allowance::Recover => "lower the request of a claim that has failed to grow",
                Allowance::Rollback => "park the unused volumes of a stuck pod",
                Allowance::Restart => "stop pods, one at a time, for a driver that expands only offline",
                Allowance::Large => "grow a claim more than tenfold",
                Allowance::Autogrow => {
                    return format!(
                        "Where {} is set, it may grow volumes that are filling up",
                        marks::AUTOGROW
                    );
                }
            };
            format!("Where {allow} lists {}, it may {deed}", allowance.word())
        }));
        lines.extend(self.has_admission.then(|| {
            format!(
                "In a namespace labelled {}=enabled, it changes a set whose manifest has a new size, label, \
                 annotation or attributes class in a claim template",
                marks::ADMISSION
            )
        }));
        lines.push(
            "It only reports every other problem. It never deletes a volume, and never re-creates a bound \
             claim"
                .into(),
        );
        lines
    }
}
