//! Tests of the redactor.

use proptest::prelude::{ProptestConfig, proptest};
use proptest::test_runner::RngSeed;
use proptest::{collection, sample};

use super::{Redactor, TextFilter};

const SECRET: &str = "sk-live-\"é-0123456789";
const KEY: &str = "-----BEGIN RSA PRIVATE KEY-----\n\
    MIIEowIBAAKCAQEAx4UbaDzY\nx4Ub==\n-----END RSA PRIVATE KEY-----";

fn redactor() -> Redactor {
    let redactor = Redactor::default();
    [SECRET, "short", "0123456789-overlap", "sk-9fA3"]
        .iter()
        .for_each(|secret| redactor.learn(secret));
    redactor.learn_env_file("DB_PASSWORD=postgres");
    redactor
}

#[test]
fn removes_secrets_and_nothing_else() {
    for (text, clean) in [
        (format!("a {SECRET} b"), "a [REDACTED] b"),
        (format!("{SECRET}-overlap!"), "[REDACTED]!"),
        (
            serde_json::json!({ "k": SECRET }).to_string(),
            r#"{"k":"[REDACTED]"}"#,
        ),
        (format!("x\n{KEY}\ny"), "x\n[REDACTED]\ny"),
        (serde_json::json!([KEY]).to_string(), r#"["[REDACTED]"]"#),
        (
            "-----BEGIN PRIVATE KEY-----\nMIIEowIBAAKCAQEAx4Ub\n(cut)".into(),
            "[REDACTED]\n(cut)",
        ),
        (
            "curl -H 'Authorization: Bearer abc.DEF-123' x".into(),
            "curl -H 'Authorization: Bearer [REDACTED]' x",
        ),
        (
            r#"{"authorization": "Basic dXNlcjpwYXNz"}"#.into(),
            r#"{"authorization": "Basic [REDACTED]"}"#,
        ),
    ] {
        assert_eq!(redactor().redact(&text), clean);
    }
    for text in [
        "a short word",
        "Authorization: Bearer ${TOKEN}",
        "Authorization: Bearer YOUR_API_KEY",
        "Authorization: process.env.OAUTH2_TOKEN_VALUE",
        "authorization = getAuthorizationHeaderV2(request)",
        "authorization: Option<AuthorizationHeaderValue>",
        "Authorization: basic authentication is weak",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") { parse(pem) }",
        "-----BEGIN CERTIFICATE-----\nMIIEowIBAAKCAQEAx4UbaDzY\n-----END CERTIFICATE-----",
    ] {
        assert_eq!(redactor().redact(text), text);
    }
}

#[test]
fn the_passwords_of_urls_are_removed() {
    for (text, clean) in [
        (
            "postgres://app:hunter2@db:5432/app",
            "postgres://app:[REDACTED]@db:5432/app",
        ),
        ("redis://:p@ss@cache", "redis://:[REDACTED]@cache"),
    ] {
        assert_eq!(redactor().redact(text), clean);
    }
    for text in [
        "http://localhost:3000/a@b",
        "http://localhost:3000?to=a@example.com",
        "ssh://git@example.com:22/repo",
        "postgres://app:${DB_PASSWORD}@db",
        "postgres://postgres:postgres@db",
        "https://user:password@example.com",
        "mysql://$user:$pass2@$host",
        "ftp://me:%PW%@host",
        "docker://alpine:3.18@sha256:0a1b",
    ] {
        assert_eq!(redactor().redact(text), text);
    }
}

#[test]
fn an_env_file_keeps_its_names_and_its_ordinary_values() {
    let file = "DEBUG=true\nPORT=3000\nOPENAI_API_KEY=ollama\nMODE=production\n\
        DB_PASSWORD=\"postgres\"\n\
        API_URL=http://db.corp.example\nSTRIPE=sk_test_4eC39HqLyjWD\n\
        # OLD_TOKEN=hunter2\nDB=mysql://app:tr0ub4dor@db/app\n";
    let redactor = Redactor::default();
    redactor.learn_env_file(file);
    let shown = "DEBUG=true\nPORT=3000\nOPENAI_API_KEY=ollama\nMODE=production\n\
        DB_PASSWORD=\"[REDACTED]\"\n\
        API_URL=[REDACTED]\nSTRIPE=[REDACTED]\n# OLD_TOKEN=[REDACTED]\nDB=[REDACTED]\n";
    assert_eq!(redactor.redact(file), shown);
    assert_eq!(
        redactor.redact(&serde_json::json!(file).to_string()),
        serde_json::json!(shown).to_string()
    );

    let elsewhere = "postgres at http://db.corp.example took sk_test_4eC39HqLyjWD \
        and tr0ub4dor in production";
    let shown = "postgres at http://db.corp.example took [REDACTED] and [REDACTED] in production";
    assert_eq!(redactor.redact(elsewhere), shown);
}

#[test]
fn a_password_is_removed_whatever_it_looks_like() {
    for (name, value) in [
        ("DB_PASSWORD_PROD", "Summer24!"),
        ("REDIS_AUTH", "a8F!x2#Qz9"),
        ("SECRET_KEY_BASE", "hunter2"),
        ("ADMIN_PASSWORD", "[k9#Lm2$xQ7@pZ]"),
        ("MAIL_PASS", "abcd efgh ijkl mnop"),
        ("ADMIN", "k9#Lm2$xQ7"),
    ] {
        let redactor = Redactor::default();
        redactor.learn_env_file(&format!("{name}={value}"));
        assert_eq!(
            redactor.redact(&format!("it is {value}.")),
            "it is [REDACTED]."
        );
    }
    let database = Redactor::default();
    database.learn_env_file("DATABASE_URL=postgres://app:Tr0ub4dor%263@db/app");
    assert_eq!(database.redact("Tr0ub4dor&3"), "[REDACTED]");
    assert_eq!(
        redactor().redact("-OLD_KEY=\"tok-7f3a91c2e5d8\""),
        "-OLD_KEY=\"[REDACTED]\""
    );
}

#[test]
fn code_that_shares_words_with_an_env_file_stays_as_it_is() {
    let redactor = Redactor::default();
    redactor.learn_env_file(
        "APP_NAME=TaskFlow\nDB_ENGINE=PostgreSQL\n\
         GOOGLE_APPLICATION_CREDENTIALS=credentials.json\n\
         STORAGE_KEY=access_token\nAPI_KEY=your_api_key_here\n\
         NEXTAUTH_URL=http://localhost:3000\nMODEL=claude-3-5-sonnet-20241022",
    );
    let code = "class TaskFlowApp(PostgreSQL): open('credentials.json')['access_token']\n\
        API_KEY=your_api_key_here NEXTAUTH_URL=http://localhost:3000 \
        KEY=derive_aes256_key1234(seed)\n\
        MODEL = 'claude-3-5-sonnet-20241022'";
    assert_eq!(redactor.redact(code), code);
}

#[test]
fn a_field_is_not_changed_for_its_name_alone() {
    let mut data =
        serde_json::json!({"prior_authorization": "PA-7f3a91c2", "authorization": "granted"});
    assert!(!redactor().redact_json(&mut data));
    let mut headers =
        serde_json::json!({"Authorization": "Bearer abc", "Proxy-Authorization": "9fA3xQ7z"});
    assert!(redactor().redact_json(&mut headers));
    assert_eq!(
        headers,
        serde_json::json!({"Authorization": "[REDACTED]", "Proxy-Authorization": "[REDACTED]"})
    );
}

#[test]
fn a_secret_is_not_exposed_in_parts() {
    let redactor = redactor();
    let before = format!("a={SECRET}\n{KEY}\n");
    assert!(redactor.would_expose_secret(&before, &before.replace("sk-", "sk- ")));
    assert!(redactor.would_expose_secret(&before, &before.replace("BEGIN", "x")));
    assert!(!redactor.would_expose_secret(&before, &before.replace("a=", "b=")));
    let mut filter = TextFilter::default();
    assert_eq!(
        filter.push(&redactor, "it is sk-live-\"é-0123") + &filter.cut_short(),
        "it is [REDACTED]"
    );
    let mut keys = crate::domain::KeyLines::default();
    let quoted = [
        "\"-----BEGIN PRIVATE KEY-----\\n\" +",
        "\"MIIEowIBAAKCAQEAx4UbaDzY\\n\" +",
        "run(key)",
    ];
    assert_eq!(
        quoted.map(|line| keys.is_secret(line)),
        [false, true, false]
    );
}

#[test]
fn holds_back_only_what_could_begin_a_secret() {
    let mut filter = TextFilter::default();
    assert_eq!(filter.push(&redactor(), "Hello, sk-li"), "Hello, ");
    assert_eq!(filter.push(&redactor(), "ght work."), "sk-light work.");
}

/// The pieces from which texts are made that hold secrets, parts of secrets and near misses.
fn pieces() -> Vec<&'static str> {
    let secrets = [SECRET, KEY, &KEY[..50], "-overlap", "sk-", "語 ", "-"];
    let headers = ["Authorization: ", "Bearer ", "Ab3defgh", "\n"];
    let urls = ["https://", "app:", "@"];
    let variables = ["DB_PASSWORD", "=", "postgres", "KEY=", "("];
    [&secrets[..], &headers, &urls, &variables].concat()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_cut_gives_the_same_text(
        parts in collection::vec(sample::select(pieces()), 0..12),
        size in 1..9_usize,
    ) {
        let redactor = redactor();
        let text = parts.concat();
        let characters: Vec<char> = text.chars().collect();
        let mut filter = TextFilter::default();
        let mut released = String::new();
        for piece in characters.chunks(size) {
            released += &filter.push(&redactor, &String::from_iter(piece));
        }
        assert_eq!(released + &filter.finish(&redactor), redactor.redact(&text));
    }
}
