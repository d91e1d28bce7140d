//! A subscription, the parameters to request for it, and the choice of subscription for a new item.

use std::time::Duration;

use tagbridge_core::series::Time;
use tagbridge_opcua::session::ServerLimits;
use tokio::time::Instant;

use super::item::{MonitoringParameters, Role};
use super::message::Update;
use super::sequence::Sequence;

/// Each sampling interval gets its own subscription until there are this many. After that they share, because
/// controllers allow few subscriptions, and an item keeps its own sampling interval in any of them.
const MAX_SUBSCRIPTIONS_BY_RATE: usize = 4;
/// Publishing twice a second keeps current values fresh. Faster tags are queued between messages.
const DEFAULT_PUBLISHING_MILLIS: u32 = 500;
const MIN_PUBLISHING_MILLIS: u32 = 100;
/// An item's queue holds the samples of this much time, which is longer than any outage after which a session is
/// resumed.
const QUEUE_MILLIS: u32 = 20_000;
const EVENT_QUEUE: u32 = 10_000;
/// This is longer than a request may take, since a busy server reads no Publish request meanwhile.
const LIFETIME_MILLIS: u32 = 90_000;

/// Items of the same group share a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// The items that have this sampling interval in milliseconds.
    Values(u32),
    /// Events have their own subscription at a lower priority, so that a flood of them delays no value.
    Events,
}

impl MonitoringParameters {
    pub fn group(&self) -> Group {
        if self.role == Role::Events { Group::Events } else { Group::Values(self.sampling_millis) }
    }

    pub fn queue_size(&self) -> u32 {
        match self.role {
            Role::Events => EVENT_QUEUE,
            _ => QUEUE_MILLIS.div_ceil(self.sampling_millis.max(1)).clamp(4, 2000),
        }
    }
}

/// How a subscription publishes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Publishing {
    pub interval_millis: u32,
    pub keep_alive_count: u32,
}

impl Publishing {
    pub fn every(interval_millis: u32) -> Publishing {
        let interval_millis = interval_millis.max(1);
        Publishing { interval_millis, keep_alive_count: (DEFAULT_PUBLISHING_MILLIS / interval_millis).max(1) }
    }

    pub fn of(group: Group) -> Publishing {
        match group {
            Group::Values(sampling) => {
                Publishing::every(sampling.clamp(MIN_PUBLISHING_MILLIS, DEFAULT_PUBLISHING_MILLIS))
            }
            Group::Events => Publishing { interval_millis: DEFAULT_PUBLISHING_MILLIS, keep_alive_count: 2 },
        }
    }

    pub fn lifetime_count(self) -> u32 {
        (LIFETIME_MILLIS / self.interval_millis).max(3 * self.keep_alive_count)
    }

    /// The longest that a healthy subscription is quiet, with a margin for servers that send keep-alives late.
    pub fn longest_quiet(self) -> Duration {
        let cycles = u64::from(self.keep_alive_count.saturating_add(2));
        Duration::from_millis(cycles.saturating_mul(self.interval_millis.into()).min(3_600_000) + 1000)
    }
}

pub struct Subscription {
    pub id: u32,
    pub group: Group,
    pub publishing: Publishing,
    /// The interval that we last asked for.
    pub requested_millis: u32,
    pub items: usize,
    /// It has refused an item for lack of room.
    pub full: bool,
    pub sequence: Sequence,
    pub last_message: Instant,
    /// When its latest message was published, by our clock.
    pub published: Time,
    /// All its changes before this time have arrived.
    pub watermark: Time,
    /// A message could not be recovered, and some items have not had a value since.
    pub incomplete: bool,
    /// Values that were read, and when. They wait for a later message, so that no older value is still queued.
    pub reread: Option<(Instant, Vec<(u32, Update)>)>,
}

impl Subscription {
    pub fn new(id: u32, group: Group, publishing: Publishing, now: Time, instant: Instant) -> Subscription {
        Subscription {
            id,
            group,
            publishing,
            requested_millis: Publishing::of(group).interval_millis,
            items: 0,
            full: false,
            sequence: Sequence::NEW,
            last_message: instant,
            published: now,
            watermark: now,
            incomplete: false,
            reread: None,
        }
    }

    /// How far the watermark stays behind a message. A change within this time before it may not have been sampled yet.
    pub fn lag_millis(&self) -> i64 {
        match self.group {
            Group::Values(sampling) => sampling.min(DEFAULT_PUBLISHING_MILLIS).into(),
            Group::Events => 0,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Placement {
    In { subscription: u32, room: usize },
    New,
    Nowhere,
}

/// Chooses the subscription for a new item. `may_add` is false once the server has refused a subscription.
pub fn choose_subscription(
    subscriptions: &[Subscription],
    group: Group,
    limits: &ServerLimits,
    may_add: bool,
) -> Placement {
    let total: usize = subscriptions.iter().map(|subscription| subscription.items).sum();
    let left = limits.items.unwrap_or(usize::MAX).saturating_sub(total);
    let room = |subscription: &Subscription| {
        let room =
            limits.items_per_subscription.unwrap_or(usize::MAX).saturating_sub(subscription.items).min(left);
        (room > 0 && !subscription.full).then_some(Placement::In { subscription: subscription.id, room })
    };
    let may_add = may_add && left > 0 && subscriptions.len() < limits.subscriptions.unwrap_or(usize::MAX);
    let own = subscriptions.iter().filter(|subscription| subscription.group == group).find_map(room);
    let shared =
        || subscriptions.iter().filter(|subscription| subscription.group != Group::Events).find_map(room);
    let worth_adding = may_add && (subscriptions.len() < MAX_SUBSCRIPTIONS_BY_RATE || group == Group::Events);
    own.or_else(|| worth_adding.then_some(Placement::New)).or_else(shared).unwrap_or(if may_add {
        Placement::New
    } else {
        Placement::Nowhere
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(counts: &[usize]) -> Vec<Subscription> {
        let group = Group::Values(1000);
        let new = |id| Subscription::new(id, group, Publishing::of(group), Time::default(), Instant::now());
        counts.iter().zip(1..).map(|(items, id)| Subscription { items: *items, ..new(id) }).collect()
    }

    #[test]
    fn items_fill_subscriptions_up_to_the_stated_limits() {
        let limits = ServerLimits {
            items_per_subscription: Some(1000),
            subscriptions: Some(2),
            ..ServerLimits::default()
        };
        let choose =
            |counts, limits| choose_subscription(&holding(counts), Group::Values(1000), &limits, true);
        assert_eq!(choose(&[900], limits), Placement::In { subscription: 1, room: 100 });
        assert_eq!(choose(&[1000], limits), Placement::New);
        assert_eq!(choose(&[1000, 1000], limits), Placement::Nowhere);
        assert_eq!(choose(&[900], ServerLimits { items: Some(900), ..limits }), Placement::Nowhere);
    }

    #[test]
    fn another_rate_gets_its_own_subscription_while_they_last() {
        let choose = |counts, may_add| {
            choose_subscription(&holding(counts), Group::Values(100), &ServerLimits::default(), may_add)
        };
        assert_eq!(choose(&[5], true), Placement::New);
        assert!(matches!(choose(&[5], false), Placement::In { subscription: 1, .. }));
        assert!(matches!(choose(&[5; MAX_SUBSCRIPTIONS_BY_RATE], true), Placement::In { .. }));
    }
}
