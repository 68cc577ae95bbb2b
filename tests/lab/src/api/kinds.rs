//! Turning `pvc`, `StatefulSet` or `leases` into a path, through the server's discovery.

use tokio::sync::Mutex;

use super::{Api, ApiError, ApiResult, Object};

#[derive(Clone)]
pub(crate) struct Kind {
    pub group: String,
    pub plural: String,
    api_version: String,
    namespaced: bool,
    spellings: Vec<String>,
}

impl Kind {
    /// The namespace is ignored for a cluster-scoped kind.
    pub fn collection(&self, namespace: &str) -> String {
        let scope = if self.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("{}{scope}/{}", root(&self.api_version), self.plural)
    }
}

#[derive(Default)]
pub(crate) struct Kinds(Mutex<Vec<Kind>>);

impl Kinds {
    /// Looks again when a kind is unknown, since a test may just have defined it.
    pub async fn find(&self, api: &Api, spelling: &str, api_version: Option<&str>) -> ApiResult<Kind> {
        let matches = |kind: &&Kind| {
            kind.spellings.iter().any(|known| known.eq_ignore_ascii_case(spelling))
                && api_version.is_none_or(|wanted| wanted == kind.api_version)
        };
        let mut kinds = self.0.lock().await;
        if !kinds.iter().any(|kind| matches(&kind)) {
            *kinds = discover(api).await?;
        }
        let unknown = || ApiError { code: None, message: format!("the server has no kind {spelling:?}") };
        kinds.iter().find(matches).cloned().ok_or_else(unknown)
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" })
}

/// The core group comes first, so that `events` means its events.
async fn discover(api: &Api) -> ApiResult<Vec<Kind>> {
    let groups = api.get("/apis").await?;
    let mut versions = vec![("", "v1")];
    for group in groups["groups"].items() {
        versions.push((group["name"].text(), group["preferredVersion"]["groupVersion"].text()));
    }
    let mut kinds = Vec::new();
    for (group, api_version) in versions {
        let Some(list) = api.find(&root(api_version)).await? else { continue };
        for resource in list["resources"].items().iter().filter(|it| !it["name"].text().contains('/')) {
            let spellings =
                [&resource["name"], &resource["kind"]].into_iter().chain(resource["shortNames"].items());
            kinds.push(Kind {
                group: group.to_owned(),
                plural: resource["name"].text().to_owned(),
                api_version: api_version.to_owned(),
                namespaced: resource["namespaced"] == true,
                spellings: spellings.map(|it| it.text().to_owned()).collect(),
            });
        }
    }
    Ok(kinds)
}
