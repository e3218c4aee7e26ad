//! Triggers, which start runs: by the clock, on a signed delivery, or on an event of the journal.

mod firing;
mod schedule;
mod schedule_ticks;
mod subscription;
mod subscription_ticks;
mod trigger;
mod webhook;

pub use schedule::{Missed, Schedule};
pub use subscription::Subscription;
pub use subscription_ticks::SubscriptionProgress;
pub use trigger::{Rule, Switch, TriggerInfo};
pub use webhook::{Delivered, Delivery, Webhook, WebhookFormat};
