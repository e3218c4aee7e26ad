//! The slips that models make, and the files that people have.

use serde_json::json;

use super::{play, read, results, script, sent, shell, write};
use crate::support::{Turn, World, assert_has, utf16};

const CODE: &str =
    "class A:\n\tdef f(self):\n\t\treturn \u{201c}one\u{201d}  \n\n\tdef g(self):\n\t\treturn 2\n";

fn replace(old: &str, new: &str) -> Turn {
    Turn::call(
        "filesystem_replace",
        json!({"path": "f", "old": old, "new": new}),
    )
}

fn patch(text: &str) -> Turn {
    Turn::call(
        "patch_apply",
        json!({"patch": format!("*** Begin Patch\n{text}*** End Patch")}),
    )
}

/// Makes one call on a file, and returns what the model was told and what the file then holds.
fn edited(before: &str, call: Turn) -> (String, String) {
    let world = World::new();
    world.write("work/f", before);
    let [said] = play(&world, json!({}), [call]);
    (said, world.read("work/f"))
}

#[test]
fn an_edit_lands_in_the_files_own_style_where_one_place_fits() {
    let with_guard = CODE.replace("\t\treturn 2", "\t\tif x:\n\t\t\treturn 3");
    for (call, after) in [
        (
            replace(
                "    def g(self):\n        return 2",
                "    def g(self):\n        if x:\n            return 3",
            ),
            with_guard,
        ),
        (
            patch("*** Update File: f\n@@ def g(self):\n-        return 2\n+        return 4\n"),
            CODE.replace('2', "4"),
        ),
    ] {
        for line_end in ["\n", "\r\n"] {
            let (said, now) = edited(&CODE.replace('\n', line_end), call.clone());
            assert_eq!(now, after.replace('\n', line_end), "{said}");
        }
    }
    let (said, now) = edited(CODE, replace("return \"one\"", "return \"one\" + b"));
    assert!(
        now.contains("return \u{201c}one\u{201d} + b") && said.contains("+\t\treturn"),
        "{said}{now}"
    );
}

#[test]
fn an_edit_that_fits_twice_or_nowhere_changes_nothing_and_shows_the_real_text() {
    let twice = "if a:\n  go()\n  stop()\nif b:\n    go()\n    stop()\n";
    assert_eq!(edited(twice, replace("go()\nstop()", "stay()")).1, twice);
    let (said, now) = edited(CODE, replace("def g(this):\n\t\treturn 2", "pass"));
    assert_has(said, "def g(self):");
    assert_eq!(now, CODE);
}

#[test]
fn a_patch_of_the_other_form_adds_moves_and_deletes_all_or_nothing() {
    let world = World::new();
    world.write("work/old", "a\nb\n");
    world.write("work/gone", "x\n");
    let whole = "*** Add File: new\n+n\n*** Delete File: gone\n*** Update File: old\n*** Move to: moved\n@@\n a\n-b\n+c\n";
    play(&world, json!({}), [patch(&whole.replace("-b", "-absent"))]);
    assert_eq!(world.bare("ls"), "gone\nold\n");
    play(&world, json!({}), [patch(whole)]);
    assert_eq!(world.bare("grep . *"), "moved:a\nmoved:c\nnew:n\n");
}

#[test]
fn plain_slips_are_mended_and_a_refusal_names_the_arguments() {
    let world = World::new();
    world.write("work/f", "one\ntwo\nthree\n");
    let slip = |arguments| Turn::call("filesystem_read", arguments);
    let [mended, refused] = play(
        &world,
        json!({}),
        [
            slip(json!({"path": "f", "offset": "2", "limit": "1"})),
            slip(json!({"file": "f"})),
        ],
    );
    assert!(
        mended.contains("two") && !mended.contains("three"),
        "{mended}"
    );
    assert_has(refused, r#"\"path\": string, \"limit\"?: integer"#);
}

#[test]
fn a_repeated_failure_is_pointed_out_and_then_stops_the_run() {
    let world = World::new();
    world.write("work/f", "1\n");
    let server = script(&world, json!({}), vec![replace("2", "3"); 20]);
    assert_has(world.cli(&["run", "go"]).json(1), "filesystem.replace");
    assert_eq!(server.requests().len(), 5);
    assert_eq!(
        server
            .messages()
            .iter()
            .filter(|message| message["role"] == "user")
            .count(),
        3
    );

    // A test that is run again after each edit is no such repeat.
    let attempts = (0..6).flat_map(|number| [write("g", &number.to_string()), shell("false")]);
    let _server = script(&world, json!({}), attempts);
    world.cli(&["run", "go"]).json(0);
}

#[test]
fn a_write_keeps_what_the_person_changed_until_the_model_has_read_it() {
    let world = World::new();
    world.write("work/f", "a = 1\n");
    play(&world, json!({}), [read("f")]);
    world.write("work/f", "a = 1\nmine = 1\n");
    let server = script(
        &world,
        json!({}),
        [
            Turn::call("filesystem_read", json!({"path": "f", "limit": 1})),
            write("f", "lost"),
            patch("*** Delete File: f\n"),
            read("f"),
            write("f", "a = 2\nmine = 1\n"),
        ],
    );
    world.cli(&["run", "--resume", "go"]).json(0);
    assert_has(&results(&server)[4], "mine = 1");
    assert_eq!(world.read("work/f"), "a = 2\nmine = 1\n");
}

#[test]
fn other_encodings_notebooks_and_images_are_read_and_not_spoilt() {
    let world = World::new();
    world.write("work/log", utf16("\u{feff}code 17\r\n"));
    world.write("work/f", b"t = '\xe9t\xe9'\nx = 1\n");
    let plot = json!({"output_type": "display_data", "data": {"image/png": "A".repeat(90_000)}});
    let cell = |source| json!({"cell_type": "code", "source": [source], "outputs": [plot]});
    world.write(
        "work/n.ipynb",
        json!({"nbformat": 4, "cells": [cell("first()"), cell("last()")]}).to_string(),
    );
    world.write("work/shot.png", include_bytes!("../../../docs/tui.png"));
    let server = script(
        &world,
        json!({}),
        [
            read("log"),
            replace("x = 1", "x = 'déjà'"),
            read("n.ipynb"),
            write("n.ipynb", "first()"),
            read("shot.png"),
        ],
    );
    world.cli(&["run", "go"]).json(0);

    let said = results(&server);
    assert_has(&said[0], "code 17");
    assert_eq!(
        std::fs::read(world.path("work/f")).unwrap(),
        b"t = '\xe9t\xe9'\nx = 1\n"
    );
    assert!(
        said[2].contains("last()") && said[2].len() < 1000,
        "{}",
        said[2]
    );
    assert_has(world.read("work/n.ipynb"), "nbformat");
    assert_has(sent(&server), "data:image/png;base64,");
}

#[test]
fn a_hunk_stays_in_the_function_that_its_anchor_names() {
    let file = |second: &str| {
        format!("def a():\n    return None\ndef b():\n{second}\ndef c():\n    return None\n")
    };
    let in_b = || patch("*** Update File: f\n@@ def b():\n-    return None\n+    return 0\n");
    assert_eq!(
        edited(&file("    return None "), in_b()).1,
        file("    return 0")
    );
    assert_eq!(edited(&file("\treturn None"), in_b()).1, file("\treturn 0"));
    assert_eq!(
        edited(&file("    return 1"), in_b()).1,
        file("    return 1")
    );

    let twice = "x\ny\nx \n";
    assert_eq!(
        edited(
            twice,
            patch("*** Update File: f\n@@\n-x\n+z\n*** End of File\n")
        )
        .1,
        twice
    );
}

#[test]
fn lines_are_not_added_at_a_depth_that_is_unclear() {
    let before = "def f():\n    if x:\n        foo()\n";
    let (said, now) = edited(before, replace("    foo()\n", "    foo()\n    bar()\n"));
    assert_has(said, "        foo()");
    assert_eq!(now, before);
}

#[test]
fn what_has_two_readings_is_refused() {
    let unified = |hunk: &str| {
        Turn::call(
            "patch_apply",
            json!({"patch": format!("--- a/f\n+++ b/f\n{hunk}")}),
        )
    };
    let cut_short = Turn::call(
        "patch_apply",
        json!({"patch": "*** Begin Patch\n*** Update File: f\n@@\n-a\n+c("}),
    );
    for (before, call) in [
        ("a\n", cut_short),
        (
            "f\n\tgo\ng\n    go\n",
            unified("@@ -2 +2 @@\n-    go\n+    stop\n"),
        ),
        (
            "def f():\n    a()\n    b()\n",
            patch("*** Update File: f\n@@\n    a()\n+    c()\n    b()\n"),
        ),
        (
            "print(\"hi\")\n",
            replace("print(“hi”)", "print(“hi”)\nprint(“bye”)"),
        ),
    ] {
        let (said, now) = edited(before, call);
        assert_eq!(now, before, "{said}");
    }
}

#[test]
fn unchanged_lines_keep_their_own_line_ends() {
    assert_eq!(
        edited("a\r\nb\nc\r\nd\r\n", replace("a\nb\nc", "a\nb\nC")).1,
        "a\r\nb\nC\r\nd\r\n"
    );
}
