//! Measures what installed skills add to a start of the command.

use serde_json::json;

use crate::compare;
use crate::support::{Done, World, document};

const SKILLS: usize = 200;

/// Compares a run with 200 skills in the user's folder with one that has none.
pub async fn run() {
    let worlds = [World::new(), World::new()];
    for world in &worlds {
        world.write("home/config.yaml", document(json!({})));
    }
    let [without, with] = &worlds;
    let description = "Use this when the task is of this kind. ".repeat(8);
    let body = "A line of instructions, as long as they usually are in a real skill.\n".repeat(120);
    for number in 0..SKILLS {
        let text = format!("---\nname: skill-{number}\ndescription: {description}\n---\n{body}");
        with.write(
            &format!("user/.agents/skills/skill-{number}/SKILL.md"),
            text,
        );
    }
    let listed = cli(with, &["skills", "list"]).json(0);
    assert_eq!(listed.as_array().unwrap().len(), SKILLS);
    let start = |world| drop(cli(world, &["run", "Hello"]).json(0));
    compare(
        "a start with 200 skills, over none",
        101,
        async || start(without),
        async || start(with),
    )
    .await;
}

fn cli(world: &World, arguments: &[&str]) -> Done {
    let mut command = world.command(arguments);
    Done::of(command.env("HOME", world.path("user")).spawn().unwrap())
}
