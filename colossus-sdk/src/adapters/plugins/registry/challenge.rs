//! Reads the `WWW-Authenticate` header with which a registry refuses a request.

use http_auth::ChallengeParser;
use url::Url;

use crate::config::web_url;

/// Returns the address at which to ask for a token, if the header has a `Bearer` challenge.
pub(super) fn token_url(header: &str) -> Option<Url> {
    let bearer = ChallengeParser::new(header)
        .map_while(Result::ok)
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |wanted: &str| {
        let mut parameters = bearer.params.iter();
        let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.to_unescaped())
    };

    let mut url = web_url(&parameter("realm")?)?;
    for name in ["service", "scope"] {
        if let Some(value) = parameter(name) {
            url.query_pairs_mut().append_pair(name, &value);
        }
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::token_url;

    #[test]
    fn a_bearer_challenge_is_found_among_others_and_in_any_spelling() {
        let header = concat!(
            r#"Basic realm="files", bearer Realm="https://a.example/token","#,
            r#"scope="repository:demo:pull,push", service=hub"#,
        );
        assert_eq!(
            token_url(header).unwrap().as_str(),
            "https://a.example/token?service=hub&scope=repository%3Ademo%3Apull%2Cpush"
        );
    }

    #[test]
    fn any_other_challenge_names_no_token() {
        for header in [
            "",
            "Bearer",
            "Bearer realm=\"",
            "Basic realm=\"https://a.example\"",
        ] {
            assert_eq!(token_url(header), None, "{header}");
        }
    }
}
