//! Turns a call's arguments into a request, in which each stays one piece of data.

use colossus_core::contracts::{Error, ErrorKind, Result};
use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use super::info::{Input, Location, PathStyle};
use super::upload;
use crate::adapters::network::HttpRequest;
use crate::config::web_url;

/// The request for one call of an operation.
pub(super) struct Request {
    method: String,
    pub url: Url,
    headers: Vec<(String, String)>,
    cookies: Vec<String>,
    pub body: Option<Vec<u8>>,
}

impl Request {
    /// Puts each argument where its input says. `path` is a template such as `/repos/{owner}`.
    pub fn new(
        base_url: &str,
        method: String,
        path: &str,
        inputs: &[Input],
        arguments: &Map<String, Value>,
    ) -> Result<Self> {
        let given: Vec<(&Input, &Value)> = inputs
            .iter()
            .filter_map(|input| Some((input, arguments.get(&input.argument)?)))
            .filter(|(_, value)| !value.is_null())
            .collect();
        let mut request = Self {
            method,
            url: web_url(base_url).ok_or_else(malformed_base_url)?,
            headers: vec![("accept".into(), "application/json, */*".into())],
            cookies: Vec::new(),
            body: None,
        };
        for template in path.split('/').skip(1) {
            let segment = fill_segment(template, &given)?;
            let segments = request.url.path_segments_mut();
            let mut segments = segments.map_err(|()| malformed_base_url())?;
            segments.pop_if_empty().push(&segment);
        }
        for (input, value) in given {
            request.add_argument(input, value)?;
        }
        Ok(request)
    }

    fn add_argument(&mut self, input: &Input, value: &Value) -> Result<()> {
        let name = &input.name;
        match input.place {
            Location::Path | Location::StyledPath { .. } => {}
            Location::ExplodedHeader => self.add_header(name, exploded(value, "").join(",")),
            Location::Cookie { explode: true } => {
                self.add_cookies(pairs(name, value, Nesting::Flat))
            }
            Location::Cookie { explode: false } => {
                self.add_cookies(vec![(name.clone(), joined(value, ','))])
            }
            Location::Header => self.add_header(name, joined(value, ',')),
            Location::Query => self.add_query(pairs(name, value, Nesting::Flat)),
            Location::DeepQuery => self.add_query(pairs(name, value, Nesting::Brackets)),
            Location::JoinedQuery(separator) => {
                self.add_query(vec![(name.clone(), joined(value, separator))]);
            }
            Location::JsonQuery => self.add_query(vec![(name.clone(), value.to_string())]),
            Location::JsonBody => self.set_body(name, value.to_string()),
            Location::FormBody => self.set_body(name, form(pairs(name, value, Nesting::Flat))),
            Location::DeepFormBody => {
                let fields = value.as_object().into_iter().flatten();
                self.set_body(
                    name,
                    form(
                        fields
                            .flat_map(|(name, field)| pairs(name, field, Nesting::Brackets))
                            .collect(),
                    ),
                );
            }
            Location::MultipartBody => {
                let (media_type, body) = upload::multipart(value)?;
                self.set_body(&media_type, body);
            }
            Location::TextBody => self.set_body(name, joined(value, ',')),
            Location::BinaryBody => self.set_body(
                value["content_type"].as_str().unwrap_or(name),
                upload::file_bytes(value)?,
            ),
        }
        Ok(())
    }

    /// Adds a `name=value` that needs no escapes.
    pub fn add_cookie(&mut self, cookie: String) {
        self.cookies.push(cookie);
    }

    fn add_cookies(&mut self, pairs: Vec<(String, String)>) {
        for pair in pairs {
            self.add_cookie(form(vec![pair]).replace('+', "%20"));
        }
    }

    pub fn add_header(&mut self, name: &str, value: String) {
        self.headers.push((name.into(), value));
    }

    fn add_query(&mut self, pairs: Vec<(String, String)>) {
        // Even with no pair, editing the query would add a `?`.
        if !pairs.is_empty() {
            self.url.query_pairs_mut().extend_pairs(pairs);
        }
    }

    fn set_body(&mut self, media_type: &str, body: impl Into<Vec<u8>>) {
        self.add_header("content-type", media_type.into());
        self.body = Some(body.into());
    }

    /// Returns the request to check and to show. Bytes of its body that are no text are replaced.
    pub fn to_http(&self) -> HttpRequest {
        let mut request = HttpRequest::new(&self.method, self.url.as_str());
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if !self.cookies.is_empty() {
            request = request.header("cookie", self.cookies.join("; "));
        }
        match &self.body {
            Some(body) => request.body(String::from_utf8_lossy(body)),
            None => request,
        }
    }
}

/// Fills in the parameters of one segment of a path. It fails if they could lead to another path.
fn fill_segment(template: &str, given: &[(&Input, &Value)]) -> Result<String> {
    let mut segment = String::new();
    for piece in template.split('{') {
        let Some((name, literal)) = piece.split_once('}') else {
            segment += piece;
            continue;
        };
        let is_parameter = |input: &Input| input.place.in_path().is_some() && input.name == name;
        if let Some((input, value)) = given.iter().find(|(input, _)| is_parameter(input))
            && let Some((style, explode)) = input.place.in_path()
        {
            segment += &in_style(name, value, style, explode)?;
        }
        segment += literal;
    }

    // Servers decode an escaped slash in some places, so no part between slashes may climb either.
    let mut parts = segment.split(['/', '\\']);
    let may_climb = parts.any(|part| matches!(part, "" | "." | ".."));
    if template.contains('{') && (may_climb || segment.contains(char::is_control)) {
        let cause = "a parameter in the path is empty, \
                     or has `.`, `..` or a control character for a part";
        return Err(Error::new(ErrorKind::InvalidToolCall, cause));
    }
    Ok(segment)
}

/// Writes a parameter for the path. It fails if the value could pass for another parameter.
fn in_style(name: &str, value: &Value, style: PathStyle, explode: bool) -> Result<String> {
    let (mark, separator, before_item) = match style {
        PathStyle::Simple => ("", ",", String::new()),
        PathStyle::Label => (".", ".", String::new()),
        PathStyle::Matrix => (";", ";", format!("{name}=")),
    };
    let items = if explode {
        exploded(value, &before_item)
    } else {
        vec![before_item + &joined(value, ',')]
    };
    if style == PathStyle::Matrix && items.iter().any(|item| item.contains(';')) {
        return Err(Error::new(
            ErrorKind::InvalidToolCall,
            format!("{name} may not have a `;`"),
        ));
    }
    Ok(format!("{mark}{}", items.join(separator)))
}

/// Writes each field of an object as `name=value`, or each other item after `before_item`.
fn exploded(value: &Value, before_item: &str) -> Vec<String> {
    let write = |before: &str, item| format!("{before}{}", joined(item, ','));
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| write(&format!("{name}="), field))
            .collect(),
        Value::Array(items) => items.iter().map(|item| write(before_item, item)).collect(),
        scalar => vec![write(before_item, scalar)],
    }
}

fn form(pairs: Vec<(String, String)>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish()
}

fn malformed_base_url() -> Error {
    Error::new(ErrorKind::InvalidToolCall, "the base URL is malformed")
}

/// Writes a value as one text, with `separator` between its items, or its names and values.
fn joined(value: &Value, separator: char) -> String {
    let parts: Vec<String> = match value {
        Value::String(text) => return text.clone(),
        Value::Array(items) => items.iter().map(|item| joined(item, separator)).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, field)| [name.clone(), joined(field, separator)])
            .collect(),
        other => return other.to_string(),
    };
    parts.join(&separator.to_string())
}

/// How the fields of an object are named in a query or a form.
#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    /// `field=value`
    Flat,
    /// `name[field]=value`
    Brackets,
}

/// Writes a value as pairs of names and values. Below the top, fields always go in brackets.
fn pairs(name: &str, value: &Value, nesting: Nesting) -> Vec<(String, String)> {
    let mut all = Vec::new();
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let repeats_name =
                    nesting == Nesting::Flat && !item.is_object() && !item.is_array();
                let item_name = if repeats_name {
                    name.into()
                } else {
                    format!("{name}[{index}]")
                };
                all.extend(pairs(&item_name, item, Nesting::Brackets));
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                all.extend(match nesting {
                    Nesting::Flat if field.is_array() => pairs(key, field, Nesting::Flat),
                    Nesting::Flat => pairs(key, field, Nesting::Brackets),
                    Nesting::Brackets => pairs(&format!("{name}[{key}]"), field, Nesting::Brackets),
                });
            }
        }
        scalar => all.push((name.into(), joined(scalar, ','))),
    }
    all
}
