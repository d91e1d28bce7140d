//! Decides the time of each sample, by the appliance's clock.

use tagbridge_core::series::Time;
use tagbridge_model::config::Timestamps;

/// A server's clock counts as right if it is within this many milliseconds of ours.
pub const SKEW_TOLERANCE_MILLIS: i64 = 2000;
/// A timestamp that is more than this before the watermark is rejected as too old.
const MAX_AGE_MILLIS: i64 = 10_000;
/// The same limit for `timestamps = "source"`, which is meant for devices that store and forward.
const MAX_SOURCE_AGE_MILLIS: i64 = 86_400_000;
/// A timestamp may be this much before the previous sample's time without being wrong, because that sample may have
/// been moved to a later time.
const MAX_SHIFT_MILLIS: i64 = 1000;
/// Changes that the server saw no further apart than this may have the same source timestamp.
const SAME_MOMENT_MILLIS: i64 = 5;
const SKEW_WINDOW_MILLIS: i64 = 60_000;

/// How far a server's clock is ahead of ours, in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Skew {
    estimate: Option<i64>,
    /// When the present window of measurement began, and the highest lower bound of the skew in it.
    window: Option<(Time, i64)>,
}

impl Skew {
    pub fn millis(self) -> Option<i64> {
        self.estimate
    }

    /// The milliseconds to subtract from its timestamps.
    pub fn correction(self) -> i64 {
        self.estimate.filter(|skew| skew.abs() > SKEW_TOLERANCE_MILLIS).unwrap_or(0)
    }

    pub fn our_clock_stepped(&mut self, millis: i64) {
        (self.estimate, self.window) = (self.estimate.map(|skew| skew - millis), None);
    }

    /// The server stamped `theirs` after we `sent` a request and before we `received` the answer. That bounds the
    /// skew on both sides, so a delay in the network is never taken for a change of clock, and a real step shows in
    /// the next answer.
    pub fn observe(&mut self, theirs: Time, sent: Time, received: Time) {
        let (low, high) = (theirs.millis_since(received), theirs.millis_since(sent.min(received)));
        let bounded = self.estimate.unwrap_or(low).clamp(low, high);
        let (since, best) =
            self.window.map_or((received, low), |(since, best)| (since, best.max(low).min(high)));
        // A Publish request waits long, so the upper bound alone would let a slow drift go unseen.
        let window_ends = received.millis_since(since) >= SKEW_WINDOW_MILLIS;
        self.estimate = Some(if window_ends { best } else { bounded });
        self.window = (!window_ends).then_some((since, best));
    }
}

/// What is the same for all values of one message.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub mode: Timestamps,
    pub receipt: Time,
    pub skew: Skew,
    /// The subscription's watermark before this message.
    pub watermark: Time,
}

/// The times of a node's previous value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LastTimestamps {
    /// The time under which it was stored.
    pub time: Time,
    pub source: Option<Time>,
    pub server: Option<Time>,
    pub receipt: Time,
    /// When the node was requested. It is `None` once the first value has come.
    pub requested: Option<Time>,
}

impl LastTimestamps {
    pub const NONE: LastTimestamps =
        LastTimestamps { time: Time::MIN, source: None, server: None, receipt: Time::MIN, requested: None };
}

/// Why a source timestamp was not used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampFault {
    Absent,
    InTheFuture,
    TooOld,
    SteppedBack,
    Frozen,
}

impl TimestampFault {
    pub fn message(self) -> &'static str {
        match self {
            TimestampFault::Absent => "was absent",
            TimestampFault::InTheFuture => "lay in the future",
            TimestampFault::TooOld => "lay too far back",
            TimestampFault::SteppedBack => "went backwards",
            TimestampFault::Frozen => "stood still while the value changed",
        }
    }
}

impl Arrival {
    /// Decides the time of a sample, which is always after that of the node's last sample. Unless the mode is
    /// `Receipt`, it is the source timestamp if that is plausible, or else the server timestamp, or else the time of
    /// receipt. The second result says why the source timestamp was rejected. `sampling` is the item's sampling
    /// interval in milliseconds.
    #[inline]
    pub fn sample_time(
        &self,
        last: &LastTimestamps,
        sampling: i64,
        source: Option<Time>,
        server: Option<Time>,
    ) -> (Time, Option<TimestampFault>) {
        let earliest = last.time.plus_millis(1).max(last.requested.unwrap_or(Time::MIN));
        let (correction, max_age) = match self.mode {
            Timestamps::Receipt => return (self.receipt.max(earliest), None),
            Timestamps::Source => (0, MAX_SOURCE_AGE_MILLIS),
            Timestamps::Auto => (self.skew.correction(), MAX_AGE_MILLIS + sampling),
        };
        let validate = |stamp: Option<Time>, correction: i64| {
            let time = stamp.ok_or(TimestampFault::Absent)?.plus_millis(-correction);
            match time.millis_since(self.receipt) {
                ahead if ahead > SKEW_TOLERANCE_MILLIS => Err(TimestampFault::InTheFuture),
                // The clock is only a little fast. Keep the spacing of its samples, but store none in the future.
                1.. => Ok(time
                    .plus_millis(correction - self.skew.millis().unwrap_or(0).max(correction))
                    .min(self.receipt)),
                // The first value of an item is stored from the present on, however old its source timestamp is.
                _ if last.requested.is_some() => Ok(time),
                _ if self.watermark.millis_since(time) > max_age => Err(TimestampFault::TooOld),
                _ => Ok(time),
            }
        };
        // Two changes within one tick of the source's clock have the same timestamp, and arrive together. If time has
        // passed between them, the timestamp is frozen.
        let is_repeated = source.is_some() && source == last.source && last.requested.is_none();
        let server_is_frozen = server == last.server;
        let has_time_passed = || {
            let by_server = server.zip(last.server).filter(|_| !server_is_frozen);
            let (now, before) = by_server.unwrap_or((self.receipt, last.receipt));
            now.millis_since(before) > SAME_MOMENT_MILLIS
        };
        let checked = match validate(source, correction) {
            Ok(time)
                if is_repeated && (earliest.millis_since(time) > SAME_MOMENT_MILLIS || has_time_passed()) =>
            {
                Err(TimestampFault::Frozen)
            }
            Err(_) if is_repeated => Err(TimestampFault::Frozen),
            Ok(time)
                if last.requested.is_none()
                    && time < earliest
                    && (source < last.source || earliest.millis_since(time) > MAX_SHIFT_MILLIS) =>
            {
                Err(TimestampFault::SteppedBack)
            }
            other => other,
        };
        match checked {
            Ok(time) => (time.max(earliest), None),
            Err(fault) => {
                let by_server = validate(server, self.skew.correction()).ok().filter(|time| {
                    earliest.millis_since(*time) <= MAX_SHIFT_MILLIS && !(is_repeated && server_is_frozen)
                });
                (by_server.or(last.requested).unwrap_or(self.receipt).max(earliest), Some(fault))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NOW: i64 = 1_800_000_000_000;

    fn at(offset: i64) -> Time {
        Time::from_millis(NOW + offset)
    }

    fn arrival(mode: Timestamps, skew: i64) -> Arrival {
        Arrival {
            mode,
            receipt: at(0),
            skew: Skew { estimate: Some(skew), window: None },
            watermark: at(-1000),
        }
    }

    fn after(last: i64) -> LastTimestamps {
        LastTimestamps { time: at(last), source: Some(at(last)), receipt: at(0), ..LastTimestamps::NONE }
    }

    #[test]
    fn a_skew_is_taken_off_only_when_over_two_seconds() {
        let place = |skew, source| {
            arrival(Timestamps::Auto, skew).sample_time(&after(-9000), 0, Some(at(source)), None)
        };
        assert_eq!(place(-1500, -1800), (at(-1800), None));
        assert_eq!(place(7_200_000, 7_199_700), (at(-300), None));
        assert_eq!(place(-7_200_000, -7_200_300), (at(-300), None));
        assert_eq!(place(1500, 1200), (at(-300), None), "but never into the future");
    }

    #[test]
    fn a_wrong_source_time_gives_way_to_the_servers_and_then_to_receipt() {
        let auto = arrival(Timestamps::Auto, 0);
        for (source, why) in [
            (None, TimestampFault::Absent),
            (Some(Time::default()), TimestampFault::TooOld),
            (Some(at(365 * 86_400_000)), TimestampFault::InTheFuture),
            (Some(at(-900)), TimestampFault::SteppedBack),
        ] {
            assert_eq!(auto.sample_time(&after(-800), 0, source, Some(at(-200))), (at(-200), Some(why)));
            assert_eq!(auto.sample_time(&after(-800), 0, source, Some(Time::default())), (at(0), Some(why)));
        }
    }

    #[test]
    fn a_first_value_holds_from_when_it_was_asked_for() {
        let first = LastTimestamps { requested: Some(at(-400)), ..after(-60_000) };
        for mode in [Timestamps::Auto, Timestamps::Source] {
            assert_eq!(
                arrival(mode, 0).sample_time(&first, 0, Some(at(-7 * 86_400_000)), None),
                (at(-400), None)
            );
            assert_eq!(arrival(mode, 0).sample_time(&first, 0, Some(at(-100)), None), (at(-100), None));
        }
    }

    #[test]
    fn two_changes_in_one_millisecond_are_no_fault() {
        assert_eq!(
            arrival(Timestamps::Auto, 0).sample_time(&after(-5), 0, Some(at(-5)), None),
            (at(-4), None)
        );
    }

    #[test]
    fn a_frozen_source_time_gives_way_to_the_servers_and_if_that_is_frozen_too_to_receipt() {
        let last = LastTimestamps { server: Some(at(-900)), receipt: at(-500), ..after(-900) };
        for mode in [Timestamps::Auto, Timestamps::Source] {
            let place = |server| arrival(mode, 0).sample_time(&last, 0, last.source, server);
            assert_eq!(place(Some(at(-200))), (at(-200), Some(TimestampFault::Frozen)));
            assert_eq!([place(last.server), place(None)], [(at(0), Some(TimestampFault::Frozen)); 2]);
        }
    }

    #[test]
    fn the_other_modes_do_as_they_are_named() {
        let place = |mode| arrival(mode, 5000).sample_time(&after(-900_000), 0, Some(at(-600_000)), None).0;
        assert_eq!((place(Timestamps::Source), place(Timestamps::Receipt)), (at(-600_000), at(0)));
    }

    #[test]
    fn a_stall_is_no_skew_but_a_step_and_a_drift_are() {
        let mut skew = Skew::default();
        skew.observe(at(-1), at(-2), at(0));
        skew.observe(at(1000), at(500), at(6000));
        assert_eq!(skew.millis(), Some(-1));
        skew.observe(at(7000 - 3_600_000), at(6900), at(7000));
        assert_eq!(skew.correction(), -3_599_900);
        (8..130).for_each(|second| {
            skew.observe(at(second * 1000 - 3_601_000), at(second * 1000 - 1500), at(second * 1000))
        });
        assert_eq!(skew.millis(), Some(-3_601_000));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_timestamps_land_after_the_last_sample_and_not_after_receipt(
            last in -20_000..-1_i64,
            skew in -5000..5000_i64,
            source in prop::option::of(-30_000..30_000_i64),
            server in prop::option::of(-30_000..30_000_i64),
        ) {
            let (time, _) = arrival(Timestamps::Auto, skew).sample_time(&after(last), 0, source.map(at), server.map(at));
            prop_assert!(at(last) < time && time <= at(0));
        }
    }
}
