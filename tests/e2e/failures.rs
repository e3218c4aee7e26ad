//! Providers that fail: error kinds, retries, fallbacks, timeouts, proxies and TLS.

use std::time::Duration;

use colossus_sdk::{Error, ErrorKind, Model, RunEvent, RunInfo};
use serde_json::json;

use crate::support::{Format, Server, Turn, World, assert_has};

const KEY: &str = "sk-0123456789abcdef";

async fn follow(model: Model) -> (RunInfo, Vec<(ErrorKind, Duration)>) {
    let world = World::new();
    let colossus = world
        .open()
        .model(model.credential("host:key"))
        .credential("key", KEY)
        .in_memory()
        .await
        .unwrap();
    let mut run = colossus.run("go").start().await.unwrap();
    let mut retries = Vec::new();
    loop {
        match run.next().await.unwrap() {
            RunEvent::Retry { error, delay, .. } => retries.push((error.kind(), delay)),
            RunEvent::Finished(info) => return (*info, retries),
            _ => {}
        }
    }
}

async fn failure(model: Model) -> Error {
    follow(model.max_retries(0)).await.0.error.unwrap()
}

#[tokio::test]
async fn each_failure_has_its_kind_and_the_providers_words_but_no_secret() {
    let page = |status| Turn {
        status,
        ..Turn::raw("<html><style>a{}</style><h1>Please sign in</h1></html>")
    };
    for format in Format::ALL {
        for (turn, kind, words) in [
            (
                Turn::error(401, &format!("Incorrect key {KEY}")),
                ErrorKind::Authentication,
                "Incorrect key [REDACTED]",
            ),
            (
                Turn::error(404, "The model `x` does not exist"),
                ErrorKind::UnknownModel,
                "`x`",
            ),
            (
                Turn::error(402, "Insufficient Balance"),
                ErrorKind::NoCredit,
                "Balance",
            ),
            (
                Turn::error(400, "Your credit balance is too low"),
                ErrorKind::NoCredit,
                "too low",
            ),
            (
                Turn::json(
                    429,
                    json!({"error": {"code": "insufficient_quota", "message": "pay"}}),
                ),
                ErrorKind::NoCredit,
                "pay",
            ),
            (
                Turn::error(429, "slow down"),
                ErrorKind::RateLimited,
                "slow down",
            ),
            (
                Turn::error(400, "prompt is too long: 9 > 8"),
                ErrorKind::ContextOverflow,
                "9 > 8",
            ),
            (Turn::error(503, "later"), ErrorKind::Provider, "later"),
            (
                Turn::error(400, "Input is too long for requested model."),
                ErrorKind::ContextOverflow,
                "too long",
            ),
            (
                Turn::error(403, "Your input was flagged"),
                ErrorKind::Refusal,
                "flagged",
            ),
            (
                Turn::json(
                    400,
                    json!({
                        "error": {"message": "bad call", "failed_generation": "model not found"},
                    }),
                ),
                ErrorKind::Provider,
                "bad call",
            ),
            (page(413), ErrorKind::ContextOverflow, "413"),
            (
                page(200),
                ErrorKind::UnexpectedResponse,
                "page: Please sign in",
            ),
            (
                page(502),
                ErrorKind::UnexpectedResponse,
                "page: Please sign in",
            ),
        ] {
            let error = failure(Server::new([turn]).speaking(format)).await;
            assert_eq!(
                (error.kind(), error.remedy().is_some()),
                (kind, true),
                "{error}"
            );
            assert_has(error, words);
        }
    }
}

#[tokio::test]
async fn retries_are_bounded_and_shown_and_wait_as_asked() {
    let server = Server::new([
        Turn::error(429, "wait").with_header("retry-after: 1"),
        Turn::say("done"),
    ]);
    let (run, retries) = follow(server.model()).await;
    assert!(
        run.text() == "done"
            && matches!(retries[..], [(ErrorKind::RateLimited, delay)] if delay.as_secs() == 1)
    );

    let down = Server::answering(|_| Turn::error(503, "down"));
    let (run, retries) = follow(down.model().max_retries(1)).await;
    assert_eq!(
        (
            run.error.unwrap().is_retryable(),
            retries.len(),
            down.requests().len()
        ),
        (true, 1, 2)
    );

    let (run, retries) =
        follow(Server::new([Turn::error(429, "").with_header("retry-after: 3600")]).model()).await;
    assert_eq!(
        (run.error.unwrap().retry_after(), retries.len()),
        (Some(Duration::from_secs(3600)), 0)
    );
}

#[tokio::test]
async fn a_fallback_takes_over_unless_text_was_released() {
    let spare = Server::answering(|_| Format::Messages.reply("spare", &[]));
    let with_spare = |turn| {
        Server::new([turn])
            .model()
            .fallback(spare.speaking(Format::Messages))
    };
    assert_eq!(
        follow(with_spare(Turn::error(402, "pay"))).await.0.text(),
        "spare"
    );
    let (cut, _) = follow(with_spare(Turn::raw(Turn::event(
        json!({"content": "half."}),
        json!(null),
    ))))
    .await;
    assert_eq!((cut.text(), spare.requests().len()), ("half.", 1));
}

#[tokio::test]
async fn silence_slowness_floods_and_closed_ports_are_bounded() {
    let short = Duration::from_millis(200);
    let hanging = || Server::new([Turn::hang_after("x")]).model();
    assert_has(
        failure(hanging().timeout(short)).await,
        "did not finish its reply in 200 ms",
    );
    assert_has(
        failure(hanging().idle_timeout(short)).await,
        "sent nothing for 200 ms",
    );

    let world = World::new();
    let server = Server::new([Turn::raw(": ping\n\n".repeat(1000))]);
    world.configure(
        &server,
        json!({"providers": {"profiles": {"p": {"maxResponseBytes": 999}}}}),
    );
    assert_has(
        world
            .open()
            .discover()
            .await
            .unwrap()
            .run("go")
            .await
            .unwrap_err(),
        "limit of 999 bytes",
    );

    // Bound and not listening, so the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let model =
        Model::openai_compatible(format!("http://{}/v1", closed.local_addr().unwrap()), "m");
    assert_eq!(failure(model).await.kind(), ErrorKind::Unreachable);
}

#[tokio::test]
async fn reasoning_that_the_provider_no_longer_takes_is_dropped_once() {
    let stale = Turn::error(400, "Invalid `signature` in `thinking` block");
    let world = World::new();
    let server = Server::new([
        Format::Messages.reply("a", &[]),
        stale,
        Format::Messages.reply("b", &[]),
    ]);
    let colossus = world
        .open()
        .model(server.speaking(Format::Messages))
        .in_memory()
        .await
        .unwrap();
    colossus
        .run("more")
        .session(colossus.run("go").await.unwrap().session_id)
        .await
        .unwrap();
    assert_eq!(
        server
            .requests()
            .iter()
            .map(|request| request.text.contains("hidden"))
            .collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[tokio::test]
async fn a_proxy_headers_and_body_fields_are_used() {
    let unused = Server::new([]);
    let proxy = Server::new([Turn::say("done")]);
    let model = unused.model().proxy(&proxy.origin).header("x-team", "blue");
    follow(
        model
            .body_field("temperature", 0.5)
            .body_field("max_tokens", json!(null)),
    )
    .await;
    let request = proxy.requests().remove(0);
    assert!(
        request
            .head
            .starts_with(&format!("post {}/v1/chat", unused.origin))
            && request.head.contains("x-team: blue")
    );
    assert_eq!(
        (&request.body["temperature"], request.body.get("max_tokens")),
        (&json!(0.5), None)
    );
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_through_the_bundle() {
    let world = World::new();
    let server = Server::new([Turn::say("done")]);
    let key = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = tls.with_single_cert(
        vec![key.cert.der().clone()],
        key.signing_key.serialize_der().try_into().unwrap(),
    );
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(tls.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = Model::openai_compatible(
        format!(
            "https://localhost:{}/v1",
            listener.local_addr().unwrap().port()
        ),
        "m",
    );
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            if let Ok(mut client) = acceptor.accept(client).await {
                let mut plain = tokio::net::TcpStream::connect(&server.origin["http://".len()..])
                    .await
                    .unwrap();
                drop(tokio::io::copy_bidirectional(&mut client, &mut plain).await);
            }
        }
    });
    assert_has(failure(model.clone()).await, "network.caBundlePath");
    world.write(
        "ca.pem",
        format!("\u{feff}{}", key.cert.pem().replace('\n', "\r\n")),
    );
    let colossus = world
        .open()
        .model(model)
        .ca_bundle(world.path("ca.pem"))
        .in_memory()
        .await
        .unwrap();
    assert_eq!(colossus.run("go").await.unwrap().text(), "done");
}

#[tokio::test]
async fn an_outage_of_every_model_does_not_cost_the_session_its_context() {
    let world = World::new();
    let long = "word ".repeat(4000);
    let own = Server::new([
        Turn::say(&long),
        Turn::say("two"),
        Turn::error(503, "down"),
        Turn::say("back"),
    ]);
    let tiny = Server::new([]);
    let small = Server::answering(|_| Turn::error(503, "down too"));
    let sized = |server: &Server, window| {
        server
            .model()
            .max_retries(0)
            .context_window(window)
            .max_output_tokens(100)
    };
    let model = sized(&own, 100_000)
        .fallback(sized(&tiny, 700))
        .fallback(sized(&small, 3000));
    let colossus = world
        .open()
        .model(model)
        .model_for("context_summarizer", Model::echo())
        .await
        .unwrap();
    let session = colossus.run("one").await.unwrap().session_id;
    colossus.run("two").session(session).await.unwrap();
    let failed = colossus
        .run("three ".repeat(200))
        .session(session)
        .await
        .unwrap_err();
    assert!(tiny.requests().is_empty() && small.requests()[0].text.len() < long.len());
    colossus
        .runs()
        .resume(failed.run_id().unwrap())
        .await
        .unwrap()
        .await
        .unwrap();
    assert_eq!(own.messages()[1]["content"], long);
}
