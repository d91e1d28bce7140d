//! Draws trends as PNG or SVG: lines, min-max bands, limits and gaps, on axes in plant time.

mod draw;
mod panel;

use std::sync::Once;

use anyhow::Result;
use jiff::tz::TimeZone;
pub(crate) use panel::Panel;
use plotters::prelude::{BitMapBackend, FontStyle, IntoDrawingArea, SVGBackend};
use tagbridge_core::series::Window;

const WIDTH: u32 = 960;
const FONT: &str = "sans-serif";

/// Panels above each other, which share the time axis.
#[derive(Clone, Debug)]
pub struct Chart {
    pub(crate) zone: TimeZone,
    pub(crate) window: Window,
    pub(crate) panels: Vec<Panel>,
}

impl Chart {
    pub fn png(&self) -> Result<Vec<u8>> {
        register_font();
        let mut pixels = vec![0; (WIDTH * self.height() * 3) as usize];
        self.draw(&BitMapBackend::with_buffer(&mut pixels, (WIDTH, self.height())).into_drawing_area())?;
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, WIDTH, self.height());
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(file)
    }

    /// One `<svg>` element with no style sheet or script, in which all text is escaped.
    pub fn svg(&self) -> Result<String> {
        register_font();
        let mut text = String::new();
        self.draw(&SVGBackend::with_string(&mut text, (WIDTH, self.height())).into_drawing_area())?;
        Ok(text)
    }
}

/// The font is built in, because an appliance may have none installed.
fn register_font() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let registered = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        assert!(registered.is_ok(), "the built-in font is valid");
    });
}

#[cfg(test)]
mod tests {
    use tagbridge_analysis::in_memory::{MemoryHistory, between, series};
    use tagbridge_core::series::{Gap, GapReason};
    use tagbridge_model::Level;

    use super::*;

    fn chart(values: &[f64], limit: Option<f64>) -> Chart {
        let (history, window) = (MemoryHistory::new(&[("level", "")]), between(0.0, 3600.0));
        let samples = series(values.iter().zip(0..).map(|(x, minute)| (f64::from(minute * 60), *x)));
        let mut panel = Panel::new("<script>& level".into(), Some("m³".into()));
        let gap = Gap { window: between(1800.0, 3000.0), reason: GapReason::LinkLost };
        panel.add_samples(history.tag("level"), &samples, window, &[gap]);
        limit.into_iter().for_each(|limit| panel.add_limit(Level::High, vec![(window, limit)]));
        Chart { zone: TimeZone::get("Europe/Berlin").unwrap(), window, panels: vec![panel] }
    }

    #[test]
    fn a_chart_names_its_limits_gaps_and_times_and_escapes_its_text() {
        let svg = chart(&[50.0], Some(80.0)).svg().unwrap();
        for text in ["high 80", "link lost", "01:30", "m³", "&lt;script&gt;&amp;"] {
            assert!(svg.contains(text), "{text} is missing");
        }
        assert!(!svg.contains("<script"));
    }

    #[test]
    fn no_values_and_extreme_ones_still_give_a_picture() {
        for values in [&[][..], &[1e308, -1e308], &[1.8e19], &[5e-324]] {
            assert!(chart(values, None).png().unwrap().starts_with(b"\x89PNG"));
        }
    }
}
