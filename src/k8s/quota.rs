//! ResourceQuotas, their refusals, and LimitRanges.

use std::collections::BTreeMap;

use serde_json::Value;

use super::claim::Claim;
use super::json::Json;
use super::size::Size;

/// The end of a quota's key for one StorageClass.
pub(crate) const PER_CLASS: &str = ".storageclass.storage.k8s.io/requests.storage";

pub(crate) struct Quota<'a>(pub &'a Value);

impl Quota<'_> {
    pub(crate) fn storage_keys(&self) -> impl Iterator<Item = String> {
        self.0
            .text_map("/spec/hard")
            .into_keys()
            .filter(|key| key == "requests.storage" || key.ends_with(PER_CLASS))
    }

    /// Admission uses the quota's status, which follows the spec within moments.
    pub(crate) fn hard_and_free(&self, key: &str) -> Option<(Size, Size)> {
        let [hard, used] = ["hard", "used"].map(|field| self.0["status"][field][key].size(""));
        Some((hard?, hard? - used?))
    }

    /// Returns whether the quota covers the claim. VolumeAttributesClass is the only scope that matches claims.
    pub(crate) fn covers(&self, claim: &Claim) -> bool {
        const SCOPE: &str = "VolumeAttributesClass";
        let classes = claim.attributes_classes();
        let matches = |rule: &Value| {
            let is_listed = |class: &String| rule.texts("/values").contains(class);
            rule["scopeName"] == SCOPE
                && match rule["operator"].as_str() {
                    Some("In") => classes.iter().any(is_listed),
                    Some("NotIn") => classes.is_empty() || !classes.iter().all(is_listed),
                    Some("DoesNotExist") => classes.is_empty(),
                    _ => !classes.is_empty(),
                }
        };
        self.0.items("/spec/scopes").iter().all(|scope| scope == SCOPE && !classes.is_empty())
            && self.0.items("/spec/scopeSelector/matchExpressions").iter().all(matches)
    }
}

/// Returns each least and each greatest size that a LimitRange sets for a claim.
pub(crate) fn claim_limits(range: &Value) -> impl Iterator<Item = (Option<Size>, Option<Size>)> {
    let limits = range.items("/spec/limits").iter().filter(|limit| limit["type"] == "PersistentVolumeClaim");
    limits.map(|limit| (limit.size("/min/storage"), limit.size("/max/storage")))
}

/// A ResourceQuota's `status.used`.
#[derive(Clone, Debug)]
pub(crate) struct QuotaUse(BTreeMap<String, String>);

/// Whether a quota's key, such as `fast.storageclass.storage.k8s.io/requests.storage`, counts this claim's
/// bytes.
pub(crate) fn counts_bytes_of(key: &str, claim: &Claim) -> bool {
    let class = key.strip_suffix(PER_CLASS);
    key == "requests.storage" || (class.is_some() && class == claim.class.as_deref())
}

impl QuotaUse {
    pub(crate) fn of(raw: &Value) -> Self {
        Self(raw.text_map("/status/used"))
    }

    /// Returns each `status.used` entry that counts this claim's bytes, with its key.
    pub(crate) fn storage_for<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = (&'a str, Size)> {
        let figures = self.0.iter().filter(|(key, _)| counts_bytes_of(key, claim));
        figures.filter_map(|(key, used)| Some((key.as_str(), Size::from_quantity(used)?)))
    }
}

/// Whether a quota refused a dry run of a create only because it still counts the object to be replaced.
/// In that case the quota has room once the old object and its `bytes` are no longer counted.
pub(crate) fn has_room_once_replaced(refusal: &str, bytes: Size) -> bool {
    let figures = |label: &str| -> BTreeMap<&str, Size> {
        let list = refusal.split_once(label).and_then(|(_, rest)| rest.split(' ').next()).unwrap_or_default();
        list.split(',')
            .filter_map(|pair| pair.split_once('='))
            .filter_map(|(k, v)| Some((k, Size::from_quantity(v)?)))
            .collect()
    };
    let (requested, used, limited) = (figures("requested: "), figures("used: "), figures("limited: "));
    let fits = |(key, requested): (&&str, &Size)| {
        let freed = if key.ends_with("requests.storage") { bytes } else { Size::from_bytes(1) };
        used.get(key).zip(limited.get(key)).is_some_and(|(used, limit)| *used + *requested <= *limit + freed)
    };
    refusal.contains("exceeded quota") && !requested.is_empty() && requested.iter().all(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_fits_if_the_old_object_makes_room_for_it() {
        let refusal = |used: &str| {
            format!(
                "exceeded quota: q, requested: persistentvolumeclaims=1,requests.storage=10Gi, used: \
                 persistentvolumeclaims=2,requests.storage={used}, limited: \
                 persistentvolumeclaims=2,requests.storage=100Gi"
            )
        };
        assert!(has_room_once_replaced(&refusal("100Gi"), Size::gi(90)));
        assert!(!has_room_once_replaced(&refusal("181Gi"), Size::gi(90)));
        assert!(!has_room_once_replaced("denied by a webhook", Size::gi(90)));
    }
}
