//! The kubeconfig's `oidc` auth-provider.
//!
//! kube's implementation ignores the issuer's CA and does not save a rotated refresh token.
//! The old token is no longer valid by then, so kubectl would be left logged out.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::config::Cluster;
use serde_json::Value;

use super::credential::{Credential, basic, bearer};
use super::report::Reporter;
use super::transport::Endpoint;

/// As in client-go: a token counts as expired this much early, in case the clocks differ.
const CLOCK_SKEW: Duration = Duration::from_secs(10);
/// The time limit for the whole token refresh, which takes two or three small requests.
const REFRESH_LIMIT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

pub(crate) struct Oidc {
    config: HashMap<String, String>,
    /// The kubeconfig file that holds `config`.
    file: Option<PathBuf>,
    reporter: Arc<Reporter>,
}

/// One value of the provider's configuration that a refresh has replaced.
struct TokenUpdate {
    key: &'static str,
    old: String,
    new: String,
}

impl Oidc {
    pub(crate) fn new(
        config: HashMap<String, String>,
        file: Option<PathBuf>,
        reporter: Arc<Reporter>,
    ) -> Self {
        Self { config, file, reporter }
    }

    pub(crate) async fn token(&mut self) -> Result<Credential> {
        if let Some(credential) = self.stored().ok().filter(|credential| !credential.has_expired()) {
            return Ok(credential);
        }
        let answer = tokio::time::timeout(REFRESH_LIMIT, self.refresh()).await;
        let answer = answer.context("the issuer did not answer").flatten();
        let answer = answer.context("the OIDC login has expired and cannot be renewed, so log in again")?;

        let mut changes = Vec::new();
        for (key, field) in [(ID_TOKEN, "id_token"), (REFRESH_TOKEN, "refresh_token")] {
            if let Some(new) = answer[field].as_str().filter(|new| !new.is_empty())
                && let Some(old) = self.config.insert(key.to_owned(), new.to_owned())
            {
                changes.push(TokenUpdate { key, old, new: new.to_owned() });
            }
        }
        if let Some(file) = &self.file
            && let Err(error) = save(file, &changes)
        {
            let file = file.display();
            self.reporter.say(&format!("Warning: cannot save the renewed login in {file}: {error:#}"));
        }
        ensure!(answer["id_token"].is_string(), "the OIDC issuer sent no ID token, so log in again");
        self.stored()
    }

    fn stored(&self) -> Result<Credential> {
        let token = self.setting(ID_TOKEN)?;
        let expires = expiry(token).context("the OIDC ID token is not a JWT with an expiry")?;
        Ok(Credential { authorization: Some(bearer(token)?), identity: None, expires: Some(expires) })
    }

    fn setting(&self, key: &str) -> Result<&str> {
        self.config.get(key).map(String::as_str).with_context(|| format!("the kubeconfig has no {key}"))
    }

    async fn refresh(&self) -> Result<Value> {
        let (refresh_token, client) = (self.setting(REFRESH_TOKEN)?, self.setting("client-id")?);
        let secret = self.setting("client-secret").unwrap_or_default();
        let issuer = self.setting("idp-issuer-url")?.trim_end_matches('/');
        let discovery =
            Request::get(format!("{issuer}/.well-known/openid-configuration")).body(Body::empty());
        let (status, metadata) = self.ask(discovery.context("idp-issuer-url is not a URL")?).await?;
        let url = metadata["token_endpoint"].as_str().and_then(|url| url.parse::<Uri>().ok());
        let url = url.with_context(|| format!("the issuer names no token endpoint ({status})"))?;

        // Issuers want the client's credentials either in the header or in the form (RFC 6749, 2.3.1).
        let mut refusal = String::new();
        for in_header in [true, false] {
            let mut request = Request::post(&url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
            if in_header {
                let encode =
                    |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.header(AUTHORIZATION, basic(&encode(client), &encode(secret))?);
            } else {
                fields.push(("client_id", client));
                fields.extend((!secret.is_empty()).then_some(("client_secret", secret)));
            }
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            let (status, answer) = self.ask(request.body(form.into_bytes().into())?).await?;
            if status.is_success() {
                return Ok(answer);
            }
            refusal = answer["error"].as_str().map_or_else(|| status.to_string(), str::to_owned);
        }
        bail!("the issuer answered {refusal}")
    }

    async fn ask(&self, request: Request<Body>) -> Result<(StatusCode, Value)> {
        ensure!(request.uri().scheme_str() == Some("https"), "the issuer does not use HTTPS");
        let data = self.config.get("idp-certificate-authority-data").cloned();
        let trust = Cluster {
            certificate_authority: if data.is_some() {
                None
            } else {
                self.config.get("idp-certificate-authority").cloned()
            },
            certificate_authority_data: data,
            ..Cluster::default()
        };
        let transport = Endpoint::new(request.uri(), &trust)?.transport(None);
        let (head, body) = transport.send(request).await?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok((head.status, serde_json::from_slice(&body.to_bytes()).unwrap_or_default()))
    }
}

fn expiry(jwt: &str) -> Option<SystemTime> {
    let payload = jwt.split('.').nth(1)?.trim_end_matches('=');
    let claims: Value =
        serde_json::from_slice(&base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
    let since_epoch = Duration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(since_epoch.saturating_sub(CLOCK_SKEW))
}

/// Replaces the file in one step, under the lock file that kubectl takes too.
fn save(file: &Path, changes: &[TokenUpdate]) -> Result<()> {
    let _lock = tempfile::Builder::new()
        .prefix(file.file_name().context("it is not a file")?)
        .suffix(".lock")
        .rand_bytes(0)
        .tempfile_in(file.parent().context("it is not a file")?)
        .context("cannot lock it")?;
    let file = file.canonicalize()?;
    let metadata = file.metadata()?;
    ensure!(!metadata.permissions().readonly(), "it is read-only");
    let text =
        changes.iter().try_fold(std::fs::read_to_string(&file)?, |text, change| apply(&text, change))?;

    let mut replacement = tempfile::NamedTempFile::new_in(file.parent().context("it is not a file")?)?;
    replacement.write_all(text.as_bytes())?;
    replacement.as_file().set_permissions(metadata.permissions())?;
    // Under sudo, the file must keep its original owner.
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        fchown(&replacement, Some(metadata.uid()), None)?;
    }
    replacement.as_file().sync_all()?;
    if replacement.persist(&file).is_err() {
        // A file that is mounted into a container can be written but not replaced.
        std::fs::write(&file, text)?;
    }
    Ok(())
}

/// Edits the text rather than the parsed document, so that the rest of the file stays as it was written.
fn apply(text: &str, TokenUpdate { key, old, new }: &TokenUpdate) -> Result<String> {
    const QUOTES: [char; 2] = ['"', '\''];
    let mut edited = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(old.as_str()) {
        let (before, after) = (&text[..start], &text[start + old.len()..]);
        let quote = before.chars().next_back().filter(|c| QUOTES.contains(c));
        let label = before.trim_end_matches(QUOTES).trim_end().strip_suffix(':');
        let ends_here = match quote {
            Some(quote) => after.starts_with(quote),
            None => after.chars().next().is_none_or(|c| c.is_whitespace() || ",}".contains(c)),
        };
        if ends_here && label.is_some_and(|label| label.trim_end().trim_end_matches(QUOTES).ends_with(key)) {
            let quotes = usize::from(quote.is_some());
            edited.push_str(&text[copied..start - quotes]);
            // A JSON string is a YAML string too.
            edited.push_str(&serde_json::to_string(new)?);
            copied = start + old.len() + quotes;
        }
    }
    ensure!(copied > 0, "its {key} has changed meanwhile, or is not written on one line");
    Ok(edited + &text[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change() -> TokenUpdate {
        TokenUpdate { key: REFRESH_TOKEN, old: "old".into(), new: "n\"ew".into() }
    }

    #[test]
    fn only_the_spent_token_is_replaced() {
        for (text, expected) in [
            ("# old\nname: old\nrefresh-token: old # x\n", "# old\nname: old\nrefresh-token: NEW # x\n"),
            (
                "[{refresh-token: older}, {refresh-token: 'old'}]",
                "[{refresh-token: older}, {refresh-token: NEW}]",
            ),
            (r#"{"refresh-token":"old"}"#, r#"{"refresh-token":NEW}"#),
        ] {
            assert_eq!(apply(text, &change()).unwrap(), expected.replace("NEW", r#""n\"ew""#));
        }
        assert!(apply("refresh-token: other", &change()).is_err());
    }

    #[test]
    fn a_kubeconfig_that_kubectl_has_locked_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (file, lock) = (folder.path().join("config"), folder.path().join("config.lock"));
        std::fs::write(&file, "refresh-token: old").unwrap();
        std::fs::write(&lock, "").unwrap();
        assert!(save(&file, &[change()]).is_err());
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "refresh-token: old");

        std::fs::remove_file(&lock).unwrap();
        save(&file, &[change()]).unwrap();
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    }
}
