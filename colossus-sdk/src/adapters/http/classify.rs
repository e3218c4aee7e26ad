//! Works out what a provider's error means.
//!
//! Statuses differ from one provider to the next, so the error's own words count first. Each list
//! below holds phrases, in lower case, by which providers report one kind of error.

use std::time::Duration;

use colossus_core::contracts::{Error, ErrorKind};
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::failure::{shortened, unexpected};

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context limit",
    "context size",
    "context window",
    "exceed_context_size",
    "input is too long",
    "input token count",
    "maximum model length",
    "maximum prompt length",
    "prompt is too long",
    "prompt too long",
    "reduce the length of the messages",
];
const NO_CREDIT: &[&str] = &[
    "billing_error",
    "credit balance",
    "credit_balance",
    "insufficient balance",
    "insufficient credits",
    "insufficient_quota",
    "spend_limit_reached",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "usage_not_included",
];
const STALE_REASONING: &[&str] = &[
    "invalid `signature`",
    "invalid_encrypted_content",
    "required 'reasoning' item",
    "required following item",
];
const BAD_KEY: &[&str] = &[
    "api key not valid",
    "authentication_error",
    "invalid_api_key",
    "valid api key",
    "expiredtoken",
    "security token included",
    "token has expired",
    "unauthenticated",
];
const NO_MODEL: &[&str] = &[
    "access to the model",
    "deploymentnotfound",
    "model identifier is invalid",
    "on-demand throughput",
    "publisher model",
    "invalid model",
    "model not exist",
    "model_not_found",
    "not a valid model",
    "unknown model",
];
const FILTERED: &[&str] = &[
    "content_filter",
    "content_policy_violation",
    "cyber_policy",
    "was flagged",
];
const OUTAGE: &[&str] = &[
    "\"api_error\"",
    "overloaded",
    "\"server_error\"",
    "slow_down",
    "internalserverexception",
    "modelstreamerrorexception",
    "serviceunavailableexception",
];
const BAD_IMAGE: &[&str] = &[
    "could not process image",
    "failed to load image",
    "image dimensions",
    "image exceeds",
    "image is too large",
    "image too large",
    "image input",
    "image_parse_error",
    "image_url",
    "invalid image",
    "invalid_image",
    "support image",
    "unsupported image",
];

/// The provider has checked the model's call itself, and thrown the reply away. Another may be valid.
const BAD_CALL: &[&str] = &["tool_use_failed", "output_parse_failed"];

/// What precedes the size of the window in an error about it.
const BEFORE_WINDOW: &[&str] = &[
    "available context size (",
    "context length is only ",
    "context length is ",
    "context length of ",
    "context window of ",
    "context limit is ",
    "maximum model length of ",
    "maximum number of tokens allowed (",
    "maximum prompt length is ",
    " > ",
];
/// A smaller number in an error is no window.
const LEAST_WINDOW: u32 = 1024;

/// Reads the model's real window from an error that says a request was too large for it.
pub(crate) fn window_in(error: &Error) -> Option<u32> {
    if error.kind() != ErrorKind::ContextOverflow {
        return None;
    }
    let message = error.message().to_lowercase();
    BEFORE_WINDOW.iter().find_map(|phrase| {
        let (_, rest) = message.split_once(phrase)?;
        let is_in_number = |character: &char| character.is_ascii_digit() || *character == ',';
        let digits: String = rest
            .chars()
            .take_while(is_in_number)
            .filter(char::is_ascii_digit)
            .collect();
        digits.parse().ok().filter(|tokens| *tokens >= LEAST_WINDOW)
    })
}

/// Makes the error for one that a provider reports inside a successful response.
pub(crate) fn reported(body: &Value) -> Error {
    // The status may be a number or a string.
    let status_in = |field| {
        let text = body.get(field)?.to_string();
        text.trim_matches('"').parse::<u16>().ok()
    };
    let status = status_in("code").or_else(|| status_in("status"));
    let status = status.filter(|status| (100..600).contains(status));
    classify(status, body, "the provider reported an error")
}

/// Makes the error for a response with a status other than success.
pub(super) fn refused(origin: &str, status: u16, headers: &HeaderMap, body: &[u8]) -> Error {
    let lead = format!("{origin} answered HTTP {status}");
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim();
    // A proxy's page for 413 still means that the prompt is too large.
    let error = if text.starts_with('<') && status != 413 {
        unexpected(&lead, text).with_retryable(is_temporary(status))
    } else {
        let body = serde_json::from_str(text).unwrap_or_else(|_| text.into());
        classify(Some(status), &body, &lead)
    };
    let forbids_retry = headers
        .get("x-should-retry")
        .is_some_and(|value| value == "false");
    let is_retryable = error.is_retryable() && !forbids_retry;
    let error = error.with_retryable(is_retryable);
    match delay_in_headers(headers) {
        Some(delay) => error.with_retry_after(delay),
        None => error,
    }
}

/// Makes an error of the right kind, whose message is `lead` and then the provider's own.
fn classify(status: Option<u16>, body: &Value, lead: &str) -> Error {
    let words = Words::of(body);
    let (kind, remedy) = kind_and_remedy(status.unwrap_or(0), &words);
    let is_retryable = match (kind, status) {
        // This one request is more than a minute's allowance, so waiting cannot help.
        (ErrorKind::RateLimited, _) => !words.has_any(&["request too large"]),
        (ErrorKind::Provider, _) if words.has_any(BAD_CALL) => true,
        (ErrorKind::Provider, Some(status)) => is_temporary(status),
        (ErrorKind::Provider, None) => words.has_any(OUTAGE),
        _ => false,
    };
    let error = Error::new(kind, format!("{lead}: {}", message_in(body)))
        .with_remedy(remedy)
        .with_retryable(is_retryable);
    match delay_in_body(body).or_else(|| words.delay()) {
        Some(delay) => error.with_retry_after(delay),
        None => error,
    }
}

/// The whole text of an error's body, in lower case.
struct Words(String);

impl Words {
    fn of(body: &Value) -> Self {
        let text = body.to_string().to_lowercase();
        // Groq quotes the model's own output, which could say anything.
        let quoted = body.pointer("/error/failed_generation");
        match quoted.or(body.get("failed_generation")) {
            Some(quoted) => Self(text.replace(&quoted.to_string().to_lowercase(), "")),
            None => Self(text),
        }
    }

    /// Reads a wait such as that in "try again in 1m8.2s".
    fn delay(&self) -> Option<Duration> {
        let (_, rest) = self
            .0
            .split_once("try again in ")
            .or_else(|| self.0.split_once("retry after "))?;
        let is_in_duration =
            |character: char| character.is_ascii_alphanumeric() || character == '.';
        let mut words = rest.split(' ').map(|word| {
            word.split(|character| !is_in_duration(character))
                .next()
                .unwrap_or_default()
                .trim_end_matches('.')
        });
        let first = words.next()?;
        let text = if first.ends_with(char::is_alphabetic) {
            first.into()
        } else {
            format!("{first} {}", words.next()?)
        };
        // jiff takes a fraction only on the last unit, which is where providers put it.
        text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
    }

    fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }
}

/// Picks the first rule that fits. `status` is 0 if there is none.
fn kind_and_remedy(status: u16, words: &Words) -> (ErrorKind, &'static str) {
    let says = |phrases: &[&str]| words.has_any(phrases);
    let is_not_found = status == 404 || says(&["not found", "does not exist"]);
    let lacks_model = says(NO_MODEL) || (status < 500 && is_not_found && says(&["model"]));
    let rate_limited = (
        ErrorKind::RateLimited,
        "wait and try again, or check the account's limits",
    );
    match status {
        _ if status == 402 || says(NO_CREDIT) => (
            ErrorKind::NoCredit,
            "add credit, or wait for the plan's limit to reset",
        ),
        429 => rate_limited,
        413 if says(&["rate_limit"]) => rate_limited,
        _ if says(BAD_CALL) => (ErrorKind::Provider, "try again, or use a stronger model"),
        _ if status == 413 || says(OVERFLOW) => (
            ErrorKind::ContextOverflow,
            "send less at once, or state the model's real context window",
        ),
        _ if says(STALE_REASONING) => (ErrorKind::StaleReasoning, "compact the session"),
        _ if says(BAD_IMAGE) => (
            ErrorKind::RejectedImage,
            "the session's images are now left out, so resume the run to go on without them",
        ),
        _ if says(FILTERED) => (ErrorKind::Refusal, "rephrase the prompt"),
        _ if says(&["support tool"]) => (
            ErrorKind::Provider,
            "choose a model that calls tools, or set its capabilities.toolCalls to false",
        ),
        _ if lacks_model => (
            ErrorKind::UnknownModel,
            "check the model's name against those that the provider lists, and that the account has \
             it in this region",
        ),
        _ if matches!(status, 401 | 403) || says(BAD_KEY) => (
            ErrorKind::Authentication,
            "check that the provider has a credential reference, and the key that it leads to",
        ),
        _ if says(&["rate_limit", "throttlingexception"]) => rate_limited,
        300..400 => (
            ErrorKind::Provider,
            "use the final address as the base URL; redirects are not followed",
        ),
        404 => (
            ErrorKind::Provider,
            "check the provider's kind, and that the base URL includes /v1",
        ),
        400..500 => (
            ErrorKind::Provider,
            "check the model profile against what the provider says",
        ),
        _ => (ErrorKind::Provider, "try again later"),
    }
}

/// Whether a status says that the same request may succeed later.
fn is_temporary(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..)
}

/// Finds the provider's own message in an error's body.
fn message_in(body: &Value) -> String {
    let text_at = |pointers: &[&str]| {
        let mut pointers = pointers.iter();
        pointers.find_map(|pointer| body.pointer(pointer)?.as_str())
    };
    let message = text_at(&[
        "/error/message",
        "/0/error/message",
        "/error",
        "/message",
        "/Message",
        "/detail",
        "",
    ]);
    let mut message = message.map_or_else(|| body.to_string(), str::to_owned);
    // A router keeps the words of the provider behind it here.
    if let Some(upstream) = text_at(&["/error/metadata/raw", "/metadata/raw"]) {
        message += &format!(": {upstream}");
    }
    shortened(&message)
}

/// Reads how long to wait from an error's body, where Gemini says it.
fn delay_in_body(body: &Value) -> Option<Duration> {
    let details = ["/error/details", "/0/error/details"]
        .iter()
        .find_map(|pointer| body.pointer(pointer)?.as_array())?;
    let seconds = details.iter().find_map(|detail| {
        let delay = detail.get("retryDelay")?.as_str()?;
        delay.strip_suffix('s')?.parse().ok()
    })?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Reads how long to wait from the headers: in milliseconds, in seconds, or until a date.
fn delay_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name| text(name)?.trim().parse::<f64>().ok();
    let seconds_until_date = || {
        let date = DateTimeParser::new().parse_timestamp(text("retry-after")?);
        let delay = date.ok()?.duration_since(jiff::Timestamp::now());
        Some(delay.as_secs_f64())
    };
    let seconds = number("retry-after-ms")
        .map(|millis| millis / 1000.0)
        .or(number("retry-after"))
        .or_else(seconds_until_date)?;
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, message: &str) -> Error {
        let body = serde_json::json!({"error": {"message": message}});
        classify(Some(status), &body, "it answered")
    }

    #[test]
    fn each_servers_overflow_names_its_window() {
        for (message, window) in [
            (
                "This model's maximum context length is 8192 tokens. You requested 9000.",
                Some(8192),
            ),
            (
                "prompt is too long: 250000 tokens > 200000 maximum",
                Some(200_000),
            ),
            (
                "request (5000 tokens) exceeds the available context size (4096 tokens)",
                Some(4096),
            ),
            (
                "The input token count (9) exceeds the maximum number of tokens allowed (1,048,576).",
                Some(1_048_576),
            ),
            ("Your input exceeds the context window of this model.", None),
            ("temperature: 3000 > 2000", None),
        ] {
            assert_eq!(window_in(&refusal(400, message)), window, "{message}");
        }
    }

    #[test]
    fn a_wait_is_read_in_any_unit() {
        for (message, millis) in [
            ("Please try again in 8.2s.", Some(8200)),
            ("Please try again in 640ms. Visit the site.", Some(640)),
            ("Please try again in 1m2.5s", Some(62_500)),
            ("Please retry after 6 seconds.", Some(6000)),
            ("Please try again in a moment.", None),
        ] {
            let wait = refusal(429, message).retry_after();
            assert_eq!(wait, millis.map(Duration::from_millis), "{message}");
        }
    }
}
