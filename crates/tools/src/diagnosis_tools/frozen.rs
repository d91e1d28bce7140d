//! Distinguishes a data source that paused from sensors that are stuck.
//!
//! When a logger or gateway pauses, all of its tags hold their last values at once. Listing each as a stuck sensor
//! would send a technician to instruments that are healthy.

use tagbridge_core::series::{Time, Window};
use tagbridge_model::Tag;

use crate::Context;
use crate::output::tag_list;

const MIN_TAGS: usize = 3;
const MAX_NOTES: usize = 3;

/// Removes the findings of tags that were constant during the same time, and returns notes in their place. Tags that
/// are still constant at the window's end keep their findings too, unless they are at least three quarters of the
/// `analog_tags` that were examined. If a finding is about a constant value, `frozen` returns its tag, start and end.
pub(super) fn replace_with_notes<'a, T>(
    context: &Context,
    findings: &mut Vec<T>,
    window: Window,
    analog_tags: usize,
    frozen: impl Fn(&T) -> Option<(&'a Tag, Time, Option<Time>)>,
) -> Vec<String> {
    let time_of = |(at, finding)| {
        frozen(finding)
            .map(|(tag, since, until)| (Window::new(since, until.unwrap_or(window.end())), tag, at))
    };
    let mut flat: Vec<(Window, &Tag, usize)> = findings.iter().enumerate().filter_map(time_of).collect();
    flat.sort_by_key(|(time, ..)| time.start());
    let (mut notes, mut keep, mut rest) = (Vec::new(), vec![true; findings.len()], &flat[..]);
    while let [(first, ..), ..] = rest {
        // Tags are sampled at slightly different times, and one with a coarse resolution may have become constant a
        // little earlier.
        let tolerance = (first.millis() / 5).min(60_000);
        let near = |a: Time, b: Time| a.millis_since(b).abs() <= tolerance;
        let (began, later) =
            rest.split_at(rest.partition_point(|(time, ..)| near(time.start(), first.start())));
        rest = later;
        let end = began[began.len() / 2].0.end();
        let together = Vec::from_iter(began.iter().filter(|(time, ..)| near(time.end(), end)));
        if together.len() < MIN_TAGS {
            continue;
        }
        if end < window.end() || 4 * together.len() >= 3 * analog_tags {
            together.iter().for_each(|(_, _, at)| keep[*at] = false);
        }
        notes.push(format!(
            "{} stood still together from {} to {}. That points to their common source, such as a logger, gateway \
             or I/O card, and not to the sensors.",
            tag_list(&Vec::from_iter(together.iter().map(|(_, tag, _)| *tag))),
            context.stamp(first.start()),
            context.stamp(end)
        ));
    }
    let mut keep = keep.into_iter();
    findings.retain(|_| keep.next().unwrap_or(true));
    if notes.len() > MAX_NOTES {
        let more = notes.drain(MAX_NOTES..).count();
        notes.push(format!("{more} more groups of tags stood still together. A smaller scope names them."));
    }
    notes
}
