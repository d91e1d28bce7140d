//! Statistics of plain numbers. NaN stands for a missing value, and every function skips it.

use std::ops::Range;

/// Returns the mean, or NaN if there is no value.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (mut sum, mut count) = (0.0, 0.0);
    for x in values {
        if !x.is_nan() {
            (sum, count) = (sum + x, count + 1.0);
        }
    }
    sum / count
}

pub fn root_mean_square(values: impl IntoIterator<Item = f64>) -> f64 {
    mean(values.into_iter().map(|x| x * x)).sqrt()
}

pub fn mean_and_stddev(values: &[f64]) -> (f64, f64) {
    let centre = mean(values.iter().copied());
    (centre, root_mean_square(values.iter().map(|x| x - centre)))
}

/// The value below which `share` of the values lie, or NaN if there is none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().filter(|x| !x.is_nan()).collect();
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    *values.select_nth_unstable_by((last as f64 * share).round() as usize, f64::total_cmp).1
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The greatest value, or 0 if none is positive.
pub fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

pub fn count_present(values: &[f64]) -> usize {
    values.iter().filter(|x| !x.is_nan()).count()
}

pub fn or_zero(x: f64) -> f64 {
    if x.is_nan() { 0.0 } else { x }
}

/// Pearson's correlation over the positions where both have a value. It is 0 if either is constant there.
pub fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let pairs = || a.iter().zip(b).filter(|(x, y)| !x.is_nan() && !y.is_nan());
    let (mean_a, mean_b) = (mean(pairs().map(|pair| *pair.0)), mean(pairs().map(|pair| *pair.1)));
    let (mut ab, mut aa, mut bb) = (0.0, 0.0, 0.0);
    for (x, y) in pairs() {
        let (x, y) = (x - mean_a, y - mean_b);
        (ab, aa, bb) = (ab + x * y, aa + x * x, bb + y * y);
    }
    or_zero(ab / (aa.sqrt() * bb.sqrt())).clamp(-1.0, 1.0)
}

/// A least-squares line through values whose positions are 0, 1, 2 and so on.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub slope: f64,
    pub intercept: f64,
    /// The sum of the squared distances of the positions from their mean.
    pub position_squares: f64,
}

impl Line {
    pub fn fit(values: &[f64]) -> Line {
        let points = || values.iter().enumerate().filter(|(_, y)| !y.is_nan()).map(|(x, y)| (x as f64, *y));
        let (mean_x, mean_y) = (mean(points().map(|point| point.0)), mean(points().map(|point| point.1)));
        let (mut xy, mut xx) = (0.0, 0.0);
        for (x, y) in points() {
            (xy, xx) = (xy + (x - mean_x) * (y - mean_y), xx + (x - mean_x) * (x - mean_x));
        }
        let slope = or_zero(xy / xx);
        Line { slope, intercept: mean_y - slope * mean_x, position_squares: xx }
    }

    pub fn at(self, position: f64) -> f64 {
        self.intercept + self.slope * position
    }

    pub fn residuals(self, values: &[f64]) -> Vec<f64> {
        values.iter().enumerate().map(|(at, y)| y - self.at(at as f64)).collect()
    }
}

/// The values minus their least-squares line.
pub fn detrended(values: &[f64]) -> Vec<f64> {
    Line::fit(values).residuals(values)
}

/// The mean of each `length` values in turn.
pub fn chunk_means(values: &[f64], length: usize) -> Vec<f64> {
    values.chunks(length.max(1)).map(|chunk| mean(chunk.iter().copied())).collect()
}

/// The sum of the first 0, 1, 2 and so on values.
pub fn prefix_sums(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sum = 0.0;
    let sums = values.into_iter().map(|x| {
        sum += or_zero(x);
        sum
    });
    std::iter::once(0.0).chain(sums).collect()
}

/// Returns the positions of each unbroken run of true values.
pub fn true_runs(flags: &[bool]) -> Vec<Range<usize>> {
    let (mut start, mut runs) = (0, Vec::new());
    for run in flags.chunk_by(|a, b| a == b) {
        if run[0] {
            runs.push(start..start + run.len());
        }
        start += run.len();
    }
    runs
}

/// Where the run of neighbouring values with the greatest sum begins, if any value is positive.
pub fn start_of_greatest_run(values: impl IntoIterator<Item = f64>) -> Option<usize> {
    let (mut sum, mut start, mut best) = (0.0, 0, (0.0, None));
    for (at, x) in values.into_iter().enumerate() {
        if sum <= 0.0 {
            (sum, start) = (0.0, at);
        }
        sum += or_zero(x);
        if sum > best.0 {
            best = (sum, Some(start));
        }
    }
    best.1
}
