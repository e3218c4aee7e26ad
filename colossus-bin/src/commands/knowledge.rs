//! `colossus knowledge`: documents that the agent can search.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use colossus_sdk::{
    ApprovalMode, Colossus, Document, DocumentId, DocumentInfo, Error, ErrorKind, Passage, Result,
};
use serde_json::json;

use crate::args::{Global, Page};
use crate::output::{Exit, Output, or_blank, shorten};

/// This is more than the SDK takes, so that the SDK is the one to refuse a longer file.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add files of text or Markdown, or replace them if they have changed
    Add {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// [default: the file's name]
        #[arg(long)]
        title: Option<String>,
    },
    /// List documents, newest first
    List(Page<DocumentId>),
    /// Find passages, best first
    Search {
        query: String,
        /// The most to show
        #[arg(long, default_value_t = 5)]
        limit: usize,
    },
    /// Erase a document for good
    Remove { id: DocumentId },
    /// Embed the documents again, after the embedding model has changed
    Reembed,
}

pub async fn execute(command: Command, global: &Global, output: Output) -> Result<Exit> {
    let colossus = match command {
        Command::List(_) => global.open_read_only().await?,
        _ => global.open_for_tools(ApprovalMode::Ask).await?,
    };
    let knowledge = colossus.knowledge();
    match command {
        Command::Add { files, title } => {
            show_documents(&add(&colossus, &files, title).await?, output)
        }
        Command::List(page) => show_documents(&page.apply(knowledge.list()).await?, output),
        Command::Search { query, limit } => {
            let passages = knowledge.search(query).limit(limit).await?;
            output.show(&passages, |passages| describe_passages(passages))
        }
        Command::Remove { id } => {
            knowledge.remove(id).await?;
            output.show(&json!({"removed": id}), |_| format!("removed {id}"))
        }
        Command::Reembed => {
            let count = knowledge.reembed().await?;
            output.show(&json!({"documents": count}), |_| {
                format!("documents embedded again: {count}")
            })
        }
    }
}

/// Adds each file, with its path as its source. Nothing is added unless all can be read.
async fn add(
    colossus: &Colossus,
    files: &[PathBuf],
    title: Option<String>,
) -> Result<Vec<DocumentInfo>> {
    let mut documents = Vec::new();
    for path in files {
        let document = read(path, title.as_deref()).map_err(|cause| {
            let message = format!("cannot read {}", path.display());
            Error::new(ErrorKind::InvalidInput, message)
                .with_source(cause)
                .with_remedy(
                    "name a file of UTF-8 text; a relative path starts at the current folder",
                )
        })?;
        documents.push(document);
    }
    let mut added = Vec::new();
    for (path, document) in files.iter().zip(documents) {
        let adding = colossus.knowledge().add(document).await;
        added.push(adding.map_err(|error| about_file(path, &error))?);
    }
    Ok(added)
}

/// Reads a file. Its source is its whole path, which is the same from any folder.
fn read(path: &Path, title: Option<&str>) -> io::Result<Document> {
    let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES))?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let source = path.canonicalize()?;
    Ok(Document::new(title.unwrap_or(&name), text).source(source.to_string_lossy()))
}

fn about_file(path: &Path, error: &Error) -> Error {
    let message = format!("{} was not added: {}", path.display(), error.message());
    let named = Error::new(error.kind(), message);
    match error.remedy() {
        Some(remedy) => named.with_remedy(remedy),
        None => named,
    }
}

fn show_documents(documents: &[DocumentInfo], output: Output) -> Result<Exit> {
    output.table(documents, ["id", "chunks", "title", "source"], |document| {
        [
            document.id.to_string(),
            document.chunks.to_string(),
            shorten(&document.title, 40),
            or_blank(document.source.as_ref()),
        ]
    })
}

fn describe_passages(passages: &[Passage]) -> String {
    if passages.is_empty() {
        return "none".into();
    }
    let describe = |passage: &Passage| {
        let place = passage.source.as_ref().unwrap_or(&passage.title);
        let lines = format!("{}-{}", passage.first_line, passage.last_line);
        format!("{place}:{lines}\n{}", passage.text)
    };
    Vec::from_iter(passages.iter().map(describe)).join("\n\n")
}
