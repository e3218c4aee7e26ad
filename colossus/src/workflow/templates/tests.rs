//! Tests of filled templates: how values are escaped, and what can be done with a secret.

use serde_json::{Value, json};

use super::template::{Destination, Template};
use crate::gateway::Redactor;
use crate::workflow::expressions::{FULL_BUDGET, Meter, Variables};
use crate::workflow::values::Data;

fn fill(destination: Destination, template: Value) -> Result<Value, String> {
    let mut variables = Variables::default();
    variables.set("api", json!("https://example.com"));
    variables.set("text", json!("a&b=\"c\"/\n"));
    variables.set("forged", json!("\u{ffff}&x=1\u{fffe}1"));
    variables.set("tags", json!(["x y", "z&"]));
    variables.set("yes", json!(true));
    Template::parse_for(destination, &template)?
        .fill(&Meter::new(FULL_BUDGET), &variables, &Redactor::default())
        .map_err(|error| error.to_string())
}

fn request(field: &str, text: &str, content_type: &str) -> Result<String, String> {
    let arguments = json!({field: text, "headers": {"Content-Type": content_type}});
    let filled = fill(Destination::Request, arguments)?;
    Ok(filled[field].as_str().unwrap().into())
}

#[test]
fn values_in_a_url_are_encoded_and_written_text_is_not() {
    for url in [
        "${{ api }}/find?q=${{ text }}&n=1",
        "${{ api + '/find?q=' + text + '&n=1' }}",
        "${{ api + ('/find?q=' + (text + '&n=1')) }}",
        "${{ yes ? api + '/find?q=' + text + '&n=1' : api }}",
        "${{ api }}${{ yes ? '/find' : '/list' }}?${{ 'q=' + text }}${{ yes ? '&n=1' : '' }}",
        "${{ '%s/find?q=%s&n=%d'.format([api, text, 1]) }}",
        "${{ api }}/find?${{ ['q=' + text, 'n=1'].join('&') }}",
        "${{ api + {'a': '/find?q=', 'b': '/'}['a'] + text }}&n=1",
        "${{ api.replace('http:', 'https:') }}/find?q=${{ text }}&n=1",
    ] {
        let expected = "https://example.com/find?q=a%26b%3D%22c%22%2F%0A&n=1";
        assert_eq!(request("url", url, "").as_deref(), Ok(expected), "{url}");
    }
    for (rest, expected) in [
        (
            "?${{ tags.map(tag, 'tag=' + tag).join('&') }}",
            "?tag=x%20y&tag=z%26",
        ),
        ("?q=${{ string('R&D ' + tags[1]) }}", "?q=R%26D%20z%26"),
        ("?${{ 'q=' + forged }}", "?q=%EF%BF%BF%26x%3D1%EF%BF%BE1"),
        (
            "${{ ['a b'] + tags }}?n=${{ size(tags) + 1 }}",
            "a%20b/x%20y/z%26?n=3",
        ),
    ] {
        let url = request("url", &format!("https://example.com/{rest}"), "");
        assert_eq!(url, Ok(format!("https://example.com/{expected}")));
    }
    let whole = json!("${{ {'url': api + '/?q=' + tags[1]} }}");
    let expected = json!({"url": "https://example.com/?q=z%26"});
    assert_eq!(fill(Destination::Request, whole), Ok(expected));
}

#[test]
fn a_request_that_is_built_where_values_cannot_be_escaped_is_refused() {
    for (field, text) in [
        ("url", "${{ (api + '/?q=' + text).trim() }}"),
        ("url", "${{ yes ? api : api.replace('{q}', text) }}"),
        ("url", "${{ tags.map(tag, api + '/' + tag)[0] }}"),
        ("body", "${{ '[\"X\"]'.replace('X', text) }}"),
    ] {
        let refusal = request(field, text, "application/json").unwrap_err();
        assert!(refusal.contains("cannot be escaped"), "{text}: {refusal}");
    }
}

#[test]
fn a_value_stays_one_value_of_a_json_body() {
    let expected = json!({"a": "a&b=\"c\"/\n", "b": ["x y", "z&"]});
    for body in [
        r#"{"a": "${{ text }}", "b": ${{ tags }}}"#,
        r#"{"a": ${{ strings.quote(text) }}, "b": ["${{ tags.join('", "') }}"]}"#,
        r#"${{ '{"a": "' + text + '", "b": ' }}${{ tags }}}"#,
        r#"{"a": "${{ text.split('\n').join('\n') }}", "b": ${{ tags }}}"#,
    ] {
        for content_type in ["application/vnd.api+json; charset=utf-8", ""] {
            let sent = request("body", body, content_type).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&sent).unwrap(), expected);
        }
    }
    let unquoted = request("body", r#"{"a": ${{ text }}}"#, "application/json");
    assert!(unquoted.unwrap_err().contains("outside quotes"));
    for (body, content_type, sent) in [
        ("${{ text }}", "application/json", "a&b=\"c\"/\n"),
        (
            "[${{ tags[0] }}] \"${{ text }}",
            "text/plain",
            "[x y] \"a&b=\"c\"/\n",
        ),
    ] {
        assert_eq!(request("body", body, content_type).as_deref(), Ok(sent));
    }
}

#[test]
fn code_that_the_author_wrote_can_be_chosen_by_data() {
    for (arguments, expected) in [
        (
            json!({"command": "make ${{ yes ? 'a && b' : 'c' }} -j${{ yes ? 2 : 1 }}"}),
            json!({"command": "make a && b -j2"}),
        ),
        (
            json!({"argv": ["sh", "-c", "${{ 'make ' + (yes ? 'a' : 'b') }}"]}),
            json!({"argv": ["sh", "-c", "make a"]}),
        ),
    ] {
        assert_eq!(fill(Destination::Command, arguments), Ok(expected));
    }
    for arguments in [
        json!({"command": "${{ yes ? 'true' : text }}"}),
        json!({"command": "${{ 'echo %s'.format([text]) }}"}),
        json!({"argv": "${{ ['sh', '-c', 'echo ' + text] }}"}),
        json!("${{ {'command': tags.join(' ')} }}"),
    ] {
        let refusal = Template::parse_for(Destination::Command, &arguments).err();
        assert!(refusal.unwrap().contains("an expression cannot"));
    }
}

const KEY: &str = "made-up-7319486025";

fn redactor() -> Redactor {
    let redactor = Redactor::default();
    redactor.learn(KEY);
    redactor
}

fn fill_with_secret(text: &str) -> Result<Value, String> {
    let mut variables = Variables::default();
    variables.set("inputs", json!({"key": KEY, "a": "one", "b": "two"}));
    Template::parse(&text.into())?
        .fill(&Meter::new(FULL_BUDGET), &variables, &redactor())
        .map_err(|error| error.to_string())
}

#[test]
fn a_secret_can_be_joined_measured_and_tested() {
    for (text, expected) in [
        (
            "${{ 'key=' + inputs.key + ';' }}",
            json!(format!("key={KEY};")),
        ),
        ("${{ size(inputs.key) }}", json!(KEY.len())),
        (
            "is ${{ inputs.key.startsWith('made') ? 'test' : 'live' }}",
            json!("is test"),
        ),
        (
            "${{ size(inputs.key) > 12 ? inputs.a : inputs.b }}",
            json!("one"),
        ),
    ] {
        assert_eq!(fill_with_secret(text), Ok(expected), "{text}");
    }
}

#[test]
fn no_part_of_a_secret_gets_out_as_text_or_as_a_number() {
    for text in [
        "${{ inputs.key.substring(2, 9) }}",
        "${{ inputs.a + inputs.key.substring(1) }}",
        "${{ inputs.key.reverse() }}",
        "${{ bytes(inputs.key) }}",
        "${{ int(inputs.key.substring(8)) }}",
        "${{ [json(inputs.key.split('-')[2])] }}",
    ] {
        let refusal = fill_with_secret(text).unwrap_err();
        assert!(
            refusal.contains("would split or change"),
            "{text}: {refusal}"
        );
    }
}

#[test]
fn a_marker_that_redaction_wrote_is_never_restored_as_data() {
    let header = json!({"Authorization": "Bearer abc-DEF-123456 [REDACTED]"});
    let restored = Data::from(header).store(&redactor()).restore();
    assert!(restored.gaps.contains_key("/Authorization"));
}
