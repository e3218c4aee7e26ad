//! What a patch says, in whichever form it was written.

/// The part of a patch that is about one file.
#[derive(Default)]
pub(super) struct FilePatch {
    /// The file's path before the patch, or `None` if the patch creates it.
    pub old: Option<String>,
    /// The file's path after the patch, or `None` if the patch deletes it.
    pub new: Option<String>,
    pub hunks: Vec<Hunk>,
    /// True if the file is created or deleted as an executable.
    pub is_executable: bool,
    /// True if the file is deleted whatever it holds.
    pub deletes_unseen: bool,
}

/// One run of changed lines, with the lines around them.
#[derive(Clone, Default)]
pub(super) struct Hunk {
    /// How many lines of the old file come before it, by its header.
    pub old_start: Option<usize>,
    /// How many lines of the new file come before it, by its header.
    pub new_start: Option<usize>,
    /// Lines that come before it in the file, in order, such as the first of its function.
    pub anchors: Vec<String>,
    /// True if it is at the end of the file.
    pub is_at_end: bool,
    pub lines: Vec<Line>,
}

/// One line of a hunk, without its sign and its line end.
#[derive(Clone)]
pub(super) struct Line {
    pub side: Side,
    pub text: String,
    /// False if the patch marks it with "No newline at end of file".
    pub has_line_end: bool,
}

/// Which versions of the file have a line.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Both,
    Old,
    New,
}

impl FilePatch {
    /// Turns it into the patch that undoes it.
    pub fn reverse(&mut self) {
        std::mem::swap(&mut self.old, &mut self.new);
        for hunk in &mut self.hunks {
            std::mem::swap(&mut hunk.old_start, &mut hunk.new_start);
            for line in &mut hunk.lines {
                line.side = match line.side {
                    Side::Old => Side::New,
                    Side::New => Side::Old,
                    Side::Both => Side::Both,
                };
            }
        }
    }
}

impl Line {
    pub fn new(side: Side, text: &str) -> Self {
        Self {
            side,
            text: text.into(),
            has_line_end: true,
        }
    }
}

impl Hunk {
    /// Returns the lines that it expects to find in the file.
    pub fn old_lines(&self) -> impl Iterator<Item = &str> {
        self.lines_without(Side::New)
    }

    /// Returns the lines that it leaves there.
    pub fn new_lines(&self) -> impl Iterator<Item = &str> {
        self.lines_without(Side::Old)
    }

    fn lines_without(&self, side: Side) -> impl Iterator<Item = &str> {
        let kept = self.lines.iter().filter(move |line| line.side != side);
        kept.map(|line| line.text.as_str())
    }
}
