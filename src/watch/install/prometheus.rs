//! Gives watch mode's pods the settings for Prometheus. The files go into a Secret, which the user creates, so
//! that the printed manifests hold no credentials.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::k8s::grpc::mentions;
use crate::plan::UsageError;
use crate::text::note::{Command, Note};
use crate::usage::prometheus::Header;
use crate::watch::settings::Settings;

const MOUNT_PATH: &str = "/etc/kubectl-volume/prometheus";
/// Every pod has its own token and authority here.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const CREDENTIAL_WORDS: &[&str] = &["auth", "token", "key", "secret", "password", "cookie"];

#[derive(Default)]
pub(crate) struct PrometheusAccess {
    pub(super) arguments: Vec<String>,
    secret: String,
    /// Each key of the Secret, with the user's file for it.
    files: Vec<(String, PathBuf)>,
}

impl PrometheusAccess {
    pub(crate) fn of(settings: &Settings) -> Result<Self, UsageError> {
        let mut access = Self { secret: format!("{}-prometheus", settings.name()), ..Self::default() };
        let Some(server) = &settings.prometheus else { return Ok(access) };
        let mut arguments = vec![format!("--prometheus={server}")];
        for (name, value) in &server.labels {
            arguments.push(format!("--prometheus-label={name}={value}"));
        }
        if let Some(file) = &server.token_file {
            arguments.push(format!("--prometheus-token-file={}", access.path_in_pod("token", file)));
        }
        if let Some(file) = &server.ca_file {
            arguments.push(format!("--prometheus-ca-file={}", access.path_in_pod("ca.crt", file)));
        }
        for (index, header) in server.headers.iter().enumerate() {
            let text = match header {
                Header::InFile(file) => format!("@{}", access.path_in_pod(&format!("headers-{index}"), file)),
                Header::Given(name, _) if mentions(name.as_str(), CREDENTIAL_WORDS) => {
                    return Err(UsageError(format!(
                        "the header {name} may be a credential, which everyone who can read the Deployment would \
                         see. Put the header in a file, and give it with --prometheus-header @FILE"
                    )));
                }
                Header::Given(name, value) => {
                    format!("{name}: {}", String::from_utf8_lossy(value.as_bytes()))
                }
            };
            arguments.push(format!("--prometheus-header={text}"));
        }
        // The kubelet expands `$(NAME)` in arguments, and turns `$$` into `$`.
        access.arguments = arguments.iter().map(|argument| argument.replace('$', "$$")).collect();
        Ok(access)
    }

    fn path_in_pod(&mut self, key: &str, file: &Path) -> String {
        if file.starts_with(SERVICE_ACCOUNT) {
            return file.display().to_string();
        }
        self.files.push((key.to_owned(), file.to_owned()));
        format!("{MOUNT_PATH}/{key}")
    }

    pub(super) fn volume_and_mount(&self) -> Option<(Value, Value)> {
        if self.files.is_empty() {
            return None;
        }
        let volume = json!({"name": "prometheus", "secret": {"secretName": self.secret}});
        Some((volume, json!({"name": "prometheus", "mountPath": MOUNT_PATH, "readOnly": true})))
    }

    pub(crate) fn note(&self) -> Option<Note> {
        if self.files.is_empty() {
            return None;
        }
        let files = self.files.iter().map(|(key, file)| format!("--from-file={key}={}", file.display()));
        let create = Command::kubectl("create").args(["secret", "generic", &self.secret]).args(files);
        let note = Note::new(format!(
            "The pods read the files for Prometheus from the Secret {}, and start only once it exists",
            self.secret
        ));
        Some(note.suggest("After you have applied the manifests, to create that Secret", create))
    }
}
