//! Functions on windows, and on sorted lists of windows and gaps.

use tagbridge_core::series::{Gap, GapReason, Gaps, Time, Window};

use super::{DAY, HOUR};

/// Returns the smallest window that covers both.
pub fn enclosing(a: Option<Window>, b: Window) -> Window {
    a.map_or(b, |a| Window::new(a.start().min(b.start()), a.end().max(b.end())))
}

/// Returns the smallest window that covers all of these, or `None` if there are none.
pub fn enclosing_all(windows: impl Iterator<Item = Window>) -> Option<Window> {
    windows.reduce(|all, window| enclosing(Some(all), window))
}

/// Returns the parts of `windows` that lie in `within`. The windows must be in order, not empty, and not overlap.
pub fn overlaps(windows: &[Window], within: Window) -> impl Iterator<Item = Window> {
    let first = windows.partition_point(|window| window.end() <= within.start());
    windows[first..].iter().map_while(move |window| window.overlap(within))
}

/// Inserts `top` into gaps that are in order and do not overlap, replacing whatever it covers. A `NotCollected` gap
/// only erases.
pub fn overlay_gap(gaps: &mut Vec<Gap>, top: Gap) {
    let clipped = |within: Window| {
        gaps.iter().filter_map(move |gap| Some(Gap { window: gap.window.overlap(within)?, ..*gap }))
    };
    let mut result = Gaps::default();
    clipped(Window::new(Time::MIN, top.window.start()))
        .chain((top.reason != GapReason::NotCollected).then_some(top))
        .chain(clipped(Window::new(top.window.end(), Time::MAX)))
        .for_each(|gap| result.push(gap));
    *gaps = result.to_vec();
}

/// The days, counted from 1970 in UTC, in which the hours start that overlap `window`.
pub fn days_of(window: Window) -> std::ops::RangeInclusive<i64> {
    window.start().plus_millis(1 - HOUR).millis().div_euclid(DAY)
        ..=window.end().plus_millis(-1).millis().div_euclid(DAY)
}
