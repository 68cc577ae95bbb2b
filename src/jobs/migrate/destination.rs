//! Decides which claims need a new volume, and what that volume is like.

use std::collections::BTreeSet;

use super::request::MigrateWorkloads;
use crate::journal::copy::Destination;
use crate::journal::size_request::Sizes;
use crate::k8s::claim::Claim;
use crate::k8s::claim_body::ClaimBody;
use crate::k8s::cluster_state::ClusterState;
use crate::k8s::node::Node;
use crate::k8s::set::Template;
use crate::k8s::size::Size;
use crate::k8s::storage::NO_PROVISIONER;

pub(crate) struct Move<'a> {
    pub claim: &'a Claim,
    pub size: Size,
    pub destination: Destination,
}

/// Whether the class belongs to another driver, for which a VolumeAttributesClass of `driver` means nothing.
pub(crate) fn is_other_driver(cluster: &ClusterState, driver: Option<&str>, class: Option<&String>) -> bool {
    driver.zip(provisioner_of(cluster, class)).is_some_and(|(old, new)| old != new)
}

pub(crate) fn provisioner_of<'a>(cluster: &'a ClusterState, class: Option<&String>) -> Option<&'a str> {
    Some(&cluster.classes.as_ref()?.get(class?)?.provisioner)
}

impl MigrateWorkloads {
    /// Returns the size that the command gives to a template, or to a claim of that template.
    pub(crate) fn typed_size(&self, template: Option<&Template>) -> Option<Size> {
        let spec = match &self.sizes {
            Sizes::One(spec) => spec,
            Sizes::ByTemplate(specs) => specs.get(&template?.name)?,
            Sizes::Template | Sizes::Current | Sizes::OfVolume(_) => return None,
        };
        Some(spec.resolve(Size::ZERO))
    }

    pub(crate) fn covers(&self, template: Option<&Template>) -> bool {
        let is_named = |name: &String| template.is_some_and(|template| template.name == *name);
        match &self.sizes {
            _ if !self.options.templates.is_empty() => self.options.templates.iter().any(is_named),
            Sizes::ByTemplate(sizes) => sizes.keys().any(is_named),
            _ => true,
        }
    }

    /// Returns `None` if the claim already is as the command asks. A command that asks for nothing asks for
    /// the template.
    pub(crate) fn move_of<'a>(&self, cluster: &'a ClusterState, claim: &'a Claim) -> Option<Move<'a>> {
        let (options, set) = (&self.options, cluster.set_of(claim));
        let template = set.and_then(|set| set.template_of(claim.name()));
        let asks_for_nothing = self.sizes == Sizes::Template
            && options.class.is_none()
            && options.access_mode.is_none()
            && !options.moves_node();
        let follows = if asks_for_nothing { template } else { None };
        let raw_template = follows.zip(set).and_then(|(template, set)| set.raw_template(&template.name));
        let own_modes = claim.access_modes_in_order();
        let class = options.class.clone().or_else(|| follows?.class.clone()).or_else(|| claim.class.clone());
        let destination = Destination {
            drops_attributes_class: claim.raw.attributes_class().is_some()
                && is_other_driver(cluster, cluster.driver_of(claim), class.as_ref()),
            is_static: provisioner_of(cluster, class.as_ref()) == Some(NO_PROVISIONER),
            class: class.unwrap_or_default(),
            access_modes: match (&options.access_mode, raw_template) {
                (Some(mode), _) => vec![mode.clone()],
                (None, Some(raw)) => raw.access_modes(),
                (None, None) => own_modes.clone(),
            },
            ..Destination::default()
        };
        let wanted = self.typed_size(template).or(follows.map(|template| template.size));
        let reach = in_reach(cluster, claim);
        let is_at_source = !reach.is_empty() && reach.iter().all(|node| options.is_source(node));
        let is_chosen = self.covers(template)
            && (is_at_source || !options.names_source())
            && (options.from_class.is_none() || options.from_class == claim.class);
        let differs = destination.class != claim.class.clone().unwrap_or_default()
            || BTreeSet::from_iter(&destination.access_modes) != BTreeSet::from_iter(&own_modes)
            || wanted.is_some_and(|size| size < claim.request || size > claim.capacity)
            || options.names_source()
            || (options.names_destination() && !reach.iter().any(|node| options.is_destination(node)));
        let size = wanted.unwrap_or(claim.request.max(claim.capacity));
        (differs && is_chosen).then_some(Move { claim, size, destination })
    }
}

pub(super) fn in_reach<'a>(cluster: &'a ClusterState, claim: &Claim) -> Vec<&'a Node> {
    let volume = cluster.volume_of(claim);
    cluster.nodes.values().filter(|node| volume.is_some_and(|volume| node.reaches(volume))).collect()
}
