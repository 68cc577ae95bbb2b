//! Defines what a migration is asked to do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mover_args::MoverArgs;
use crate::client::usage::{UsageReading, UsageSource};
use crate::journal::job_fields::JobField;
use crate::journal::size_request::{Scope, SizeRequest, Sizes};
use crate::k8s::node::Node;
use crate::k8s::size::Size;
use crate::k8s::target::Workload;
use crate::placement::facts::PlacementFacts;
use crate::text::note::Command;

/// The flags besides the sizes. The journal keeps them to recognise the same command later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MigrateOptions {
    pub class: Option<String>,
    /// Empty means every template.
    pub templates: Vec<String>,
    pub to_node: Option<String>,
    pub from_node: Option<String>,
    pub to_zone: Option<String>,
    pub from_zone: Option<String>,
    pub from_class: Option<String>,
    pub access_mode: Option<String>,
}

impl JobField for MigrateOptions {
    const KEY: &'static str = "migrate";
}

impl MigrateOptions {
    pub(crate) fn moves_node(&self) -> bool {
        self.names_destination() || self.names_source()
    }

    pub(crate) fn names_source(&self) -> bool {
        self.from_node.is_some() || self.from_zone.is_some()
    }

    pub(crate) fn names_destination(&self) -> bool {
        self.to_node.is_some() || self.to_zone.is_some()
    }

    /// Whether `--from-node` or `--from-zone` names the node.
    pub(crate) fn is_source(&self, node: &Node) -> bool {
        is_at(node, &self.from_node, &self.from_zone)
    }

    /// Whether `--to-node` or `--to-zone` names the node.
    pub(crate) fn is_destination(&self, node: &Node) -> bool {
        is_at(node, &self.to_node, &self.to_zone)
    }

    pub(crate) fn command(&self, workload: &Workload, size_request: &SizeRequest) -> Command {
        let sizes = match &size_request.sizes {
            Sizes::One(size) => vec![size.resolve(Size::ZERO).to_string()],
            Sizes::ByTemplate(sizes) => {
                sizes.iter().map(|(name, size)| format!("{name}={}", size.resolve(Size::ZERO))).collect()
            }
            Sizes::Template | Sizes::Current | Sizes::OfVolume(_) => Vec::new(),
        };
        let flags = [
            ("class", &self.class),
            ("to-node", &self.to_node),
            ("to-zone", &self.to_zone),
            ("from-node", &self.from_node),
            ("from-zone", &self.from_zone),
            ("from-class", &self.from_class),
            ("access-mode", &self.access_mode),
        ];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        Command::plugin("migrate")
            .args(size_request.scope.targets(workload))
            .args(sizes)
            .args(flags)
            .args(self.templates.iter().map(|name| format!("--template={name}")))
    }
}

fn is_at(node: &Node, name: &Option<String>, zone: &Option<String>) -> bool {
    name.as_deref() == Some(node.name()) || (zone.is_some() && zone.as_deref() == node.zone())
}

/// The migrations of one namespace.
#[derive(Default)]
pub(crate) struct MigrateWorkloads {
    pub workloads: BTreeMap<Workload, Scope>,
    pub sizes: Sizes,
    pub options: MigrateOptions,
    pub mover: MoverArgs,
    pub by_name: bool,
    pub allow_restart: bool,
    pub placement: PlacementFacts,
    /// A Deployment that is scaled down has no pod to show who uses a claim, and where.
    pub deployments: Vec<Value>,
    /// The pods that the command moves in other namespaces.
    pub relocations: Relocations,
    /// The Available volumes that the command takes in other namespaces.
    pub taken_volumes: Vec<String>,
    /// It is `None` in a plan that is made without a cluster.
    pub usage_source: Option<UsageSource>,
    pub usage: UsageReading,
}

/// By namespace and pod name, the node that a plan sends the pod to.
pub(crate) type Relocations = BTreeMap<(String, String), String>;
