//! What callers of its two ports can make it hold.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use lab::{Proxy, Verdict};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::admission::manifest;
use super::*;

const MIB: usize = 1 << 20;
/// For each port.
const CONNECTIONS: usize = 128;

struct Served {
    ns: Namespace,
    watcher: Watcher,
    tls: Arc<ClientConfig>,
    rest: u64,
    _kept: (Installation, Proxy),
}

impl Served {
    /// The API server is too busy to say anything about the set `slow`, so reviews of it wait.
    fn start(hint: &str) -> Self {
        let ns = running(hint, db(2, "standard"));
        let installation = Installation::new(&ns, "--admission");
        let proxy = ns.proxy(|request| {
            if request.is("GET", "/statefulsets/slow") {
                Verdict::refuse(503, "not now")
            } else {
                Verdict::Forward
            }
        });
        let watcher = installation.start_via(proxy.kubeconfig());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(super::certificate::trusted(&installation));
        #[expect(deprecated, reason = "ring is the only provider in this build")]
        let tls = Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth());
        Self { rest: watcher.memory_in_mib("VmRSS"), ns, watcher, tls, _kept: (installation, proxy) }
    }

    fn connect(&self, flag: &str) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.watcher.port(flag).unwrap())).unwrap()
    }

    /// Sends as much as the webhook takes.
    fn send(&self, request: &str) -> StreamOwned<ClientConnection, TcpStream> {
        let client = ClientConnection::new(self.tls.clone(), "127.0.0.1".try_into().unwrap()).unwrap();
        let mut stream = StreamOwned::new(client, self.connect("--admission-port"));
        let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.flush());
        stream
    }

    /// A request that grows `db`, after this change to both of its objects.
    fn review(&self, change: impl Fn(&mut Value)) -> String {
        let live = self.ns.get("statefulset", "db");
        let [old, new] = ["1Gi", "2Gi"].map(|size| {
            let mut set = manifest("standard", size);
            set["metadata"] = live["metadata"].clone();
            change(&mut set);
            set
        });
        let request = json!({
            "operation": "UPDATE", "kind": {"kind": "StatefulSet"}, "namespace": self.ns.name(),
            "oldObject": old, "object": new,
        });
        post(&json!({"request": request}).to_string())
    }

    #[track_caller]
    fn assert_within_64_mib_of_rest(&self) {
        let (rest, peak) = (self.rest, self.watcher.memory_in_mib("VmHWM"));
        println!("{rest} MiB at rest, {peak} MiB at the peak");
        assert!(peak <= rest + 64, "{rest} MiB at rest, and {peak} MiB at the peak");
    }
}

fn post(body: &str) -> String {
    format!("POST /mutate HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// Empty if the connection was only closed.
fn answer(mut stream: impl Read) -> String {
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8(answer).unwrap()
}

#[test]
fn with_every_connection_full_it_stays_within_64_mib_of_rest() {
    let served = Served::start("full");
    let text = |length| "x".repeat(length);
    let unfinished = |length| {
        let padding = text(15 << 10);
        format!(
            "POST /mutate HTTP/1.1\r\npadding: {padding}\r\ncontent-length: {length}\r\n\r\n{}",
            text(length - 1)
        )
    };
    let waiting = |ballast: Value| {
        served.review(|set| {
            set["metadata"]["name"] = json!("slow");
            set["spec"]["volumeClaimTemplates"][0]["ballast"] = ballast.clone();
        })
    };
    let chunks = format!("1000\r\n{}\r\n", text(0x1000)).repeat(256);
    let greedy = [
        waiting(json!(vec![json!({"a": 0}); 5_000])),
        waiting(json!(text(MIB))),
        unfinished(3 * MIB),
        unfinished(7 * MIB),
        format!("POST /mutate HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{chunks}"),
        format!("POST /mutate HTTP/1.1\r\npadding: {}", text(400 << 10)),
    ];
    // These are as large as a connection is always allowed, so they take the place of those refused.
    let modest = [waiting(json!(vec![json!({"a": 0}); 3_500])), unfinished(64 << 10)];
    let requests = greedy.iter().cycle().take(48).chain(modest.iter().cycle().take(CONNECTIONS));

    let probes = Vec::from_iter(
        greedy[2..]
            .iter()
            .cycle()
            .take(48)
            .cloned()
            .chain(std::iter::repeat_n(
                format!("GET /metrics HTTP/1.1\r\npadding: {}", text(15 << 10)),
                CONNECTIONS,
            ))
            .map(|request| {
                let mut stream = served.connect("--port");
                let _ = stream.write_all(request.as_bytes());
                stream
            }),
    );
    let mut reviews = Vec::from_iter(requests.map(|request| served.send(request)));

    assert!(answer(reviews.remove(0)).contains("could not be checked"));
    drop((probes, reviews));
    let real = served.review(|_| {});
    eventually("a review passes again", || answer(served.send(&real)).contains("has begun"));
    served.assert_within_64_mib_of_rest();
}

#[test]
fn json_that_is_small_only_as_text_takes_no_more() {
    let served = Served::start("dense");
    let maps = post(&json!(vec![json!({"a": 0}); 300_000]).to_string());
    // Each item differs between the two objects, under a long name.
    let differing = served.review(|set| {
        let template = &mut set["spec"]["volumeClaimTemplates"][0];
        let size = template["spec"]["resources"]["requests"]["storage"].clone();
        template["x".repeat(50_000)] = json!(vec![size; 5_000]);
    });

    let answers = [maps, differing].map(|request| answer(served.send(&request)));

    served.assert_within_64_mib_of_rest();
    assert!(answers[0].starts_with("HTTP/1.1 413") && answers[1].starts_with("HTTP/1.1 200"), "{answers:?}");
}

#[test]
fn a_large_review_and_many_usual_ones_pass_and_the_probes_take_no_body() {
    let served = Served::start("many");
    let usual = served.review(|_| {});
    let large = served.review(|set| {
        let variables = (0..500).map(|at| json!({"name": format!("V{at}"), "value": "x".repeat(2_000)}));
        set["spec"]["template"]["spec"]["containers"][0]["env"] = variables.collect();
    });

    // This is three times as many as are judged at once. Many more would time out on a busy machine.
    let sent = Vec::from_iter([&large].into_iter().chain([&usual; 24]).map(|request| served.send(request)));

    for answer in sent.into_iter().map(answer) {
        assert!(answer.contains("from 1Gi to 2Gi has begun"), "{answer}");
    }
    served.assert_within_64_mib_of_rest();
    let mut probe = served.connect("--port");
    probe.write_all(b"GET /healthz HTTP/1.1\r\ncontent-length: 1\r\n\r\nx").unwrap();
    assert!(answer(probe).starts_with("HTTP/1.1 413"));
}
