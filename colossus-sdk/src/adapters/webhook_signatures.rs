//! Checks that a webhook's delivery was signed with its secret.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use colossus_core::contracts::{Error, ErrorKind, Result, sha256_hex};
use colossus_core::workflow::{Webhook, WebhookFormat};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

/// Checks a delivery's signature, and returns the delivery's id. `header` finds a header by its
/// name. It fails with `Denied` if the signature is missing, wrong or stale.
pub(crate) fn verify<'a>(
    rule: &Webhook,
    secret: &str,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> Result<String> {
    let required =
        |name: &str| header(name).ok_or_else(|| refused(&format!("it has no {name} header")));
    if rule.format == WebhookFormat::Github {
        return check_github(required("x-hub-signature-256")?, secret, body);
    }
    // Svix, which the standard comes from, sends the same three headers under its own name.
    let prefix = if header("webhook-signature").is_none() && header("svix-signature").is_some() {
        "svix"
    } else {
        "webhook"
    };
    let field = |name| required(&format!("{prefix}-{name}"));
    check_standard(
        [field("id")?, field("timestamp")?, field("signature")?],
        rule,
        secret,
        body,
    )
}

/// Checks a delivery in the Standard Webhooks format, and returns its id.
fn check_standard(
    [id, timestamp, signatures]: [&str; 3],
    rule: &Webhook,
    secret: &str,
    body: &[u8],
) -> Result<String> {
    let given: Vec<_> = signatures
        .split(' ')
        .filter_map(|entry| BASE64_STANDARD.decode(entry.strip_prefix("v1,")?).ok())
        .collect();
    let mut is_signed = false;
    for key in standard_keys(secret)? {
        let mac = mac(&key)?
            .chain_update(format!("{id}.{timestamp}."))
            .chain_update(body);
        is_signed |= given
            .iter()
            .any(|signature| mac.clone().verify_slice(signature).is_ok());
    }
    let now = SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    let window = rule.replay_window_seconds;
    let is_recent = timestamp
        .parse()
        .is_ok_and(|sent| now.abs_diff(sent) <= window);

    if !is_signed {
        return Err(refused("its signature is wrong"));
    }
    if !is_recent {
        return Err(refused(&format!(
            "its timestamp is outside the replay window of {window} seconds"
        )));
    }
    if !(1..=256).contains(&id.len()) {
        return Err(refused("its id is not 1 to 256 bytes"));
    }
    Ok(id.into())
}

/// The standard's libraries decode a secret even without `whsec_`, while other senders use its
/// bytes as they are.
fn standard_keys(secret: &str) -> Result<Vec<Zeroizing<Vec<u8>>>> {
    let keys = match secret.strip_prefix("whsec_") {
        Some(encoded) => {
            let not_base64 = |_| {
                Error::new(
                    ErrorKind::Credential,
                    "the webhook's secret is not base64 after whsec_",
                )
            };
            vec![BASE64_STANDARD.decode(encoded).map_err(not_base64)?]
        }
        None => [secret.into()]
            .into_iter()
            .chain(BASE64_STANDARD.decode(secret))
            .collect(),
    };
    Ok(keys.into_iter().map(Zeroizing::new).collect())
}

/// GitHub signs only the body, so anyone could give a replay a new `X-GitHub-Delivery`. The body's
/// hash is the id.
fn check_github(signature: &str, secret: &str, body: &[u8]) -> Result<String> {
    let given = signature
        .strip_prefix("sha256=")
        .and_then(|digits| hex::decode(digits).ok())
        .unwrap_or_default();
    mac(secret.as_bytes())?
        .chain_update(body)
        .verify_slice(&given)
        .map(|()| sha256_hex(body))
        .map_err(|_| refused("its signature is wrong"))
}

fn mac(key: &[u8]) -> Result<Hmac<Sha256>> {
    let empty = || Error::new(ErrorKind::Credential, "the webhook's secret is empty");
    if key.is_empty() {
        return Err(empty());
    }
    Hmac::new_from_slice(key).map_err(|_| empty())
}

fn refused(why: &str) -> Error {
    Error::new(ErrorKind::Denied, format!("the delivery is refused: {why}"))
}

/// The examples of the Standard Webhooks libraries' tests, and of GitHub's "Validating webhook
/// deliveries".
#[test]
fn the_published_examples_verify() {
    let rule = Webhook::new(WebhookFormat::Standard, "").replay_window(std::time::Duration::MAX);
    let headers = [
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "1614265330",
        "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    ];
    for secret in [
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
    ] {
        assert!(check_standard(headers, &rule, secret, br#"{"test": 2432232314}"#).is_ok());
    }
    assert!(
        check_github(
            "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
            "It's a Secret to Everybody",
            b"Hello, World!"
        )
        .is_ok()
    );
}
