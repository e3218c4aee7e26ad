//! A replica's counts, in Prometheus's text format. They name no project, user or agent.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Metrics {
    pub requests: Count,
    pub refused_requests: Count,
    pub failed_requests: Count,
    pub sent_commands: Count,
    pub events: Count,
    pub fenced_links: Count,
    pub dropped_streams: Count,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add_one(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Metrics {
    pub fn text(&self, links: usize, streams: usize) -> String {
        let gauges = [
            ("connectors", "Connectors that are linked.", links),
            ("browser_streams", "Event streams that are open.", streams),
        ];
        let counters = [
            ("requests_total", "HTTP requests.", &self.requests),
            (
                "refused_requests_total",
                "Those with a status of 4xx.",
                &self.refused_requests,
            ),
            (
                "failed_requests_total",
                "Those with a status of 5xx.",
                &self.failed_requests,
            ),
            (
                "sent_commands_total",
                "Commands sent, with repeats.",
                &self.sent_commands,
            ),
            ("events_total", "Events that were committed.", &self.events),
            (
                "fenced_links_total",
                "Links that had lost their lease.",
                &self.fenced_links,
            ),
            (
                "dropped_streams_total",
                "Streams whose browser read too slowly.",
                &self.dropped_streams,
            ),
        ];
        let gauges = gauges.map(|(name, help, value)| describe(name, "gauge", help, value as u64));
        let counters = counters.map(|(name, help, count)| {
            describe(name, "counter", help, count.0.load(Ordering::Relaxed))
        });
        gauges.concat() + &counters.concat()
    }
}

fn describe(name: &str, kind: &str, help: &str, value: u64) -> String {
    let name = format!("colossus_cloud_{name}");
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
}
