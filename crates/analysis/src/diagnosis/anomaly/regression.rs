//! Predicts each of several variables from all the others, by ridge regression on a baseline.
//!
//! With the precision matrix `P`, the inverse of the covariance, the error in predicting variable `i` of a centred
//! observation `y` is `(P y)[i] / P[i, i]`. One matrix inversion therefore gives every regression at once.

use nalgebra::{DMatrix, DVector};

use crate::diagnosis::stats::root_mean_square;

/// The baseline is divided into this many consecutive parts. Each is predicted by a model of the others, so that
/// its errors are as large as those of new data.
const FOLDS: usize = 8;
/// How strongly an error is discounted where the models of the folds disagree about the prediction.
const DISAGREEMENT_WEIGHT: f64 = 16.0;
/// An observation with more missing variables is not predicted.
const MAX_MISSING: usize = 64;
/// A variable is not predicted if the missing ones would raise the variance of its error by more than this factor.
const MAX_VARIANCE_GAIN: f64 = 1.25;

/// A row for each predicted variable, and a column for each observation. NaN marks no prediction.
pub(super) struct Errors {
    pub baseline: DMatrix<f64>,
    pub window: DMatrix<f64>,
}

/// The sums from which a mean and a covariance follow.
struct Moments {
    count: f64,
    sum: DVector<f64>,
    products: DMatrix<f64>,
}

struct Model {
    mean: DVector<f64>,
    /// The first rows of the precision matrix.
    precision: DMatrix<f64>,
}

impl Moments {
    fn of(observations: &DMatrix<f64>) -> Moments {
        let products = observations * observations.transpose();
        Moments { count: observations.ncols() as f64, sum: observations.column_sum(), products }
    }

    fn plus(&self, other: &Moments, sign: f64) -> Moments {
        Moments {
            count: self.count + sign * other.count,
            sum: &self.sum + &other.sum * sign,
            products: &self.products + &other.products * sign,
        }
    }

    fn model(&self, ridge: f64, rows: usize) -> Option<Model> {
        let (mean, size) = (&self.sum / self.count, self.sum.len());
        let mut covariance = &self.products / self.count - &mean * mean.transpose();
        (0..size).for_each(|at| covariance[(at, at)] += ridge);
        Some(Model {
            precision: covariance.cholesky()?.solve(&DMatrix::identity(size, rows)).transpose(),
            mean,
        })
    }
}

impl Model {
    fn errors(&self, observations: &DMatrix<f64>, predicted: usize) -> DMatrix<f64> {
        let precision = self.precision.rows(0, predicted).into_owned();
        let (mut errors, offsets) = (&precision * observations, &precision * &self.mean);
        for observation in errors.as_mut_slice().chunks_mut(predicted) {
            for (at, error) in observation.iter_mut().enumerate() {
                *error = (*error - offsets[at]) / precision[(at, at)];
            }
        }
        errors
    }

    /// Replaces each missing variable with its expected value given the rest. Returns the places of the errors
    /// that are then unreliable, as (variable, observation). It needs the whole precision matrix.
    fn impute_missing(&self, observations: &mut DMatrix<f64>, predicted: usize) -> Vec<(usize, usize)> {
        let (size, mut unreliable) = (observations.nrows(), Vec::new());
        let mut latest: Option<(Vec<usize>, DMatrix<f64>, Vec<usize>)> = None;
        for (at, values) in observations.as_mut_slice().chunks_mut(size).enumerate() {
            let missing: Vec<usize> = (0..size).filter(|variable| values[*variable].is_nan()).collect();
            if missing.is_empty() {
                continue;
            }
            missing.iter().for_each(|variable| values[*variable] = self.mean[*variable]);
            if latest.as_ref().is_none_or(|(known, ..)| *known != missing) {
                latest = self
                    .imputation_weights(&missing, predicted)
                    .map(|(weights, lost)| (missing.clone(), weights, lost));
            }
            let Some((_, weights, lost)) = &latest else {
                unreliable.extend((0..predicted).map(|variable| (variable, at)));
                continue;
            };
            let shifts = weights * (DVector::from_column_slice(values) - &self.mean);
            missing.iter().zip(shifts.iter()).for_each(|(variable, shift)| values[*variable] -= shift);
            unreliable.extend(lost.iter().map(|variable| (*variable, at)));
        }
        unreliable
    }

    /// The weights that predict the `missing` variables, and the variables that cannot be predicted without them.
    fn imputation_weights(&self, missing: &[usize], predicted: usize) -> Option<(DMatrix<f64>, Vec<usize>)> {
        if missing.len() > MAX_MISSING || missing.len() == self.mean.len() {
            return None;
        }
        let rows = self.precision.select_rows(missing);
        let weights = rows.select_columns(missing).cholesky()?.solve(&rows);
        let is_lost = |at: &usize| {
            let (own, explained) = (self.precision[(*at, *at)], rows.column(*at).dot(&weights.column(*at)));
            (own - explained) * MAX_VARIANCE_GAIN < own
        };
        let lost = (0..predicted).filter(is_lost).collect();
        Some((weights, lost))
    }
}

/// The errors in predicting the first `predicted` variables. Each column of the matrices is an observation of
/// variables with a variance of about 1. Those of the baseline are complete; the window's may have NaN.
pub(super) fn errors(
    baseline: &DMatrix<f64>,
    mut window: DMatrix<f64>,
    predicted: usize,
    min_ridge: f64,
) -> Option<Errors> {
    let (size, count) = baseline.shape();
    // Many variables and few observations overfit unless the ridge grows.
    let variables_per_observation = size as f64 / count as f64;
    let ridge = min_ridge.max(0.5 * variables_per_observation * variables_per_observation);
    let start = |fold: usize| fold * count / FOLDS;
    let columns = |fold: usize| start(fold)..start(fold + 1);
    let part = |fold: usize| baseline.columns_range(columns(fold)).into_owned();
    let folds: Vec<Moments> = (0..FOLDS).map(|fold| Moments::of(&part(fold))).collect();
    let all = folds[2..].iter().fold(folds[0].plus(&folds[1], 1.0), |all, fold| all.plus(fold, 1.0));

    let has_missing = window.iter().any(|x| x.is_nan());
    let model = all.model(ridge, if has_missing { size } else { predicted })?;
    let unreliable = model.impute_missing(&mut window, predicted);
    let mut errors =
        Errors { baseline: DMatrix::zeros(predicted, count), window: model.errors(&window, predicted) };
    let mut disagreement = vec![0.0; errors.window.len()];
    for (fold, moments) in folds.iter().enumerate() {
        let others = all.plus(moments, -1.0).model(ridge, predicted)?;
        errors.baseline.columns_range_mut(columns(fold)).copy_from(&others.errors(&part(fold), predicted));
        let theirs = others.errors(&window, predicted);
        for ((sum, theirs), own) in
            disagreement.iter_mut().zip(theirs.as_slice()).zip(errors.window.as_slice())
        {
            *sum += (theirs - own).powi(2) * (FOLDS - 1) as f64 / FOLDS as f64;
        }
    }

    // `disagreement` is the jackknife variance of each prediction. It is large where the window lies far outside
    // the baseline, in a direction that the baseline says little about. An error there is weak evidence.
    let variances: Vec<f64> = errors
        .baseline
        .row_iter()
        .map(|row| root_mean_square(row.iter().copied()).powi(2).max(1e-12))
        .collect();
    for (at, error) in errors.window.as_mut_slice().iter_mut().enumerate() {
        let excess =
            (disagreement[at] / variances[at % predicted] - 2.0 * variables_per_observation).max(0.0);
        *error /= (1.0 + DISAGREEMENT_WEIGHT * excess).sqrt();
    }
    unreliable.into_iter().for_each(|place| errors.window[place] = f64::NAN);
    Some(errors)
}
