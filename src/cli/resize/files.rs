//! `resize -f`: the sizes come from manifests.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::Request;
use super::propose::Order;
use crate::cli::exit::Failure;
use crate::cli::operate::Session;
use crate::cli::select::{Found, NAMESPACES};
use crate::cluster::survey;
use crate::manifest::Manifest;
use crate::model::target::{Target, Workload};
use crate::model::wish::{Scope, Sizes};
use crate::plan::UsageError;

pub async fn orders(
    session: &Session,
    request: &Request,
    manifests: &[Manifest],
) -> Result<Vec<Order>, Failure> {
    let order = async |(namespace, manifests): (&str, BTreeMap<&str, &Manifest>)| {
        let survey = survey::survey(&session.api.within(namespace)).await?;
        let mut found = Found { survey, workloads: BTreeMap::new() };
        let (mut requests, mut conflicts, mut absent) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (name, manifest) in manifests {
            // A set that an interrupted run has deleted is still known to its journal.
            let Some(workload) = found.survey.workload_of(&Target::set(name)) else {
                absent.push(Workload::new(namespace, Target::set(name)));
                continue;
            };
            let live = found.survey.snapshot.set_for(&workload);
            let mut wanted =
                request.on(&workload, Scope::WholeSet, Sizes::ByTemplate(manifest.sizes(live)?), true);
            // Naming a set without templates is a mistake, but a chart may well hold one.
            wanted.by_name = live.is_none_or(|set| !set.templates.is_empty());
            if let Some(live) = live.filter(|_| !request.claims_only) {
                let minor = if manifest.changes_history_limit(live) {
                    session.api.minor_version().await?
                } else {
                    None
                };
                conflicts.extend(manifest.conflict(live, minor).map(|note| (workload.clone(), note)));
            }
            requests.push(wanted);
            found.workloads.insert(workload, Scope::WholeSet);
        }
        Ok(Order { conflicts, absent, ..Order::new(session, requests, found).await? })
    };
    stream::iter(by_namespace(session, manifests)?).map(order).buffered(NAMESPACES).try_collect().await
}

fn by_namespace<'a>(
    session: &'a Session,
    manifests: &'a [Manifest],
) -> Result<BTreeMap<&'a str, BTreeMap<&'a str, &'a Manifest>>, UsageError> {
    let (default, mut sorted) = (session.namespace(), BTreeMap::<_, BTreeMap<_, &Manifest>>::new());
    for manifest in manifests {
        let Manifest { origin, name, .. } = manifest;
        let namespace = manifest.namespace.as_deref().unwrap_or(default);
        if session.is_namespace_given && namespace != default {
            return Err(origin.error(format!(
                "statefulset/{name} is in namespace {namespace}, but the command line says {default}. \
                 Give the same one to whatever renders the manifests, or leave -n out"
            )));
        }
        let earlier = sorted.entry(namespace).or_default().insert(name.as_str(), manifest);
        if let Some(earlier) = earlier.filter(|earlier| earlier.spec != manifest.spec) {
            return Err(
                origin.error(format!("statefulset/{name} is also in {}, with another spec", earlier.origin))
            );
        }
    }
    Ok(sorted)
}
