//! What is kept of an imported API.

use colossus_core::domain::ActionClass;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An imported API.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct IntegrationInfo {
    /// Its name, with which its tools' names begin.
    pub id: String,
    /// The document's title.
    pub title: String,
    /// The one address that its tools reach.
    pub base_url: String,
    /// Whether its tools are offered.
    pub connected: bool,
    /// Where its credential is.
    pub credential_reference: Option<String>,
    /// How a credential is sent: `bearer`, `basic`, `header:NAME`, `query:NAME` or
    /// `cookie:NAME`.
    pub authentication: String,
    /// Its tools.
    pub operations: Vec<OperationInfo>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

/// One operation of an API.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct OperationInfo {
    /// The name of its tool, and of that tool's action.
    pub id: String,
    /// Its HTTP method, such as `GET`.
    pub method: String,
    /// Its path, such as `/repos/{owner}`.
    pub path: String,
    /// Its class: a read for `GET` and `HEAD`, and otherwise network.
    pub class: ActionClass,
    /// What it is said to do.
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    pub schema: Value,
}

/// The home's record of an imported API.
#[derive(Serialize, Deserialize)]
pub(crate) struct Integration {
    pub info: IntegrationInfo,
    /// For each operation, where each of its arguments goes.
    pub inputs: Vec<Vec<Input>>,
}

/// Where one of a tool's arguments goes in the request.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Input {
    /// The name of the tool's argument.
    pub(super) argument: String,
    /// The parameter's name in the request or, for a body, its media type.
    pub(super) name: String,
    pub(super) place: Location,
}

/// A part of a request, with the way that a value is written there.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Location {
    Path,
    /// In the path, and in another style than the plain one.
    StyledPath {
        style: PathStyle,
        explode: bool,
    },
    Header,
    /// An object's fields are written `name=value`.
    ExplodedHeader,
    Cookie {
        explode: bool,
    },
    /// A list repeats the name, and an object gives its own names.
    Query,
    /// A list is joined with this character.
    JoinedQuery(char),
    /// An object's names go in brackets.
    DeepQuery,
    JsonQuery,
    JsonBody,
    FormBody,
    /// A form in which lists and objects go in brackets.
    DeepFormBody,
    MultipartBody,
    TextBody,
    /// The bytes of one file.
    BinaryBody,
}

/// The styles of OpenAPI for a parameter in a path.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PathStyle {
    /// `a,b`
    Simple,
    /// `.a,b`
    Label,
    /// `;name=a,b`
    Matrix,
}

impl Location {
    /// Returns the style and whether it explodes, for a parameter in the path.
    pub fn in_path(self) -> Option<(PathStyle, bool)> {
        match self {
            Self::Path => Some((PathStyle::Simple, false)),
            Self::StyledPath { style, explode } => Some((style, explode)),
            _ => None,
        }
    }
}
