//! The two calls of etcd's API that copying objects takes.

use std::path::Path;

use anyhow::Result;
use http::uri::PathAndQuery;
use prost::Message;
use tonic::{
    client::Grpc,
    transport::{Channel, Endpoint},
};
use tonic_prost::ProstCodec;

#[derive(Clone)]
pub(super) struct Etcd(Grpc<Channel>);

#[derive(Clone, Message)]
pub(super) struct Entry {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "5")]
    pub value: Vec<u8>,
}

#[derive(Clone, Message)]
struct Range {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    end: Vec<u8>,
}

#[derive(Clone, Message)]
struct Entries {
    #[prost(message, repeated, tag = "2")]
    entries: Vec<Entry>,
}

#[derive(Clone, Message)]
struct Put {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

impl Etcd {
    pub async fn connect(socket: &Path) -> Result<Self> {
        Ok(Self(Grpc::new(Endpoint::try_from(format!("unix://{}", socket.display()))?.connect().await?)))
    }

    pub async fn with_prefix(&self, prefix: &str) -> Result<Vec<Entry>> {
        let range = Range { key: prefix.into(), end: [prefix.as_bytes(), &[u8::MAX]].concat() };
        Ok(self.call::<_, Entries>("/etcdserverpb.KV/Range", range).await?.entries)
    }

    pub async fn put(&self, Entry { key, value }: Entry) -> Result<()> {
        self.call("/etcdserverpb.KV/Put", Put { key, value }).await
    }

    async fn call<In, Out>(&self, method: &'static str, request: In) -> Result<Out>
    where
        In: Message + 'static,
        Out: Message + Default + 'static,
    {
        let (mut grpc, path) = (self.0.clone(), PathAndQuery::from_static(method));
        grpc.ready().await?;
        Ok(grpc.unary(tonic::Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }
}
