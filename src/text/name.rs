//! The rules for the names of Kubernetes objects.

use sha2::{Digest, Sha256};

pub(crate) const LONGEST_NAME: usize = 253;

/// The maximum length of the name of a namespace or a Service.
pub(crate) const LONGEST_LABEL: usize = 63;

pub(crate) fn is_valid_namespace(name: &str) -> bool {
    is_valid_name(name) && name.len() <= LONGEST_LABEL && !name.contains('.') && !name.ends_with('-')
}

/// Whether `name` can be an object's name, and so is safe in a URL.
pub(crate) fn is_valid_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= LONGEST_NAME
        && name.starts_with(plain)
        && name.chars().all(|c| plain(c) || c == '-' || c == '.')
}

/// Returns a hash of the text: sixteen characters that are valid in a name.
pub(crate) fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the name. A name that is too long is cut, and ends with a digest of the whole name.
pub(crate) fn shortened(name: String, longest: usize) -> String {
    if name.len() <= longest {
        return name;
    }
    let digest = digest(&name);
    name.chars().take(longest - digest.len()).chain(digest.chars()).collect()
}

/// Returns a random word that fits in a name.
pub(crate) fn short_id() -> String {
    uuid::Uuid::new_v4().simple().to_string().chars().take(12).collect()
}
