//! Reads a window of some tags as the archive's rows, with a checksum.
//!
//! The checksum of a window equals the sum of the checksums of its parts, however it is divided. It does not depend on
//! tag names, and a tag that was never collected adds nothing to it. So neither a rename nor a new tag causes history
//! to be sent again.

use anyhow::Result;
use tagbridge_core::series::{BlockSummary, Gap, GapReason, Gaps, Sample, Time, Value, Walker, Window};
use tagbridge_model::Tag;

use crate::Context;

/// SplitMix64's finaliser. It is written out here because the checksums are stored, and so must never change.
pub(super) fn mix(seed: u64, value: u64) -> u64 {
    let mut x = (seed.rotate_left(23) ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[derive(Default)]
pub(super) struct Rows {
    /// For each tag, in the order given. Empty if only the checksum was asked for.
    pub tags: Vec<(Vec<Sample>, Gaps)>,
    /// The size counts 1 for each sample and gap, and 1 more for every 16 bytes of text.
    pub size: usize,
    pub checksum: u64,
    /// Whether any of the time has expired from history.
    pub has_expired: bool,
}

/// Returns `None` as soon as the size of the rows exceeds `max_size`. Without `max_size`, it calculates only the
/// checksum and keeps no rows.
pub(super) fn read(
    context: &mut Context<'_>,
    tags: &[&Tag],
    window: Window,
    max_size: Option<usize>,
) -> Result<Option<Rows>> {
    let mut rows = Rows::default();
    for tag in tags {
        let seed = mix(context.history().series_number(tag).into(), 0);
        rows.checksum = rows.checksum.wrapping_add(window_checksum(seed, window));
        rows.tags.extend(max_size.map(|_| Default::default()));
        let mut walker = RowWalker { rows: &mut rows, seed, start: window.start(), max_size, in_force: None };
        // Reading starts one millisecond early, to tell a value that is new at the window's start from one that already
        // held.
        context.reader().walk(tag, Window::new(window.start().plus_millis(-1), window.end()), &mut walker)?;
        if walker.is_over_limit() {
            return Ok(None);
        }
    }
    Ok(Some(rows))
}

/// The checksums of the windows from a to b and from b to c add up to that of the window from a to c.
fn window_checksum(seed: u64, window: Window) -> u64 {
    let at = |time: Time| mix(seed, time.millis().cast_unsigned());
    at(window.end()).wrapping_sub(at(window.start()))
}

struct RowWalker<'a> {
    rows: &'a mut Rows,
    seed: u64,
    start: Time,
    max_size: Option<usize>,
    in_force: Option<Sample>,
}

impl RowWalker<'_> {
    fn is_over_limit(&self) -> bool {
        self.max_size.is_some_and(|max| self.rows.size > max)
    }
}

impl Walker for RowWalker<'_> {
    /// Accepting a block's summary skips its samples. That is done only when the rows are over the limit and will be
    /// discarded.
    fn block(&mut self, _: &BlockSummary) -> bool {
        self.is_over_limit()
    }

    fn hold(&mut self, sample: &Sample, during: Window) {
        let is_repeat = self.in_force.as_ref().is_some_and(|earlier| sample.continues(earlier, during));
        if is_repeat || self.is_over_limit() {
            return;
        }
        self.in_force = Some(sample.clone());
        if during.start() < self.start {
            return;
        }
        // An old value that holds again after a gap gets a row at the gap's end.
        let row = Sample { time: during.start(), ..sample.clone() };
        let value = match row.shown_value() {
            None => 0,
            Some(Value::Text(text)) => {
                self.rows.size += text.len() / 16;
                text.bytes().fold(1, |sum, byte| mix(sum, byte.into()))
            }
            Some(Value::Int(n)) => n.cast_unsigned(),
            Some(Value::UInt(n)) => *n,
            Some(number) => number.number().map_or(0, f64::to_bits),
        };
        let checksum = mix(mix(self.seed ^ row.quality() as u64, row.time.millis().cast_unsigned()), value);
        (self.rows.checksum, self.rows.size) =
            (self.rows.checksum.wrapping_add(checksum), self.rows.size + 1);
        if let Some((samples, _)) = self.rows.tags.last_mut() {
            samples.push(row);
        }
    }

    fn gap(&mut self, gap: Gap) {
        self.in_force = None;
        let Some(window) = gap.window.overlap(Window::new(self.start, Time::MAX)) else { return };
        let with_reason = match gap.reason {
            GapReason::NotCollected => 0,
            reason => window_checksum(mix(self.seed, reason as u64), window),
        };
        self.rows.checksum =
            self.rows.checksum.wrapping_sub(window_checksum(self.seed, window)).wrapping_add(with_reason);
        self.rows.has_expired |= gap.reason == GapReason::Expired;
        self.rows.size += 1;
        if let Some((_, gaps)) = self.rows.tags.last_mut() {
            gaps.push(Gap { window, ..gap });
        }
    }
}
