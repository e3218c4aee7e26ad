//! The dialects of API documents, and the ways in which they have arguments written.

use colossus_sdk::OpenApiImport;
use serde_json::{Value, json};

use crate::support::*;

/// Imports a document, calls its operation `op`, and returns what the API was sent.
async fn sent(document: &str, arguments: Value) -> Request {
    let world = World::new();
    let api = Server::answering(|_| Turn::json(200, json!({})));
    world.write("api.yaml", document);
    let open = || {
        world
            .open_with(json!({}))
            .installed_extensions()
            .credential("key", "a-long-secret-value")
    };
    let integrations = open().await.unwrap().integrations();
    let import = OpenApiImport::new("api", world.path("api.yaml")).base_url(&api.origin);
    assert_eq!(integrations.import(import).await.unwrap().warnings, [""; 0]);
    integrations.connect("api", Some("host:key")).await.unwrap();
    drop(integrations);
    open()
        .await
        .unwrap()
        .call_tool("api.op", arguments)
        .await
        .unwrap();
    api.requests().remove(0)
}

fn posting(content: Value) -> String {
    json!({"openapi": "3.1.0", "paths": {"/a": {"post": {"operationId": "op", "requestBody": {"content": content}}}}}).to_string()
}

#[tokio::test]
async fn parameters_are_written_as_the_specifications_table_of_styles_has_them() {
    let list = json!(["blue", "black"]);
    let object = json!({"G": 200, "R": 100});
    for (part, style, explode, value, expected) in [
        ("path", "matrix", false, &list, "/;color=blue,black "),
        ("path", "matrix", true, &list, "/;color=blue;color=black "),
        ("path", "matrix", true, &object, "/;G=200;R=100 "),
        ("path", "label", false, &list, "/.blue,black "),
        ("path", "label", true, &object, "/.G=200.R=100 "),
        ("path", "simple", true, &object, "/G=200,R=100 "),
        ("header", "simple", true, &object, "color: G=200,R=100\r\n"),
        (
            "query",
            "pipeDelimited",
            false,
            &list,
            "?color=blue%7Cblack ",
        ),
        (
            "query",
            "deepObject",
            true,
            &list,
            "?color%5B0%5D=blue&color%5B1%5D=black ",
        ),
        (
            "cookie",
            "form",
            true,
            &json!("a; b=c"),
            "cookie: color=a%3B%20b%3Dc\r\n",
        ),
    ] {
        let path = if part == "path" { "/{color}" } else { "/a" };
        let parameter = json!({"name": "color", "in": part, "style": style, "explode": explode});
        let document = json!({"openapi": "3.0.0", "paths": {path: {"get": {"operationId": "op", "parameters": [parameter]}}}});
        assert_has(
            sent(&document.to_string(), json!({"color": value}))
                .await
                .exact_head,
            expected,
        );
    }
}

#[tokio::test]
async fn a_swagger_2_operation_uploads_a_file() {
    let document = r##"
swagger: 2.0
securityDefinitions: {key: {type: apiKey, in: header, name: X-Key}}
parameters: {tags: {name: tags, in: query, type: array, items: {type: integer, minimum: -9223372036854776000}}}
paths:
  /a:
    parameters: [{$ref: "#/parameters/tags"}]
    post:
      operationId: op
      responses: {200: {description: ok}}
      parameters:
        - {name: file, in: formData, type: file, required: true}
        - {name: note, in: formData, type: string}
"##;
    let file = json!({"filename": "a\"\r\n.txt", "base64": "aGk="});
    let request = sent(
        document,
        json!({"tags": [1, 2], "body": {"file": file, "note": "n"}}),
    )
    .await;
    assert_eq!(
        (request.path(), request.header("x-key")),
        ("/a?tags=1%2C2", Some("a-long-secret-value"))
    );
    let boundary = request
        .header("content-type")
        .unwrap()
        .strip_prefix("multipart/form-data; boundary=")
        .unwrap();
    assert_eq!(
        request.text.replace(boundary, "B"),
        "--B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22%0D%0A.txt\"\r\n\
        Content-Type: application/octet-stream\r\n\r\nhi\r\n\
        --B\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nn\r\n--B--\r\n"
    );
}

#[tokio::test]
async fn a_body_is_sent_in_the_best_of_its_media_types() {
    let form = "application/x-www-form-urlencoded";
    let merge = "application/merge-patch+json";
    let fields = json!({"a": ["x"]});
    for (content, body, media_type, text) in [
        (
            json!({"*/*": {}}),
            &fields,
            "application/json",
            r#"{"a":["x"]}"#,
        ),
        (
            json!({"application/json-patch+json": {}, merge: {}}),
            &fields,
            merge,
            r#"{"a":["x"]}"#,
        ),
        (json!({form: {}}), &fields, form, "a=x"),
        (
            json!({form: {"encoding": {"a": {"style": "deepObject"}}}}),
            &fields,
            form,
            "a%5B0%5D=x",
        ),
        (
            json!({"application/zip": {}}),
            &json!({"filename": "a", "text": "PK"}),
            "application/zip",
            "PK",
        ),
    ] {
        let request = sent(&posting(content), json!({"body": body})).await;
        assert_eq!(
            (request.header("content-type"), &*request.text),
            (Some(media_type), text)
        );
    }
}

#[tokio::test]
async fn a_body_that_may_be_json_is_a_multipart_form_if_that_takes_a_file() {
    let file = json!({"type": "string", "format": "binary"});
    let media = json!({"schema": {"type": "object", "properties": {"file": file}}});
    let document = posting(json!({"application/json": media, "multipart/form-data": media}));

    let request = sent(
        &document,
        json!({"body": {"file": {"filename": "a", "text": "b"}}}),
    )
    .await;

    assert_has(
        request.header("content-type").unwrap(),
        "multipart/form-data",
    );
}
