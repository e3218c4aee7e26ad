//! An application's client of `OperationService`. It knows the `.proto` file, and none of the SDK.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use prost_reflect::bytes::{Buf, Bytes, BytesMut};
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor, SerializeOptions, ServiceDescriptor};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

const SERVICE: &str = "colossus.api.v1alpha1.OperationService";
/// Each message follows a flag byte and four bytes of length.
const PREFIX_BYTES: usize = 5;

pub struct Client {
    sender: h2::client::SendRequest<Bytes>,
    service: ServiceDescriptor,
    bearer: String,
}

/// A gRPC status other than OK, with the error that came with it.
#[derive(Debug)]
pub struct Refusal {
    pub status: u32,
    pub error: Value,
}

impl Client {
    /// Connects to the worker that has published its API in `folder`.
    pub async fn connect(folder: &Path, bearer: &str) -> Self {
        let published = std::fs::read(folder.join("endpoint.json")).unwrap();
        let published: Value = serde_json::from_slice(&published).unwrap();
        let address = published["endpoint"]
            .as_str()
            .unwrap()
            .trim_start_matches("https://");
        let socket = tokio::net::TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let connector = trusting(&folder.join("certificate.pem"));
        let socket = connector
            .connect("localhost".try_into().unwrap(), socket)
            .await;
        let (sender, connection) = h2::client::handshake(socket.unwrap()).await.unwrap();
        tokio::spawn(connection);

        let mut compiler = protox::Compiler::new(["../colossus-sdk/proto"]).unwrap();
        compiler
            .open_file("colossus/api/v1alpha1/colossus.proto")
            .unwrap();
        let service = compiler
            .descriptor_pool()
            .get_service_by_name(SERVICE)
            .unwrap();
        Self {
            sender,
            service,
            bearer: bearer.into(),
        }
    }

    /// Calls the method `Call`, and returns the JSON in its reply.
    pub async fn call(&self, request: Value) -> Result<Value, Refusal> {
        let mut exchange = self.start("Call", request).await;
        let reply = exchange.next().await?;
        Ok(serde_json::from_str(reply["reply"].as_str().unwrap()).unwrap())
    }

    /// Calls a method with its first message, given as protobuf's JSON.
    pub async fn start(&self, name: &str, first: Value) -> Exchange {
        let method = self
            .service
            .methods()
            .find(|method| method.name() == name)
            .unwrap();
        let head = http::Request::post(format!("https://localhost/{SERVICE}/{name}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("authorization", format!("Bearer {}", self.bearer))
            .body(())
            .unwrap();
        let mut sender = self.sender.clone().ready().await.unwrap();
        let (response, mut sending) = sender.send_request(head, false).unwrap();
        let is_only_message = !method.is_client_streaming();
        sending
            .send_data(encode(&method, first), is_only_message)
            .unwrap();

        let (head, body) = response.await.unwrap().into_parts();
        Exchange {
            method,
            sending,
            headers: head.headers,
            body,
            unread: BytesMut::new(),
        }
    }
}

/// A call of a method, in both directions.
pub struct Exchange {
    method: MethodDescriptor,
    sending: h2::SendStream<Bytes>,
    headers: http::HeaderMap,
    body: h2::RecvStream,
    unread: BytesMut,
}

impl Exchange {
    pub fn send(&mut self, message: Value) {
        self.sending
            .send_data(encode(&self.method, message), false)
            .unwrap();
    }

    /// Reads the next message. It panics if the call has ended well without one.
    pub async fn next(&mut self) -> Result<Value, Refusal> {
        let Some(prefix) = self.next_bytes(PREFIX_BYTES).await else {
            return Err(self.refusal().await);
        };
        let bytes = self.next_bytes(prefix.slice(1..).get_u32() as usize).await;
        let message = DynamicMessage::decode(self.method.output(), bytes.unwrap()).unwrap();
        let options = SerializeOptions::new().use_proto_field_name(true);
        let json = message.serialize_with_options(serde_json::value::Serializer, &options);
        Ok(json.unwrap())
    }

    async fn refusal(&mut self) -> Refusal {
        // A call that fails at once has its status in the headers.
        let trailers = self.body.trailers().await.unwrap();
        let trailers = trailers.as_ref().unwrap_or(&self.headers);
        let text = |name: &str| trailers[name].to_str().unwrap();
        let error = BASE64_STANDARD_NO_PAD.decode(text("colossus-error-bin").trim_end_matches('='));
        Refusal {
            status: text("grpc-status").parse().unwrap(),
            error: serde_json::from_slice(&error.unwrap()).unwrap(),
        }
    }

    async fn next_bytes(&mut self, count: usize) -> Option<Bytes> {
        while self.unread.len() < count {
            let data = self.body.data().await?.unwrap();
            self.body
                .flow_control()
                .release_capacity(data.len())
                .unwrap();
            self.unread.extend_from_slice(&data);
        }
        Some(self.unread.split_to(count).freeze())
    }
}

fn encode(method: &MethodDescriptor, message: Value) -> Bytes {
    let message = DynamicMessage::deserialize(method.input(), message).unwrap();
    let bytes = message.encode_to_vec();
    let length = u32::try_from(bytes.len()).unwrap().to_be_bytes();
    [&[0], &length[..], &bytes[..]].concat().into()
}

/// A TLS client that trusts only this certificate.
fn trusting(certificate: &Path) -> tokio_rustls::TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(certificate).unwrap())
        .unwrap();
    #[expect(
        deprecated,
        reason = "ring is the one provider that the project builds"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Arc::new(config).into()
}
