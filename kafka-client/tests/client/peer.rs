//! The broker's end of a connection, played by the test.

use bytes::{Bytes, BytesMut};
use kafka_proto::frame::{self, RequestHeader};
use kafka_proto::messages::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use kafka_proto::{ApiKey, Request, Response};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub(crate) struct Peer<S> {
    pub(crate) stream: S,
    buffer: BytesMut,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Peer<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    /// The next frame, or `None` once the client has closed the connection.
    pub(crate) async fn next_frame(&mut self) -> Option<Bytes> {
        loop {
            if let Some(frame) = frame::split(&mut self.buffer, 1 << 20).unwrap() {
                return Some(frame);
            }
            if self.stream.read_buf(&mut self.buffer).await.unwrap() == 0 {
                return None;
            }
        }
    }

    pub(crate) async fn expect<R: Request>(&mut self) -> (RequestHeader, R) {
        let (header, body) = RequestHeader::decode(self.next_frame().await.unwrap()).unwrap();
        assert_eq!(header.api_key, R::KEY);
        let request = R::decode(&body, header.api_version).unwrap();
        (header, request)
    }

    pub(crate) async fn reply(&mut self, to: &RequestHeader, response: &impl Response) {
        let mut out = BytesMut::new();
        frame::encode_response(&mut out, to.correlation_id, to.api_version, response).unwrap();
        self.stream.write_all(&out).await.unwrap();
    }

    /// Answers the next request, and returns it.
    pub(crate) async fn answer<R: Request>(&mut self, response: &R::Response) -> R {
        let (header, request) = self.expect().await;
        self.reply(&header, response).await;
        request
    }

    /// Answers the client's first request by offering everything.
    pub(crate) async fn greet(stream: S) -> Self {
        let mut peer = Self::new(stream);
        let all = ApiKey::ALL.iter().map(|&api| ApiVersion::new(api, api.versions()));
        peer.answer::<ApiVersionsRequest>(&ApiVersionsResponse::default().api_keys(all)).await;
        peer
    }
}
