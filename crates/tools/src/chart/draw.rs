//! Draws a chart on a bitmap or an SVG back end.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use tagbridge_analysis::calendar::{self, DAY, MINUTE, SECOND};
use tagbridge_core::series::Time;
use tagbridge_core::text::{printable, shortened};

use super::panel::{Line, Panel, Point};
use super::{Chart, FONT, WIDTH};

const TEXT_COLOUR: RGBColor = RGBColor(0x22, 0x2b, 0x35);
const SECONDARY_COLOUR: RGBColor = RGBColor(0x5f, 0x6b, 0x78);
const GRID: RGBColor = RGBColor(0xe6, 0xe9, 0xed);
const GAP: RGBColor = RGBColor(0xdc, 0xdf, 0xe3);
/// The colours of a panel's lines, in turn.
const LINES: [RGBColor; 8] = [
    RGBColor(0x14, 0x5a, 0x9e),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x87, 0x62),
    RGBColor(0xa8, 0x46, 0x8c),
    RGBColor(0x8a, 0x6d, 0x00),
    RGBColor(0x2b, 0x93, 0xc9),
    RGBColor(0x5b, 0x3f, 0xa8),
    RGBColor(0x44, 0x44, 0x44),
];
const INNER_LIMIT: RGBColor = RGBColor(0xb8, 0x6e, 0x00);
const OUTER_LIMIT: RGBColor = RGBColor(0xc2, 0x25, 0x25);

/// The room for the title above each panel, and for the time axis below the last.
const TITLE_HEIGHT: i32 = 48;
const TIME_AXIS_HEIGHT: i32 = 58;
const RIGHT: i32 = WIDTH as i32 - 40;
const LEGEND_COLUMNS: usize = 3;
const LEGEND_ROW: i32 = 18;
/// The approximate width of a letter in the labels.
const LETTER_WIDTH: i32 = 8;

/// The vertical axis: its values at the lower and upper edge of the plot, and its labelled ticks.
struct ValueAxis {
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

struct Plot<'a, B: DrawingBackend> {
    chart: &'a Chart,
    panel: &'a Panel,
    area: &'a DrawingArea<B, Shift>,
    axis: ValueAxis,
    left: i32,
    top: i32,
    bottom: i32,
}

impl Chart {
    fn panel_height(&self) -> i32 {
        if self.panels.len() == 1 { 334 } else { 190 }
    }

    pub(super) fn height(&self) -> u32 {
        (self.panels.iter().map(|panel| panel.header_height() + self.panel_height()).sum::<i32>()
            + TIME_AXIS_HEIGHT) as u32
    }

    pub(super) fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let axis_of = |panel: &Panel| {
            if panel.states.is_empty() { panel.number_axis() } else { panel.state_axis() }
        };
        let axes: Vec<ValueAxis> = self.panels.iter().map(axis_of).collect();
        let labels = axes.iter().flat_map(|axis| &axis.ticks).map(|(_, label)| label.chars().count());
        let (left, mut bottom) = (24 + LETTER_WIDTH * labels.max().unwrap_or(0).max(3) as i32, 0);
        area.fill(&WHITE)?;
        for (at, (panel, axis)) in self.panels.iter().zip(axes).enumerate() {
            let top = bottom + panel.header_height();
            bottom = top + self.panel_height();
            let plot = Plot { chart: self, panel, area, axis, left, top, bottom };
            plot.header()?;
            plot.axes(at + 1 == self.panels.len())?;
            plot.gaps()?;
            for (line, colour) in panel.lines.iter().zip(LINES.into_iter().cycle()) {
                plot.values(line, colour)?;
            }
            plot.limits()?;
        }
        Ok(area.present()?)
    }
}

impl Panel {
    /// Returns the height of the title, and of the legend if there are several lines.
    fn header_height(&self) -> i32 {
        let legend_rows = if self.lines.len() > 1 { self.lines.len().div_ceil(LEGEND_COLUMNS) } else { 0 };
        TITLE_HEIGHT + LEGEND_ROW * legend_rows as i32
    }

    fn state_axis(&self) -> ValueAxis {
        let ticks = self.states.iter().enumerate().step_by(self.states.len().div_ceil(20));
        let ticks = ticks.map(|(n, name)| (n as f64, shortened(name, 18).into_owned())).collect();
        ValueAxis { low: -0.5, high: self.states.len() as f64 - 0.5, ticks }
    }

    fn number_axis(&self) -> ValueAxis {
        let values = self.lines.iter().flat_map(|line| &line.points).flat_map(|point| [point.min, point.max]);
        let all =
            values.chain(self.limits.iter().flat_map(|(_, steps)| steps.iter().map(|(_, limit)| *limit)));
        let span =
            all.map(|x| x.clamp(-1e300, 1e300)).map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let Some((low, high)) = span else { return ValueAxis { low: 0.0, high: 1.0, ticks: Vec::new() } };
        let size = low.abs().max(high.abs());
        let margin =
            if high - low > (size * 1e-12).max(1e-300) { (high - low) * 0.08 } else { (size * 0.1).max(0.5) };
        let (low, high) = (low - margin, high + margin);

        let exponent = ((high - low) / 8.0).log10().floor();
        let steps = [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powf(exponent));
        let (step, exponent) = match steps.into_iter().find(|step| (high - low) / step <= 8.0) {
            Some(step) => (step, exponent),
            None => (10.0 * steps[0], exponent + 1.0),
        };
        let label = |x: f64| match exponent {
            -9.0..=9.0 => format!("{x:.*}", (-exponent).max(0.0) as usize),
            _ => format!("{x:.3e}"),
        };
        let ticks = ((low / step).ceil() as i64..=(high / step).floor() as i64).map(|n| n as f64 * step);
        ValueAxis { low, high, ticks: ticks.map(|x| (x, label(x))).collect() }
    }
}

impl<B: DrawingBackend<ErrorType: 'static>> Plot<'_, B> {
    fn x(&self, time: Time) -> i32 {
        let share = time.millis_since(self.chart.window.start()) as f64 / self.chart.window.millis() as f64;
        self.left + (share.clamp(0.0, 1.0) * f64::from(RIGHT - self.left)).round() as i32
    }

    fn y(&self, height: f64) -> i32 {
        let share = (height - self.axis.low) / (self.axis.high - self.axis.low);
        self.bottom - (share.clamp(0.0, 1.0) * f64::from(self.bottom - self.top)).round() as i32
    }

    fn line(&self, points: impl Into<Vec<(i32, i32)>>, style: impl Into<ShapeStyle>) -> Result<()> {
        Ok(self.area.draw(&PathElement::new(points, style))?)
    }

    fn text(&self, text: &str, at: (i32, i32), anchor: HPos, size: u32, colour: RGBColor) -> Result<()> {
        let style = (FONT, size).into_font().color(&colour).pos(Pos::new(anchor, VPos::Center));
        Ok(self.area.draw_text(&printable(text), &style, at)?)
    }

    fn header(&self) -> Result<()> {
        let Panel { title, unit, lines, .. } = self.panel;
        let top = self.top - self.panel.header_height();
        let unit = unit.as_ref().map(|unit| format!(" ({})", shortened(unit, 16))).unwrap_or_default();
        self.text(
            &format!("{}{unit}", shortened(title, 40)),
            (self.left, top + 22),
            HPos::Left,
            20,
            TEXT_COLOUR,
        )?;
        let key = match (self.panel.is_bucketed, self.panel.states.is_empty()) {
            (false, _) => None,
            (true, true) => Some("line: mean, band: min to max"),
            (true, false) => Some("band: lowest to highest code"),
        };
        let key = Vec::from_iter(key.into_iter().chain(self.panel.gaps.first().map(|_| "grey: gap")));
        self.text(&key.join(", "), (RIGHT, top + 24), HPos::Right, 14, SECONDARY_COLOUR)?;
        for (at, (line, colour)) in
            lines.iter().zip(LINES.into_iter().cycle()).enumerate().filter(|_| lines.len() > 1)
        {
            let x = self.left + (at % LEGEND_COLUMNS) as i32 * (RIGHT - self.left) / LEGEND_COLUMNS as i32;
            let y = top + TITLE_HEIGHT + (at / LEGEND_COLUMNS) as i32 * LEGEND_ROW;
            self.area.draw(&Rectangle::new([(x, y - 2), (x + 14, y + 1)], colour.filled()))?;
            self.text(&shortened(&line.name, 38), (x + 20, y), HPos::Left, 14, colour)?;
        }
        Ok(())
    }

    fn axes(&self, with_times: bool) -> Result<()> {
        let Chart { zone, window, .. } = self.chart;
        for (height, label) in &self.axis.ticks {
            self.line([(self.left, self.y(*height)), (RIGHT, self.y(*height))], GRID)?;
            self.text(label, (self.left - 8, self.y(*height)), HPos::Right, 15, TEXT_COLOUR)?;
        }
        let (width, spans) = calendar::long_buckets(zone, *window, 10, 0);
        let pattern = match width {
            _ if width > 14 * DAY => "%d %b %Y",
            DAY.. => "%a %d %b",
            MINUTE.. => "%H:%M",
            SECOND.. => "%H:%M:%S",
            _ => "%M:%S%.3f",
        };
        let shown = |time: Time, pattern: &str| {
            time.timestamp().to_zoned_datetime(zone.clone()).strftime(pattern).to_string()
        };
        for tick in spans.iter().map(|span| span.start()).filter(|tick| window.contains(*tick)) {
            let pattern = if (MINUTE..DAY).contains(&width) && shown(tick, "%T") == "00:00:00" {
                "%a %d %b"
            } else {
                pattern
            };
            self.line([(self.x(tick), self.top), (self.x(tick), self.bottom + 4)], GRID)?;
            if with_times {
                self.text(
                    &shown(tick, pattern),
                    (self.x(tick), self.bottom + 16),
                    HPos::Center,
                    15,
                    TEXT_COLOUR,
                )?;
            }
        }
        let (start, end) = (shown(window.start(), "%F %T"), shown(window.end(), "%F %T"));
        let caption = format!("{start} to {end}, {}", zone.iana_name().unwrap_or("plant time"));
        if with_times {
            self.text(
                &caption,
                ((self.left + RIGHT) / 2, self.bottom + 42),
                HPos::Center,
                14,
                SECONDARY_COLOUR,
            )?;
        }
        self.line([(self.left, self.top), (self.left, self.bottom), (RIGHT, self.bottom)], SECONDARY_COLOUR)
    }

    fn gaps(&self) -> Result<()> {
        for gap in &self.panel.gaps {
            let (gap, reason) = (gap.window, &gap.reason.to_string().replace('_', " "));
            let (from, to) = (self.x(gap.start()), self.x(gap.end()));
            self.area
                .draw(&Rectangle::new([(from, self.top), (to.max(from + 1), self.bottom)], GAP.filled()))?;
            if to - from > LETTER_WIDTH * reason.len() as i32 {
                self.text(reason, ((from + to) / 2, self.bottom - 12), HPos::Center, 14, SECONDARY_COLOUR)?;
            }
        }
        Ok(())
    }

    fn values(&self, line: &Line, colour: RGBColor) -> Result<()> {
        let ends = |point: &Point| (self.x(point.window.start()), self.x(point.window.end()));
        for point in line.points.iter().filter(|_| self.panel.is_bucketed) {
            let ((from, to), (a, b)) = (ends(point), (self.y(point.min), self.y(point.max)));
            self.area.draw(&Rectangle::new(
                [(from, a.min(b) - 1), (to.max(from + 1), a.max(b) + 1)],
                colour.mix(0.25).filled(),
            ))?;
        }
        for run in line.points.chunk_by(|a, b| a.window.end() == b.window.start()) {
            let mut points = Vec::new();
            for (n, point) in run.iter().enumerate() {
                let ((from, to), Some(y)) = (ends(point), point.mean.map(|mean| self.y(mean))) else {
                    continue;
                };
                points.extend((!self.panel.is_bucketed || n == 0).then_some((from, y)));
                points.push(((from + to) / 2, y));
                points
                    .extend((!self.panel.is_bucketed || n == run.len() - 1).then_some((to.max(from + 1), y)));
            }
            // The line is drawn as two thin ones, because the bitmap back end draws spikes at the sharp corners of a
            // wide line.
            let lower: Vec<_> = points.iter().map(|(x, y)| (*x, y + 1)).collect();
            self.line(points, colour)?;
            self.line(lower, colour)?;
        }
        Ok(())
    }

    fn limits(&self) -> Result<()> {
        for (limit, steps) in &self.panel.limits {
            let is_outer = limit.name().contains('_');
            let colour = if is_outer { OUTER_LIMIT } else { INNER_LIMIT };
            for (during, height) in steps {
                let (to, y) = (self.x(during.end()), self.y(*height));
                for dash in (self.x(during.start())..to).step_by(12) {
                    self.line([(dash, y), ((dash + 7).min(to), y)], colour)?;
                }
            }
            // Inner and outer limits are named at opposite ends, so that close ones stay legible.
            let (step, x, anchor) = match is_outer {
                true => (steps.last(), RIGHT - 4, HPos::Right),
                false => (steps.first(), self.left + 6, HPos::Left),
            };
            if let Some((_, height)) = step {
                let label = format!("{} {height}", limit.name().replace('_', " "));
                self.text(&label, (x, self.y(*height) - 10), anchor, 14, colour)?;
            }
        }
        Ok(())
    }
}
