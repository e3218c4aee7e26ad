//! Tools that are imported from OpenAPI documents, and web search.

use colossus_sdk::OpenApiImport;
use colossus_sdk::ToolStatus::*;
use colossus_sdk::testing::ScriptedModel;
use serde_json::{Value, json};

use crate::support::*;

const PETS: &str = r##"
openapi: 3.0.3
info: {title: Pets}
servers: [{url: "https://{region}.example.com/v1", variables: {region: {default: eu}}}]
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  parameters: {id: {name: id, in: path, required: true, schema: {type: string}}}
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {readOnly: true}
        name: {type: string}
        mother: {$ref: "#/components/schemas/Pet"}
        age: {type: integer, nullable: true}
paths:
  /pets/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: pets/get
      parameters:
        - {name: id, in: query, schema: {type: array}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: true}
      responses: {200: {description: ok}}
    put:
      operationId: pets/put
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
    post: {operationId: upload, requestBody: {content: {multipart/mixed: {}}}}
"##;

#[tokio::test]
async fn operations_are_classed_by_method_and_arguments_stay_data() {
    let world = World::new();
    let api = Server::answering(|request| {
        let has_key = request.head.contains("x-key: a-long-secret-value");
        Turn::json(
            200,
            json!({"saw": has_key.then_some("a-long-secret-value")}),
        )
    });
    world.write(
        "pets.yaml",
        format!("\u{feff}{}", PETS.replace('\n', "\r\n")),
    );
    let integrations = world.open_with(json!({})).await.unwrap().integrations();
    let import = OpenApiImport::new("zoo", world.path("pets.yaml"));
    let imported = integrations.import(import.clone()).await.unwrap();
    assert_eq!(
        (
            &*imported.base_url,
            imported.operations.len(),
            imported.warnings.len()
        ),
        ("https://eu.example.com/v1", 2, 1)
    );
    integrations
        .import(import.base_url(format!("{}/v1", api.origin)))
        .await
        .unwrap();
    integrations.connect("zoo", Some("host:key")).await.unwrap();

    let open = || {
        world
            .open()
            .installed_extensions()
            .credential("key", "a-long-secret-value")
    };
    let get = |arguments| ("zoo.pets_get", arguments);
    let put = |body: Value| ("zoo.pets_put", json!({"id": "7", "body": body}));
    let odd = get(json!({"id": "a/b?c#%2e", "id_": ["x&y=z", 2], "X-Note": "n"}));
    let results = try_calls(
        open(),
        [
            odd,
            get(json!({"id": "a/../b"})),
            get(json!({"id": "7", "X-Note": "n\r\nx: y"})),
            put(json!({"name": "Rex"})),
        ],
    )
    .await;
    assert_eq!(
        (statuses(&results), &*results[0].content),
        (
            vec![Completed, Invalid, Invalid, Denied],
            r#"{"body":{"saw":"[REDACTED]"},"status":200}"#
        )
    );
    let results = try_calls(
        open().allow("zoo.pets_put"),
        [
            put(json!({"age": 1})),
            put(json!({"name": "Rex", "age": null})),
        ],
    )
    .await;
    assert_eq!(statuses(&results), [Invalid, Completed]);
    let [got, sent] = &api.requests()[..] else {
        panic!()
    };
    assert!(
        got.head
            .starts_with("get /v1/pets/a%2fb%3fc%23%252e?id=x%26y%3dz&id=2 ")
            && got.head.contains("x-note: n\r\n"),
        "{}",
        got.head
    );
    assert!(
        sent.head.starts_with("put /v1/pets/7 ")
            && sent.body == json!({"name": "Rex", "age": null})
    );
}

#[test]
fn a_large_document_can_be_filtered_and_stays_out_of_the_prompt() {
    let world = World::new();
    let api = Server::new([Turn::json(404, json!({})), Turn::json(200, json!("found"))]);
    let paths: serde_json::Map<_, _> = (0..1200)
        .map(|n| {
            (
                format!("/thing{n}"),
                json!({
                    "get": {
                        "operationId": format!("things/get-{n}"),
                        "tags": [format!("t{}", n % 100)],
                    },
                }),
            )
        })
        .collect();
    world.write(
        "work/big.json",
        json!({"openapi": "3.1.0", "servers": [{"url": api.origin}], "paths": paths}).to_string(),
    );
    world.write("home/config.yaml", document(json!({})));
    let import = |more: &[&str]| {
        world.cli(&[&["integrations", "import-openapi", "big", "big.json"], more].concat())
    };
    assert_eq!(
        import(&["--only", "tag:t7", "--only", "things/get-119*"]).json(0)["operations"]
            .as_array()
            .unwrap()
            .len(),
        12 + 11
    );
    assert_has(import(&["--only", "thing"]).stderr, "no operation matches");
    import(&[]).json(0);
    assert_has(
        world
            .cli(&["integrations", "call", "big", "things/get-7"])
            .stderr,
        "not connected",
    );
    world.cli(&["integrations", "connect", "big"]).json(0);
    assert_eq!(
        world
            .cli(&["integrations", "call", "big", "things/get-7"])
            .json(1)["status"],
        404
    );

    let model = ScriptedModel::new()
        .call("tool.search", json!({"query": "thing1077", "limit": 1}))
        .call("big_things_get-1077", json!({}))
        .say("done");
    block_on(async {
        world
            .open()
            .installed_extensions()
            .model(model.clone())
            .await
            .unwrap()
            .run("go")
            .await
            .unwrap()
    });
    let [first, second, third] = &model.requests()[..] else {
        panic!()
    };
    assert!(
        first.tools == ["tool.search", "tool.call"]
            && second.tools == ["tool.search", "tool.call", "big.things_get-1077"]
    );
    assert_has(third.messages[4].content(), "found");
    world.cli(&["integrations", "disconnect", "big"]).json(0);
    assert!(!world.cli(&["tools", "list"]).stdout.contains("big."));
}

#[test]
fn web_search_speaks_to_searxng_and_serpapi() {
    let world = World::new();
    let engine = Server::new([
        Turn::json(
            200,
            json!({
                "results": [
                    {"title": "A", "url": "https://a.example", "content": "a"},
                    {"url": "https://b.example"},
                ],
            }),
        ),
        Turn {
            status: 403,
            ..Turn::raw("<html>")
        },
        Turn::json(
            200,
            json!({
                "organic_results": [{"title": "A", "link": "https://a.example", "snippet": "a"}],
            }),
        ),
        Turn::json(401, json!({"error": "Invalid API key"})),
    ]);
    for (kind, reference, says) in [
        ("searxng", None, "search.formats"),
        (
            "serp_api",
            Some("env:COLOSSUS_JOURNAL_KEY"),
            "Invalid API key",
        ),
    ] {
        world.write(
            "home/config.yaml",
            document(json!({
                "search": {
                    "profiles": {
                        "p": {
                            "kind": kind,
                            "endpoint": engine.origin,
                            "credentialReference": reference,
                        },
                    },
                },
            })),
        );
        assert_eq!(
            world
                .cli(&["search", "query", "a&b=語", "--limit", "1"])
                .json(0),
            json!([{"title": "A", "url": "https://a.example", "snippet": "a"}])
        );
        assert_has(world.cli(&["search", "query", "x"]).stderr, says);
    }
    assert!(
        engine.requests()[0]
            .head
            .starts_with("get /search?q=a%26b%3d%e8%aa%9e&format=json ")
    );
    assert_has(
        &engine.requests()[3].head,
        "get /search.json?q=x&engine=google&api_key=0202",
    );
}

#[tokio::test]
async fn objects_are_encoded_as_declared_and_a_key_in_the_query_stays_secret() {
    let world = World::new();
    let api = Server::answering(|_| {
        Turn::json(200, json!({})).with_header("link: </q?key=a%2Blong%2Fsecret%3D%3D>")
    });
    let query = |name, more| merged(json!({"name": name, "in": "query"}), more);
    let parameters = [
        query("known", json!({"schema": {"properties": {"color": {}}}})),
        query("free", json!({})),
        query("json", json!({"content": {"application/json": {}}})),
        query("flat", json!({"explode": false})),
    ];
    let form = json!({"properties": {"owner": {"nullable": true, "allOf": [{"type": "object"}]}}});
    let paths = json!({
        "/q": {
            "post": {
                "operationId": "q",
                "parameters": parameters,
                "requestBody": {"content": {"application/x-www-form-urlencoded": {"schema": form}}},
            },
        },
        "/elsewhere": {"servers": [{"url": "https://uploads.example"}], "get": {}},
    });
    let schemes =
        json!({"securitySchemes": {"k": {"type": "apiKey", "in": "query", "name": "key"}}});
    world.write(
        "api.json",
        json!({
            "openapi": "3.0.0",
            "servers": [{"url": api.origin}],
            "components": schemes,
            "paths": paths,
        })
        .to_string(),
    );
    let open = || {
        world
            .open_with(json!({}))
            .installed_extensions()
            .credential("key", "a+long/secret==")
    };
    let integrations = open().await.unwrap().integrations();
    assert_has(
        &integrations
            .import(OpenApiImport::new("api", world.path("api.json")))
            .await
            .unwrap()
            .warnings[0],
        "another server",
    );
    integrations.connect("api", Some("host:key")).await.unwrap();

    let good = json!({
        "json": {"a": 1},
        "flat": {"r": 1, "s": 2},
        "body": {"owner": null, "items": [{"n": 1}, {"n": 2}]},
    });
    let results = try_calls(
        open(),
        [
            json!({"known": {"_method": "DELETE"}}),
            json!({"free": {"key": "other"}}),
            good,
        ]
        .map(|arguments| ("api.q", arguments)),
    )
    .await;
    assert_eq!(statuses(&results), [Invalid, Invalid, Completed]);
    assert_has(&results[2].content, "key=[REDACTED]");
    let [sent] = &api.requests()[..] else {
        panic!()
    };
    assert!(
        sent.head
            .starts_with("post /q?json=%7b%22a%22%3a1%7d&flat=r%2c1%2cs%2c2&key=")
            && sent.text == "items%5B0%5D%5Bn%5D=1&items%5B1%5D%5Bn%5D=2"
    );
}
