//! The terminal interface, in tmux.

use serde_json::{Value, json};

use crate::support::terminal::Terminal;
use crate::support::{Done, Server, Turn, World, assert_has, eventually};

fn asking() -> Value {
    json!({"access": {"profile": "development"}})
}

fn edit() -> Turn {
    Turn::call(
        "filesystem_replace",
        json!({"path": "notes.txt", "old": "teh", "new": "the"}),
    )
}

fn started(turns: impl IntoIterator<Item = Turn>, more: Value) -> (World, Server, Terminal) {
    let world = World::new();
    let server = Server::new(turns);
    world.configure(&server, more);
    world.write("work/notes.txt", "teh end\n");
    let terminal = Terminal::start(&world, "colossus tui");
    terminal.settle("sandbox");
    (world, server, terminal)
}

fn prompts(server: &Server) -> Vec<String> {
    let messages = server
        .messages()
        .into_iter()
        .filter(|message| message["role"] == "user");
    messages
        .map(|message| message["content"].as_str().unwrap().into())
        .collect()
}

#[track_caller]
fn assert_restored(terminal: &Terminal, code: u8) {
    terminal.until(|text| text.trim_end().ends_with('$'));
    terminal.enter("echo code=$?; stty -a");
    let text = terminal.wait("icanon");
    assert!(
        text.contains(&format!("code={code}\n"))
            && !text.contains("-icanon")
            && !text.contains("Ask anything"),
        "{text}"
    );
    assert_eq!(
        terminal.is("#{cursor_flag}#{wrap_flag}#{alternate_on}"),
        "110"
    );
}

#[test]
fn it_refuses_a_pipe_and_json() {
    let world = World::new();
    assert_has(world.cli(&["tui"]).json(2), "needs a terminal");
    assert_has(
        world.cli(&["--output", "json", "tui"]).json(2),
        "no JSON output",
    );
}

#[test]
#[ignore = "needs tmux"]
fn an_edit_is_approved_and_undone_and_the_session_is_resumed() {
    let (world, server, terminal) = started(
        [edit(), Turn::say("**Fixed** it."), Turn::say("Still here.")],
        asking(),
    );
    terminal.enter("Fix the typo");
    assert_has(
        terminal.wait("Allow filesystem.replace?"),
        "│ -teh end\n  │ +the end",
    );
    assert_has(
        terminal.styled().replace("\x1b[49m", ""),
        "\x1b[38;5;2m+the end",
    );
    assert_eq!(world.read("work/notes.txt"), "teh end\n");
    terminal.answer("y");
    terminal.settle("  Fixed it.");
    assert_eq!(world.read("work/notes.txt"), "the end\n");

    terminal.enter("/fork");
    terminal.settle("a fork of");
    terminal.enter("/undo");
    assert_has(terminal.wait("Allow this undo?"), "│ -the end");
    terminal.answer("");
    terminal.settle("undid the changes to");
    assert_eq!(world.read("work/notes.txt"), "teh end\n");
    terminal.enter("/quit");
    terminal.wait("To continue: colossus tui --session");
    assert_restored(&terminal, 0);

    terminal.enter("clear; colossus tui --resume");
    assert_has(terminal.settle("Fixed it."), "› Fix the typo");
    terminal.press("Up");
    terminal.enter(" again");
    terminal.settle("Still here.");
    assert_eq!(prompts(&server).first().unwrap(), "Fix the typo");
    assert_has(prompts(&server).last().unwrap(), "Fix the typo again");
    assert_eq!(world.cli(&["audit", "verify"]).json(0)["ok"], true);
}

#[test]
#[ignore = "needs tmux"]
fn typing_during_a_run_steers_or_queues_and_escape_cancels() {
    let waits = Turn::call(
        "shell_run",
        json!({"command": "echo live-$((1+1)); until [ -e go ]; do sleep 0.05; done"}),
    );
    let turns = [
        waits,
        Turn::say("Steered."),
        Turn::say("Queued."),
        Turn::hang_after("Thinking about"),
    ];
    let (world, server, terminal) = started(turns, json!({}));
    terminal.enter("start");
    terminal.wait("│ live-2");
    terminal.enter("go left");
    terminal.write("then this\t");
    assert_has(terminal.wait("queued: then this"), "steering: go left");
    world.write("work/go", "");
    terminal.settle("Queued.");
    assert_eq!(prompts(&server), ["start", "go left", "then this"]);

    terminal.enter("hang");
    terminal.wait("Thinking about");
    (1..=9).for_each(|number| terminal.write(&format!("turn{number}\t")));
    assert_eq!(
        terminal
            .wait("8 turns are queued already")
            .matches("queued: turn")
            .count(),
        8
    );
    terminal.press("Escape");
    assert_has(terminal.wait("held: turn8"), "› turn9");
    terminal.press("C-c");
    terminal.press("Up");
    assert!(!terminal.wait("› turn8").contains("held: turn8"));
    assert_eq!(
        world.cli(&["runs", "list"]).json(0)[0]["status"],
        "cancelled"
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_sentence_typed_at_an_approval_declines_it_and_steers() {
    let (world, server, terminal) = started([edit(), Turn::say("Left alone.")], asking());
    terminal.enter("start");
    terminal.wait("Allow filesystem.replace?");
    terminal.answer("yes, but not that file");
    assert_has(terminal.settle("Left alone."), "└ denied");
    assert_eq!(prompts(&server), ["start", "yes, but not that file"]);
    assert_eq!(world.read("work/notes.txt"), "teh end\n");
}

#[test]
#[ignore = "needs tmux"]
fn control_sequences_are_shown_and_wide_text_survives_resizing() {
    let hostile = "\x1b]0;owned\x07\x1b[2J\x1b[?1049h";
    let lines: String = (1..=60)
        .map(|number| format!("let n{number} = \"日本語\";\n"))
        .collect();
    let reply = format!(
        "{hostile} {}\n\n```rust\n{lines}```\nEnd.",
        "漢字".repeat(40)
    );
    let cat = Turn::call("shell_run", json!({"argv": ["cat", "bad.txt"]}));
    let (world, _server, terminal) = started([cat, Turn::say(&reply)], json!({}));
    world.write("work/bad.txt", hostile);
    terminal.enter("show");
    let text = terminal.settle("End.");
    assert_eq!(
        (
            text.matches("\\u{1b}]0;owned\\u{7}").count(),
            text.matches('漢').count()
        ),
        (2, 40)
    );
    assert!(terminal.is("#{pane_title}") != "owned" && terminal.is("#{alternate_on}") == "0");
    assert!(terminal.is("#{history_size}").parse::<u32>().unwrap() > 40);
    assert_has(terminal.styled(), "\x1b[38;5;5mlet");

    terminal.write("書きかけ");
    for (width, height) in [(50, 20), (120, 40), (31, 12), (80, 24)] {
        terminal.tmux(&[
            "resize-window",
            "-x",
            &width.to_string(),
            "-y",
            &height.to_string(),
        ]);
        let rule = "─".repeat(width - 1);
        let editor = format!("\n{rule}\n› 書きかけ\n{rule}\n");
        let text = terminal.until(|text| text.contains(&editor));
        assert_eq!(
            (text.matches('─').count(), text.matches("let n").count()),
            (2 * (width - 1), 60),
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs tmux"]
fn no_color_and_signals_are_respected() {
    let world = World::new();
    let server = Server::new([
        Turn::say("```rust\nfn a() {}\n```"),
        Turn::hang_after("Half"),
    ]);
    world.configure(&server, json!({}));
    let terminal = Terminal::start(&world, "NO_COLOR=1 colossus tui code");
    terminal.settle("fn a()");
    assert!(!terminal.styled().contains("38;5"), "{}", terminal.styled());
    terminal.press("C-z");
    terminal.wait("Stopped");
    assert_eq!(terminal.is("#{cursor_flag}"), "1");
    terminal.enter("fg");
    terminal.settle("fg");
    terminal.enter("hang");
    terminal.wait("Half");
    world.bare(&format!("kill -TERM {}", terminal.pid()));
    assert_restored(&terminal, 130);
    assert_eq!(
        world.cli(&["runs", "list"]).json(0)[0]["status"],
        "cancelled"
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_closed_terminal_cancels_the_run() {
    let (world, _server, terminal) = started([Turn::hang_after("Half")], json!({}));
    terminal.enter("hang");
    terminal.wait("Half");
    let process = format!("/proc/{}/cwd", terminal.pid());
    drop(terminal);
    eventually(|| std::fs::read_link(&process).is_err());
    assert_eq!(
        world.cli(&["runs", "list"]).json(0)[0]["status"],
        "cancelled"
    );
}

#[test]
#[ignore = "needs tmux"]
fn the_composer_takes_pastes_lines_and_paths() {
    let (world, server, terminal) = started([Turn::say("One."), Turn::say("Two.")], json!({}));
    world.write("work/.gitignore", "main.o\n");
    world.write("work/main.o", "");
    world.write("work/src/main.rs", "");
    terminal.write("see @mai");
    assert!(!terminal.wait("@src/main.rs").contains("main.o"));
    terminal.write("\tand");
    terminal.press("C-j");
    terminal.paste("a\nb");
    terminal.press("Enter");
    terminal.settle("One.");
    let long = "word\x07\n".repeat(1000) + "end";
    terminal.paste(&long);
    ["BSpace", "x", "BSpace"]
        .into_iter()
        .for_each(|key| terminal.press(key));
    terminal.paste(&long);
    ["Left", "BSpace", "End"]
        .into_iter()
        .for_each(|key| terminal.press(key));
    terminal.wait("› [paste 2: 1001 lines]");
    terminal.press("Enter");
    terminal.settle("Two.");
    assert_eq!(prompts(&server), ["see @src/main.rs and\na\nb", &long]);
    terminal.enter("/frobnicate");
    assert_has(terminal.wait("There is no such command"), "› /frobnicate");
}

#[test]
#[ignore = "needs tmux"]
fn slash_commands_reach_models_plans_goals_and_sessions() {
    let completes = Turn::call(
        "goal_update",
        json!({"status": "complete", "summary": "all green"}),
    );
    let turns = ["1. Look\n2. Leap", "Leapt.", "Met.", "A summary."].map(Turn::say);
    let world = World::new();
    let server = Server::new([&turns[..2], &[completes], &turns[2..]].concat());
    let other = json!({
        "providerProfile": "p",
        "model": "big-2",
        "prices": {"input": 1000, "output": 1000},
    });
    world.configure(&server, json!({"models": {"profiles": {"zbig": other}}}));
    let terminal = Terminal::start(&world, "colossus tui /model");
    terminal.wait("Which model?");
    terminal.press("Down");
    terminal.answer("");
    terminal.settle("big-2 · context");

    terminal.enter("/plan cross the gap");
    assert_has(terminal.wait("Carry out this plan?"), "2. Leap");
    terminal.answer("y");
    assert_has(terminal.settle("Leapt."), "% · $");
    assert_eq!(world.cli(&["runs", "list"]).json(0)[0]["model"], "big-2");
    terminal.enter("/goal make it green");
    terminal.settle("The goal is complete after 1 of 5 turns: all green");
    terminal.enter("/comp");
    terminal.settle("Compacted");
    terminal.enter("/fork");
    let cost = |text: String| {
        text.rsplit_once("· $")
            .map(|(_, rest)| rest[..4].to_owned())
            .unwrap()
    };
    let spent = cost(terminal.settle("a fork of"));
    terminal.enter("/new");
    terminal.settle("context 0%");
    terminal.enter("/sessions");
    terminal.wait("just now, a fork");
    terminal.answer("");
    terminal.until(|text| text.matches("Leapt.").count() == 2);
    assert_eq!(cost(terminal.settle("· $")), spent);
    terminal.enter("/help");
    terminal.wait("/resume [ID]");
}

#[test]
#[ignore = "needs tmux"]
fn folded_output_is_shown_on_request_and_an_attachment_is_completed() {
    let turns = [
        Turn::call("shell_run", json!({"command": "seq 101 120"})),
        Turn::say("Counted."),
        Turn::say("Read."),
    ];
    let (_world, server, terminal) = started(turns, json!({}));
    terminal.enter("count");
    assert!(!terminal.settle("Counted.").contains("│ 101"));
    terminal.enter("/output");
    terminal.wait("▸ shell.run  seq 101 120");
    terminal.answer("");
    terminal.settle(
        &(101..=120)
            .map(|number| format!("  │ {number}\n"))
            .collect::<String>(),
    );

    terminal.write("/att\t");
    terminal.wait("▸ @notes.txt");
    terminal.write("\t");
    terminal.press("Enter");
    terminal.settle("1 attachment");
    terminal.enter("look");
    terminal.settle("Read.");
    assert_has(json!(server.messages().last()), "teh end");
}

#[test]
#[ignore = "needs tmux"]
fn children_questions_and_automatic_reviews_are_shown() {
    let server = Server::answering(|request| {
        let all = request.body.to_string();
        let last = request.body["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().unwrap_or_default() {
            _ if all.contains("You assess one action") => {
                Turn::say(r#"{"risk": "low", "recommendation": "allow", "reason": "harmless"}"#)
            }
            "go" => Turn::call("user_ask", json!({"question": "Which colour?"})),
            "blue" => Turn::call("agent_delegate", json!({"task": "count the files"})),
            "count the files" => Turn::call("shell_run", json!({"command": "echo seven"})),
            result if last["role"] == "tool" && result.contains("stdout") => {
                Turn::say("There are seven.")
            }
            _ => Turn::say("All done."),
        }
    });
    let world = World::new();
    world.configure(&server, asking());
    let terminal = Terminal::start(&world, "colossus --approval-mode risk-auto tui go");
    assert_has(terminal.wait("Your answer"), "│ Which colour?");
    terminal.answer("blue");
    let text = terminal.settle("agent completed count the files\n  └ There are seven.");
    assert_has(
        text,
        "Automatic approval review: shell.run was allowed as low risk: harmless",
    );
}

#[test]
#[ignore = "needs tmux"]
fn it_works_through_a_worker_and_outlives_it() {
    let world = World::new();
    let server = Server::new([edit(), Turn::say("Fixed."), Turn::say("Alone.")]);
    world.configure(&server, asking());
    world.write("work/notes.txt", "teh end\n");
    let worker = world.spawn(&["worker"]);
    eventually(|| world.cli(&["worker", "--status"]).code == 0);
    let terminal = Terminal::start(&world, "colossus tui fix");
    assert_has(terminal.wait("Allow filesystem.replace?"), "ask · worker");
    assert_eq!(world.cli(&["worker", "--status"]).json(0)["active"], 1);
    terminal.answer("y");
    terminal.settle("Fixed.");
    assert_eq!(world.read("work/notes.txt"), "the end\n");
    world.cli(&["worker", "--shutdown"]).json(0);
    assert_eq!(Done::of(worker).code, 0);
    terminal.enter("again");
    assert_has(terminal.settle("Alone."), "The worker has gone");
}

#[test]
#[ignore = "needs tmux"]
fn a_parked_run_is_answered_and_continued() {
    let world = World::new();
    let server = Server::new([edit(), Turn::say("Fixed.")]);
    world.configure(&server, asking());
    world.write("work/notes.txt", "teh end\n");
    world
        .cli(&["run", "--approval-mode", "defer", "fix"])
        .json(3);
    let terminal = Terminal::start(&world, "colossus tui --resume");
    terminal.settle("/retry continues it");
    terminal.enter("/retry");
    terminal.wait("Allow filesystem.replace?");
    terminal.answer("y");
    terminal.settle("Fixed.");
    assert_eq!(world.read("work/notes.txt"), "the end\n");
}

#[test]
#[ignore = "needs tmux"]
fn with_no_configuration_it_sets_a_provider_up() {
    let world = World::new();
    let server = Server::new([
        Turn::json(200, json!({"data": [{"id": "smol"}]})),
        Turn::json(
            200,
            json!({"default_generation_settings": {"n_ctx": 32768}}),
        ),
        Turn::say("Hi."),
    ]);
    let terminal = Terminal::start(&world, "colossus tui");
    terminal.wait("Which provider?");
    terminal.enter("99");
    terminal.wait("The list has no 99");
    terminal.enter("llamacpp");
    terminal.wait("Its base URL [");
    terminal.enter(&format!("{}/v1", server.origin));
    terminal.settle("smol · context 0% · native sandbox · ask");
    terminal.enter("Hello");
    terminal.settle("Hi.");
}

#[test]
#[ignore = "needs tmux"]
fn a_draft_is_not_the_answer_to_a_later_question() {
    let wait = Turn::call(
        "shell_run",
        json!({"command": "until [ -e typed ]; do sleep 0.05; done"}),
    );
    let server = Server::new([
        wait,
        Turn::call("user_ask", json!({"question": "Drop it?"})),
        Turn::say("Kept."),
    ]);
    let world = World::new();
    world.configure(&server, json!({}));
    let terminal = Terminal::start(&world, "colossus tui go");
    terminal.wait("shell.run");
    terminal.write("yes and add a test");
    terminal.wait("yes and add a test");
    world.write("work/typed", "");
    terminal.wait("Your draft comes back");
    terminal.answer("");
    terminal.enter("no");
    assert_has(terminal.wait("Kept."), "› yes and add a test");
    assert_eq!(server.messages().last().unwrap()["content"], "no");
}
