//! A day's coding in the terminal interface.

use serde_json::{Value, json};

use super::{asking, sent, shell, write};
use crate::support::terminal::Terminal;
use crate::support::{Server, Turn, World, assert_has, eventually, is_running};

fn started(
    turns: impl IntoIterator<Item = Turn>,
    more: Value,
    line: &str,
) -> (World, Server, Terminal) {
    let world = World::new();
    world.init_git();
    let server = Server::new(turns);
    world.configure(&server, more);
    let terminal = Terminal::start(&world, line);
    terminal.settle("sandbox");
    (world, server, terminal)
}

#[test]
#[ignore = "needs tmux"]
fn a_server_an_edit_and_a_rule_are_shown_and_taken_back() {
    let serve = Turn::call(
        "shell_run",
        json!({"command": "sleep 7051", "background": true}),
    );
    let turns = [
        serve,
        write("file", "two\n"),
        shell("git status -s"),
        shell("git status"),
        Turn::say("All set."),
    ];
    let (world, _server, terminal) = started(turns, asking(), "colossus");
    terminal.enter("go");
    terminal.wait("it keeps running in the background");
    terminal.answer("y");
    terminal.wait("Allow filesystem.write?");
    terminal.answer("y");
    terminal.wait("always `git status`");
    terminal.answer("a");
    assert_has(terminal.settle("All set."), "running in the background");

    terminal.enter("/status");
    assert_has(
        terminal.settle("running    sleep 7051"),
        "rule       git status",
    );
    terminal.enter("/diff");
    terminal.settle("+++ b/file\n  │ @@ -1 +1 @@\n  │ -one\n  │ +two");
    terminal.enter("/undo");
    terminal.wait("Allow this undo?");
    assert!(is_running("7051"));
    terminal.answer("y");
    terminal.settle("stopped sleep 7051");
    assert!(world.read("work/file") == "one\n" && !is_running("7051"));

    terminal.enter("/rules");
    terminal.wait("Remove git status");
    terminal.press("Down");
    terminal.answer("");
    eventually(|| world.cli(&["approvals", "rules"]).json(0) == json!([]));
}

#[test]
#[ignore = "needs tmux"]
fn a_typed_command_runs_unasked_and_the_model_hears_of_it() {
    let (_world, server, terminal) = started([Turn::say("Seen.")], asking(), "colossus");
    terminal.enter("!echo $((6*7))x; exit 3");
    assert_has(terminal.settle("exit 3\n\n"), "42x");
    terminal.enter("!sleep 7061");
    eventually(|| is_running("7061"));
    terminal.press("Escape");
    terminal.settle("Cancelled.");
    eventually(|| !is_running("7061"));
    terminal.enter("What was that?");
    terminal.settle("Seen.");
    assert_has(sent(&server), "42x");
}

#[test]
#[ignore = "needs tmux"]
fn the_editor_writes_the_draft_and_the_bell_rings_for_a_question() {
    let line = r#"VISUAL= EDITOR="sh -c 'read typed; echo \" \$typed\" >>\"\$0\"'" colossus"#;
    let (_world, server, terminal) = started([shell("true")], asking(), line);
    terminal.tmux(&["set-hook", "-g", "alert-bell", "set -g @rung yes"]);
    terminal.write("draft");
    terminal.wait("› draft");
    terminal.press("C-g");
    terminal.until(|text| !text.contains("› draft"));
    terminal.enter("edited");
    terminal.wait("› draft edited");
    assert_eq!(terminal.is("#{@rung}"), "");
    terminal.press("Enter");
    terminal.wait("Allow shell.run?");
    assert_has(sent(&server), "draft edited");
    eventually(|| terminal.is("#{@rung}") == "yes");
}

#[test]
#[ignore = "needs tmux"]
fn the_real_cursor_follows_the_text_and_resizing_leaves_no_rows() {
    let (_world, _server, terminal) = started([], json!({}), "colossus");
    terminal.write("語語ab");
    terminal.press("Left");
    eventually(|| terminal.is("#{cursor_flag} #{cursor_x}") == "1 7");
    for (columns, rows) in [(40, 24), (100, 30), (23, 14), (80, 24)] {
        terminal.tmux(&[
            "resize-window",
            "-x",
            &columns.to_string(),
            "-y",
            &rows.to_string(),
        ]);
        let rule = "─".repeat(columns - 1);
        let text = terminal.until(|text| {
            text.lines()
                .filter(|line| line.contains('─'))
                .eq([&rule, &rule])
        });
        assert!(
            text.matches("語語ab").count() == 1 && text.contains("Colossus"),
            "{text}"
        );
    }
}
