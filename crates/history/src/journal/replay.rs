//! Turns one series' rows back into its samples and gaps.

use tagbridge_core::series::{GapReason, Sample, Time};

use super::rows::{FeedId, Payload, RowContent, Rows, read_rows};
use crate::catalog::UnitAndScaleId;
use crate::encoding::Corrupt;
use crate::track::{RunContent, Track};

/// The state of a series after some of its rows.
pub struct Replay<'a> {
    track: &'a mut Track,
    /// The earliest time that the next row can have.
    pub earliest_next: Time,
    feed: FeedId,
    unit_scale: UnitAndScaleId,
    /// Whether the last row was a sample.
    is_holding: bool,
}

impl Replay<'_> {
    /// `start` is the time at which the journal begins. This clears the track.
    pub fn new(track: &mut Track, start: Time) -> Replay<'_> {
        track.clear();
        Replay { track, earliest_next: start, feed: 0, unit_scale: 0, is_holding: false }
    }

    /// The feed up to whose watermark the last sample holds. There is none during a gap.
    pub fn holding_feed(&self) -> Option<FeedId> {
        self.is_holding.then_some(self.feed)
    }

    pub fn read(&mut self, rows: &Rows) -> Result<(), Corrupt> {
        read_rows(&rows.bytes, |row| {
            match row.payload {
                Payload::Change(change) => {
                    let last = self.track.samples.last().filter(|_| self.is_holding).ok_or(Corrupt)?;
                    self.hold(change.apply(last, row.time)?);
                }
                Payload::Whole(RowContent::FeedAndScale { feed, unit_scale }) => {
                    (self.earliest_next, self.feed, self.unit_scale) = (row.time, feed, unit_scale);
                }
                Payload::Whole(RowContent::Gap(reason)) => self.gap(row.time, reason),
                Payload::Whole(sample) => self.hold(sample.into_sample(row.time).ok_or(Corrupt)?),
            }
            Ok(())
        })
    }

    #[inline]
    fn hold(&mut self, sample: Sample) {
        let time = sample.time;
        self.track.hold_from(time.max(self.earliest_next), sample, self.unit_scale);
        (self.earliest_next, self.is_holding) = (self.earliest_next.max(time.plus_millis(1)), true);
    }

    pub fn gap(&mut self, from: Time, reason: GapReason) {
        self.track.gap_from(from, reason);
        (self.earliest_next, self.is_holding) = (from, false);
    }

    /// Writes the fewest rows that lead to this state. Returns the time from which they give the same track.
    pub fn write_state(&self, place: u8, rows: &mut Rows) -> Time {
        let from = self.earliest_next;
        let (time, content) =
            match (self.track.runs.last().map(|run| &run.content), self.track.samples.last()) {
                (Some(RunContent::Gap(reason)), _) => (from, RowContent::Gap(*reason)),
                (_, Some(sample)) => (sample.time, RowContent::of(sample)),
                (_, None) => return Time::MIN,
            };
        rows.push(place, from, &RowContent::FeedAndScale { feed: self.feed, unit_scale: self.unit_scale });
        rows.push(place, time, &content);
        from
    }
}
