//! The most work that compiling and matching a regular expression can take.

use fancy_regex::{Assertion, Expr};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

/// How often a pattern with look-around or back-references may backtrack in one match.
pub(super) const MAX_BACKTRACKS: usize = 5_000;
/// One instruction of the backtracking engine, in comparisons.
const INSTRUCTION_COST: u64 = 4;

/// How the work of a match grows with the text. It is a tree with the shape of the pattern.
pub(crate) enum PatternCost {
    /// A part that an automaton matches, comparing each byte with at most `positions` positions.
    Scan {
        positions: u64,
        max_bytes: u64,
    },
    /// One instruction of the backtracking engine.
    Instruction,
    Sequence(Vec<PatternCost>),
    Choice(Vec<PatternCost>),
    Repeat {
        body: Box<PatternCost>,
        min: u64,
        max: u64,
        /// The body can match in several ways at one place, so its turns multiply the ways.
        is_ambiguous: bool,
    },
    /// A part that can be left in only one way, such as a look-ahead.
    Atomic(Box<PatternCost>),
}

/// The work of one part of a pattern, over all the times that it is tried.
struct Work {
    comparisons: u64,
    /// How often the part after it is tried.
    exits: u64,
}

/// Returns the work of compiling a JSON Schema's pattern, in units of one ordinary byte of it.
pub(super) fn compile_cost(pattern: &str) -> u64 {
    let count = |text: &str| pattern.matches(text).count() as u64;
    // The translator from ECMAScript begins again after each of these escapes.
    let passes = 1 + count(r"\c") + count(r"\0") + count(r"\b");
    // Folding the case of a class goes through all of its characters.
    let folds_case = pattern.split("(?").skip(1).any(|group| {
        let mut flags = group.chars().take_while(char::is_ascii_alphabetic);
        flags.any(|flag| flag == 'i')
    });
    let folded_classes = if folds_case { count("[") } else { 0 };
    let large_classes = count(r"\p") + count(r"\P") + folded_classes;
    pattern.len() as u64 * passes + large_classes * 1024
}

impl PatternCost {
    /// Prices a pattern in the syntax of the `regex` crate, which never backtracks.
    pub fn of_automaton(pattern: &str) -> Self {
        let Ok(tree) = regex_syntax::parse(pattern) else {
            // The engine refuses it too.
            return Self::Instruction;
        };
        let is_anchored = tree.properties().look_set_prefix().contains(Look::Start);
        // A match of `^.{0,4096}$` is at one position at a time, however large the count is.
        let counts_matter = !is_anchored || repetitions(&tree) > 1 || repeats_a_choice(&tree);
        let max_bytes = match tree.properties().maximum_len() {
            Some(length) if is_anchored => length as u64,
            _ => u64::MAX,
        };
        Self::Scan {
            positions: positions(&tree, counts_matter),
            max_bytes,
        }
    }

    /// Prices a JSON Schema's pattern. Fails for one whose work cannot be bounded.
    pub(super) fn of_schema(pattern: &str) -> Result<Self, String> {
        let refusal = |why: &str| format!("the pattern {pattern:?} {why}");
        let translated = jsonschema_regex::to_rust_regex(pattern)
            .map_err(|()| refusal("is not a regular expression"))?;
        let tree = Expr::parse_tree(&translated)
            .map_err(|_| refusal("is not a regular expression"))?
            .expr;
        if is_regular(&tree) {
            return Ok(Self::of_automaton(&source_of(&tree)));
        }
        let unbounded = || refusal("uses a construct that JSON Schema does not have");
        let at_one_place = Self::of_last(&tree).ok_or_else(unbounded)?;
        if begins_with_anchor(&tree) {
            return Ok(at_one_place);
        }
        let search = Self::Repeat {
            body: Box::new(Self::Instruction),
            min: 0,
            max: u64::MAX,
            is_ambiguous: false,
        };
        Ok(Self::Sequence(vec![search, at_one_place]))
    }

    /// Returns the work of one match, in steps of about one comparison.
    pub fn for_text(&self, text: &str) -> u64 {
        self.work_alone(text.len() as u64)
    }

    /// Returns how many automata the pattern is compiled to.
    pub(super) fn automata(&self) -> usize {
        match self {
            Self::Scan { .. } => 1,
            Self::Instruction => 0,
            Self::Sequence(parts) | Self::Choice(parts) => parts.iter().map(Self::automata).sum(),
            Self::Repeat { body, .. } | Self::Atomic(body) => body.automata(),
        }
    }

    /// Prices a part after which nothing can fail. An automaton matches what is regular at its end.
    fn of_last(part: &Expr) -> Option<Self> {
        let scan = |parts: &[Expr]| {
            let source: String = parts.iter().map(source_of).collect();
            Self::of_automaton(&format!("^{source}"))
        };
        match part {
            _ if is_regular(part) => Some(scan(std::slice::from_ref(part))),
            Expr::Concat(parts) => {
                let regular_end = parts.iter().rev().take_while(|part| is_regular(part));
                let (start, end) = parts.split_at(parts.len() - regular_end.count());
                Some(Self::Sequence(vec![Self::of_sequence(start)?, scan(end)]))
            }
            Expr::Alt(choices) => {
                let choices = choices.iter().map(Self::of_last);
                choices.collect::<Option<_>>().map(Self::Choice)
            }
            _ => Self::of_backtracking(part),
        }
    }

    fn of_backtracking(part: &Expr) -> Option<Self> {
        let children = || part.children_iter().map(Self::of_backtracking).collect();
        Some(match part {
            Expr::Concat(parts) => Self::of_sequence(parts)?,
            Expr::Group(inner) => Self::of_backtracking(inner)?,
            Expr::Alt(_) | Expr::Conditional { .. } => {
                let choices: Option<Vec<_>> = children();
                Self::Choice(choices?)
            }
            Expr::LookAround(inner, _) | Expr::AtomicGroup(inner) => {
                Self::Atomic(Box::new(Self::of_last(inner)?))
            }
            Expr::Repeat { child, lo, hi, .. } => {
                let body = Self::of_backtracking(child)?;
                Self::Repeat {
                    is_ambiguous: body.is_ambiguous(),
                    body: Box::new(body),
                    min: *lo as u64,
                    max: *hi as u64,
                }
            }
            Expr::Backref { .. } => Self::Scan {
                positions: 1,
                max_bytes: u64::MAX,
            },
            Expr::BackrefExistsCondition { .. } => Self::Instruction,
            _ if is_regular(part) => Self::Instruction,
            _ => return None,
        })
    }

    fn of_sequence(parts: &[Expr]) -> Option<Self> {
        let mut costs = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            costs.push(Self::of_backtracking(part)?);
            if let Some(length) = delimited_run(&parts[..=index]) {
                let run = costs.split_off(costs.len() - length);
                costs.push(Self::Atomic(Box::new(Self::Sequence(run))));
            }
        }
        Some(Self::Sequence(costs))
    }

    fn is_ambiguous(&self) -> bool {
        match self {
            Self::Scan { .. } | Self::Instruction | Self::Atomic(_) => false,
            Self::Sequence(parts) => parts.iter().any(Self::is_ambiguous),
            Self::Choice(_) => true,
            Self::Repeat {
                min,
                max,
                is_ambiguous,
                ..
            } => *is_ambiguous || min != max,
        }
    }

    fn work_alone(&self, bytes: u64) -> u64 {
        // A part is tried again only after a backtrack, or further on in the text.
        let max_tries = MAX_BACKTRACKS as u64 + bytes + 1;
        self.work(1, max_tries, bytes).comparisons
    }

    /// Returns the work of trying this part `tries` times.
    fn work(&self, tries: u64, max_tries: u64, bytes: u64) -> Work {
        let each_time = |comparisons: u64| Work {
            comparisons: tries.saturating_mul(comparisons),
            exits: tries,
        };
        match self {
            Self::Scan {
                positions,
                max_bytes,
            } => each_time(positions.saturating_mul(bytes.min(*max_bytes) + 1)),
            Self::Instruction => each_time(INSTRUCTION_COST),
            Self::Atomic(inner) => each_time(inner.work_alone(bytes)),
            Self::Sequence(parts) => parts.iter().fold(each_time(1), |before, part| {
                let own = part.work(before.exits, max_tries, bytes);
                Work {
                    comparisons: before.comparisons.saturating_add(own.comparisons),
                    exits: own.exits,
                }
            }),
            Self::Choice(choices) => {
                let mut total = Work {
                    comparisons: 0,
                    exits: 0,
                };
                for choice in choices {
                    let own = choice.work(tries, max_tries, bytes);
                    total.comparisons = total.comparisons.saturating_add(own.comparisons);
                    total.exits = total.exits.saturating_add(own.exits).min(max_tries);
                }
                total
            }
            Self::Repeat {
                body,
                min,
                max,
                is_ambiguous,
            } => {
                let turns = (bytes + 1).max(*min).min(*max).max(1);
                let max_body_tries = max_tries.saturating_mul((*min).max(1));
                let body_tries = if *is_ambiguous && turns > 1 {
                    max_body_tries
                } else {
                    tries.saturating_mul(turns).min(max_body_tries)
                };
                let own = body.work(body_tries, max_body_tries, bytes);
                let exits = if self.is_ambiguous() {
                    tries.saturating_add(own.exits).min(max_tries)
                } else {
                    tries
                };
                Work { exits, ..own }
            }
        }
    }
}

/// Returns whether an automaton can match a part, with no backtracking.
fn is_regular(part: &Expr) -> bool {
    match part {
        Expr::Empty | Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => true,
        Expr::Assertion(assertion) => matches!(
            assertion,
            Assertion::StartText
                | Assertion::EndText
                | Assertion::StartLine { .. }
                | Assertion::EndLine { .. }
                | Assertion::WordBoundary
                | Assertion::NotWordBoundary
        ),
        Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) | Expr::Repeat { .. } => {
            part.children_iter().all(is_regular)
        }
        _ => false,
    }
}

/// Writes a regular part in the syntax of the `regex` crate.
fn source_of(regular: &Expr) -> String {
    let mut source = String::new();
    // At this precedence a choice gets its brackets, so that parts can be joined.
    regular.to_str(&mut source, 1);
    source
}

fn begins_with_anchor(part: &Expr) -> bool {
    match part {
        Expr::Concat(parts) => parts.first().is_some_and(begins_with_anchor),
        Expr::Alt(choices) => choices.iter().all(begins_with_anchor),
        Expr::Group(inner) => begins_with_anchor(inner),
        other => matches!(other, Expr::Assertion(Assertion::StartText)),
    }
}

/// Returns how many parts at the end are a repeated class, any look-arounds, and then a character
/// that is not in the class, as in `[a-z]+\.`. Such a run can end at only one place.
fn delimited_run(parts: &[Expr]) -> Option<usize> {
    let (Expr::Literal { val, casei: false }, before) = parts.split_last()? else {
        return None;
    };
    let start = before
        .iter()
        .rposition(|part| !matches!(part, Expr::LookAround(..)))?;
    let Expr::Repeat { child, .. } = &before[start] else {
        return None;
    };
    if !matches!(**child, Expr::Delegate { .. }) {
        return None;
    }
    let repeated = regex_syntax::parse(&source_of(child)).ok()?;
    let HirKind::Class(Class::Unicode(class)) = repeated.kind() else {
        return None;
    };
    let delimiter = val.chars().next()?;
    let mut ranges = class.ranges().iter();
    let is_in_class = ranges.any(|range| (range.start()..=range.end()).contains(&delimiter));
    (!is_in_class).then_some(parts.len() - start)
}

fn repetitions(tree: &Hir) -> usize {
    let own = usize::from(matches!(tree.kind(), HirKind::Repetition(_)));
    own + tree.kind().subs().iter().map(repetitions).sum::<usize>()
}

/// Returns whether a choice is repeated. A match of `(a|aa){100}` is at many counts at once.
fn repeats_a_choice(tree: &Hir) -> bool {
    fn has_choice(tree: &Hir) -> bool {
        matches!(tree.kind(), HirKind::Alternation(_)) || tree.kind().subs().iter().any(has_choice)
    }
    match tree.kind() {
        HirKind::Repetition(repetition) => has_choice(&repetition.sub),
        other => other.subs().iter().any(repeats_a_choice),
    }
}

/// Returns at how many positions of a pattern a match can be at once.
fn positions(tree: &Hir, counts_matter: bool) -> u64 {
    let inside = tree
        .kind()
        .subs()
        .iter()
        .map(|part| positions(part, counts_matter))
        .fold(0, u64::saturating_add);
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Repetition(repetition) if counts_matter => {
            let count = repetition.max.unwrap_or(repetition.min).max(1);
            inside.saturating_mul(count.into())
        }
        _ => inside.max(1),
    }
}
