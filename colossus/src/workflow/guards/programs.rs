//! What is known of common programs: which run code, which start others, and how.
//!
//! Each list is a string of words with white space between them.

/// How a program that runs code reads its arguments.
///
/// In the lists of options, a single letter is a short option, which can be grouped with others.
pub(super) struct Interpreter {
    /// Its names, without a version such as the `3.12` of `python3.12`.
    names: &'static str,
    /// The options that say that code follows.
    pub code_options: &'static str,
    /// The options that take one argument, which is not code.
    pub data_options: &'static str,
    /// The options that take two such arguments.
    pub pair_options: &'static str,
    /// The options whose argument names the file or the module to run.
    pub file_options: &'static str,
    /// The options that take the rest of their word, if there is any, and never the next word.
    pub suffix_options: &'static str,
    pub operands: Operands,
}

/// What an interpreter makes of the words that are not options.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operands {
    /// The first is code if a code option came before it, and else a file. Options end there.
    Shell,
    /// The first is a file, unless a code option has given code. Options go on after that code.
    File,
    /// The first is a file. All that follows it, or follows a code option's code, is data.
    Python,
    /// The first is code, unless an option has given the program. Options can come anywhere.
    Program,
    /// They are data. Options can come anywhere.
    Data,
    /// Those after this many are joined, and run as code.
    Line(usize),
}

/// The interpreter that the entries below start from.
const PLAIN: Interpreter = Interpreter {
    names: "",
    code_options: "",
    data_options: "",
    pair_options: "",
    file_options: "",
    suffix_options: "",
    operands: Operands::File,
};

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: "sh bash rbash bash-static dash ash hush zsh ksh mksh oksh pdksh yash posh",
        code_options: "c",
        data_options: "o O --rcfile --init-file",
        operands: Operands::Shell,
        ..PLAIN
    },
    Interpreter {
        names: "python pythonw py pypy ipython",
        code_options: "c",
        data_options: "W X",
        file_options: "m",
        operands: Operands::Python,
        ..PLAIN
    },
    Interpreter {
        names: "fish csh tcsh nu elvish xonsh",
        code_options: "c C --command --init-command --commands",
        ..PLAIN
    },
    Interpreter {
        names: "node nodejs bun tsx ts-node",
        code_options: "e p r --eval --print --import --require --preload --loader \
                       --experimental-loader --test-reporter",
        data_options: "C --conditions --env-file --env-file-if-exists --watch-path --title",
        ..PLAIN
    },
    Interpreter {
        names: "perl",
        code_options: "e E",
        data_options: "I",
        suffix_options: "i M m F x",
        ..PLAIN
    },
    Interpreter {
        names: "ruby",
        code_options: "e",
        data_options: "C E I r",
        suffix_options: "i F x",
        ..PLAIN
    },
    Interpreter {
        names: "php",
        code_options: "r B R E d --run --define --process-begin --process-code --process-end",
        data_options: "c",
        file_options: "f",
        ..PLAIN
    },
    Interpreter {
        names: "lua luajit Rscript R julia osascript groovy guile expect",
        code_options: "e E c --eval --print",
        ..PLAIN
    },
    Interpreter {
        names: "awk gawk mawk nawk",
        code_options: "e --source",
        data_options: "v F i l W --assign --field-separator --include --load",
        file_options: "f E --file --exec",
        operands: Operands::Program,
        ..PLAIN
    },
    Interpreter {
        names: "sed gsed",
        code_options: "e --expression",
        data_options: "l --line-length",
        file_options: "f --file",
        suffix_options: "i",
        operands: Operands::Program,
        ..PLAIN
    },
    Interpreter {
        names: "jq gojq",
        data_options: "L --indent",
        pair_options: "--arg --argjson --slurpfile --rawfile",
        file_options: "f --from-file",
        operands: Operands::Program,
        ..PLAIN
    },
    Interpreter {
        names: "su runuser script",
        code_options: "c --command --session-command",
        data_options: "g G s u w",
        operands: Operands::Data,
        ..PLAIN
    },
    Interpreter {
        names: "psql",
        code_options: "c --command",
        data_options: "d h p U v o F",
        file_options: "f",
        operands: Operands::Data,
        ..PLAIN
    },
    Interpreter {
        names: "mysql mariadb",
        code_options: "e --execute --init-command --pager",
        data_options: "D h P p u",
        operands: Operands::Data,
        ..PLAIN
    },
    Interpreter {
        names: "env",
        code_options: "S --split-string",
        data_options: "u C",
        ..PLAIN
    },
    Interpreter {
        names: "npx",
        code_options: "c --call",
        data_options: "p",
        ..PLAIN
    },
    Interpreter {
        names: "ssh autossh",
        code_options: "o",
        data_options: "B b c D E e F I i J L l m O P p Q R S W w",
        operands: Operands::Line(1),
        ..PLAIN
    },
    Interpreter {
        names: "sqlite duckdb",
        code_options: "--cmd",
        data_options: "--separator --newline --nullvalue --init --vfs",
        operands: Operands::Line(1),
        ..PLAIN
    },
    Interpreter {
        names: "sg",
        code_options: "c",
        operands: Operands::Line(1),
        ..PLAIN
    },
    Interpreter {
        names: "watch",
        data_options: "n --interval",
        operands: Operands::Line(0),
        ..PLAIN
    },
    Interpreter {
        names: "eval",
        operands: Operands::Line(0),
        ..PLAIN
    },
];

/// Programs, and the words after which all of their arguments are code, in any case of letters.
const CODE_AFTER_WORD: &[(&str, &str)] = &[
    (
        "pwsh powershell",
        "-c -co -com -comm -comma -comman -command -e -ec -enc -encodedcommand",
    ),
    ("cmd", "/c /k"),
    ("deno", "eval"),
    ("nix-shell", "--run --command"),
    ("python pythonw py pypy", "timeit -mtimeit"),
];

/// Other programs, and their options whose argument a shell runs.
const COMMAND_OPTIONS: &[(&str, &str)] = &[
    (
        "git",
        "foreach --exec --extcmd --upload-pack --receive-pack --tree-filter --index-filter \
         --msg-filter --env-filter --commit-filter",
    ),
    (
        "tar",
        "-I --use-compress-program --to-command --checkpoint-action",
    ),
    ("rsync", "-e --rsh --rsync-path"),
    ("npm", "-c --call"),
];

/// Where a wrapper finds the command that it starts.
#[derive(Clone, Copy)]
pub(super) enum Wrapping {
    /// After its options and at most this many operands. Numbers and `NAME=value` do not count.
    AfterOperands(usize),
    /// After any of these words.
    AfterWords(&'static str),
}

const WRAPPERS: &[(&str, Wrapping)] = &[
    (
        "env timeout nice ionice nohup setsid stdbuf time sudo doas pkexec runuser xargs unshare \
         nsenter setpriv chrt prlimit busybox toybox command exec strace ltrace sshpass xvfb-run \
         systemd-run firejail unbuffer chronic caffeinate npx uvx tini dumb-init",
        Wrapping::AfterOperands(0),
    ),
    (
        "flock chroot taskset gosu su-exec faketime uv poetry pipenv pdm bundle conda micromamba",
        Wrapping::AfterOperands(1),
    ),
    ("direnv", Wrapping::AfterOperands(2)),
    ("docker podman", Wrapping::AfterOperands(3)),
    ("find", Wrapping::AfterWords("-exec -execdir -ok -okdir")),
    ("kubectl mise bwrap", Wrapping::AfterWords("--")),
];

/// Programs among whose arguments the name of an interpreter is only a word.
const NOT_WRAPPERS: &str = "echo printf grep egrep fgrep rg ls cat cp mv rm mkdir touch head tail \
    wc sort curl wget apt apt-get pip";

/// Variables that a shell, a loader or a common program runs, or takes its options from.
const CODE_VARIABLES: &str = "BASH_ENV PS4 PROMPT_COMMAND SHELLOPTS BASHOPTS ZDOTDIR LD_PRELOAD \
    LD_AUDIT NODE_OPTIONS PERL5OPT PERL5DB RUBYOPT PYTHONSTARTUP LUA_INIT JAVA_TOOL_OPTIONS \
    MAKEFLAGS EDITOR VISUAL PAGER LESSOPEN RSYNC_RSH TAR_OPTIONS GIT_SSH GIT_SSH_COMMAND \
    GIT_EDITOR GIT_PAGER GIT_ASKPASS GIT_EXTERNAL_DIFF GIT_SEQUENCE_EDITOR GIT_CONFIG_PARAMETERS";

/// The last parts of the names of Git's settings that hold a command, as in `core.sshCommand`.
const GIT_COMMAND_SETTINGS: &str = "sshcommand pager editor askpass fsmonitor helper external \
    command cmd driver textconv clean smudge process program uploadpack receivepack";

/// Returns the interpreter with this name.
pub(super) fn interpreter(name: &str) -> Option<&'static Interpreter> {
    let mut interpreters = INTERPRETERS.iter();
    interpreters.find(|interpreter| is_program_among(name, interpreter.names))
}

/// Returns the words after which all of a program's arguments are code.
pub(super) fn words_before_code(name: &str) -> &'static str {
    look_up(CODE_AFTER_WORD, name).unwrap_or_default()
}

/// Returns a program's options whose argument a shell runs.
pub(super) fn command_options(name: &str) -> &'static str {
    look_up(COMMAND_OPTIONS, name).unwrap_or_default()
}

/// Returns how a program starts another, if it is a known wrapper.
pub(super) fn wrapping(name: &str) -> Option<Wrapping> {
    look_up(WRAPPERS, name)
}

/// Returns whether a program is known to start no other.
pub(super) fn starts_nothing(name: &str) -> bool {
    is_program_among(name, NOT_WRAPPERS)
}

pub(super) fn is_code_variable(name: &str) -> bool {
    is_among(name, CODE_VARIABLES)
        || name.starts_with("BASH_FUNC_")
        || name.starts_with("GIT_CONFIG_VALUE_")
}

pub(super) fn is_git_command_setting(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last_part = name.rsplit('.').next().unwrap_or_default();
    name.starts_with("alias.") || is_among(last_part, GIT_COMMAND_SETTINGS)
}

/// Returns a program's name without its folder, its `.exe` and its version.
///
/// `/usr/bin/python3.13t` is `python`.
pub(super) fn program_name(word: &str) -> &str {
    let file = word.rsplit(['/', '\\']).next().unwrap_or_default();
    let stem = file.trim_end_matches(".exe").trim_end_matches(".EXE");
    let Some(start) = stem.find(|c: char| c.is_ascii_digit()) else {
        return stem;
    };
    let (name, version) = stem.split_at(start);
    let build_letters = version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    if is_among(build_letters, "t m d u -dbg") || build_letters.is_empty() {
        name.trim_end_matches(['-', '.'])
    } else {
        stem
    }
}

/// Returns whether a word is in a list.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

/// Compares in any case of letters, as some file systems do.
fn is_program_among(name: &str, list: &str) -> bool {
    list.split_whitespace()
        .any(|known| known.eq_ignore_ascii_case(name))
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    let row = table
        .iter()
        .find(|(names, _)| is_program_among(name, names));
    row.map(|(_, entry)| *entry)
}
