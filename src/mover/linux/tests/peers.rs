//! The protocol, and peers that must not be believed.

use std::io::{Cursor, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use super::super::network::{RemoteSource, serve};
use super::super::wire::{self, Request};
use super::super::{source::Source, tls};
use super::*;

const SECRET: &[u8] = &[7; 32];

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn sender(rig: &Rig) -> SocketAddr {
    let ((listener, address), source) = (listen(), LocalSource::open(&rig.path("source")));
    thread::spawn(move || serve(&listener, &tls::sender(SECRET).unwrap(), &source));
    address
}

/// Passes connections on, records what the sender sends, and cuts each connection after a mebibyte.
fn unreliable_network(sender: SocketAddr, recorded: Arc<Mutex<Vec<u8>>>) -> SocketAddr {
    let (listener, address) = listen();
    thread::spawn(move || {
        for near in listener.incoming() {
            let (near, far) = (Arc::new(near.unwrap()), Arc::new(TcpStream::connect(sender).unwrap()));
            let (from, to, recorded) = (near.clone(), far.clone(), recorded.clone());
            thread::spawn(move || io::copy(&mut &*from, &mut &*to));
            thread::spawn(move || {
                let (mut answers, mut buffer) = ((&*far).take(MEBIBYTE), [0; 1 << 16]);
                while let Ok(count @ 1..) = answers.read(&mut buffer) {
                    recorded.lock().unwrap().extend(&buffer[..count]);
                    let _ = io::Write::write_all(&mut &*near, &buffer[..count]);
                }
                near.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    address
}

#[test]
fn a_copy_over_a_network_that_drops_connections_is_exact_and_unreadable_on_the_wire() {
    let rig = Rig::new("for n in {1..40}; do yes confidential | head -c 400K >confidential-$n; done");
    let recorded = Arc::default();
    let address = unreliable_network(sender(&rig), Arc::clone(&recorded));

    rig.copy(&RemoteSource::new(address, tls::receiver(SECRET).unwrap()), &rig.target()).unwrap();

    assert_eq!(rig.differences(), "");
    let recorded = recorded.lock().unwrap();
    assert!(recorded.len() > 40 * (400 << 10));
    assert!(!String::from_utf8_lossy(&recorded[..2 << 20]).contains("confidential"));
}

#[test]
fn each_end_talks_only_to_one_that_has_the_secret() {
    let rig = Rig::new("");
    let (address, genuine) = (sender(&rig), tls::receiver(SECRET).unwrap());
    let other = tls::receiver(&[8; 32]).unwrap();
    let mixed = |trust: &rustls::ClientConfig, key: &rustls::ClientConfig| {
        let mut config = trust.clone();
        config.client_auth_cert_resolver = key.client_auth_cert_resolver.clone();
        config
    };
    let anonymous = rustls::ClientConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(tls::trusting(SECRET, tls::SENDER).unwrap())
        .with_no_client_auth();
    let top = |config| {
        let mut source = RemoteSource::new(address, Arc::new(config));
        source.patience = Duration::ZERO;
        source.top()
    };

    assert!(top(mixed(&genuine, &genuine)).is_ok());
    for config in [mixed(&genuine, &other), mixed(&other, &genuine), anonymous] {
        assert!(matches!(top(config), Err(Failure::Unreachable(_))));
    }
    assert!(tls::sender(b"short").is_err());
}

#[test]
fn no_name_from_a_peer_leads_out_of_its_directory() {
    for bad in ["", ".", "..", "../a", "/etc", "a/b", "a\0"] {
        let mut frame = Vec::new();
        wire::send(&mut frame, &serde_bytes::Bytes::new(bad.as_bytes())).unwrap();
        assert!(wire::receive::<Name>(&mut &frame[..]).is_err(), "{bad:?}");
    }
    let rig = Rig::new("mkdir a");
    let source = Spy { lie: |names| names.extend(names.clone()), ..rig.source() };
    assert!(matches!(rig.copy(&source, &rig.target()), Err(Failure::Internal(_))));
}

#[test]
fn damaged_messages_cause_no_panic_at_either_end() {
    let rig = Rig::new("mkdir a; head -c 70K /dev/urandom >a/file; ln -s file a/link; setfattr -n user.a a");
    let source = LocalSource::open(&rig.path("source"));
    let (directory, names) = (TreePath::TOP.join(&name("a")), vec![name("file"), name("link")]);
    let path = directory.join(&names[0]);
    let id = Volume::open(&rig.path("source")).unwrap().node(&path).unwrap().stat.id;
    let wanted = [0..100, 100..200].map(|extent| Wanted { extent, known: None });
    let requests = [
        Request::Survey(name("mark")),
        Request::Stats(directory, names),
        Request::Details(path.clone(), id),
        Request::Read(path, id, wanted.into()),
    ];
    let (mut random, mut answered) = (fastrand::Rng::with_seed(1), 0);
    let mut damage = |frame: &mut Vec<u8>| {
        for _ in 0..random.usize(..4) {
            let at = random.usize(4..frame.len());
            match random.u8(..3) {
                0 => frame[at] = random.u8(..),
                1 => frame[at] ^= 1 << random.u8(..8),
                _ => drop(frame.splice(at..at, vec![0xff; random.usize(..10)])),
            }
        }
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
    };
    for request in requests.iter().cycle().take(10_000) {
        let mut frame = Vec::new();
        wire::send(&mut frame, request).unwrap();
        damage(&mut frame);
        let (length, mut stream) = (frame.len(), Cursor::new(frame));
        // A request that has turned into a sync would only be slow.
        if matches!(wire::receive(&mut stream.clone()), Ok(Request::Settle))
            || wire::answer(&mut stream, &source).is_err()
        {
            continue;
        }
        answered += 1;
        let mut answer = stream.into_inner().split_off(length);
        damage(&mut answer);
        let _ = wire::receive::<Result<Survey>>(&mut &answer[..]);
        let _ = wire::receive::<Result<Vec<Option<Stat>>>>(&mut &answer[..]);
        let _ = wire::receive::<Result<Option<Details>>>(&mut &answer[..]);
        let _ = wire::receive::<Result<Option<Vec<Content>>>>(&mut &answer[..]);
    }
    assert!((2_500..9_000).contains(&answered), "{answered}");
    assert!(wire::receive::<Request>(&mut &[0xff; 8][..]).is_err());
}
