//! The ways in which a provider can depart from the API that it speaks.

use super::providers::OutputTokenParameter;

/// How a provider departs from the API that it speaks.
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "which are read depends on the features")]
pub(crate) struct Quirks {
    pub output_limit: OutputTokenParameter,
    /// The header for an API key, instead of a bearer.
    pub key_header: Option<&'static str>,
    pub stream_options: bool,
    pub schema: SchemaSupport,
    /// Call ids have nine letters or digits, and only the model's turn can precede the user's.
    pub mistral_turns: bool,
    /// A reply must come back with `reasoning_content`.
    pub needs_reasoning: bool,
    /// A reply's first call must come back with a thought signature.
    pub needs_signature: bool,
    /// Whether its models read PDFs.
    pub documents: bool,
    pub document_part: DocumentPart,
    /// Whether a tool choice can name a tool.
    pub named_tool_choice: bool,
    /// Whether the seed is called `random_seed`.
    pub random_seed: bool,
    /// Whether it has a list of its models.
    pub lists_models: bool,
    /// What goes before a model's name, unless that has a `/`.
    pub model_prefix: &'static str,
    /// Whether the model is named in the URL and the API's version in the body, as on Vertex.
    pub model_in_url: bool,
    /// The header that names the session, by which the provider finds its cache.
    pub session_header: Option<&'static str>,
    /// Whether it passes a request for caching on to the models that need one.
    pub relays_cache_control: bool,
    /// Whether it takes the `anthropic-beta` header.
    pub takes_betas: bool,
    /// Whether it makes a grammar of the tools' schemas, which fails on a large bound.
    pub makes_grammar: bool,
    /// Whether the name of a tool's argument may hold only letters, digits, `_`, `.` and `-`.
    pub plain_argument_names: bool,
    /// Whether the model caches a prompt only when it is asked to.
    pub caches_on_request: bool,
}

/// The type of the part that holds a PDF in Chat Completions.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DocumentPart {
    File,
    ImageUrl,
    DocumentUrl,
}

/// When a provider can hold a reply to a JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SchemaSupport {
    Never,
    /// With tools it is refused, or silently stops the model from calling them.
    WithoutTools,
    Always,
}

pub(super) const PLAIN: Quirks = Quirks {
    output_limit: OutputTokenParameter::MaxTokens,
    key_header: None,
    stream_options: true,
    schema: SchemaSupport::WithoutTools,
    mistral_turns: false,
    needs_reasoning: false,
    needs_signature: false,
    documents: true,
    document_part: DocumentPart::File,
    named_tool_choice: true,
    random_seed: false,
    lists_models: true,
    model_prefix: "",
    model_in_url: false,
    session_header: None,
    relays_cache_control: false,
    takes_betas: false,
    makes_grammar: false,
    plain_argument_names: false,
    caches_on_request: false,
};

/// For a server of which nothing is known. It may be llama.cpp.
pub(super) const UNKNOWN: Quirks = Quirks {
    makes_grammar: true,
    ..PLAIN
};

pub(super) const OPENAI: Quirks = Quirks {
    output_limit: OutputTokenParameter::MaxCompletionTokens,
    schema: SchemaSupport::Always,
    ..PLAIN
};

pub(super) const ANTHROPIC: Quirks = Quirks {
    schema: SchemaSupport::Always,
    takes_betas: true,
    ..PLAIN
};

pub(super) const GEMINI: Quirks = Quirks {
    needs_signature: true,
    document_part: DocumentPart::ImageUrl,
    ..PLAIN
};

/// For a provider where only some of the models take a schema.
pub(super) const MIXED: Quirks = Quirks {
    schema: SchemaSupport::Never,
    ..PLAIN
};

/// For a cloud, where a model's endpoint has no list of the others.
pub(super) const CLOUD: Quirks = Quirks {
    lists_models: false,
    ..MIXED
};

/// For a server on the user's own machine. It may drop a PDF, or the name in a tool choice, without
/// a word.
pub(super) const LOCAL: Quirks = Quirks {
    documents: false,
    named_tool_choice: false,
    ..UNKNOWN
};

/// Words in the names of a family's models, and the quirks that it has wherever it is served.
type Family = (&'static [&'static str], fn(&mut Quirks));

const FAMILIES: [Family; 3] = [
    (
        &[
            "mistral",
            "ministral",
            "mixtral",
            "magistral",
            "codestral",
            "devstral",
        ],
        |quirks| quirks.mistral_turns = true,
    ),
    (&["claude"], |quirks| {
        quirks.plain_argument_names = true;
        quirks.caches_on_request = true;
    }),
    (&["amazon.nova"], |quirks| quirks.caches_on_request = true),
];

impl Quirks {
    /// Adds the quirks of the model's family.
    pub(super) fn with_model(mut self, model: &str) -> Self {
        let model = model.to_lowercase();
        for (words, add_quirks) in FAMILIES {
            if words.iter().any(|word| model.contains(word)) {
                add_quirks(&mut self);
            }
        }
        self
    }
}
