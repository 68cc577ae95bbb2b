//! Finds the kubeconfig files and merges them by the rules of client-go's `clientcmd/loader.go`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow};
use base64::Engine;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

/// What the files define. Paths in it are absolute, and no optional string is empty.
#[derive(Default)]
pub struct Entries {
    pub current_context: Option<String>,
    pub contexts: BTreeMap<String, Context>,
    pub clusters: BTreeMap<String, Cluster>,
    /// Each user, with the file that defines it.
    pub users: BTreeMap<String, (AuthInfo, PathBuf)>,
    /// Every file that was looked for.
    pub searched: Vec<PathBuf>,
}

pub fn load(explicit: Option<&Path>) -> Result<Entries> {
    let explicit = explicit.filter(|path| !path.as_os_str().is_empty());
    let paths = match (explicit, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(list)) => std::env::split_paths(&list).filter(|p| !p.as_os_str().is_empty()).collect(),
        (None, None) => home().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    let mut entries = Entries::default();
    for path in &paths {
        match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && explicit.is_none() => {}
            read => read
                .map_err(anyhow::Error::from)
                .and_then(|bytes| entries.add(&std::path::absolute(path)?, &decode(&bytes)?))
                .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?,
        }
    }
    Ok(Entries { searched: paths, ..entries })
}

/// On Windows too, client-go prefers a `HOME` that holds a kubeconfig.
fn home() -> Option<PathBuf> {
    let home = std::env::var_os("HOME").map(PathBuf::from);
    home.filter(|home| home.is_absolute() && home.join(".kube/config").exists()).or_else(std::env::home_dir)
}

/// PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.context("it is not text")
}

impl Entries {
    /// The first file to define an entry wins it whole.
    pub fn add(&mut self, path: &Path, text: &str) -> Result<()> {
        let file = Kubeconfig::from_yaml(text).map_err(|error| match error {
            // The parser's full message quotes the lines around the mistake, tokens and all.
            KubeconfigError::Parse(error) => anyhow!("{}", error.without_snippet()),
            other => anyhow!("{other}"),
        })?;
        if let Some(kind) = file.kind.filter(|kind| !["", "Config"].contains(&kind.as_str())) {
            anyhow::bail!("its kind is {kind:?}, not \"Config\"");
        }
        let folder = path.parent().unwrap_or(path);

        self.current_context = self.current_context.take().or(file.current_context);
        drop_empty([&mut self.current_context]);
        for named in file.contexts {
            let mut context = named.context.unwrap_or_default();
            drop_empty([&mut context.user, &mut context.namespace]);
            self.contexts.entry(named.name).or_insert(context);
        }
        for named in file.clusters {
            let mut cluster = named.cluster.unwrap_or_default();
            drop_empty([&mut cluster.server, &mut cluster.proxy_url, &mut cluster.tls_server_name]);
            drop_empty([&mut cluster.certificate_authority_data]);
            anchor(folder, &mut cluster.certificate_authority);
            self.clusters.entry(named.name).or_insert(cluster);
        }
        for named in file.auth_infos {
            let user = tidy_user(folder, named.auth_info.unwrap_or_default());
            self.users.entry(named.name).or_insert((user, path.to_owned()));
        }
        Ok(())
    }
}

fn tidy_user(folder: &Path, mut user: AuthInfo) -> AuthInfo {
    drop_empty([&mut user.username, &mut user.client_certificate_data]);
    drop_empty([&mut user.impersonate, &mut user.impersonate_uid]);
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    for path in [&mut user.token_file, &mut user.client_certificate, &mut user.client_key] {
        anchor(folder, path);
    }
    if let Some(exec) = &mut user.exec {
        drop_empty([&mut exec.command, &mut exec.install_hint]);
        // A bare name is looked up on PATH.
        if exec.command.as_ref().is_some_and(|command| command.contains(std::path::is_separator)) {
            anchor(folder, &mut exec.command);
        }
    }
    if let Some(provider) = &mut user.auth_provider {
        provider.config.retain(|_, value| !value.is_empty());
    }
    user
}

fn drop_empty<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|text| text.is_empty());
    }
}

fn anchor(folder: &Path, field: &mut Option<String>) {
    *field = field.take().filter(|path| !path.is_empty()).map(|path| folder.join(path).display().to_string());
}

/// Reads PEM that the kubeconfig gives either inline, as `<key>-data`, or by path, as `<key>`.
pub fn read_pem(key: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>> {
    match (data, path) {
        (Some(_), Some(_)) => Err(anyhow!("the kubeconfig sets both {key} and {key}-data: remove one")),
        (Some(data), None) => {
            let decoded = base64::prelude::BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
            decoded.map(Some).map_err(|_| anyhow!("{key}-data in the kubeconfig is not base64"))
        }
        (None, Some(path)) => {
            std::fs::read(path).map(Some).with_context(|| format!("cannot read {key} {path}"))
        }
        (None, None) => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_file_to_define_an_entry_wins_it_whole() {
        let mut entries = Entries::default();
        let first = "{current-context: '', users: [{name: u, user: {tokenFile: t, client-key: ''}}]}";
        let second = "{current-context: b, users: [{name: u, user: {token: x}}, \
                      {name: v, user: {exec: {command: bin/login}}}, {name: w, user: {exec: {command: aws}}}]}";
        entries.add(Path::new("/one/config"), first).unwrap();
        entries.add(Path::new("/two/config"), second).unwrap();
        entries.add(Path::new("/three/config"), "current-context: c").unwrap();

        assert_eq!(entries.current_context.as_deref(), Some("b"));
        let (user, _) = &entries.users["u"];
        assert_eq!(Path::new(user.token_file.as_ref().unwrap()), Path::new("/one/t"));
        assert!(user.token.is_none() && user.client_key.is_none());
        let command =
            |name: &str| PathBuf::from(entries.users[name].0.exec.clone().unwrap().command.unwrap());
        assert_eq!((command("v"), command("w")), ("/two/bin/login".into(), "aws".into()));
    }

    #[test]
    fn a_syntax_error_gives_its_line_and_quotes_no_secret() {
        let text = "users:\n- name: u\n  user:\n    token: hush\n   oops: [\n";
        let error = Entries::default().add(Path::new("/config"), text).unwrap_err().to_string();
        assert!(error.contains("line 5") && !error.contains("hush"), "{error}");
    }

    #[test]
    fn byte_order_marks_choose_the_encoding() {
        for bytes in [&b"\xFF\xFEa\0b\0"[..], b"\xFE\xFF\0a\0b", b"\xEF\xBB\xBFab", b"ab"] {
            assert_eq!(decode(bytes).unwrap(), "ab");
        }
        assert!(decode(b"\xC0").is_err());
    }
}
