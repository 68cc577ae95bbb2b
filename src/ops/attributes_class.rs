//! The write that ends a claim's failed move to another VolumeAttributesClass.

use crate::diagnose::modification::{self};
use crate::k8s::claim::Claim;
use crate::plan::step::{Edit, Step};

pub(crate) fn take_back(claim: &Claim) -> Step {
    let patch = modification::request(claim.current_attributes_class().as_ref());
    Step::edit(Edit::AttributesClassBack, &claim.meta, patch)
}
