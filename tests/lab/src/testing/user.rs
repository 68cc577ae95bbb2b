//! Users with fewer rights than the administrator.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Namespace, OrFail, eventually};
use crate::api::Object;

/// A role to bind. It must exist, and have rules.
#[derive(Clone, Copy, Debug)]
pub enum Grant<'a> {
    /// A ClusterRole such as `edit` or `view`, in this namespace only.
    ClusterRole(&'a str),
    /// A Role of this namespace.
    Role(&'a str),
    /// A ClusterRole, in the whole cluster.
    ClusterWide(&'a str),
}

/// A service account with a token.
pub struct User {
    name: String,
    kubeconfig: PathBuf,
    pub(super) token: String,
}

impl User {
    /// The name that the API server knows it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Like [`Namespace::kubeconfig`], but for this user.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

impl Namespace {
    /// A new user with just these roles, which are in effect when this returns.
    #[track_caller]
    pub fn user(&self, grants: &[Grant]) -> User {
        let account = self.lab().unique_name(&format!("{}-user", self.name()));
        self.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}));
        let user = self.service_account(&account);
        let api = self.api().with_token(user.token.clone());
        let review = json!({"spec": {"namespace": self.name()}});
        let rules = || {
            let answer =
                self.block_on(api.create("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review));
            answer.map_or(0, |answer| answer["status"]["resourceRules"].items().len())
        };
        eventually("the server accepts the new token", || rules() > 0);
        for (index, grant) in grants.iter().enumerate() {
            let (binding, kind, role) = match *grant {
                Grant::ClusterRole(role) => ("RoleBinding", "ClusterRole", role),
                Grant::Role(role) => ("RoleBinding", "Role", role),
                Grant::ClusterWide(role) => ("ClusterRoleBinding", "ClusterRole", role),
            };
            let before = rules();
            self.create(json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": binding,
                "metadata": {"name": format!("{account}-{index}")},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.name()}],
            }));
            eventually(&format!("{grant:?} is in effect"), || rules() > before);
        }
        user
    }

    /// A service account that exists already, with whatever rights it has.
    #[track_caller]
    pub fn service_account(&self, account: &str) -> User {
        let path = format!("{}/token", self.path("serviceaccount", account));
        let issued = self.request("POST", &path, Some(json!({"spec": {"expirationSeconds": 86400}})));
        let token = issued.or_fail("get a token")["status"]["token"].text().to_owned();
        User {
            name: format!("system:serviceaccount:{}:{account}", self.name()),
            kubeconfig: self.write_kubeconfig(account, &self.api().server, &token),
            token,
        }
    }
}
