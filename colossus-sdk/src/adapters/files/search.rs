//! The tool `filesystem.search`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use cap_std::fs::{Dir, File};
use colossus_core::contracts::Result;
use colossus_core::domain::{ActionClass, KeyLines, MARKER, clip, lock};
use colossus_core::gateway::Call;
use globset::{GlobBuilder, GlobSet};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use schemars::JsonSchema;
use serde::Deserialize;

use super::boundary::Boundary;
use super::failure::tool_error;
use super::inspect::{self, MAX_OUTPUT_BYTES};
use super::target::{Target, open_regular};
use super::threads::run_on_threads;
use super::walk::walker;
use crate::base::Tool;
use crate::config::Mode;

const NAME: &str = "filesystem.search";
const DEFAULT_MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 400;
const MAX_FILE_BYTES: u64 = 64 << 20;
/// How many files a thread takes from the walk at a time.
const BATCH_FILES: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// A regular expression.
    #[schemars(length(min = 1, max = 4096))]
    pattern: String,
    /// A file or folder. Default: the workspace.
    path: Option<String>,
    /// Only files that match, such as *.rs or src/**.
    glob: Option<String>,
    /// Default 200.
    #[schemars(range(min = 1))]
    max_matches: Option<usize>,
}

pub(super) fn tool(boundary: Arc<Boundary>) -> Tool {
    let description =
        "Find lines in files, as path:line:text. Skips binary files and what .gitignore lists.";
    let prepare = move |caller: String, arguments: Arguments| {
        let path = arguments.path.clone();
        inspect::operation(boundary, caller, path, Mode::Read, move |target, call| {
            search(&target, &arguments, call)
        })
    };
    Tool::staged_for_caller(ActionClass::Read, NAME, NAME, description, prepare)
}

fn search(target: &Target, arguments: &Arguments, call: &Call) -> Result<String> {
    let max_matches = arguments.max_matches.unwrap_or(DEFAULT_MAX_MATCHES);
    let search = Search {
        target,
        call,
        matcher: compile_pattern(&arguments.pattern)?,
        max_matches: max_matches.min(MAX_OUTPUT_BYTES),
        matched_lines: AtomicUsize::new(0),
        matched_bytes: AtomicUsize::new(0),
        skipped_files: AtomicUsize::new(0),
    };
    let glob = match arguments.glob.as_deref() {
        None | Some("") => None,
        Some(glob) => Some(compile_glob(glob)?),
    };
    target.boundary.env_files.learn_folder(&target.path);
    let lines = search.in_all_files(search.files(glob)?);
    Ok(search.report(lines))
}

fn compile_pattern(pattern: &str) -> Result<RegexMatcher> {
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .build(pattern);
    matcher.map_err(|cause| {
        tool_error(format!("the pattern is not a regular expression: {cause}"))
            .with_remedy("escape characters such as ( and [ with a backslash")
    })
}

/// Compiles a glob. One without a slash matches a name at any depth.
///
/// Brackets also match themselves, since web frameworks name folders like `[id]`.
fn compile_glob(pattern: &str) -> Result<GlobSet> {
    let pattern = if pattern.contains('/') {
        pattern.trim_start_matches("./").into()
    } else {
        format!("**/{pattern}")
    };
    let compile = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build();
    let with_plain_brackets = compile(&pattern.replace('[', "[[]"));
    let globs = match compile(&pattern) {
        Ok(glob) => [glob].into_iter().chain(with_plain_brackets).collect(),
        Err(cause) => vec![with_plain_brackets.map_err(|_| tool_error(cause.to_string()))?],
    };
    GlobSet::new(globs).map_err(|cause| tool_error(cause.to_string()))
}

/// One search, which several threads share.
struct Search<'a> {
    target: &'a Target,
    call: &'a Call,
    matcher: RegexMatcher,
    max_matches: usize,
    matched_lines: AtomicUsize,
    matched_bytes: AtomicUsize,
    /// How many files and folders were unreadable or too large.
    skipped_files: AtomicUsize,
}

/// Hands out the files of a walk in numbered batches.
struct FileQueue<I> {
    files: I,
    batches_taken: usize,
}

impl<I: Iterator<Item = PathBuf>> FileQueue<I> {
    /// Returns the next batch's number, and its files.
    fn take_batch(&mut self) -> (usize, Vec<PathBuf>) {
        self.batches_taken += 1;
        let files = self.files.by_ref().take(BATCH_FILES).collect();
        (self.batches_taken, files)
    }
}

/// The search state of which each thread needs a copy of its own.
struct Grep {
    searcher: Searcher,
    matcher: RegexMatcher,
}

impl Grep {
    fn new(matcher: &RegexMatcher) -> Self {
        let searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .build();
        Self {
            searcher,
            matcher: matcher.clone(),
        }
    }
}

struct MatchingLine {
    number: u64,
    text: String,
}

impl Search<'_> {
    /// Walks the files to search in name order, without those that Git ignores.
    fn files(&self, glob: Option<GlobSet>) -> Result<impl Iterator<Item = PathBuf> + Send> {
        let target = self.target;
        let mut folders_above = target.path.ancestors();
        let is_in_repository = folders_above.any(|folder| folder.join(".git").exists());
        let walk = walker(target)?
            .git_ignore(true)
            .git_exclude(true)
            .git_global(true)
            .current_dir(&target.boundary.workspace)
            .parents(true)
            .require_git(is_in_repository)
            .build();

        // A glob may start at the folder that is searched, or at the workspace.
        let matches_glob = move |path: &PathBuf| {
            let Some(glob) = &glob else {
                return true;
            };
            [&target.path, &target.boundary.workspace]
                .into_iter()
                .filter_map(|base| path.strip_prefix(base).ok())
                .any(|relative| glob.is_match(relative))
        };
        Ok(walk
            .take_while(|_| !self.call.cancellation().is_cancelled())
            .filter_map(|entry| entry.inspect_err(|_| self.count_skipped()).ok())
            .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
            .map(ignore::DirEntry::into_path)
            .filter(matches_glob))
    }

    /// Returns every matching line, or more of the first ones than can be shown.
    ///
    /// Threads take numbered batches from one walk, so the order is the same on every run.
    fn in_all_files(&self, files: impl Iterator<Item = PathBuf> + Send) -> Vec<String> {
        let queue = Mutex::new(FileQueue {
            files,
            batches_taken: 0,
        });
        let lines_by_batch = Mutex::new(BTreeMap::new());
        // Returns whether another batch is wanted.
        let search_next_batch = |grep: &mut Grep| {
            let (number, files) = lock(&queue).take_batch();
            let lines = self.in_batch(&files, grep);
            let bytes: usize = lines.iter().map(String::len).sum();
            let total_lines = self.matched_lines.fetch_add(lines.len(), Relaxed) + lines.len();
            let total_bytes = self.matched_bytes.fetch_add(bytes, Relaxed) + bytes;
            if !lines.is_empty() {
                lock(&lines_by_batch).insert(number, lines);
            }
            files.len() == BATCH_FILES && !self.is_enough(total_lines, total_bytes)
        };

        // A small search starts no thread.
        if search_next_batch(&mut Grep::new(&self.matcher)) {
            run_on_threads(usize::MAX, || {
                let mut grep = Grep::new(&self.matcher);
                while search_next_batch(&mut grep) {}
            });
        }
        let lines_by_batch = std::mem::take(&mut *lock(&lines_by_batch));
        lines_by_batch.into_values().flatten().collect()
    }

    /// Returns the matches in these files, each as `path:line:text`.
    fn in_batch(&self, files: &[PathBuf], grep: &mut Grep) -> Vec<String> {
        let mut lines = Vec::new();
        let mut bytes = 0;
        for siblings in files.chunk_by(|one, next| have_same_folder(one, next)) {
            let first = self.target.below(&siblings[0]);
            let folder = first.open_parent().ok().map(|(folder, _)| folder);
            for path in siblings {
                if self.is_enough(lines.len(), bytes) || self.call.cancellation().is_cancelled() {
                    return lines;
                }
                let matches = folder
                    .as_ref()
                    .and_then(|folder| self.in_file(folder, path, grep).ok());
                let Some(matches) = matches else {
                    self.count_skipped();
                    continue;
                };
                for MatchingLine { number, text } in matches {
                    let name = self.target.boundary.listed(path, "");
                    let line = format!("{name}:{number}:{text}\n");
                    bytes += line.len();
                    lines.push(line);
                }
            }
        }
        lines
    }

    fn in_file(&self, folder: &Dir, path: &Path, grep: &mut Grep) -> io::Result<Vec<MatchingLine>> {
        let (file, size) = open_regular(folder, path.file_name().unwrap_or_default())?;
        if size > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut matches = Vec::new();
        let collect = sinks::Lossy(|number, line: &str| {
            let text = self.shown_text(line.trim_end_matches(['\r', '\n']));
            matches.push(MatchingLine { number, text });
            Ok(matches.len() <= self.max_matches)
        });
        grep.searcher.search_reader(&grep.matcher, &file, collect)?;
        self.hide_private_keys(file, &mut matches)?;
        Ok(matches)
    }

    /// Redacts a matching line, and shortens it if it is long.
    fn shown_text(&self, line: &str) -> String {
        if line.len() <= MAX_LINE_BYTES {
            return self.call.redact_for_model(line).into_owned();
        }
        let why = "a matching line is over 400 bytes; read its file instead";
        self.call.report_incomplete(None, why);
        // Redacted first, since a secret that is cut in two is no longer recognised.
        clip(&self.call.redactor().redact(line), MAX_LINE_BYTES).into_owned()
    }

    /// Reads the file again, since a line of a private key looks harmless without those around it.
    fn hide_private_keys(&self, mut file: File, matches: &mut [MatchingLine]) -> io::Result<()> {
        let may_be_key_line = |line: &MatchingLine| !line.text.trim().contains(' ');
        if !matches.iter().any(may_be_key_line) {
            return Ok(());
        }
        let last_number = matches.last().map_or(0, |line| line.number);
        let mut key_lines = KeyLines::default();
        file.rewind()?;
        for (number, line) in (1..=last_number).zip(BufReader::new(file).split(b'\n')) {
            if key_lines.is_secret(&String::from_utf8_lossy(&line?))
                && let Ok(index) = matches.binary_search_by_key(&number, |line| line.number)
            {
                let why = "a matching line is a part of a private key";
                self.call.report_incomplete(None, why);
                matches[index].text = MARKER.into();
            }
        }
        Ok(())
    }

    /// Joins as many lines as may be shown, and says what was left out.
    fn report(&self, lines: Vec<String>) -> String {
        let mut output = String::new();
        for (shown, line) in lines.iter().enumerate() {
            if shown == self.max_matches || output.len() > MAX_OUTPUT_BYTES {
                let why = "there are more matches; narrow the search, or raise max_matches";
                self.call.report_incomplete(None, why);
                return format!("{output}[{why}]");
            }
            output += line;
        }
        if output.is_empty() && !self.call.is_for_program() {
            output += "[no matches]\n";
        }
        let skipped = self.skipped_files.load(Relaxed);
        if skipped > 0 {
            let why = "files or folders were unreadable or over 64 MiB";
            self.call.report_incomplete(None, format!("some {why}"));
            output += &format!("[{skipped} {why}, and were skipped]");
        }
        output
    }

    /// Whether so many matches fill a result. It waits for twice the bytes, so that a line is sure
    /// to be left over to show that there are more.
    fn is_enough(&self, lines: usize, bytes: usize) -> bool {
        lines > self.max_matches || bytes > 2 * MAX_OUTPUT_BYTES
    }

    fn count_skipped(&self) {
        self.skipped_files.fetch_add(1, Relaxed);
    }
}

fn have_same_folder(one: &Path, other: &Path) -> bool {
    // Comparing bytes is quicker than comparing paths.
    one.parent().map(Path::as_os_str) == other.parent().map(Path::as_os_str)
}
