//! The protocol between two movers. Each request gets one answer, and can be repeated.

use std::io::{self, ErrorKind, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::path::{Name, TreePath};
use super::source::{Source, Wanted};
use super::stat::FileId;

/// The longest message is the list of one directory. This is enough for several million names.
const LONGEST_MESSAGE: u32 = 256 << 20;

/// One for each method of [`Source`]. The answer is what that method returns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Request {
    Top,
    Settle,
    Survey(Name),
    Stats(TreePath, Vec<Name>),
    Details(TreePath, FileId),
    Read(TreePath, FileId, Vec<Wanted>),
}

/// Answers one request. A source that could not be opened answers each with that failure.
pub(super) fn answer(stream: &mut (impl Read + Write), source: &Result<impl Source>) -> io::Result<()> {
    let request = receive(stream)?;
    let source = match source {
        Ok(source) => source,
        Err(failure) => return send(stream, &Result::<()>::Err(failure.clone())),
    };
    match request {
        Request::Top => send(stream, &source.top()),
        Request::Settle => send(stream, &source.settle()),
        Request::Survey(mark) => send(stream, &source.survey(&mark)),
        Request::Stats(directory, names) => send(stream, &source.stats(&directory, &names)),
        Request::Details(path, id) => send(stream, &source.details(&path, id)),
        Request::Read(path, id, blocks) => send(stream, &source.read(&path, id, &blocks)),
    }
}

/// Writes the length in four bytes, and then the message in postcard's format.
pub(super) fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let length = postcard::experimental::serialized_size(message).map_err(invalid)?;
    let mut frame = Vec::with_capacity(4 + length);
    frame.extend(u32::try_from(length).map_err(invalid)?.to_be_bytes());
    postcard::to_io(message, &mut frame).map_err(invalid)?;
    stream.write_all(&frame)?;
    stream.flush()
}

pub(super) fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    if length > LONGEST_MESSAGE {
        return Err(invalid("a message is too long"));
    }
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(invalid)
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}
