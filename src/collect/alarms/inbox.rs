//! Where events wait between the Publish loop and the store, with the time for which none is missing.

use opcua::types::EventFieldList;

use super::Raw;
use crate::series::{Gap, GapReason, Gaps, Time, Window};

/// Past this, events are dropped and their time is an `overflow` gap.
const MOST_WAITING: usize = 20_000;

/// Time whose events we have, and why the time after it has none. Recovered time says nothing of that.
pub type Span = (Window, Option<GapReason>);

#[derive(Default)]
pub struct Inbox {
    post: Post,
    /// Some events since the end of `post.listening` are lost.
    overflowed: bool,
    last_reason: Option<GapReason>,
}

#[derive(Default)]
pub struct Post {
    pub events: Vec<Raw>,
    pub ended: Vec<Span>,
    pub listening: Option<Window>,
}

impl Inbox {
    pub fn listen(&mut self, now: Time) {
        (self.post.listening, self.overflowed, self.last_reason) = (Some(Window::new(now, now)), false, None);
    }

    /// `now` counts only if we were not listening, to say why the gap goes on.
    pub fn interrupt(&mut self, now: Time, reason: GapReason) {
        let listened = self.post.listening.take();
        if self.last_reason.replace(reason) != Some(reason) {
            self.post.ended.push((listened.unwrap_or(Window::new(now, now)), Some(reason)));
        }
    }

    pub fn overflow(&mut self) {
        self.overflowed = true;
    }

    pub fn covered_to(&mut self, time: Time) {
        let Some(listening) = self.post.listening else { return };
        let time = time.max(listening.end().plus_millis(1));
        if self.overflowed {
            self.interrupt(time, GapReason::Overflow);
            self.listen(time);
        } else {
            self.post.listening = Some(Window::new(listening.start(), time));
        }
    }

    pub fn has_room_for(&self, count: usize) -> bool {
        self.post.events.is_empty() || self.post.events.len() + count <= MOST_WAITING / 2
    }

    pub fn receive(&mut self, events: Vec<EventFieldList>, receipt: Time, correction: i64) {
        for event in events
            .into_iter()
            .filter_map(|event| Raw::from_fields(event.event_fields?, Some(receipt), correction))
        {
            if event.is_overflow || self.post.events.len() >= MOST_WAITING {
                self.overflowed = true;
            } else {
                self.post.events.push(event);
            }
        }
    }

    /// From the server's history.
    pub fn recover(&mut self, events: Vec<Raw>) {
        self.post.events.extend(events);
    }

    pub fn recovered(&mut self, window: Window) {
        self.post.ended.extend((!window.is_empty()).then_some((window, None)));
    }

    pub fn collect(&mut self) -> Post {
        let emptied = Post { listening: self.post.listening, ..Post::default() };
        std::mem::replace(&mut self.post, emptied)
    }
}

/// The time in `window` that no span covers. Each gap has the reason that the last span before it gives.
pub fn between(mut spans: Vec<Span>, expired: Time, window: Window) -> Gaps {
    let (mut gaps, mut covered, mut reason) = (Gaps::default(), expired, GapReason::NotCollected);
    let mut add = |from, to, reason| {
        Window::new(from, to).overlap(window).into_iter().for_each(|window| gaps.push(Gap { window, reason }))
    };
    add(Time::MIN, expired, GapReason::Expired);
    spans.sort_by_key(|(span, _)| span.start());
    for (span, followed_by) in spans {
        add(covered, span.start(), reason);
        (covered, reason) = (covered.max(span.end()), followed_by.unwrap_or(reason));
    }
    add(covered, Time::MAX, reason);
    gaps
}
