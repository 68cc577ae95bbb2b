//! Removes one parked volume. A prune takes a single write, so it needs no journal.

use super::context::RunContext;
use crate::client::error::{ApiError, Backoff, ErrorKind};
use crate::client::mirror::Mirror;
use crate::client::options::{Patch, Propagation};
use crate::client::placement;
use crate::k8s::kind::Kind;
use crate::k8s::meta::ObjectVersion;
use crate::k8s::parked::{Disposal, Parked};
use crate::k8s::target::Workload;
use crate::k8s::{marks, patches};
use crate::plan::outcome::{Ending, Outcome};
use crate::text::note::{Command, Note};

const KIND: Kind = Kind::PersistentVolume;
/// A write that succeeds this often, and is still needed, is being undone by something.
const MOST_WRITES: u32 = 6;

pub(crate) async fn prune(
    context: &RunContext<'_>,
    workload: &Workload,
    planned: &ObjectVersion,
    mark: &Parked,
    disposal: Disposal,
    was_under_way: bool,
) -> Outcome {
    let again = Command::plugin("prune").arg(&planned.name);
    let ending = tokio::select! {
        ending = dispose(context, workload, planned, mark, disposal, was_under_way) => {
            ending.unwrap_or_else(|error| Ending::Failed(Note::new(error.sentence())))
        }
        () = context.interrupt.cancelled() => Ending::Unfinished(Note::new("Interrupted").suggest("To go on", again)),
        () = tokio::time::sleep_until(context.deadline) => {
            Ending::Unfinished(Note::new(format!("Timed out waiting for {workload} to be deleted")).suggest("To wait longer", again))
        }
    };
    let fact = match disposal {
        Disposal::Erase => {
            "The volume was handed to its provisioner for deletion, and the PV is gone. Only the storage system \
             shows whether the disk is gone too."
        }
        Disposal::Forget => "The PV object is removed. No disk was erased.",
    };
    let facts = Vec::from_iter((ending == Ending::Done).then(|| fact.to_owned()));
    Outcome { facts, ..Outcome::untouched(workload, ending) }
}

async fn dispose(
    context: &RunContext<'_>,
    workload: &Workload,
    planned: &ObjectVersion,
    mark: &Parked,
    disposal: Disposal,
    was_under_way: bool,
) -> Result<Ending, ApiError> {
    let (api, name) = (&context.api, &planned.name);
    let mirror = Mirror::of_one(api, KIND, name).await?;
    let (mut view, mut backoff) = (mirror.subscribe(), Backoff::default());
    let (mut writes, mut is_handed_over) = (0, was_under_way);
    loop {
        let volume = view
            .borrow_and_update()
            .cluster
            .volumes
            .get(name)
            .filter(|pv| pv.meta.uid == planned.uid)
            .cloned();
        let Some(volume) = volume else {
            if disposal == Disposal::Erase && !is_handed_over {
                let why = format!(
                    "Something else has removed {workload} first. Its policy was Retain, so its disk was not erased"
                );
                return Ok(Ending::Failed(Note::new(why)));
            }
            return Ok(Ending::Done);
        };
        is_handed_over |= disposal.is_under_way(&volume);
        let refuse = |why: &str| Ok(Ending::Refused(Note::new(format!("{workload} {why}"))));
        if !mark.is_still_parked(&volume) || volume.meta.annotation(marks::OPERATION).is_some() {
            return refuse("was given to a claim again after the plan was made");
        } else if Parked::on(&volume).as_ref() != Some(mark) {
            return refuse("was parked again after the plan was made");
        } else if disposal.is_under_way(&volume) {
            context.observer.waiting(workload, &format!("{workload} to go"));
            let _ = view.changed().await;
            continue;
        } else if writes >= MOST_WRITES {
            return Err(ApiError::new(
                &format!("prune {workload}"),
                ErrorKind::Other,
                "something keeps undoing the write",
            ));
        }
        // The plan's evidence is as old as the approval prompt, so all evidence is read
        // again before each attempt.
        let results = placement::around_parked(api, &volume).await?;
        if let Some(why) = disposal.obstacle(&results, &volume) {
            return refuse(&format!("is not pruned after all, because {why}"));
        } else if Disposal::of(&results, &volume) != disposal {
            return refuse("is not pruned, because its node has come back or gone since the plan was made");
        }
        let observed = volume.meta.object_version();
        let written = match disposal {
            Disposal::Erase => api.patch(KIND, name, &Patch::if_unchanged(&observed, patches::erase())).await,
            Disposal::Forget => api.delete(KIND, &observed, Propagation::Background).await,
        };
        // A write whose answer was lost may have been made.
        is_handed_over |= written.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Transient);
        match written {
            Err(error) if !error.is_retryable() => return Err(error),
            Err(error) => tokio::time::sleep(backoff.after(&error)).await,
            Ok(_) => {
                writes += 1;
                tokio::time::sleep(backoff.next_pause()).await;
            }
        }
        mirror.refresh(KIND, name).await?;
    }
}
