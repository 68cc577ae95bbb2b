//! Picks one cluster and one user from the kubeconfig and applies the flags to them, by the rules of
//! client-go's `clientcmd/client_config.go`. Only `InClusterConfig::detect` reads the environment or files.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use http::Uri;
use kube::config::{AuthInfo, Cluster, Context};
use secrecy::{ExposeSecret, SecretString};

use super::flags::{ConnectFlags, given};
use super::kubeconfig::Entries;
use crate::text::name::is_valid_namespace;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The API server and the namespace of the pod that this process runs in.
pub(crate) struct InClusterConfig {
    server: String,
    namespace: Option<String>,
}

impl InClusterConfig {
    pub(crate) fn detect() -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let folder = Path::new(SERVICE_ACCOUNT);
        let mounted = || std::fs::read_to_string(folder.join("namespace")).ok();
        folder.join("token").is_file().then(|| Self {
            server: format!("https://{host}:{port}"),
            namespace: variable("POD_NAMESPACE").or_else(mounted).map(|name| name.trim().to_owned()),
        })
    }
}

pub(crate) struct ConnectionSettings {
    pub server: Uri,
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// The kubeconfig file that defines the user.
    pub user_file: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: String,
}

impl ConnectionSettings {
    pub(crate) fn resolve(
        entries: &Entries,
        flags: &ConnectFlags,
        pod: Option<InClusterConfig>,
    ) -> Result<Self> {
        let context_name = given(&flags.context).or(entries.current_context.as_deref());
        let context = match context_name {
            Some(name) => find("context", &entries.contexts, name)?.clone(),
            None => Context::default(),
        };
        let cluster_name = given(&flags.cluster).or(Some(&*context.cluster).filter(|name| !name.is_empty()));
        let user_name = given(&flags.user).or(context.user.as_deref());

        // A context may name entries that do not exist, as long as the flags supply the missing values.
        let mut cluster = match cluster_name.map(|name| find("cluster", &entries.clusters, name)) {
            Some(Ok(cluster)) => cluster.clone(),
            Some(Err(error)) if given(&flags.cluster).is_some() || given(&flags.server).is_none() => {
                return Err(error);
            }
            _ => Cluster::default(),
        };
        let (mut user, user_file, unknown_user) = match user_name.map(|n| find("user", &entries.users, n)) {
            Some(Ok((user, file))) => (user.clone(), Some(file.clone()), None),
            Some(Err(error)) if given(&flags.user).is_some() => return Err(error),
            other => (AuthInfo::default(), None, other.and_then(Result::err)),
        };

        // The pod's service account is used only if nothing else is chosen, so that a broken choice never
        // falls back to another identity.
        let chosen = [cluster_name, user_name, given(&flags.server), given(&flags.as_user)];
        let own_pod = if chosen.iter().all(Option::is_none) { pod.as_ref() } else { None };
        if let Some(pod) = own_pod {
            cluster.server = Some(pod.server.clone());
            cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
            user.token_file = Some(format!("{SERVICE_ACCOUNT}/token"));
        }

        override_cluster(&mut cluster, flags);
        override_credentials(&mut user, flags);
        override_impersonation(&mut user, flags)?;

        let server = match (&cluster.server, cluster_name) {
            (Some(server), _) => parse_server(server)?,
            (None, Some(name)) => bail!("cluster {name:?} in the kubeconfig has no server"),
            (None, None) => return Err(no_cluster(entries, context_name)),
        };
        if server.scheme_str() == Some("http") {
            user = without_credentials(user);
        } else if let Some(error) = unknown_user
            && user.token.is_none()
            && user.username.is_none()
            && user.client_certificate.is_none()
        {
            return Err(error);
        }

        let of_pod = pod.and_then(|pod| pod.namespace);
        let namespace = given(&flags.namespace).or(given(&context.namespace)).or(given(&of_pod));
        let namespace = checked_namespace(namespace.unwrap_or("default"))?;
        let context = context_name.map(str::to_owned);
        Ok(Self { server, cluster, user, user_file, context, namespace })
    }
}

fn find<'a, T>(kind: &str, entries: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T> {
    entries.get(name).ok_or_else(|| {
        let distance = |known: &&String| strsim::damerau_levenshtein(known, name);
        let near = entries.keys().filter(|known| distance(known) <= 2 || known.contains(name));
        match near.min_by_key(distance) {
            Some(near) => anyhow!("the kubeconfig has no {kind} {name:?}; did you mean {near:?}?"),
            None => anyhow!("the kubeconfig has no {kind} {name:?}; see `kubectl config get-{kind}s`"),
        }
    })
}

/// Explains that no cluster is configured. kubectl tries `localhost:8080` instead, which hides the cause.
fn no_cluster(entries: &Entries, context: Option<&str>) -> anyhow::Error {
    if let Some(name) = context {
        return anyhow!("context {name:?} in the kubeconfig names no cluster");
    }
    if !entries.contexts.is_empty() {
        return anyhow!("the kubeconfig has no current context: choose one with --context");
    }
    let searched: Vec<_> = entries.searched.iter().map(|path| path.display().to_string()).collect();
    anyhow!(
        "no cluster is configured (looked in: {}): set KUBECONFIG or pass --kubeconfig",
        searched.join(", ")
    )
}

fn override_cluster(cluster: &mut Cluster, flags: &ConnectFlags) {
    let (server, tls_name) = (owned(&flags.server), owned(&flags.tls_server_name));
    // The kubeconfig's `tls-server-name` applies only to the kubeconfig's server.
    if server.is_some() || tls_name.is_some() {
        cluster.tls_server_name = tls_name;
    }
    cluster.server = server.or(cluster.server.take());

    let authority = owned(&flags.certificate_authority);
    if authority.is_some() || flags.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority = authority;
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify;
    }
    if flags.disable_compression == Some(true) {
        cluster.disable_compression = Some(true);
    }
}

/// A credential flag replaces any setting that would fill the same header or the same half of the key pair.
fn override_credentials(user: &mut AuthInfo, flags: &ConnectFlags) {
    let secret = |flag: &Option<SecretString>| flag.clone().filter(|text| !text.expose_secret().is_empty());
    let (token, username, password) = (secret(&flags.token), owned(&flags.username), secret(&flags.password));
    if username.is_some() || password.is_some() {
        user.username = username.or(user.username.take());
        user.password = password.or(user.password.take());
        (user.token, user.token_file) = (token, None);
    } else if token.is_some() {
        (user.token, user.token_file, user.username, user.password) = (token, None, None, None);
    }
    if let Some(path) = owned(&flags.client_certificate) {
        (user.client_certificate, user.client_certificate_data) = (Some(path), None);
    }
    if let Some(path) = owned(&flags.client_key) {
        (user.client_key, user.client_key_data) = (Some(path), None);
    }
}

fn override_impersonation(user: &mut AuthInfo, flags: &ConnectFlags) -> Result<()> {
    user.impersonate = owned(&flags.as_user).or(user.impersonate.take());
    user.impersonate_uid = owned(&flags.as_uid).or(user.impersonate_uid.take());
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
    let mut extras = HashMap::<_, Vec<_>>::new();
    for (key, value) in &flags.as_user_extra {
        extras.entry(key.clone()).or_default().push(value.clone());
    }
    user.impersonate_user_extra.get_or_insert_default().extend(extras);

    let qualified = user.impersonate_uid.is_some()
        || user.impersonate_groups.iter().flatten().next().is_some()
        || user.impersonate_user_extra.iter().flatten().next().is_some();
    ensure!(
        user.impersonate.is_some() || !qualified,
        "impersonating a group, UID or extra needs a user: add --as"
    );
    Ok(())
}

/// Drops the credentials, which are never sent over plain HTTP. Impersonation is kept for `kubectl proxy`.
fn without_credentials(user: AuthInfo) -> AuthInfo {
    AuthInfo {
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    }
}

fn owned(flag: &Option<String>) -> Option<String> {
    given(flag).map(str::to_owned)
}

fn parse_server(text: &str) -> Result<Uri> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    // This check comes first, because the address appears in messages and suggested commands.
    ensure!(
        !rest.split('/').next().is_some_and(|authority| authority.contains('@')),
        "the server's address holds a user name or password: give credentials in the kubeconfig's user"
    );
    let has_valid_port = |uri: &Uri| {
        uri.port().is_some()
            || uri.authority().is_some_and(|authority| authority.as_str() == authority.host())
    };
    let uri = format!("{scheme}://{rest}").parse::<Uri>().ok();
    uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
        .filter(|uri| uri.host().is_some_and(|host| !host.is_empty()) && has_valid_port(uri))
        .with_context(|| format!("the server's address {text:?} is not a URL such as https://host:6443"))
}

/// Validates the namespace, because the name goes into request paths unescaped.
fn checked_namespace(name: &str) -> Result<String> {
    ensure!(
        is_valid_namespace(name),
        "{name:?} is not a namespace name: use up to 63 lower-case letters, digits and inner dashes"
    );
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::super::flags::tests::parse;
    use super::*;

    const KUBECONFIG: &str = "
        current-context: prod
        contexts:
        - {name: prod, context: {cluster: prod, user: ann}}
        - {name: lost-cluster, context: {cluster: gone, user: ann}}
        - {name: lost-user, context: {cluster: prod, user: gone}}
        - {name: bare, context: {cluster: '', namespace: shop}}
        clusters:
        - {name: prod, cluster: {server: 'https://prod', tls-server-name: api, certificate-authority-data: eA==}}
        users:
        - {name: ann, user: {username: ann, password: p, client-certificate-data: eA==, as: bob}}";

    fn in_pod(kubeconfig: &str, flags: &str) -> Result<ConnectionSettings> {
        let mut entries = Entries::default();
        entries.add(Path::new("/config"), kubeconfig).unwrap();
        let pod = InClusterConfig { server: "https://pod:443".into(), namespace: Some("of-pod".into()) };
        ConnectionSettings::resolve(&entries, &parse(flags).unwrap(), Some(pod))
    }

    #[test]
    fn the_service_account_is_used_when_nothing_else_is_chosen() {
        let settings = in_pod("", "").unwrap();
        assert_eq!((settings.server.host(), &*settings.namespace), (Some("pod"), "of-pod"));
        assert!(settings.user.token_file.unwrap().ends_with("serviceaccount/token"));

        let settings = in_pod(KUBECONFIG, "--context=bare --token=mine").unwrap();
        assert_eq!((settings.server.host(), &*settings.namespace), (Some("pod"), "shop"));
        assert!(settings.user.token_file.is_none());
    }

    #[test]
    fn the_service_account_never_goes_to_another_server() {
        for (kubeconfig, flags) in [("", "--server=https://other"), (KUBECONFIG, "")] {
            let settings = in_pod(kubeconfig, flags).unwrap();
            assert!(settings.user.token_file.is_none());
            assert_eq!(settings.namespace, "of-pod");
        }
    }

    #[test]
    fn a_broken_choice_is_an_error_even_in_a_pod() {
        for (kubeconfig, flags, expected) in [
            ("current-context: gone", "", "no context \"gone\"; see `kubectl config get-contexts`"),
            ("", "--as=bob", "no cluster is configured"),
            (KUBECONFIG, "--context=prdo", "did you mean \"prod\"?"),
            (KUBECONFIG, "--context=lost-cluster", "no cluster \"gone\""),
            (KUBECONFIG, "--context=lost-user", "no user \"gone\""),
            (KUBECONFIG, "--context=bare --user=ann", "names no cluster"),
            (KUBECONFIG, "--user=an --token=t", "no user \"an\""),
            (KUBECONFIG, "--cluster=x -s https://other", "no cluster \"x\""),
            (KUBECONFIG, "-n ../kube-system", "is not a namespace name"),
            ("", "--as-group=admins", "add --as"),
            ("", "-s https://ann:hush@api", "holds a user name or password"),
            ("", "-s ftp://api", "is not a URL"),
            ("", "-s https://api:99999", "is not a URL"),
        ] {
            let error = in_pod(kubeconfig, flags).err().expect(flags).to_string();
            assert!(error.contains(expected) && !error.contains("hush"), "{flags}: {error}");
        }
    }

    #[test]
    fn flags_make_up_for_missing_entries() {
        assert!(in_pod(KUBECONFIG, "--context=lost-cluster -s https://other").is_ok());
        assert!(in_pod(KUBECONFIG, "--context=lost-user --token=t").is_ok());
    }

    #[test]
    fn flags_displace_their_rivals() {
        let flags = "-s https://other --insecure-skip-tls-verify --token=t --client-certificate=c";
        let ConnectionSettings { cluster, user, .. } = in_pod(KUBECONFIG, flags).unwrap();
        assert!(cluster.tls_server_name.is_none() && cluster.certificate_authority_data.is_none());
        assert!(user.token.is_some() && user.username.is_none() && user.client_certificate_data.is_none());
    }

    #[test]
    fn plain_http_keeps_impersonation_and_loses_credentials() {
        let ConnectionSettings { server, user, .. } = in_pod(KUBECONFIG, "-s localhost:8001").unwrap();
        assert_eq!(server, "http://localhost:8001/");
        assert!(user.password.is_none() && user.client_certificate_data.is_none());
        assert_eq!(user.impersonate.as_deref(), Some("bob"));
    }
}
