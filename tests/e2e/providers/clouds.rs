//! Bedrock, Vertex AI and Azure, as mocks on loopback. No test can reach a metadata service: each
//! has an empty environment in which those lookups are off, or lead to its own mock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use colossus_sdk::{Model, Token};
use serde_json::{Value, json};

use crate::support::{Done, Format, Request, Server, Turn, World, assert_has, converse, holds};

pub const AWS_KEYS: [(&str, &str); 4] = [
    ("AWS_ACCESS_KEY_ID", "AKIDMADEUP"),
    ("AWS_SECRET_ACCESS_KEY", "made-up/secret+key42"),
    ("AWS_SESSION_TOKEN", "made-up-session-token42"),
    ("AWS_REGION", "eu-west-3"),
];

/// Runs `colossus` with only these variables, and with no way to a real identity.
pub fn cli(world: &World, variables: &[(&str, &str)], arguments: &[&str]) -> Done {
    let mut command = world.command(arguments);
    command
        .env_clear()
        .env("COLOSSUS_HOME", world.path("home"))
        .env("HOME", world.path("user"))
        .env("PATH", world.path("bin"));
    command.envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("NO_GCE_CHECK", "true"),
        ("AZURE_TOKEN_CREDENTIALS", "dev"),
    ]);
    Done::of(command.envs(variables.iter().copied()).spawn().unwrap())
}

/// Sets a preset up at a mock, as a user would.
pub fn set_up(
    world: &World,
    variables: &[(&str, &str)],
    url: &str,
    preset: &str,
    model: &str,
    more: &[&str],
) {
    let setup = [
        "provider",
        "setup",
        "--preset",
        preset,
        "--base-url",
        url,
        "--model",
        model,
    ];
    cli(world, variables, &[&setup, more].concat()).json(0);
}

fn failure(done: Done) -> String {
    assert_ne!(done.code, 0, "{}", done.stdout);
    done.stdout + &done.stderr
}

/// Issues the tokens `issued-token-1`, `-2` and so on, and answers any other request as a model.
fn issuing(lifetime: u64, mut model: impl FnMut(&Request) -> Turn + Send + 'static) -> Server {
    let mut issued = 0;
    Server::answering(move |request| {
        if !request.path().contains("token") {
            return model(request);
        }
        issued += 1;
        Turn::json(
            200,
            json!({"access_token": format!("issued-token-{issued}"), "expires_in": lifetime, "token_type": "Bearer"}),
        )
    })
}

fn says_done(request: &Request) -> Turn {
    match request.format() {
        _ if request.path().ends_with("/models") => Turn::json(200, json!({"data": []})),
        format => format.unwrap_or(Format::Messages).reply("done", &[]),
    }
}

#[test]
fn converse_runs_a_tool_with_a_signature_or_an_api_key() {
    let world = World::new();
    world.write("work/a.txt", "made-up-session-token42");
    let throttled = converse::exception("throttlingException");
    let reading = Turn {
        split: 7,
        ..converse::reply("I look.", &[("filesystem_read", json!({"path": "a.txt"}))])
    };
    let server = Server::new([
        throttled,
        reading,
        converse::reply("done", &[]),
        converse::reply("again", &[]),
    ]);
    set_up(
        &world,
        &AWS_KEYS,
        &server.origin,
        "bedrock",
        "eu.amazon.nova-pro-v1:0",
        &[],
    );

    let run = cli(&world, &AWS_KEYS, &["run", "go"]).json(0);

    assert_eq!(run["output"], "done");
    assert_eq!(
        [
            &run["usage"]["input_tokens"],
            &run["usage"]["cached_input_tokens"]
        ],
        [200, 180]
    );
    let request = &server.requests()[2];
    assert_eq!(
        request.path(),
        "/model/eu.amazon.nova-pro-v1%3A0/converse-stream"
    );
    assert_has(
        request.header("authorization").unwrap(),
        "/eu-west-3/bedrock/aws4_request",
    );
    assert_eq!(
        request.body["messages"][1]["content"][0]["reasoningContent"]["reasoningText"]["signature"],
        "signed"
    );
    assert!(request.text.contains("toolResult") && !request.text.contains("session-token42"));

    cli(
        &world,
        &[("AWS_BEARER_TOKEN_BEDROCK", "made-up-api-key")],
        &["run", "go"],
    )
    .json(0);
    assert_eq!(
        server.requests()[3].header("authorization"),
        Some("Bearer made-up-api-key")
    );
}

#[test]
fn aws_credentials_come_from_a_profile_a_process_or_a_container() {
    let keys = |id: &str| {
        json!({
            "Version": 1, "AccessKeyId": id, "SecretAccessKey": "made-up-secret42",
            "Token": "made-up-token42", "Expiration": "2099-01-01T00:00:00Z",
        })
    };
    let in_container = keys("AKIDCONTAINER");
    let server = Server::answering(move |request| match request.path() {
        "/credentials" => Turn::json(200, in_container.clone()),
        _ => says_done(request),
    });
    let world = World::new();
    world.write(
        "user/.aws/credentials",
        "\u{feff}[work]\r\naws_access_key_id = AKIDFILE\r\naws_secret_access_key = made-up42\r\n",
    );
    world.write("keys.json", keys("AKIDPROCESS").to_string());
    world.write(
        "user/.aws/config",
        format!(
            "[profile tool]\ncredential_process = /bin/cat {}\n",
            world.path("keys.json").display()
        ),
    );
    set_up(
        &world,
        &[],
        &server.origin,
        "bedrock",
        "us.anthropic.claude-opus-5",
        &["--region", "us-west-2"],
    );
    assert_has(failure(cli(&world, &[], &["run", "go"])), "aws sso login");

    let url = format!("{}/credentials", server.origin);
    for (variable, id) in [
        (("AWS_PROFILE", "work"), "AKIDFILE"),
        (("AWS_PROFILE", "tool"), "AKIDPROCESS"),
        (
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url),
            "AKIDCONTAINER",
        ),
    ] {
        cli(&world, &[variable], &["run", "go"]).json(0);
        let request = server.requests().pop().unwrap();
        assert_eq!(request.format(), Some(Format::Messages));
        assert_has(
            request.header("authorization").unwrap(),
            &format!("Credential={id}/"),
        );
    }
}

#[test]
fn bedrock_is_in_the_region_of_the_users_aws_profile() {
    let world = World::new();
    let profiles = "[default]\r\nregion = us-west-2\r\n\r\n[profile work]\r\nregion=ap-south-1\r\n";
    world.write("user/.aws/config", profiles);
    let server = Server::answering(|_| Turn::json(400, json!({"message": "no"})));
    let keys = &AWS_KEYS[..3];
    set_up(&world, keys, &server.origin, "bedrock", "m", &[]);

    for (profile, region) in [("default", "/us-west-2/"), ("work", "/ap-south-1/")] {
        let variables = [keys, &[("AWS_PROFILE", profile)]].concat();
        cli(&world, &variables, &["run", "go"]);
        let request = server.requests().pop().unwrap();
        assert_has(request.header("authorization").unwrap(), region);
    }
}

#[test]
fn a_missing_region_an_expired_sign_in_and_a_missing_model_name_their_remedies() {
    let world = World::new();
    let no_region = cli(
        &world,
        &[],
        &["provider", "setup", "--preset", "bedrock", "--model", "m"],
    );
    assert_has(failure(no_region), "AWS_REGION");

    for (status, message, words) in [
        (
            403,
            "The security token included in the request is expired",
            ["authentication", "aws sso login"],
        ),
        (
            403,
            "You don't have access to the model with the specified model ID.",
            ["unknown_model", "account"],
        ),
        (
            400,
            "The provided model identifier is invalid.",
            ["unknown_model", "region"],
        ),
    ] {
        let server = Server::answering(move |_| Turn::json(status, json!({"message": message})));
        set_up(&world, &AWS_KEYS, &server.origin, "bedrock", "m", &[]);
        let said = failure(cli(&world, &AWS_KEYS, &["run", "go"]));
        for part in words.into_iter().chain([message]) {
            assert_has(&said, part);
        }
    }
}

#[test]
fn vertex_serves_gemini_and_claude_with_each_kind_of_default_credential() {
    let server = issuing(3600, says_done);
    let world = World::new();
    let token_uri = format!("{}/token", server.origin);
    let user = json!({
        "type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "made-up-refresh",
        "token_uri": token_uri, "quota_project_id": "payer",
    });
    let private_key = world.bare("openssl genpkey -quiet -algorithm RSA 2>/dev/null || true");
    let account = json!({"type": "service_account", "client_email": "a@example.com", "private_key": private_key, "token_uri": token_uri});
    let last_two = || {
        <[Request; 2]>::try_from(
            server
                .requests()
                .into_iter()
                .rev()
                .take(2)
                .collect::<Vec<_>>(),
        )
        .ok()
        .unwrap()
    };

    set_up(
        &world,
        &[],
        &server.origin,
        "vertex",
        "gemini-3.5-flash",
        &[],
    );
    assert_has(
        failure(cli(&world, &[], &["run", "go"])),
        "gcloud auth application-default login",
    );
    let metadata = [
        ("NO_GCE_CHECK", ""),
        (
            "GCE_METADATA_HOST",
            server.origin.trim_start_matches("http://"),
        ),
    ];
    cli(&world, &metadata, &["run", "go"]).json(0);
    let [call, sign_in] = last_two();
    assert_eq!(sign_in.header("metadata-flavor"), Some("Google"));
    assert_eq!(call.body["model"], "google/gemini-3.5-flash");

    world.write(
        "user/.config/gcloud/application_default_credentials.json",
        user.to_string(),
    );
    set_up(
        &world,
        &[],
        &server.origin,
        "vertex",
        "claude-haiku-4-5@20251001",
        &[],
    );
    cli(&world, &[], &["run", "go"]).json(0);
    let [call, sign_in] = last_two();
    assert_has(sign_in.text, "made-up-refresh");
    assert_eq!(
        call.path(),
        "/models/claude-haiku-4-5@20251001:streamRawPredict"
    );
    assert_eq!(call.header("authorization"), Some("Bearer issued-token-2"));
    assert_eq!(call.header("x-goog-user-project"), Some("payer"));
    assert_eq!(
        [&call.body["model"], &call.body["anthropic_version"]],
        [&Value::Null, &json!("vertex-2023-10-16")]
    );

    let file = world.path("account.json");
    let named = [("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap())];
    assert_has(
        failure(cli(&world, &named, &["run", "go"])),
        "account.json does not exist",
    );
    world.write("account.json", account.to_string());
    let signed = cli(&world, &named, &["run", "go"]);
    if private_key.is_empty() {
        // This machine has no openssl to make a key with.
        assert_has(failure(signed), "cannot sign in to Google Cloud");
    } else {
        signed.json(0);
        assert_has(&last_two()[1].text, "jwt-bearer");
    }
}

#[test]
fn entra_tokens_are_scoped_renewed_when_refused_and_never_stored() {
    let server = issuing(3600, |request| match request.header("authorization") {
        Some("Bearer issued-token-2") => {
            Turn::error(401, "Access token issued-token-2 has expired.")
        }
        _ => says_done(request),
    });
    let world = World::new();
    let application = [
        ("AZURE_AUTHORITY_HOST", &*server.origin),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_CLIENT_SECRET", "made-up&secret42"),
    ];
    let entra = ["--credential", "azure:default"];
    set_up(
        &world,
        &application,
        &server.origin,
        "azure",
        "gpt-6-astra",
        &entra,
    );

    cli(&world, &application, &["run", "go"]).json(0);

    let requests = server.requests();
    assert_eq!(requests[0].path(), "/tenant/oauth2/v2.0/token");
    assert_has(
        &requests[0].text,
        "cognitiveservices.azure.com%2F.default&client_secret=made-up%26secret42",
    );
    assert_eq!(
        requests.last().unwrap().header("authorization"),
        Some("Bearer issued-token-3")
    );
    let state = cli(&world, &[], &["config", "effective"]).json(0);
    let state_path = state["resolution"]["state_path"]
        .as_str()
        .or(state["resolution"]["statePath"].as_str())
        .unwrap();
    assert!(!holds(&std::fs::read(state_path).unwrap(), "issued-token"));

    set_up(
        &world,
        &[],
        &server.origin,
        "azure",
        "claude-opus-5",
        &entra,
    );
    assert_has(failure(cli(&world, &[], &["run", "go"])), "az login");
    let instance = [
        ("AZURE_TOKEN_CREDENTIALS", ""),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", &server.origin),
    ];
    cli(&world, &instance, &["run", "go"]).json(0);
    assert_has(
        server.requests().iter().rev().nth(1).unwrap().path(),
        "resource=https%3A%2F%2Fai.azure.com",
    );

    world.write(
        "bin/az",
        "#!/bin/sh\necho '{\"accessToken\": \"from-az\", \"expires_on\": 4102444800}'\n",
    );
    world.chmod("bin/az", 0o755);
    cli(&world, &[], &["run", "go"]).json(0);
    assert_eq!(
        server.requests().pop().unwrap().header("authorization"),
        Some("Bearer from-az")
    );
}

#[tokio::test]
async fn a_hosts_callback_is_asked_again_only_when_its_token_is_due_or_refused() {
    let mut requests = 0;
    let server = Server::answering(move |request| {
        requests += 1;
        let echo = request.header("authorization").unwrap();
        if requests == 3 {
            Turn::error(401, "expired")
        } else {
            Turn::say(echo)
        }
    });
    let world = World::new();
    let asked = Arc::new(AtomicUsize::new(0));
    let source = move || {
        let number = asked.fetch_add(1, Ordering::SeqCst);
        let lifetime = Duration::from_secs(if number == 0 { 0 } else { 3600 });
        async move {
            Ok::<_, String>(Token::new(format!("callback-token-{number}")).expires_in(lifetime))
        }
    };
    let model: Model = server.model().credential("host:gateway");
    let colossus = world
        .open()
        .model(model)
        .token_source("gateway", source)
        .await
        .unwrap();

    for _ in 0..4 {
        assert!(
            !colossus
                .run("go")
                .await
                .unwrap()
                .output
                .contains("callback-token")
        );
    }

    let last_digit = |request: &Request| {
        request
            .header("authorization")
            .unwrap()
            .chars()
            .last()
            .unwrap()
    };
    assert_eq!(
        server.requests().iter().map(last_digit).collect::<String>(),
        "01122"
    );
}
