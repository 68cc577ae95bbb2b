//! Announces a CSI plugin to the kubelet.
//!
//! The kubelet sends the socket's path as the `:authority` of these calls, which hyper rejects as
//! malformed. So this speaks just enough HTTP/2 to answer without reading any header. Both calls get the
//! answer to `GetInfo`: the other, `NotifyRegistrationStatus`, expects no field and ignores them all.

use std::{io, path::Path};

use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use super::wire::PluginInfo;
use crate::Driver;

const PREFACE: &[u8; 24] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

pub(super) fn serve(registry: &Path, driver: Driver, endpoint: &Path) -> io::Result<()> {
    let info = PluginInfo {
        kind: "CSIPlugin".into(),
        name: driver.name().into(),
        endpoint: endpoint.to_string_lossy().into(),
        supported_versions: vec!["1.0.0".into()],
    };
    // gRPC puts a compression flag and the length before each message.
    let message = [&[0], &(info.encoded_len() as u32).to_be_bytes()[..], &info.encode_to_vec()].concat();
    let listener = UnixListener::bind(registry.join(format!("{}.sock", driver.name())))?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, message.clone()));
        }
    });
    Ok(())
}

async fn answer(mut stream: UnixStream, message: Vec<u8>) -> io::Result<()> {
    stream.read_exact(&mut [0; PREFACE.len()]).await?;
    stream.write_all(&frame(SETTINGS, 0, 0, &[])).await?;
    loop {
        let [length @ .., kind] = stream.read_u32().await?.to_be_bytes();
        let (flags, id) = (stream.read_u8().await?, stream.read_u32().await?);
        let mut payload = vec![0; u32::from_be_bytes([0, length[0], length[1], length[2]]) as usize];
        stream.read_exact(&mut payload).await?;
        let reply = match kind {
            SETTINGS if flags & ACK == 0 => frame(SETTINGS, ACK, 0, &[]),
            PING if flags & ACK == 0 => frame(PING, ACK, 0, &payload),
            DATA if flags & END_STREAM != 0 => {
                let head = [header(":status", "200"), header("content-type", "application/grpc")].concat();
                let trailer = frame(HEADERS, END_HEADERS | END_STREAM, id, &header("grpc-status", "0"));
                [frame(HEADERS, END_HEADERS, id, &head), frame(DATA, 0, id, &message), trailer].concat()
            }
            _ => continue,
        };
        stream.write_all(&reply).await?;
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// HPACK's literal form, for a name and a value of under 127 bytes each.
fn header(name: &str, value: &str) -> Vec<u8> {
    [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
}
