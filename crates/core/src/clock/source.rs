//! Reading the operating system's clocks.

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use super::rules::{OsClocks, TOLERANCE_MILLIS};
use crate::series::Time;

/// systemd-timesyncd touches this file each time that it synchronises the clock. The kernel's own flag cannot be
/// read, because the systemd unit's `ProtectClock` denies the `adjtimex` call.
const SYNC_MARKER: &str = "/run/systemd/timesync/synchronized";
/// A little over timesyncd's longest default interval between two synchronisations, which is 2,048 s.
const SYNC_VALID_MILLIS: i64 = 40 * 60_000;
const READ_MARKER_EVERY_MILLIS: i64 = 1_000;

pub enum Source {
    System { start: Instant, marker: SyncMarker },
    Manual(OsClocks),
}

impl Source {
    pub fn system() -> Source {
        Source::System { start: Instant::now(), marker: SyncMarker::at(SYNC_MARKER.into()) }
    }

    pub fn read(&mut self) -> OsClocks {
        match self {
            Source::System { start, marker } => {
                let (monotonic, system) = (start.elapsed().as_millis() as i64, time_of(SystemTime::now()));
                OsClocks { monotonic, system, is_synchronised: marker.is_synchronised(monotonic, system) }
            }
            Source::Manual(clocks) => *clocks,
        }
    }
}

fn time_of(time: SystemTime) -> Time {
    jiff::Timestamp::try_from(time).unwrap_or_default().into()
}

pub struct SyncMarker {
    path: PathBuf,
    /// When to look at the file again, on the monotonic clock.
    next_read: i64,
    /// When the file was last touched, and what the system clock minus the monotonic clock was when we first saw that.
    /// If that difference changes later, someone has set the system clock since.
    touched: Option<(Time, Time)>,
}

impl SyncMarker {
    fn at(path: PathBuf) -> SyncMarker {
        SyncMarker { path, next_read: 0, touched: None }
    }

    /// Whether the clock was synchronised recently, and has not been set since.
    fn is_synchronised(&mut self, monotonic: i64, system: Time) -> bool {
        let origin = system.plus_millis(-monotonic);
        if monotonic >= self.next_read {
            self.next_read = monotonic + READ_MARKER_EVERY_MILLIS;
            let touched = self.path.metadata().and_then(|file| file.modified()).ok().map(time_of);
            if touched != self.touched.map(|(time, _)| time) {
                self.touched = touched.map(|time| (time, origin));
            }
        }
        self.touched.is_some_and(|(time, origin_then)| {
            (-TOLERANCE_MILLIS..SYNC_VALID_MILLIS).contains(&system.millis_since(time))
                && origin.millis_since(origin_then).abs() <= TOLERANCE_MILLIS
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_counts_as_synchronised_only_if_it_was_not_set_since_the_marker_was_touched() {
        let path = std::env::temp_dir().join(format!("tagbridge-sync-marker-{}", std::process::id()));
        let (mut marker, now) = (SyncMarker::at(path.clone()), time_of(SystemTime::now()));
        assert!(!marker.is_synchronised(0, now));
        std::fs::write(&path, "").unwrap();
        assert!(marker.is_synchronised(1_000, now.plus_millis(1_000)));
        assert!(!marker.is_synchronised(2_000, now.plus_millis(600_000)), "the clock was set by hand");
        assert!(
            !marker.is_synchronised(3_600_000, now.plus_millis(3_600_000)),
            "the time service has stopped"
        );
        std::fs::remove_file(&path).unwrap();
    }
}
