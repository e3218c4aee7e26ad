//! Real repositories and their toolchains, in the sandbox.

use serde_json::{Value, json};

use super::{play, play_with, read, shell, write};
use crate::support::{Turn, World, assert_has};

const IDENTITY: &str = "[user]\nname = t\nemail = t@example.com\n";

/// Runs a line outside Colossus, with the user's home.
fn as_user(world: &World, line: &str) -> String {
    world.bare(&format!(
        "export HOME={}; unset GIT_CONFIG_GLOBAL; {line}",
        world.path("user").display()
    ))
}

/// Plays calls with the user's home.
fn play_at_home<const N: usize>(world: &World, more: Value, calls: [Turn; N]) -> [String; N] {
    play_with(world, more, calls, |command| {
        command.env("HOME", world.path("user"))
    })
}

fn monorepo() -> World {
    let world = World::new();
    world.write("work/apps/web/a.js", "1\n");
    world.write("work/libs/b.js", "library\n");
    world.init_git();
    world.write("work/libs/.env", "API_KEY=sk-4f9a8b7c6d5e4f3a2b1c\n");
    world.write("work/.colossus/state.redb", "another state");
    world.write("work/apps/web/a.js", "2\n");
    world
}

fn play_in_package<const N: usize>(world: &World, more: Value, calls: [Turn; N]) -> [String; N] {
    play_with(world, more, calls, |command| {
        command.current_dir(world.path("work/apps/web"))
    })
}

#[test]
fn a_package_reads_its_repository_and_writes_only_itself() {
    let world = monorepo();
    let git = |tool| Turn::call(tool, json!({}));
    let calls = [
        git("git_status"),
        git("git_diff"),
        read("../../libs/b.js"),
        shell("cat ../../libs/.env ../../.colossus/*"),
        write("../../libs/b.js", "x"),
        shell("echo x >../../libs/b.js; git commit -qam second"),
    ];
    let [status, diff, library, secrets, ..] = play_in_package(&world, json!({}), calls);
    assert!(status.ends_with("\n M a.js\n"), "{status}");
    assert_has(diff, "+++ b/a.js");
    assert_has(library, "library");
    assert!(
        secrets.contains("API_KEY=[REDACTED]") && !secrets.contains("another state"),
        "{secrets}"
    );
    assert_eq!(
        world.bare("cat libs/b.js; git rev-list --count HEAD"),
        "library\n1\n"
    );

    let [closed] = play_in_package(
        &world,
        json!({"sandbox": {"readRepository": false}}),
        [read("../../libs/b.js")],
    );
    assert_has(closed, "denied");
}

#[test]
fn a_package_commits_but_cannot_change_what_git_runs() {
    let world = monorepo();
    let line = "git commit -qm second a.js; git config core.pager evil; echo evil >../../.git/hooks/post-commit";
    play_in_package(
        &world,
        json!({"sandbox": {"gitWrite": true}}),
        [shell(line)],
    );
    assert_eq!(
        world.bare("git rev-list --count HEAD; grep -rl evil .git || true"),
        "2\n"
    );
}

#[test]
fn the_users_ignore_rules_hold_and_their_other_settings_stay_out() {
    let world = World::new();
    world.init_git();
    world.write("user/ignored", "*.swp\n");
    world.write(
        "user/.gitconfig",
        "[core]\nexcludesFile = ~/ignored\n[http]\nextraHeader = private\n",
    );
    world.write("work/a.swp", "");
    world.write("work/new", "");
    let calls = [
        shell("git status -s; git config --list"),
        Turn::call("git_status", json!({})),
        Turn::call("filesystem_search", json!({"pattern": "one"})),
    ];
    for said in &play_at_home(&world, json!({}), calls)[..2] {
        assert!(
            said.contains("?? new") && !said.contains("a.swp") && !said.contains("private"),
            "{said}"
        );
    }
}

#[test]
fn commands_have_bash_and_share_tmp_with_the_file_tools() {
    let world = World::new();
    let calls = [
        write("/tmp/from-tool", "N=2"),
        shell(
            "source /tmp/from-tool; [[ $N == 2 ]] && echo bash$N >/tmp/from-command; ln -s $PWD/../home/config.yaml /tmp/link",
        ),
        read("/tmp/from-command"),
        read("/tmp/link"),
    ];
    let [_, _, shared, through_link] = play(&world, json!({}), calls);
    assert_has(shared, "bash2");
    assert!(
        !through_link.contains("schemaVersion") && !std::path::Path::new("/tmp/from-tool").exists()
    );
}

#[test]
#[ignore = "needs git-lfs"]
fn large_files_stay_in_lfs() {
    let world = World::new();
    world.write("user/.gitconfig", IDENTITY);
    as_user(
        &world,
        "git init -q; git lfs install; git lfs track '*.bin'; echo old >a.bin; git add .; git commit -qm first; echo new >a.bin",
    );
    let [diff] = play_at_home(&world, json!({}), [shell("git diff")]);
    assert_has(diff, "+oid sha256:");
    play_at_home(
        &world,
        json!({"sandbox": {"gitWrite": true}}),
        [shell("git commit -qam second")],
    );
    assert_has(
        as_user(&world, "git log -1 --format=%s; git cat-file -p HEAD:a.bin"),
        "second\nversion https://git-lfs",
    );
}

#[test]
#[ignore = "needs pnpm"]
fn pnpm_adds_to_what_the_user_installed_and_leaves_their_store_alone() {
    let world = World::new();
    world.write("user/.keep", "");
    world.write("work/package.json", r#"{"name": "app"}"#);
    for name in ["a", "b", "c"] {
        world.write(
            &format!("work/vendor/{name}/package.json"),
            json!({"name": name, "version": "1.0.0"}).to_string(),
        );
    }
    let add =
        |name| format!("pnpm add --offline --config.update-notifier=false file:vendor/{name}");
    let users_store = || as_user(&world, "find ~/.local/share/pnpm/store -type f | sort");
    as_user(&world, &add("a"));
    let before = users_store();
    let [said] = play_at_home(&world, json!({}), [shell(&add("b"))]);
    assert_eq!(users_store(), before);
    as_user(&world, &add("c"));
    assert_eq!(
        world.bare("ls node_modules; ls -d .pnpm-store 2>/dev/null || true"),
        "a\nb\nc\n",
        "{said}"
    );
}

#[test]
#[ignore = "needs java and uv"]
fn java_has_the_private_home_and_uv_its_pythons() {
    let world = World::new();
    world.write("work/Home.java", r#"class Home { public static void main(String[] a) { System.out.print(System.getProperty("user.home")); } }"#);
    world.write("user/.local/share/uv/python/marker", "pythons");
    world.write("user/.local/share/uv/credentials/token", "private");
    let uv = "uv venv -q --offline && uv run --offline python -c 'print(6*7)'; cat $UV_PYTHON_INSTALL_DIR/marker $UV_PYTHON_INSTALL_DIR/../credentials/token";
    let [java, uv] = play_at_home(&world, json!({}), [shell("java Home.java"), shell(uv)]);
    assert_has(java, r#""stdout":"/colossus/home""#);
    assert_has(uv, r#""stdout":"42\npythons""#);
}

#[test]
fn what_is_denied_at_the_top_stays_denied_from_a_package() {
    let world = monorepo();
    world.write("work/secrets/key", "private");
    world.write("work/key.pem", "private");
    world.write(
        "work/.colossus/config.yaml",
        crate::support::document(json!({"access": {"paths": {"deny": ["*.pem"]}}})),
    );
    let more = json!({"access": {"paths": {"deny": ["secrets/**"]}}});
    let calls = || {
        [
            read("../../secrets/key"),
            read("../../key.pem"),
            shell("cat ../../secrets/key ../../key.pem ../../libs/b.js"),
        ]
    };
    let said = play_in_package(&world, more, calls()).concat();
    assert!(
        said.contains("library") && !said.contains("private"),
        "{said}"
    );

    world.write("work/.colossus/config.yaml", "unreadable: [");
    let said = play_in_package(&world, json!({}), calls()).concat();
    assert!(
        !said.contains("library") && !said.contains("private"),
        "{said}"
    );
}
