//! Reads one program's arguments as that program would, to see whether it runs a value as code.

use super::programs::{self, Interpreter, Operands, is_among};
use crate::workflow::values::{Piece, Traced, join_pieces};

/// The endings by which a word is taken for a script, and not for an unknown option's argument.
const SCRIPT_ENDINGS: &str = "sh bash py js mjs cjs ts mts pl rb php lua";

/// One word of `argv`.
pub(super) struct Word {
    pub text: String,
    /// The offset of the first part that came from data, if any did.
    value_at: Option<usize>,
}

impl Word {
    pub fn new(word: Traced) -> Self {
        let pieces = word.into_pieces();
        let mut written_bytes = 0;
        let mut value_at = None;
        for piece in &pieces {
            match piece {
                Piece::Written(text) => written_bytes += text.len(),
                Piece::Computed(_) => value_at = value_at.or(Some(written_bytes)),
            }
        }
        Self {
            text: join_pieces(pieces),
            value_at,
        }
    }

    /// Returns whether some or all of it came from data.
    pub fn has_value(&self) -> bool {
        self.value_at.is_some()
    }

    /// Returns the start of it that the author wrote.
    fn written_start(&self) -> &str {
        &self.text[..self.value_at.unwrap_or(self.text.len())]
    }
}

/// How sure it is that a word which names a program starts it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    /// It is the command, or a known wrapper starts it.
    Started,
    /// It is an argument of a program that may be a wrapper.
    Named,
}

/// What a program does with its arguments.
pub(super) enum Reading {
    RunsValue,
    /// A shell runs the argument with this index. The next one only names the script, often `sh`.
    ShellCodeAt(usize),
    Harmless,
}

/// Reads the arguments of the program with this name.
pub(super) fn read_arguments(name: &str, arguments: &[Word], certainty: Certainty) -> Reading {
    let is_started = certainty == Certainty::Started;
    if has_value_after_code_word(name, arguments)
        || (is_started && has_value_in_shell_line(name, arguments))
    {
        return Reading::RunsValue;
    }
    let Some(interpreter) = programs::interpreter(name) else {
        return Reading::Harmless;
    };
    // Words such as `sed` and `watch` are also ordinary arguments, as in `gh run watch ID`.
    let needs_code_option = matches!(
        interpreter.operands,
        Operands::Shell | Operands::File | Operands::Python
    );
    if !is_started && !needs_code_option {
        return Reading::Harmless;
    }
    let mut reader = Reader {
        interpreter,
        has_single_dash_names: is_among(name, "sqlite duckdb"),
        certainty,
        next: None,
        has_program: false,
        takes_options: true,
        operands: 0,
    };
    let mut words = arguments.iter().enumerate();
    let reading = words.find_map(|(index, word)| reader.read(index, word));
    reading.unwrap_or(Reading::Harmless)
}

fn has_value_after_code_word(name: &str, arguments: &[Word]) -> bool {
    let marks = programs::words_before_code(name);
    let is_mark = |word: &Word| is_among(&word.text.to_ascii_lowercase(), marks);
    let mut code = arguments.iter().skip_while(|word| !is_mark(word));
    code.any(Word::has_value)
}

/// Returns whether a program that is no interpreter is told to give a value to a shell.
fn has_value_in_shell_line(name: &str, arguments: &[Word]) -> bool {
    let options = match name {
        "sudo" => return has_value_for_sudo_shell(arguments),
        // Its command's own options come after its first two operands.
        "flock" => return flock_line(arguments).is_some_and(Word::has_value),
        _ => programs::command_options(name),
    };
    let is_attached = |word: &Word| {
        let option = word.written_start().split('=').next().unwrap_or_default();
        word.has_value() && is_among(option, options)
    };
    let is_separate = |pair: &[Word]| {
        !pair[0].has_value() && is_among(&pair[0].text, options) && pair[1].has_value()
    };
    arguments.iter().any(is_attached) || arguments.windows(2).any(is_separate)
}

fn has_value_for_sudo_shell(arguments: &[Word]) -> bool {
    let mut rest = arguments;
    let mut uses_shell = false;
    while let [option, after @ ..] = rest
        && option.text.starts_with('-')
    {
        uses_shell |= is_among(&option.text, "-s -i -su -iu -Es --shell --login");
        let takes_argument = is_among(&option.text, "-u -su -iu -g -D --user --group --chdir");
        rest = after.get(usize::from(takes_argument)..).unwrap_or_default();
    }
    uses_shell && rest.iter().any(Word::has_value)
}

/// Returns the line after the `-c` of `flock [OPTIONS] FILE -c LINE`.
fn flock_line(arguments: &[Word]) -> Option<&Word> {
    let is_line_option = |word: &Word| is_among(&word.text, "-c --command");
    let option_at = arguments.iter().position(is_line_option)?;
    let is_operand = |word: &&Word| {
        !word.has_value() && !word.text.starts_with(|c: char| c == '-' || c.is_numeric())
    };
    let operands = arguments[..option_at].iter().filter(is_operand).count();
    arguments.get(option_at + 1).filter(|_| operands < 2)
}

/// What an option's argument is.
#[derive(Clone, Copy, PartialEq)]
enum Argument {
    Code,
    /// This many words are data.
    Data(usize),
    File,
    /// The option is a long one that is not listed, so it may have an argument or not.
    Unknown,
}

/// An option, as far as it matters here.
struct OptionUse {
    argument: Argument,
    /// The argument is in the same word.
    is_attached: bool,
}

/// The state of an interpreter as it goes through its arguments.
struct Reader {
    interpreter: &'static Interpreter,
    /// Its long options are written with one dash, and it has no short ones.
    has_single_dash_names: bool,
    certainty: Certainty,
    /// What the option before takes the next word for.
    next: Option<Argument>,
    has_program: bool,
    takes_options: bool,
    operands: usize,
}

impl Reader {
    /// Reads one word. Returns the reading once it is settled.
    fn read(&mut self, index: usize, word: &Word) -> Option<Reading> {
        let is_option = self.takes_options && self.is_option(&word.text);
        match self.next.take() {
            Some(Argument::Code) if word.has_value() => Some(Reading::RunsValue),
            Some(Argument::Data(count)) if word.has_value() || !is_option => {
                if count > 1 {
                    self.next = Some(Argument::Data(count - 1));
                }
                None
            }
            // In doubt, a word that looks like an option is one.
            _ if is_option => self.read_option(word),
            Some(argument @ (Argument::Code | Argument::File)) => self.take_program(argument),
            Some(Argument::Unknown) if self.may_be_unknown_argument(word) => None,
            _ => self.read_operand(index, word),
        }
    }

    fn is_option(&self, word: &str) -> bool {
        let is_shell = self.interpreter.operands == Operands::Shell;
        word.starts_with('-') || (is_shell && word.starts_with('+'))
    }

    /// Returns whether to pass over the word after an unknown option. Doing so is the cautious
    /// choice wherever options end at the first operand.
    fn may_be_unknown_argument(&self, word: &Word) -> bool {
        let ending = word.text.rsplit_once('.').map_or("", |(_, ending)| ending);
        let is_script = !word.has_value() && is_among(ending, SCRIPT_ENDINGS);
        match self.interpreter.operands {
            Operands::Shell => !is_script && !word.has_value(),
            Operands::File | Operands::Python => !is_script,
            Operands::Data => true,
            Operands::Program | Operands::Line(_) => false,
        }
    }

    /// Notes that an option has given the program, as code or as a file.
    fn take_program(&mut self, argument: Argument) -> Option<Reading> {
        self.has_program = true;
        match (self.interpreter.operands, argument) {
            (Operands::Python, _) | (Operands::File, Argument::File) => Some(Reading::Harmless),
            _ => None,
        }
    }

    fn read_option(&mut self, word: &Word) -> Option<Reading> {
        if word.has_value() {
            // The author must have written enough of the word to make the value an option's data.
            match self.option_use(word.written_start()) {
                Some(option) if option.argument == Argument::Code => {
                    return Some(Reading::RunsValue);
                }
                Some(option) if option.is_attached || !self.is_long(&word.text) => return None,
                _ if self.certainty == Certainty::Started => return Some(Reading::RunsValue),
                _ => {}
            }
        }
        if word.text == "--" {
            self.takes_options = false;
            return None;
        }
        if self.interpreter.operands == Operands::Shell && !self.is_long(&word.text) {
            self.read_shell_letters(&word.text[1..]);
            return None;
        }
        let option = self.option_use(&word.text)?;
        match option.argument {
            argument if !option.is_attached => self.next = Some(argument),
            Argument::Code if word.has_value() => return Some(Reading::RunsValue),
            argument @ (Argument::Code | Argument::File) => return self.take_program(argument),
            Argument::Data(_) | Argument::Unknown => {}
        }
        None
    }

    /// A shell's `-c` takes no argument. It says that the first operand is code.
    fn read_shell_letters(&mut self, letters: &str) {
        self.has_program |= letters.contains(self.interpreter.code_options);
        let count = letters.matches(['o', 'O']).count();
        if count > 0 {
            self.next = Some(Argument::Data(count));
        }
    }

    fn is_long(&self, option: &str) -> bool {
        option.starts_with("--") || self.has_single_dash_names
    }

    /// Returns what an option takes, or `None` if it is known to take no argument.
    fn option_use(&self, option: &str) -> Option<OptionUse> {
        if self.is_long(option) {
            return Some(self.long_option_use(option));
        }
        if self.interpreter.operands == Operands::Shell {
            return None;
        }
        let letters = option.get(1..)?;
        for (at, letter) in letters.char_indices() {
            let (letter, rest) = letters[at..].split_at(letter.len_utf8());
            if is_among(letter, self.interpreter.suffix_options) {
                return None;
            }
            // Node reads `-pe` as one option, whose code is the next word.
            if letter == "p" && rest == "e" && is_among(letter, self.interpreter.code_options) {
                continue;
            }
            if let Some(argument) = self.argument_of(letter) {
                return Some(OptionUse {
                    argument,
                    is_attached: !rest.is_empty(),
                });
            }
        }
        None
    }

    fn long_option_use(&self, option: &str) -> OptionUse {
        let written_name = option.split('=').next().unwrap_or_default();
        let name = format!("--{}", written_name.trim_start_matches('-'));
        // Many programs take any start of a long option's name.
        let mut code_options = self.interpreter.code_options.split_whitespace();
        let otherwise = if code_options.any(|known| known.starts_with(&name)) {
            Argument::Code
        } else {
            Argument::Unknown
        };
        OptionUse {
            argument: self.argument_of(&name).unwrap_or(otherwise),
            is_attached: option.contains('='),
        }
    }

    fn argument_of(&self, option: &str) -> Option<Argument> {
        let lists = [
            (self.interpreter.code_options, Argument::Code),
            (self.interpreter.data_options, Argument::Data(1)),
            (self.interpreter.pair_options, Argument::Data(2)),
            (self.interpreter.file_options, Argument::File),
        ];
        let list = lists.into_iter().find(|(list, _)| is_among(option, list));
        list.map(|(_, argument)| argument)
    }

    fn read_operand(&mut self, index: usize, word: &Word) -> Option<Reading> {
        let is_code = match self.interpreter.operands {
            Operands::Shell if self.has_program && !word.has_value() => {
                return Some(Reading::ShellCodeAt(index));
            }
            Operands::Shell if self.has_program => true,
            Operands::Shell | Operands::File | Operands::Python => return Some(Reading::Harmless),
            Operands::Program => !self.has_program,
            Operands::Line(skipped) => self.operands >= skipped,
            Operands::Data => false,
        };
        if is_code && word.has_value() {
            return Some(Reading::RunsValue);
        }
        if is_code && matches!(self.interpreter.operands, Operands::Line(_)) {
            self.takes_options = false;
        }
        self.has_program = true;
        self.operands += 1;
        None
    }
}
