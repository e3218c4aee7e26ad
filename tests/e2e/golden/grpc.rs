//! A gRPC client that shares no code with the SDK's, and knows only what 0.1.0's API declared.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use http::HeaderMap;
use prost_reflect::bytes::{Buf, Bytes, BytesMut};
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor, SerializeOptions};
use serde_json::{Value, json};

use super::reply::Reply;

/// Each message follows a flag byte and four bytes of length.
const PREFIX_BYTES: usize = 5;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn released_methods() -> Vec<MethodDescriptor> {
    let mut compiler = protox::Compiler::new(["golden"]).unwrap();
    let pool = compiler.open_file("api.proto").unwrap().descriptor_pool();
    let mut methods = Vec::new();
    for service in pool.services() {
        methods.extend(service.methods());
    }
    methods
}

/// A connection to a worker's private socket, which serves every method.
pub struct Client {
    sender: h2::client::SendRequest<Bytes>,
    methods: Vec<MethodDescriptor>,
    token: String,
    /// Names the caller and the workspace, which the worker checks.
    workspace_mark: String,
}

impl Client {
    /// `folder` is the worker's private folder.
    pub async fn connect(folder: &Path, workspace: &Path) -> Self {
        let socket = tokio::net::UnixStream::connect(folder.join("api.sock"));
        let (sender, connection) = h2::client::handshake(socket.await.unwrap()).await.unwrap();
        tokio::spawn(connection);
        Self {
            sender,
            methods: released_methods(),
            token: std::fs::read_to_string(folder.join("token")).unwrap(),
            workspace_mark: BASE64_STANDARD_NO_PAD
                .encode(format!("cli:local\n{}", workspace.display())),
        }
    }

    /// Sends a request, given as protobuf's JSON.
    pub async fn call(&self, name: &str, request: &str) -> Call {
        let method = self.methods.iter().find(|method| method.name() == name);
        let method = method.unwrap().clone();
        let mut request = serde_json::Deserializer::from_str(request);
        let message = DynamicMessage::deserialize(method.input(), &mut request).unwrap();
        let message = message.encode_to_vec();
        let length = u32::try_from(message.len()).unwrap().to_be_bytes();
        let body = [&[0], &length[..], &message[..]].concat();

        let service = method.parent_service().full_name().to_owned();
        let head = http::Request::post(format!("http://localhost/{service}/{name}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("authorization", format!("Bearer {}", self.token))
            .header("colossus-workspace-bin", &self.workspace_mark)
            .body(())
            .unwrap();
        let mut sender = self.sender.clone().ready().await.unwrap();
        let (response, mut sending) = sender.send_request(head, false).unwrap();
        sending.send_data(body.into(), true).unwrap();

        let (head, body) = in_time(response).await.unwrap().into_parts();
        Call {
            method,
            headers: head.headers,
            body,
            unread: BytesMut::new(),
        }
    }
}

/// A call whose answer is being read.
pub struct Call {
    method: MethodDescriptor,
    headers: HeaderMap,
    body: h2::RecvStream,
    unread: BytesMut,
}

impl Call {
    /// Reads to the end, or to the first message that has a field at the JSON pointer `until`.
    pub async fn read(&mut self, until: Option<&str>) -> Reply {
        let mut messages = Vec::new();
        while let Some(message) = self.next_message().await {
            let is_last = until.is_some_and(|pointer| message.pointer(pointer).is_some());
            messages.push(message);
            if is_last {
                return Reply {
                    ending: "open".into(),
                    body: messages.into(),
                };
            }
        }

        // A call that fails at once has its status in the headers.
        let trailers = self.body.trailers().await.unwrap();
        let trailers = trailers.as_ref().unwrap_or(&self.headers);
        if let Some(error) = trailers.get("colossus-error-bin") {
            let error = error.to_str().unwrap().trim_end_matches('=');
            let error = BASE64_STANDARD_NO_PAD.decode(error).unwrap();
            messages.push(json!({"error": serde_json::from_slice::<Value>(&error).unwrap()}));
        }
        let is_unary = !self.method.is_server_streaming() && messages.len() == 1;
        Reply {
            ending: format!("status {}", trailers["grpc-status"].to_str().unwrap()),
            body: if is_unary {
                messages.remove(0)
            } else {
                messages.into()
            },
        }
    }

    async fn next_message(&mut self) -> Option<Value> {
        let length = self.next_bytes(PREFIX_BYTES).await?.slice(1..).get_u32();
        let bytes = self.next_bytes(length as usize).await.unwrap();
        let message = DynamicMessage::decode(self.method.output(), bytes).unwrap();
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .skip_default_fields(false)
            .stringify_64_bit_integers(false);
        let json = message.serialize_with_options(serde_json::value::Serializer, &options);
        Some(json.unwrap())
    }

    async fn next_bytes(&mut self, count: usize) -> Option<Bytes> {
        while self.unread.len() < count {
            let data = in_time(self.body.data()).await?.unwrap();
            self.body
                .flow_control()
                .release_capacity(data.len())
                .unwrap();
            self.unread.extend_from_slice(&data);
        }
        Some(self.unread.split_to(count).freeze())
    }
}

async fn in_time<T>(answer: impl Future<Output = T>) -> T {
    let answer = tokio::time::timeout(TIME_LIMIT, answer).await;
    answer.expect("the worker does not answer")
}
