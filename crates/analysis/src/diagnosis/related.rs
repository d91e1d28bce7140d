//! Ranks the tags that move with one series, and finds their lag.
//!
//! Two tags that merely drift have values that correlate by chance. So a tag counts as related only if its
//! changes, from one interval to the next, correlate with those of the series beyond what chance explains.

use anyhow::Result;
use realfft::num_complex::Complex64;
use tagbridge_core::series::{Gaps, Window};
use tagbridge_model::Tag;
use tagbridge_model::formula::Formula;

use super::cells::{SAMPLE_BUDGET, grid, step_for};
use super::spectrum::Fourier;
use super::stats::{chunk_means, correlation, count_present, detrended, mean, or_zero};
use crate::HistoryQuery;
use crate::query::BLOCK_MILLIS;

pub const MAX_RELATED: usize = 20;
/// All candidates are compared in at most this many cells, and the best of them again in more, for the lag.
const CELLS: usize = 3000;
const FINE_CELLS: usize = 20_000;
/// Reading a cell costs about as much as decoding this many samples.
const SAMPLES_PER_CELL: f64 = 30.0;
/// A series needs this many changes to be compared.
const MIN_CHANGES: usize = 24;
/// Changes are taken between means of 1, 4, 16 and 64 cells, since noise hides a slow relation in single cells.
const SCALES: [usize; 4] = [1, 4, 16, 64];
const MIN_CORRELATION: f64 = 0.3;
/// A correlation must be this many standard deviations from 0. This is high because many tags, lags and scales are
/// tried.
const SIGNIFICANCE: f64 = 5.0;
const MAX_AUTOCORRELATION_LAG: usize = 24;

/// What a correlation was taken between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Correlated {
    // The values, each minus its straight-line trend.
    Values,
    // The changes from one interval to the next, where those correlate more strongly.
    Changes,
}

#[derive(Clone, Copy, Debug)]
pub struct Relation {
    pub correlation: f64,
    pub of: Correlated,
    /// Positive if the tag moves before the series.
    pub lag_millis: i64,
}

#[derive(Default)]
pub struct Related<'a> {
    /// Strongest first.
    pub relations: Vec<(&'a Tag, Relation)>,
    pub step_millis: i64,
    /// The series itself has too few changes to compare.
    pub series_is_still: bool,
    pub lacking_data: Vec<&'a Tag>,
    /// How many tags were ruled out on their quarter-hour means alone.
    pub screened_out: usize,
    pub gaps: Gaps,
}

/// A series' changes at one scale, minus their mean.
struct Changes {
    values: Vec<f64>,
    autocorrelations: Vec<f64>,
    sign_changes: usize,
    spectrum: Vec<Complex64>,
}

impl Changes {
    fn of(means: &[f64], scale: usize, max_lag: usize, fourier: &mut Fourier) -> Result<Option<Changes>> {
        let mut values: Vec<f64> =
            chunk_means(means, scale).windows(2).map(|pair| pair[1] - pair[0]).collect();
        let centre = mean(values.iter().copied());
        values.iter_mut().for_each(|x| *x -= centre);
        let filled: Vec<f64> = values.iter().copied().map(or_zero).collect();
        let product = |lag: usize| filled.iter().zip(&filled[lag..]).map(|(a, b)| a * b).sum::<f64>();
        let energy = product(0);
        if count_present(&values) < MIN_CHANGES || energy <= 0.0 {
            return Ok(None);
        }
        let lags = 1..=MAX_AUTOCORRELATION_LAG.min(values.len() / 8);
        Ok(Some(Changes {
            autocorrelations: lags.map(|lag| product(lag) / energy).collect(),
            sign_changes: filled.windows(2).filter(|pair| pair[0] * pair[1] < 0.0).count(),
            spectrum: fourier.spectrum(&values, (values.len() + max_lag / scale + 2).next_power_of_two())?,
            values,
        }))
    }
}

/// The correlation of `series` with what `tag` was `lag` places earlier.
fn correlation_at(series: &[f64], tag: &[f64], lag: isize) -> f64 {
    let shift = lag.unsigned_abs().min(series.len());
    if lag >= 0 { correlation(&series[shift..], tag) } else { correlation(series, &tag[shift..]) }
}

/// The best match of two series' changes at one scale.
#[derive(Clone, Copy)]
struct Match {
    scale: usize,
    lag_cells: isize,
    correlation: f64,
    significance: f64,
}

/// The series, prepared for comparison with many tags at one step.
struct Reference {
    step: i64,
    max_lag: usize,
    values: Vec<f64>,
    changes: Vec<(usize, Changes)>,
}

impl Reference {
    fn new(means: &[f64], step: i64, max_lag_millis: i64, fourier: &mut Fourier) -> Result<Reference> {
        let (max_lag, mut changes) = ((max_lag_millis as f64 / step as f64).round() as usize, Vec::new());
        for scale in SCALES {
            changes.extend(Changes::of(means, scale, max_lag, fourier)?.map(|own| (scale, own)));
        }
        Ok(Reference { step, max_lag, values: detrended(means), changes })
    }

    fn matches(&self, means: &[f64], fourier: &mut Fourier) -> Result<Vec<Match>> {
        let mut matches = Vec::new();
        for (scale, own) in &self.changes {
            let Some(other) = Changes::of(means, *scale, self.max_lag, fourier)? else { continue };
            let products = fourier.cross_products(&own.spectrum, &other.spectrum)?;
            let size = |lag: &isize| products[lag.rem_euclid(products.len() as isize) as usize].abs();
            let most = ((self.max_lag + scale / 2) / scale) as isize;
            let lag = (-most..=most).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(0);
            let correlation = correlation_at(&own.values, &other.values, lag);
            // Bartlett's formula gives the number of independent pairs. A smooth curve, or a setpoint that moved once,
            // has even fewer: no more than it has turning points.
            let shared = own.values.iter().zip(&other.values).filter(|(a, b)| !(*a + *b).is_nan()).count();
            let autocorrelation_product: f64 =
                own.autocorrelations.iter().zip(&other.autocorrelations).map(|(a, b)| a * b).sum();
            let turns = own.sign_changes.min(other.sign_changes);
            let independent =
                (shared as f64 / (1.0 + 2.0 * autocorrelation_product).max(1.0)).min(3.0 * turns as f64);
            let significance = correlation.abs().min(0.999).atanh() * (independent - 3.0).max(0.0).sqrt();
            matches.push(Match {
                scale: *scale,
                lag_cells: lag * *scale as isize,
                correlation,
                significance,
            });
        }
        Ok(matches)
    }

    fn relation(&self, means: &[f64], fourier: &mut Fourier) -> Result<Option<Relation>> {
        let mut matches = self.matches(means, fourier)?;
        matches.retain(|found| found.significance >= SIGNIFICANCE);
        let strongest = matches.iter().max_by(|a, b| a.correlation.abs().total_cmp(&b.correlation.abs()));
        let Some(&strongest) = strongest.filter(|found| found.correlation.abs() >= MIN_CORRELATION) else {
            return Ok(None);
        };
        // The finest scale that shows the same relation gives the most exact lag.
        let agrees = |found: &&Match| {
            found.correlation * strongest.correlation > 0.0
                && found.lag_cells.abs_diff(strongest.lag_cells) <= strongest.scale
        };
        let finest = matches.iter().find(agrees).unwrap_or(&strongest);
        let (values, sign) = (detrended(means), strongest.correlation.signum());
        let (reach, most) = (finest.scale as isize - 1, self.max_lag as isize);
        let lags = (finest.lag_cells - reach..=finest.lag_cells + reach).step_by(finest.scale.div_ceil(16));
        let at_lag = lags
            .map(|lag| lag.clamp(-most, most))
            .map(|lag| (lag, correlation_at(&self.values, &values, lag)));
        let Some((lag, of_values)) = at_lag.max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1))) else {
            return Ok(None);
        };
        // Averaging raises the correlation of changes a little, which is no reason to show it in place of the other.
        let (correlation, of) = match sign * of_values >= 0.7 * strongest.correlation.abs() {
            true => (of_values, Correlated::Values),
            false => (strongest.correlation, Correlated::Changes),
        };
        Ok(Some(Relation { correlation, of, lag_millis: lag as i64 * self.step }))
    }
}

fn strongest_first(relations: &mut [(&Tag, Relation)]) {
    relations.sort_by(|a, b| b.1.correlation.abs().total_cmp(&a.1.correlation.abs()));
}

impl HistoryQuery<'_> {
    /// All related tags, of which the first [`MAX_RELATED`] have their lag at the finest step.
    pub fn related<'a>(
        &mut self,
        series: &Formula,
        candidates: &[&'a Tag],
        window: Window,
        max_lag_millis: i64,
    ) -> Result<Related<'a>> {
        let (mut fourier, mut found) = (Fourier::default(), Related::default());
        let reference = |query: &mut HistoryQuery, step: i64| -> Result<_> {
            let cells = query.series_cells(series, &Vec::from_iter(grid(window, step)), step)?;
            Ok((Reference::new(&cells.means(), step, max_lag_millis, &mut Fourier::default())?, cells))
        };
        let (coarse, cells) = reference(self, step_for(window.millis(), CELLS, 0.0).max(BLOCK_MILLIS))?;
        let interval = cells.sample_interval().unwrap_or(0.0).min(window.millis() as f64 / 100.0);
        found.gaps = cells.gaps;
        let (normal, _) = reference(self, step_for(window.millis(), CELLS, interval))?;
        found.step_millis = normal.step;
        found.series_is_still = normal.changes.iter().all(|(_, own)| own.sign_changes < 2);
        if found.series_is_still {
            return Ok(found);
        }

        let mut chosen = candidates.to_vec();
        if normal.step < coarse.step && !coarse.changes.is_empty() && candidates.len() > MAX_RELATED {
            chosen = self.screen(&coarse, candidates, window, normal.values.len(), &mut fourier)?;
            found.screened_out = candidates.len() - chosen.len();
        }
        for tag in chosen {
            let means = self.cells(tag, window, normal.step, &[window])?.means();
            if count_present(&means) <= MIN_CHANGES {
                found.lacking_data.push(tag);
            }
            found.relations.extend(normal.relation(&means, &mut fourier)?.map(|relation| (tag, relation)));
        }
        strongest_first(&mut found.relations);

        let fine_step = step_for(window.millis(), FINE_CELLS, interval);
        let affordable =
            normal.step < BLOCK_MILLIS && window.millis() as f64 / interval <= SAMPLE_BUDGET / 40.0;
        if fine_step < normal.step && affordable && !found.relations.is_empty() {
            let (fine, _) = reference(self, fine_step)?;
            for (tag, relation) in found.relations.iter_mut().take(MAX_RELATED) {
                let means = self.cells(tag, window, fine_step, &[window])?.means();
                let closer = fine.relation(&means, &mut fourier)?;
                let near = closer
                    .filter(|closer| (closer.lag_millis - relation.lag_millis).abs() <= 2 * normal.step);
                relation.lag_millis = near.map_or(relation.lag_millis, |closer| closer.lag_millis);
            }
        }
        Ok(found)
    }

    /// Chooses as many candidates as the sample budget allows, by how well their quarter-hour means correlate. It
    /// returns them in the model's order.
    fn screen<'a>(
        &mut self,
        coarse: &Reference,
        candidates: &[&'a Tag],
        window: Window,
        cells_each: usize,
        fourier: &mut Fourier,
    ) -> Result<Vec<&'a Tag>> {
        let mut scored = Vec::new();
        for &tag in candidates {
            let cells = self.cells(tag, window, coarse.step, &[window])?;
            let matches = coarse.matches(&cells.means(), fourier)?;
            // A tag without data costs nothing, and is kept so that the answer names it.
            let (score, cost) = match cells.good_millis() {
                0 => (f64::INFINITY, 0.0),
                _ => (
                    matches.first().map_or(0.0, |found| found.significance),
                    cells.samples() as f64 + SAMPLES_PER_CELL * cells_each as f64,
                ),
            };
            scored.push((score, cost, tag));
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut spent, mut chosen, mut read) = (0.0, Vec::new(), 0);
        for (_, cost, tag) in scored {
            if spent + cost > SAMPLE_BUDGET && read >= MAX_RELATED {
                break;
            }
            (spent, read) = (spent + cost, read + usize::from(cost > 0.0));
            chosen.push(tag);
        }
        chosen.sort_by_key(|tag| tag.ix);
        Ok(chosen)
    }
}
