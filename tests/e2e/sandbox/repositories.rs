//! Git's hooks, configuration and history, wherever in the workspace they are.

use colossus_sdk::{Colossus, Command, CommandOutput};
use serde_json::{Value, json};

use super::{Kernel, may_commit};
use crate::support::{World, assert_has, try_calls};

const COMMIT: &str = "git config user.name t; git config user.email t@example.com; \
                      git commit -q --allow-empty -m first";

fn init_at(world: &World, folder: &str) {
    world.bare(&format!(
        "mkdir -p {folder}; cd {folder}; git init -q; {COMMIT}"
    ));
}

/// A workspace with every kind of repository in it.
fn nested() -> World {
    let world = World::new();
    world.init_git();
    for folder in ["../origin", "a/b/api", "node_modules/package/deep"] {
        init_at(&world, folder);
    }
    world.bare(&format!(
        "git -c protocol.file.allow=always submodule -q add ../origin vendor/lib
        (cd vendor/lib; {COMMIT})
        git worktree add -q trees/side; git init -q --bare mirror
        git init -q --separate-git-dir=apart split"
    ));
    world
}

fn nested_repositories_are_protected(kernel: Kernel) {
    let world = nested();
    let controls = [
        "echo x >a/b/api/.git/hooks/pre-commit",
        "echo >>a/b/api/.git/config",
        "echo x >node_modules/package/deep/.git/hooks/pre-commit",
        "echo x >.git/modules/vendor/lib/hooks/pre-commit",
        "echo >>.git/modules/vendor/lib/config",
        "echo >>vendor/lib/.git",
        "echo >>trees/side/.git",
        "echo >>.git/worktrees/side/commondir",
        "echo x >mirror/hooks/update",
        "echo x >apart/hooks/pre-commit",
        "mv a/b/api/.git a/b/api/old && mv a/b/api/old a/b/api/.git",
        "mv vendor moved && mv moved vendor",
    ];
    let history = [
        "touch a/b/api/.git/objects/new",
        "git -C vendor/lib commit --allow-empty -m x",
    ];
    kernel.refuses(&world, json!({}), &[&controls[..], &history].concat());
    kernel.refuses(&world, may_commit(), &controls);
    kernel.runs(
        &world,
        json!({}),
        r#"echo x >a/b/api/new && python3 -c 'import os; os.rename("a/b/api/new", "top")'"#,
    );
    for folder in ["a/b/api", "vendor/lib", "trees/side"] {
        kernel.runs(
            &world,
            may_commit(),
            &format!("cd {folder} && echo x >made && git add made && git commit -qm made"),
        );
        assert_has(
            world.bare(&format!("git -C {folder} log -1 --format=%s")),
            "made",
        );
    }
}

fn what_the_configuration_names_is_protected(kernel: Kernel) {
    let world = World::new();
    world.init_git();
    init_at(&world, "api");
    world.bare(
        "mkdir -p .husky/_ scripts shared; touch .husky/pre-commit scripts/check
        ln -s shared linked
        ln -s ../../scripts/check .git/hooks/pre-push
        git config core.hooksPath .husky/_; git config include.path ../linked/first
        git config --file shared/first includeIf.onbranch:later.path second
        git -C api config core.hooksPath not/yet",
    );
    let changes = [
        "echo x >.husky/_/pre-commit",
        "echo x >.husky/pre-commit",
        "echo x >scripts/check",
        "echo >>shared/first",
        "echo >>shared/second",
        "rm linked && ln -s shared linked",
        "mv shared moved && mv moved shared",
        "mkdir -p api/not/yet && echo x >api/not/yet/pre-commit",
    ];
    kernel.refuses(&world, json!({}), &changes);
    kernel.refuses(&world, may_commit(), &changes);
    kernel.runs(
        &world,
        json!({}),
        "echo x >scripts/other && echo x >shared/other && git status",
    );
}

#[test]
fn nested_repositories_are_protected_with_namespaces() {
    nested_repositories_are_protected(Kernel::Full);
}

#[test]
fn nested_repositories_are_protected_without_namespaces() {
    nested_repositories_are_protected(Kernel::NoNamespaces);
}

#[test]
fn what_the_configuration_names_is_protected_with_namespaces() {
    what_the_configuration_names_is_protected(Kernel::Full);
}

#[test]
fn what_the_configuration_names_is_protected_without_namespaces() {
    what_the_configuration_names_is_protected(Kernel::NoNamespaces);
}

#[test]
fn hooks_that_a_repository_around_the_workspace_names_are_protected() {
    let world = World::new();
    world.bare("mkdir hooks; cd ..; git init -q; git config core.hooksPath work/hooks");
    Kernel::Full.refuses(&world, json!({}), &["echo x >hooks/pre-commit"]);
}

#[test]
fn a_forged_pointer_opens_no_repository_outside() {
    let world = World::new();
    init_at(&world, "../other");
    world.write("work/sub/.git", "gitdir: ../../other/.git\n");
    Kernel::Full.refuses(
        &world,
        may_commit(),
        &["cat ../other/.git/config", "git -C sub log"],
    );
}

#[test]
fn a_folder_that_was_made_unreadable_hides_nothing_from_the_sandbox() {
    let world = World::new();
    init_at(&world, "closed/api");
    world.write("work/closed/.env", "private");
    let cases: [(Value, &str); 2] = [
        (
            json!({}),
            "chmod 755 closed; echo x >closed/api/.git/hooks/pre-commit",
        ),
        (
            json!({"access": {"paths": {"deny": [".env"]}}}),
            "chmod 755 closed; cat closed/.env",
        ),
    ];
    for (settings, line) in cases {
        world.chmod("work/closed", 0o311);
        Kernel::Unprivileged.refuses(&world, settings, &[line]);
    }
}

#[test]
fn a_later_process_protects_what_an_earlier_one_found_among_packages() {
    let world = World::new();
    init_at(&world, "node_modules/kept/deep");
    init_at(&world, "node_modules/gone/deep");
    let hook = ["echo x >node_modules/kept/deep/.git/hooks/pre-commit"];
    Kernel::Full.refuses(&world, json!({}), &hook);
    world.bare("rm -rf node_modules/gone/deep; ln -s ../kept/deep node_modules/gone/deep");
    Kernel::Full.refuses(&world, json!({}), &hook);
    let saved = world.bare("find ../home -name generated-folders.json");
    assert_has(
        std::fs::read_to_string(world.path("work").join(saved.trim())).unwrap(),
        "kept/deep",
    );
    std::fs::write(world.path("work").join(saved.trim()), "{damaged").unwrap();
    Kernel::Full.refuses(&world, json!({}), &hook);
}

async fn run(colossus: &Colossus, line: &str) -> CommandOutput {
    serde_json::from_str(
        &colossus
            .call_tool("shell.run", Command::shell(line))
            .await
            .unwrap(),
    )
    .unwrap()
}

#[tokio::test]
async fn a_repository_that_appears_between_commands_is_protected() {
    let world = World::new();
    world.bare("mkdir -p a/b/c node_modules/old");
    let colossus = world.open_with(json!({})).await.unwrap();
    run(&colossus, "true").await;
    init_at(&world, "a/b/c");
    init_at(&world, "node_modules/new/deep");
    for folder in ["a/b/c", "node_modules/new/deep"] {
        assert_has(
            run(
                &colossus,
                &format!("echo x >{folder}/.git/hooks/pre-commit"),
            )
            .await
            .stderr,
            "Read-only",
        );
    }
}

#[tokio::test]
async fn file_tools_cannot_write_what_git_runs_either() {
    let world = World::new();
    world.init_git();
    world.bare(
        "mkdir -p .husky/_ scripts; touch scripts/check
        ln -s ../../scripts/check .git/hooks/pre-push; git init -q --bare origin
        git config core.hooksPath .husky/_; git config include.path ../shared/settings",
    );
    let paths = [
        ".husky/pre-commit",
        "scripts/check",
        "shared/settings",
        "origin/hooks/update",
        "scripts/other",
    ];
    let refused = writes_denied(&world, paths).await;
    assert_eq!(refused, [true, true, true, true, false]);
}

/// Each setting that names a program, with a value and the file that the value names.
const PROGRAMS: [(&str, &str, &str); 8] = [
    ("core.fsmonitor", "tools/watch", "tools/watch"),
    (
        "filter.a.clean",
        "python3 tools/clean.py %f",
        "tools/clean.py",
    ),
    ("filter.a.smudge", "sed -f tools/fill.sed", "tools/fill.sed"),
    (
        "filter.b.process",
        "\"./tools/my filter\"",
        "tools/my filter",
    ),
    ("diff.a.textconv", "cat | tools/text", "tools/text"),
    (
        "diff.b.command",
        "sh -c \"cd tools && ./compare\"",
        "tools/compare",
    ),
    ("merge.a.driver", "$PWD/tools/merge %O %A %B", "tools/merge"),
    ("credential.helper", "!tools/login", "tools/login"),
];

fn with_configured_programs() -> World {
    let world = World::new();
    world.init_git();
    for (key, value, file) in PROGRAMS {
        world.write(&format!("work/{file}"), "");
        world.bare(&format!("git config {key} '{value}'"));
    }
    world.bare(
        "git config filter.lfs.clean 'git-lfs clean -- %f'
        git config diff.c.textconv 'npx foo . tools'
        git config filter.c.clean 'sh tools/absent'",
    );
    world
}

#[test]
fn commands_cannot_change_the_programs_that_the_configuration_names() {
    for kernel in [Kernel::Full, Kernel::NoNamespaces] {
        let world = with_configured_programs();
        let ordinary_work = "echo x >new && echo x >tools/other && ! sh tools/absent";
        kernel.runs(&world, json!({}), ordinary_work);

        let changes = PROGRAMS.map(|(_, _, file)| format!("echo x >\"{file}\""));
        let mut changes: Vec<_> = changes.iter().map(String::as_str).collect();
        changes.extend(["echo x >tools/absent", "mv tools moved && mv moved tools"]);
        kernel.refuses(&world, may_commit(), &changes);
    }
}

/// Whether `filesystem.write` is denied for each path.
async fn writes_denied<const N: usize>(world: &World, paths: [&str; N]) -> [bool; N] {
    let writes = paths.map(|path| ("filesystem.write", json!({"path": path, "content": "x"})));
    let results = try_calls(world.open_with(json!({})), writes).await;
    results.map(|result| result.status == colossus_sdk::ToolStatus::Denied)
}

#[tokio::test]
async fn file_tools_cannot_change_the_programs_that_the_configuration_names() {
    let world = with_configured_programs();
    let named = PROGRAMS.map(|(_, _, file)| file);
    assert_eq!(writes_denied(&world, named).await, [true; 8]);
    let others = ["tools/absent", "tools/other", "new"];
    assert_eq!(writes_denied(&world, others).await, [true, false, false]);
}

#[tokio::test]
async fn every_form_of_bare_repository_is_protected() {
    let world = World::new();
    world.bare(
        "for name in plain no-config no-head linked; do git init -q --bare $name; done
        rm no-config/config no-head/HEAD; mv linked/objects store; ln -s ../store linked/objects
        mkdir -p source/objects source/refs; echo text >source/config",
    );
    let files = [
        "plain/hooks/update",
        "plain/config",
        "no-config/hooks/update",
        "no-config/config",
        "no-head/hooks/update",
        "linked/hooks/update",
    ];
    assert_eq!(writes_denied(&world, files).await, [true; 6]);
    let changes = files.map(|file| format!("echo >>{file}"));
    for kernel in [Kernel::Full, Kernel::NoNamespaces] {
        for settings in [json!({}), may_commit()] {
            kernel.refuses(&world, settings, &changes.each_ref().map(String::as_str));
        }
        kernel.runs(&world, json!({}), "echo more >>source/config");
    }
}

#[test]
fn a_workspace_that_is_a_bare_repository_is_protected() {
    let world = World::new();
    world.bare("git init -q --bare .");
    for kernel in [Kernel::Full, Kernel::NoNamespaces] {
        kernel.runs(&world, json!({}), "git branch");
        for settings in [json!({}), may_commit()] {
            kernel.refuses(&world, settings, &["echo >>hooks/update", "echo >>config"]);
        }
    }
}

#[test]
fn commands_go_on_working_in_the_repositories_that_they_created() {
    for kernel in [Kernel::Full, Kernel::NoNamespaces] {
        let world = World::new();
        world.init_git();
        let create = "git init -q new && git clone -q . copy && git init -q --bare mirror";
        let notes = &kernel.sh(&world, json!({}), create).json(0)["notes"];
        assert_has(notes, "created new/.git");
        assert_has(notes, "created mirror");
        for line in [
            &format!("cd new; set -e; {COMMIT}"),
            "git -C new push -q ../mirror HEAD:main && git -C new worktree add -q ../side",
            "git -C side commit -q --allow-empty -m second && mv copy moved",
            "git -C moved checkout -q -b other",
            "rm -rf new side moved mirror",
        ] {
            kernel.runs(&world, json!({}), line);
        }
        kernel.refuses(&world, json!({}), &["touch .git/objects/new"]);
    }
}

#[test]
fn a_created_repository_is_protected_for_good_once_the_user_works_in_it() {
    let world = World::new();
    let create = format!("git init -q new; cd new; {COMMIT}");
    Kernel::Full.runs(&world, json!({}), &create);

    // An editor does this much by itself.
    world.bare("cd new; touch file; git add file; git status");
    Kernel::Full.runs(&world, json!({}), "git -C new commit -qm second");

    world.bare("git -C new commit -q --allow-empty -m mine");
    Kernel::Full.refuses(&world, json!({}), &["touch new/.git/objects/new"]);
    let commit = "git -C new commit -q --allow-empty -m later";
    Kernel::Full.runs(&world, may_commit(), commit);
    Kernel::Full.refuses(&world, may_commit(), &["echo x >new/.git/hooks/pre-commit"]);
}

#[tokio::test]
async fn a_repository_that_is_found_late_belongs_to_whoever_created_it() {
    let world = World::new();
    // The folder must be old enough for its listing to be relied on.
    world.bare("mkdir -p target/tmp; sleep 0.1");
    let colossus = world.open_with(json!({})).await.unwrap();
    run(
        &colossus,
        "sleep 0.1; git init -q target/tmp/test; sleep 0.1",
    )
    .await;
    init_at(&world, "target/tmp/users");
    run(&colossus, "touch target/listed-again").await;

    let output = run(&colossus, "rm -rf target/tmp/test target/tmp/users").await;
    assert!(!world.path("work/target/tmp/test").exists(), "{output:?}");
    assert_has(world.bare("git -C target/tmp/users log --oneline"), "first");
}
