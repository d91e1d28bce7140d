//! The time for which the log has all of a server's events, and the gaps between.

use tagbridge_core::series::{Gap, GapReason, Gaps, Time, Window};

/// A period whose events are all stored, with the reason for the gap that follows it. A period that was recovered
/// from the server's history has no such reason.
pub type Span = (Window, Option<GapReason>);

/// Returns the time in `window` that no span covers. Each gap has the reason that the last span before it gives. All
/// time before `expired` is an `expired` gap.
pub fn gaps_between(mut spans: Vec<Span>, expired: Time, window: Window) -> Gaps {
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
