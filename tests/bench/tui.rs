//! Measures the processor time that the terminal interface uses, to draw a frame and when idle.

use std::time::Duration;

use serde_json::json;

use crate::compare_timed;
use crate::support::terminal::Terminal;
use crate::support::{Format, Server, Turn, World};

/// The frames that one measurement is the average of.
const FRAMES: u32 = 40;
/// The most messages that one reply adds: itself, and the results of its calls.
const MESSAGES_PER_REPLY: usize = 50;

pub async fn run() {
    let (_short_world, short) = interface_showing(10);
    let (_long_world, long) = interface_showing(10_000);
    // A thread that ends takes its time out of the sum, so wait until the pooled ones have ended.
    std::thread::sleep(Duration::from_secs(15));

    compare_timed(
        "a frame after 10,000 messages over 10",
        9,
        async || time_per_frame(&short),
        async || time_per_frame(&long),
    )
    .await;

    let before = processor_time(&long);
    std::thread::sleep(Duration::from_secs(10));
    let used = processor_time(&long) - before;
    println!("idle for 10 s: {used:?} of processor time");
}

/// Starts the interface, and has one run show so many messages. Keep the `World` while it runs.
fn interface_showing(messages: usize) -> (World, Terminal) {
    // The prompt and the last answer are two of the messages.
    let calls_per_reply = (messages - 2).min(MESSAGES_PER_REPLY) - 1;
    let calls = vec![("echo", json!({"message": "hello"})); calls_per_reply];
    let reply = Format::Chat.reply("Some **text**.", &calls);
    let replies = std::iter::repeat_n(reply, messages.div_ceil(MESSAGES_PER_REPLY));
    let server = Server::new(replies.chain([Turn::say("The end.")]));

    let world = World::new();
    let settings = json!({"agent": {"maxTurns": 1000}, "context": {"modelAssisted": false}});
    world.configure(&server, settings);
    let terminal = Terminal::start(&world, "colossus tui go");
    terminal.settle("The end.");
    (world, terminal)
}

/// Types and deletes a letter many times, and returns the processor time for each key.
fn time_per_frame(terminal: &Terminal) -> Duration {
    let before = processor_time(terminal);
    for key in ["x", "BSpace"].into_iter().cycle().take(FRAMES as usize) {
        terminal.press(key);
        std::thread::sleep(Duration::from_millis(25));
    }
    (processor_time(terminal) - before) / FRAMES
}

/// Returns the time that the interface's live threads have spent on a processor.
fn processor_time(terminal: &Terminal) -> Duration {
    let mut total = Duration::ZERO;
    for thread in std::fs::read_dir(format!("/proc/{}/task", terminal.pid())).unwrap() {
        let path = thread.unwrap().path().join("schedstat");
        let statistics = std::fs::read_to_string(path).unwrap();
        let nanoseconds = statistics.split(' ').next().unwrap();
        total += Duration::from_nanos(nanoseconds.parse().unwrap());
    }
    total
}
