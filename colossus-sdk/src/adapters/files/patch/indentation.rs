//! Works out how a model's indentation differs from a file's, so that its new lines can be given
//! the file's.

/// How to turn the indentation that a model wrote into the file's.
#[derive(Clone, Copy)]
pub(super) struct Conversion<'a> {
    /// One level as the model wrote it and as the file has it, if those differ.
    levels: Option<(&'static str, &'static str)>,
    /// What the model has before each line, and what the file has instead. One of them is empty.
    starts: (&'a str, &'a str),
}

/// The levels that models mistake for each other, the likeliest first.
const LEVELS: [(&str, &str); 7] = [
    ("    ", "\t"),
    ("\t", "    "),
    ("  ", "\t"),
    ("\t", "  "),
    ("        ", "\t"),
    ("  ", "    "),
    ("    ", "  "),
];

impl<'a> Conversion<'a> {
    /// Finds a conversion that gives the second of each pair from the first, and suits every
    /// indentation that the model has `added`.
    pub fn find(pairs: &[(&'a str, &'a str)], added: &[&str]) -> Option<Self> {
        let unchanged = Self {
            levels: None,
            starts: ("", ""),
        };
        if pairs.iter().all(|(written, real)| written == real) {
            return Some(unchanged);
        }
        // Nothing shows what the file has further out than the lines that matched.
        let (written, real) = *pairs.iter().min_by_key(|(written, _)| written.len())?;
        if added.iter().any(|indent| indent.len() < written.len()) {
            return None;
        }

        let starts = match (real.strip_suffix(written), written.strip_suffix(real)) {
            (Some(missing), _) => Some(("", missing)),
            (None, Some(extra)) => Some((extra, "")),
            (None, None) => None,
        };
        // One space too few is how context looks that lacks its sign, and the added lines have theirs.
        if starts == Some(("", " ")) && !added.is_empty() {
            return None;
        }
        let shifted = starts.map(|starts| Self {
            levels: None,
            starts,
        });
        let rescaled = LEVELS.map(|levels| Self {
            levels: Some(levels),
            ..unchanged
        });
        // A model that wrote no indentation at all may also have written other levels.
        let both = LEVELS.map(|levels| Self {
            levels: Some(levels),
            starts: ("", real),
        });
        let with_tabs = both
            .into_iter()
            .filter(|_| written.is_empty() && real.starts_with('\t'));

        let suits = |conversion: &Self| {
            let converts = |(written, real): &(&str, &str)| {
                conversion.apply(written).as_deref() == Some(*real)
            };
            pairs.iter().all(converts)
                && added
                    .iter()
                    .all(|indent| conversion.apply(indent).is_some())
        };
        let mut suitable = shifted
            .into_iter()
            .chain(rescaled)
            .chain(with_tabs)
            .filter(suits);
        let first = suitable.next()?;
        // Two spaces for four may be a shift or a smaller level, and a deeper line then has two
        // readings.
        let agrees = |other: Self| {
            added
                .iter()
                .all(|indent| other.apply(indent) == first.apply(indent))
        };
        (first.levels.is_some() || suitable.all(agrees)).then_some(first)
    }

    /// Converts one indentation. Returns `None` if it is not in whole levels, or would mix tabs
    /// and spaces.
    pub fn apply(&self, written: &str) -> Option<String> {
        let (extra, missing) = self.starts;
        let rest = written.strip_prefix(extra)?;
        let rest = match self.levels {
            Some((written_level, real_level)) => {
                let count = rest.len() / written_level.len();
                (written_level.repeat(count) == rest).then(|| real_level.repeat(count))?
            }
            None => rest.into(),
        };
        let is_mixed = missing
            .chars()
            .last()
            .zip(rest.chars().next())
            .is_some_and(|(last, next)| last != next);
        (!is_mixed).then(|| format!("{missing}{rest}"))
    }
}

/// Returns the spaces and tabs at the start of a line.
pub(super) fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
