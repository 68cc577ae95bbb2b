//! Following a collection.

use std::{collections::HashMap, time::Duration};

use http::Method;
use http_body_util::BodyExt;
use serde_json::Value;

use super::{Api, ApiError, ApiResult, Object};

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

impl Api {
    /// The objects in a collection, each with the `kind` and `apiVersion` that a list leaves out,
    /// and the list's resource version.
    pub async fn list(&self, collection: &str) -> ApiResult<(Vec<Value>, String)> {
        let list = self.get(collection).await?;
        let mut items = list["items"].items().to_vec();
        for item in &mut items {
            item["kind"] = list["kind"].text().trim_end_matches("List").into();
            item["apiVersion"] = list["apiVersion"].clone();
        }
        Ok((items, list["metadata"]["resourceVersion"].text().to_owned()))
    }

    /// Calls `changed(before, after)` for every object and every change to one, until `stop_following`.
    pub async fn follow(self, collection: &str, changed: impl FnMut(Option<&Value>, Option<&Value>)) {
        let mut is_following = self.is_following.subscribe();
        tokio::select! {
            () = self.follow_for_ever(collection, changed) => {}
            _ = is_following.wait_for(|is_following| !is_following) => {}
        }
    }

    /// After this, no stand-in hears of a new object.
    pub fn stop_following(&self) {
        self.is_following.send_replace(false);
    }

    async fn follow_for_ever(
        &self,
        collection: &str,
        mut changed: impl FnMut(Option<&Value>, Option<&Value>),
    ) {
        let mut known = HashMap::<String, Value>::new();
        loop {
            if let Ok((items, version)) = self.list(collection).await {
                let mut before = std::mem::take(&mut known);
                for item in items {
                    changed(before.remove(item.uid()).as_ref(), Some(&item));
                    known.insert(item.uid().to_owned(), item);
                }
                for gone in before.values() {
                    changed(Some(gone), None);
                }
                // However the watch ends, the next list makes up for what it missed.
                let _ = self
                    .watch(collection, &version, |object, deleted| {
                        let before = known.remove(object.uid());
                        if deleted {
                            changed(Some(&object), None);
                        } else {
                            changed(before.as_ref(), Some(&object));
                            known.insert(object.uid().to_owned(), object);
                        }
                    })
                    .await;
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Calls `seen(object, deleted)` for each change after `version`, until the server ends the watch.
    pub async fn watch(
        &self,
        collection: &str,
        version: &str,
        mut seen: impl FnMut(Value, bool),
    ) -> ApiResult<()> {
        let path = format!("{collection}?watch=true&resourceVersion={version}");
        let mut body = self.open(Method::GET, &path, None).await?.into_body();
        let mut pending = Vec::new();
        while let Some(frame) = body.frame().await {
            pending.extend_from_slice(&frame.map_err(ApiError::transport)?.into_data().unwrap_or_default());
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let mut event: Value =
                    serde_json::from_slice(&pending[..end]).map_err(ApiError::transport)?;
                pending.drain(..=end);
                match event["type"].text() {
                    "ADDED" | "MODIFIED" => seen(event["object"].take(), false),
                    "DELETED" => seen(event["object"].take(), true),
                    _ => return Err(ApiError { code: None, message: event.to_string() }),
                }
            }
        }
        Ok(())
    }
}
