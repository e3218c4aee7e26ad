//! Reads the Markdown files in which skills, commands and agents are written.

use serde::de::DeserializeOwned;

use crate::config::yaml;

const MAX_DESCRIPTION_CHARS: usize = 1024;

/// A file's front matter, and the text that follows it.
///
/// Each field is read by itself, because many such files are not valid YAML as a whole.
pub(crate) struct PromptFile<'a> {
    /// What is between the two lines of `---`, or nothing if there are none.
    front_matter: &'a str,
    pub body: &'a str,
}

impl<'a> PromptFile<'a> {
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim();
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.split_inclusive('\n');
        if let Some(first) = lines.next().filter(|line| is_fence(line)) {
            let mut end = first.len();
            for line in lines {
                if is_fence(line) {
                    return Self {
                        front_matter: &text[first.len()..end],
                        body: text[end + line.len()..].trim(),
                    };
                }
                end += line.len();
            }
        }
        Self {
            front_matter: "",
            body: text,
        }
    }

    /// Returns a field's value as it is written, with the lines that continue it.
    fn written(&self, field: &str) -> Option<String> {
        let mut lines = self.front_matter.lines();
        let first = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-']));
        Some(
            [first]
                .into_iter()
                .chain(more)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }

    pub fn has(&self, field: &str) -> bool {
        self.written(field).is_some()
    }

    /// Returns a field's text, on one line.
    pub fn text(&self, field: &str) -> Option<String> {
        let written = self.written(field)?;
        let is_quoted = written.trim_start().starts_with(['"', '\'', '|', '>']);
        let unquoted = if is_quoted { as_yaml(&written) } else { None };
        let text = unquoted.unwrap_or(written);
        Some(on_one_line(&text))
    }

    /// Returns the entries of a YAML list, or of a text that has commas between them.
    pub fn list(&self, field: &str) -> Option<Vec<String>> {
        let entries = as_yaml(&self.written(field)?);
        entries.or_else(|| {
            Some(
                self.text(field)?
                    .split(',')
                    .map(|entry| entry.trim().to_owned())
                    .collect(),
            )
        })
    }

    /// Returns as much of the `description` as a model is shown. It fails if there is none.
    pub fn description(&self) -> Result<String, String> {
        match self.text("description") {
            Some(text) if !text.is_empty() => Ok(shortened(&text).into()),
            _ => Err("it has no description in front matter between lines of ---".into()),
        }
    }

    /// Returns the description of a command, for which its first line may stand.
    pub fn summary(&self) -> String {
        let first_line = self.body.lines().next().unwrap_or_default();
        self.description()
            .unwrap_or_else(|_| shortened(first_line).into())
    }

    /// Whether only a person may start it.
    pub fn is_manual(&self) -> bool {
        self.text("disable-model-invocation")
            .is_some_and(|value| !value.to_lowercase().starts_with("false"))
    }
}

fn on_one_line(text: &str) -> String {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join(" ")
}

fn shortened(description: &str) -> &str {
    match description.char_indices().nth(MAX_DESCRIPTION_CHARS) {
        Some((end, _)) => &description[..end],
        None => description,
    }
}

fn as_yaml<T: DeserializeOwned>(written: &str) -> Option<T> {
    #[derive(serde::Deserialize)]
    struct Field<T> {
        value: T,
    }
    let field: Field<T> = yaml::read(
        &format!("value:{written}\n"),
        "the front matter",
        yaml::Size::Small,
    )
    .ok()?;
    Some(field.value)
}

#[test]
fn a_description_is_the_same_however_it_is_written() {
    for written in [
        " Tidies. Use when: asked.",
        " \"Tidies. Use when: asked.\"",
        " >-\n  Tidies.\n  Use when: asked.",
        " |\r\n  Tidies.\r\n\r\n  Use when: asked.",
        "\n  Tidies. Use when:\n  asked.",
    ] {
        let text = format!(
            "\u{feff}\n--- \nhint: [a] [b]\ndescription:{written}\ntools:\n- A\n- B\n---\r\nBody\n"
        );
        let file = PromptFile::parse(&text);
        assert_eq!(file.description().unwrap(), "Tidies. Use when: asked.");
        assert_eq!(
            (file.body, file.list("tools").unwrap()),
            ("Body", vec!["A".into(), "B".into()])
        );
    }
}
