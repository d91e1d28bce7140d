//! The figures by which ISA-18.2 judges the load that an alarm system puts on its operators.

use tagbridge_core::series::{Time, Window};

use crate::calendar::MINUTE;

pub const TEN_MINUTES: i64 = 10 * MINUTE;
/// A flood begins with more than this many alarms in ten minutes.
const FLOOD_ABOVE: usize = 10;
/// It ends when ten minutes have fewer than this many.
const FLOOD_ENDS_BELOW: usize = 5;
/// An alarm chatters if it is raised this often within a minute.
pub const CHATTERING_FROM: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Flood {
    /// From its first alarm to its last.
    pub window: Window,
    pub alarms: usize,
    pub max_per_ten_minutes: usize,
}

/// For each of the times, which are in order, how many lie in the `millis` that end with it.
fn trailing_counts(times: &[Time], millis: i64) -> impl Iterator<Item = usize> {
    let mut first = 0;
    times.iter().enumerate().map(move |(at, time)| {
        first += times[first..].iter().take_while(|earlier| time.millis_since(**earlier) >= millis).count();
        at + 1 - first
    })
}

/// The most of these times, which are in order, that lie within any span of `millis`.
pub fn most_within(times: &[Time], millis: i64) -> usize {
    trailing_counts(times, millis).max().unwrap_or(0)
}

/// Finds the alarm floods in `times`, which are in order. It uses a sliding window of ten minutes, so a burst is found
/// even if it straddles a round time.
pub fn floods(times: &[Time]) -> Vec<Flood> {
    // Each flood's first and last alarm, and its highest count.
    let (mut found, mut is_open) = (Vec::<(usize, usize, usize)>::new(), false);
    for (at, count) in trailing_counts(times, TEN_MINUTES).enumerate() {
        // The count is lowest just before an alarm arrives.
        is_open &= count > FLOOD_ENDS_BELOW;
        match found.last_mut() {
            Some((_, last, peak)) if is_open => (*last, *peak) = (at, count.max(*peak)),
            earlier if count > FLOOD_ABOVE => {
                let first = earlier.map_or(0, |(_, last, _)| *last + 1).max(at + 1 - count);
                found.push((first, at, count));
                is_open = true;
            }
            _ => {}
        }
    }
    let flood = |(first, last, peak): (usize, usize, usize)| Flood {
        window: Window::new(times[first], times[last]),
        alarms: last + 1 - first,
        max_per_ten_minutes: peak,
    };
    found.into_iter().map(flood).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_memory::{at, between};

    #[test]
    fn a_flood_needs_eleven_alarms_in_ten_minutes_and_lasts_until_there_are_fewer_than_five() {
        let every =
            |start: i32, step: i32, count: i32| (0..count).map(move |n| at(f64::from(start + n * step)));
        let steady: Vec<_> = every(0, 60, 100).collect();
        assert_eq!((floods(&steady), most_within(&steady, TEN_MINUTES)), (Vec::new(), 10));

        let times: Vec<_> = every(590, 2, 11)
            .chain(every(700, 100, 9))
            .chain(every(2000, 200, 5))
            .chain(every(9000, 1, 30))
            .collect();
        assert_eq!(
            floods(&times),
            [
                Flood { window: between(590.0, 1500.0), alarms: 20, max_per_ten_minutes: 16 },
                Flood { window: between(9000.0, 9029.0), alarms: 30, max_per_ten_minutes: 30 },
            ]
        );
    }
}
