//! Finds the words that may come next on a command line.

use anyhow::{Context, Result};
use clap::Arg;
use clap::builder::StyledStr;

use super::line::Line;
use crate::client::api::Api;
use crate::client::options::Filter;
use crate::command::words;
use crate::connect::{self, ConnectFlags};
use crate::k8s::body::Body;
use crate::k8s::kind::Kind;
use crate::k8s::marks;
use crate::k8s::set::Set;

pub(crate) struct Candidate {
    pub word: String,
    pub help: Option<String>,
}

impl Candidate {
    fn new(word: impl Into<String>, help: Option<&StyledStr>) -> Self {
        Self { word: word.into(), help: help.map(ToString::to_string) }
    }
}

/// Returns the candidates, which the caller filters by the partial word. Only cluster names need `flags`.
pub(crate) async fn find(line: &Line<'_>, flags: Option<&ConnectFlags>) -> Result<Vec<Candidate>> {
    let command = line.command;
    let flags = || flags.context("a global flag is malformed");
    if let Some(flag) = line.flag {
        return values(flag, flags()?).await;
    }
    if line.partial.starts_with('-') {
        let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
        let long = |flag: &Arg| Some(Candidate::new(format!("--{}", flag.get_long()?), flag.get_help()));
        return Ok(shown.filter_map(long).collect());
    }
    if command.has_subcommands() {
        return Ok(command
            .get_subcommands()
            .map(|sub| Candidate::new(sub.get_name(), sub.get_about()))
            .collect());
    }
    match command.get_positionals().next() {
        Some(positional) if positional.get_id() == "words" => targets(line, &open(flags()?).await?).await,
        Some(positional) if positional.get_id() == "volumes" => {
            let api = open(flags()?).await?;
            let parked = format!("{}={}", marks::PARKED_FROM, api.namespace());
            Ok(plain(names(&api, Kind::PersistentVolume, Some(parked)).await?))
        }
        Some(positional) if line.positionals.is_empty() => Ok(choices(positional)),
        _ => Ok(Vec::new()),
    }
}

async fn values(flag: &Arg, flags: &ConnectFlags) -> Result<Vec<Candidate>> {
    Ok(plain(match flag.get_long().unwrap_or_default() {
        "context" => connect::names(flags)?.contexts,
        "cluster" => connect::names(flags)?.clusters,
        "user" => connect::names(flags)?.users,
        "namespace" => namespaces(flags).await?,
        "class" | "from-class" => names(&open(flags).await?, Kind::StorageClass, None).await?,
        "to-node" | "from-node" | "node" => names(&open(flags).await?, Kind::Node, None).await?,
        "abandon" => names(&open(flags).await?, Kind::PersistentVolumeClaim, None).await?,
        "to" => vec!["current".into()],
        _ => return Ok(choices(flag)),
    }))
}

async fn targets(line: &Line<'_>, api: &Api) -> Result<Vec<Candidate>> {
    // Only the `words` module knows how kinds are spelled.
    let kind_of = |spelled: &str| Some(words::targets(&[format!("{spelled}/x")]).ok()?.first()?.kind);
    if let Some((spelled, _)) = line.partial.split_once('/') {
        let names = names(api, kind_of(spelled).context("not a kind")?, None).await?;
        return Ok(plain(names.iter().map(|name| format!("{spelled}/{name}"))));
    }
    if ["resize", "migrate"].contains(&line.command.get_name()) {
        let templates = templates(line, api).await?;
        if templates.iter().any(|template| template.word.starts_with(line.partial)) {
            return Ok(templates);
        }
    }
    if let Some(kind) = line.positionals.first().and_then(|first| kind_of(first)) {
        return Ok(plain(names(api, kind, None).await?));
    }
    let sets = names(api, Kind::StatefulSet, None).await?;
    Ok(plain(sets.into_iter().chain(["sts/", "pvc/", "pod/"].map(String::from))))
}

/// Returns a candidate such as `data=` for each template of the named sets that has no size on the line yet.
async fn templates(line: &Line<'_>, api: &Api) -> Result<Vec<Candidate>> {
    let (sized, named): (Vec<_>, Vec<_>) = line.positionals.iter().cloned().partition(|w| w.contains('='));
    let targets = words::targets_and_sizes(&named).map(|(targets, _)| targets).unwrap_or_default();
    let mut found = Vec::<Candidate>::new();
    for target in targets.iter().filter(|target| target.kind == Kind::StatefulSet) {
        let set = api.get(target.kind, &target.name).await?.map(Set::of);
        for template in set.into_iter().flat_map(|set| set.templates) {
            let word = format!("{}=", template.name);
            if !sized.iter().chain(found.iter().map(|c| &c.word)).any(|observed| observed.starts_with(&word))
            {
                found.push(Candidate { word, help: Some(format!("now {}", template.size)) });
            }
        }
    }
    Ok(found)
}

async fn open(flags: &ConnectFlags) -> Result<Api> {
    let connection = connect::connect(flags).await?;
    Ok(Api::of(&connection).within(&connection.namespace))
}

async fn names(api: &Api, kind: Kind, labels: Option<String>) -> Result<Vec<String>> {
    let listing = api.list(kind, &Filter { labels, ..Filter::metadata() }).await?;
    Ok(listing.items.iter().filter_map(|item| item.object_name()).collect())
}

async fn namespaces(flags: &ConnectFlags) -> Result<Vec<String>> {
    use k8s_openapi::api::core::v1::Namespace;
    let api = kube::Api::<Namespace>::all(connect::connect(flags).await?.client);
    let listing = api.list_metadata(&kube::api::ListParams::default()).await?;
    Ok(listing.items.into_iter().filter_map(|namespace| namespace.metadata.name).collect())
}

fn choices(arg: &Arg) -> Vec<Candidate> {
    let shown = arg.get_possible_values().into_iter().filter(|value| !value.is_hide_set());
    shown.map(|value| Candidate::new(value.get_name(), value.get_help())).collect()
}

fn plain(words: impl IntoIterator<Item = String>) -> Vec<Candidate> {
    words.into_iter().map(|word| Candidate { word, help: None }).collect()
}
