use std::time::Duration;

use serde_json::json;

use crate::compare_timed;
use crate::support::terminal::Terminal;
use crate::support::{Format, Server, Turn, World};

const FRAMES: u32 = 40;

/// Has the interface show so many messages, in one run.
fn after(messages: usize) -> (World, Terminal) {
    let (world, calls) = (World::new(), vec![("echo", json!({"message": "hello"})); (messages - 2).min(50) - 1]);
    let replies = std::iter::repeat_n(Format::Chat.reply("Some **text**.", &calls), messages.div_ceil(50));
    let server = Server::new(replies.chain([Turn::say("The end.")]));
    world.configure(&server, json!({"agent": {"maxTurns": 1000}, "context": {"modelAssisted": false}}));
    let terminal = Terminal::start(&world, "colossus tui go");
    terminal.settle("The end.");
    (world, terminal)
}

/// The time on a processor of all its threads.
fn used(terminal: &Terminal) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", terminal.pid())).unwrap();
    let counts = threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    Duration::from_nanos(counts.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}

fn frame(terminal: &Terminal) -> Duration {
    let before = used(terminal);
    for key in ["x", "BSpace"].into_iter().cycle().take(FRAMES as usize) {
        terminal.press(key);
        std::thread::sleep(Duration::from_millis(25));
    }
    (used(terminal) - before) / FRAMES
}

pub async fn run() {
    let ((_world, short), (_other, long)) = (after(10), after(10_000));
    // Until the pooled threads of the runs have ended.
    std::thread::sleep(Duration::from_secs(15));
    compare_timed("a frame after 10,000 messages over 10", 9, async || frame(&short), async || frame(&long)).await;
    let before = used(&long);
    std::thread::sleep(Duration::from_secs(10));
    println!("idle for 10 s: {:?} of processor time", used(&long) - before);
}
