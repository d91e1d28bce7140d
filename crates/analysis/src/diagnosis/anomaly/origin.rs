//! Ranks the tags of an anomaly by how early and how strongly each departed.

use std::ops::Range;

use tagbridge_core::series::Window;

use super::residuals::{Residual, ResidualKind};
use super::table::Table;
use super::{Anomaly, Aspect, Contribution};
use crate::diagnosis::stats::{greatest, mean, or_zero, start_of_greatest_run};

const MAX_TAGS: usize = 6;
/// A tag with a smaller share is not listed, unless it has the largest.
const MIN_SHARE: f64 = 0.03;
/// Each cell's weight is this factor times that of the cell before it, so the start of an anomaly decides the ranking.
const DECAY: f64 = 0.97;
const RANKED_CELLS: usize = 200;
/// A squared residual is evidence only beyond this, which is two standard deviations.
const USUAL_SQUARE: f64 = 4.0;
/// The evidence that marks a tag's onset. A cell with less than this in all counts for less than a whole cell.
const CLEAR_EVIDENCE: f64 = 30.0;
/// A tag that departs this many cells before the one with the largest share is ranked ahead of it.
const CLEAR_LEAD: usize = 2;
/// It must also depart within this many cells of the start of the anomaly.
const MAX_LEADER_DELAY: usize = 10;
/// An episode is split where it suddenly becomes `ESCALATION` times as large as before, if it has lasted for at least
/// `MIN_CELLS_BEFORE_ESCALATION` cells.
const ESCALATION: f64 = 10.0;
const MIN_CELLS_BEFORE_ESCALATION: usize = 20;

/// A large fault may begin during a slight anomaly that has nothing to do with it. It then gets an episode of its
/// own, with its own start and origin.
pub(super) fn split_at_escalation(residuals: &[Residual], cells: Range<usize>) -> Vec<Range<usize>> {
    let size = |cell: usize| greatest(residuals.iter().map(|residual| residual.window[cell].abs()));
    let sizes = Vec::from_iter(cells.clone().map(size));
    let mut largest = sizes.clone();
    (1..largest.len()).for_each(|at| largest[at] = largest[at].max(largest[at - 1]));
    for at in MIN_CELLS_BEFORE_ESCALATION..sizes.len().saturating_sub(2) {
        // The rise may take three cells, or an eighth of the time so far.
        let before_rise = at - (at / 8).max(4);
        let usual = largest[before_rise];
        if sizes[at..at + 3].iter().all(|size| *size > ESCALATION * usual) {
            let split = cells.start + largest.partition_point(|size| *size <= 2.0 * usual);
            return vec![cells.start..split, split..cells.end];
        }
    }
    vec![cells]
}

fn excess(x: f64) -> f64 {
    (or_zero(x).powi(2) - USUAL_SQUARE).max(0.0)
}

/// The cell in which the first clear run of evidence began.
fn onset(evidence: &[f64]) -> Option<usize> {
    let (mut sum, mut start) = (0.0, 0);
    evidence.iter().enumerate().find_map(|(cell, gain)| {
        if sum <= 0.0 {
            (sum, start) = (0.0, cell);
        }
        sum += gain - 2.0 * USUAL_SQUARE;
        (sum >= CLEAR_EVIDENCE).then_some(start)
    })
}

fn aspect(residuals: &[Residual], column: usize, cells: &Range<usize>) -> Aspect {
    let size = |kind: ResidualKind| {
        let own = residuals.iter().filter(|residual| residual.column == column && residual.kind == kind);
        or_zero(mean(own.flat_map(|residual| &residual.window[cells.clone()]).map(|x| x * x)))
    };
    let (value, relation) = (size(ResidualKind::Value), size(ResidualKind::Static));
    let variation = size(ResidualKind::Spread).max(size(ResidualKind::Dynamic) / 2.0);
    if variation > value.max(relation) {
        Aspect::Variation
    } else if value > 9.0 || value > relation {
        Aspect::Value
    } else {
        Aspect::Relation
    }
}

pub(super) fn describe<'a>(table: &Table<'a>, residuals: &[Residual], cells: Range<usize>) -> Anomaly<'a> {
    let early = cells.start..cells.end.min(cells.start + RANKED_CELLS);
    let mut evidence = vec![vec![0.0; cells.len()]; table.columns.len()];
    for residual in residuals {
        // A faulty tag also disturbs the predictions of others, but not their values. So values count double.
        let weight = if residual.kind == ResidualKind::Value { 2.0 } else { 1.0 };
        for (sum, x) in evidence[residual.column].iter_mut().zip(&residual.window[cells.clone()]) {
            *sum += weight * excess(*x);
        }
    }
    // Each cell divides one vote among the tags, so that large consequences do not outweigh a small early cause.
    let mut votes = vec![0.0; table.columns.len()];
    for cell in 0..early.len() {
        let total = evidence.iter().map(|own| own[cell]).sum::<f64>() + CLEAR_EVIDENCE;
        let weight = DECAY.powi(cell as i32) / total;
        votes.iter_mut().zip(&evidence).for_each(|(vote, own)| *vote += weight * own[cell]);
    }
    // A slight, lasting shift has few large residuals, so chance would decide the votes. It shows in their mean.
    let is_slight = mean((0..early.len()).map(|cell| greatest(evidence.iter().map(|own| own[cell]))))
        < CLEAR_EVIDENCE / 2.0;
    if is_slight {
        for residual in residuals.iter().filter(|residual| residual.kind == ResidualKind::Dynamic) {
            let shift = or_zero(mean(residual.window[cells.clone()].iter().copied()));
            votes[residual.column] += (shift * shift * early.len() as f64 / 10.0 - 1.0).max(0.0);
        }
    }

    let total: f64 = votes.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut ranked: Vec<usize> =
        (0..votes.len()).filter(|at| table.columns[*at].tag.kind.is_numeric()).collect();
    ranked.sort_by(|a, b| votes[*b].total_cmp(&votes[*a]));
    ranked.truncate(ranked.partition_point(|at| votes[*at] >= MIN_SHARE * total).clamp(1, MAX_TAGS));
    let onsets: Vec<Option<usize>> = evidence.iter().map(|own| onset(own)).collect();
    let earliest = (0..ranked.len()).filter_map(|place| Some((onsets[ranked[place]]?, place))).min();
    if let Some((first, place)) = earliest
        && onsets[ranked[0]].is_some_and(|onset| first + CLEAR_LEAD <= onset)
        && first <= MAX_LEADER_DELAY
    {
        ranked[..=place].rotate_right(1);
    }

    let first_ranked = ranked[0];
    let contribution = |at: usize| {
        let (column, split) = (&table.columns[at], table.baseline_cells);
        // Evidence that never reaches `CLEAR_EVIDENCE` may still be concentrated in one part of the anomaly.
        let densest_run_start = || start_of_greatest_run(evidence[at].iter().map(|gain| gain - 0.5));
        let onset =
            if is_slight && at == first_ranked { None } else { onsets[at].or_else(densest_run_start) };
        Contribution {
            tag: column.tag,
            share: votes[at] / total,
            onset: table.window_cells[cells.start + onset.unwrap_or(0)].start(),
            aspect: aspect(residuals, at, &early),
            baseline: mean(column.values[..split].iter().copied()),
            observed: mean(column.values[split..][cells.clone()].iter().copied()),
            digits: column.digits,
        }
    };
    let (first, last) = (table.window_cells[cells.start], table.window_cells[cells.end - 1]);
    Anomaly {
        window: Window::new(first.start(), last.end()),
        score: greatest(
            residuals.iter().flat_map(|residual| &residual.window[cells.clone()]).map(|x| x.abs()),
        ),
        tags: ranked.into_iter().map(contribution).collect(),
    }
}
