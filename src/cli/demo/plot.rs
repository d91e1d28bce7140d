//! A bucketed trend as lines of text.

use super::fields::Fields;
use serde_json::Value;
use tagbridge_core::series::readable::wall_clock;

const ROWS: usize = 10;
const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Columns between two labels of time.
const LABEL_EVERY: usize = 12;

/// Draws a column from zero up to each bucket's maximum, and a dotted line at each limit.
pub fn lines(trend: &Value) -> Vec<String> {
    let peaks: Vec<_> = trend.list("rows").iter().map(|row| row[3].as_f64().unwrap_or_default()).collect();
    let limits = ["high", "high_high"].map(|level| Some((level, trend["limits"][level].as_f64()?)));
    let top = peaks
        .iter()
        .copied()
        .chain(limits.iter().flatten().map(|(_, limit)| *limit))
        .fold(1.0, f64::max)
        .ceil();
    let step = top / ROWS as f64;
    let row = |row: usize| {
        let floor = row as f64 * step;
        let limit = limits.iter().flatten().find(|(_, limit)| (floor..floor + step).contains(limit));
        let cell = |peak: &f64| match BLOCKS[((peak - floor) / step * 8.0).round().clamp(0.0, 8.0) as usize] {
            ' ' if limit.is_some() => '┄',
            block => block,
        };
        let label = limit.map(|(level, limit)| format!(" {level} {limit}")).unwrap_or_default();
        format!("{:4.1} ┤{}{label}", floor + step, peaks.iter().map(cell).collect::<String>())
            .trim_end()
            .to_owned()
    };
    let label =
        |row: &Value| format!("{:LABEL_EVERY$}", wall_clock(row[0].as_str().unwrap_or_default(), "%H:%M"));
    let times: String = trend.list("rows").iter().step_by(LABEL_EVERY).map(label).collect();
    (0..ROWS).rev().map(row).chain([format!("      {}", times.trim_end())]).collect()
}
