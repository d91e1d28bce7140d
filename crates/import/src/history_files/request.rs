//! What the user says about a history file, where the file itself does not show it.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::quality::QualityCodes;
use crate::sheet;

/// How long an imported analog value holds, unless the user says otherwise.
pub const DEFAULT_MAX_GAP: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub asset: Option<String>,
    /// The `--column` options. Each pairs a header, or a name in the tag column, with the tag or the role that it
    /// stands for.
    pub columns: Vec<(String, String)>,
    pub table_options: sheet::Options,
    /// The zone of times with no offset. It overrides the zone that a header or title states.
    pub zone: Option<TimeZone>,
    pub repeated_hour: Option<Occurrence>,
    pub quality_codes: Option<QualityCodes>,
    pub values: Option<Values>,
    pub max_gap: Option<Duration>,
    pub skip_bad_rows: bool,
}

/// One of the two passes through the hour that occurs twice when clocks go back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occurrence {
    First,
    Second,
}

/// Whether a file's values come before or after a tag's `scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    Raw,
    Scaled,
}
