//! What the plugin asks of the API server. `cargo bench-lab` measures how long it takes.

mod load;
mod reads;

use lab::Request;

fn is_list(request: &Request) -> bool {
    // `/api/VERSION` or `/apis/GROUP/VERSION`, perhaps `/namespaces/NAME`, and the resource.
    let root = if request.path.starts_with("/apis/") { 3 } else { 2 };
    let is_collection = [root + 1, root + 3].contains(&request.path.matches('/').count());
    request.method == "GET" && is_collection && !request.is_watch()
}

fn is_about_lease(request: &Request) -> bool {
    request.path.contains("/leases")
}

fn lines<'a>(requests: impl IntoIterator<Item = &'a Request>) -> String {
    requests.into_iter().map(|request| format!("\n{request}")).collect()
}
