//! Tests of the formula evaluator, and the helpers that evaluate a formula's text and compare the result.

mod brute_force;
mod edge_cases;
mod random_plant;

use tagbridge_core::series::Window;
use tagbridge_model::AssetIx;
use tagbridge_model::formula::{Checker, Formula};

use crate::in_memory::MemoryHistory;
use crate::{MeasureRequest, MeasureValue, MeasuredRow};

fn checked(history: &MemoryHistory, text: &str) -> Formula {
    Checker::new(&history.model, AssetIx(0), &|_| true).series(text).unwrap()
}

fn measured(
    history: &MemoryHistory,
    texts: &[&str],
    periods: &[Window],
    [condition, group]: [Option<&str>; 2],
) -> Vec<MeasuredRow> {
    let mut checker = Checker::new(&history.model, AssetIx(0), &|_| true);
    let measures: Vec<_> = texts.iter().map(|text| checker.measure(text).unwrap()).collect();
    let [condition, group] = [condition, group].map(|text| text.map(|text| checked(history, text)));
    let (condition, group_by) = (condition.as_ref(), group.as_ref());
    let request = MeasureRequest { measures: &measures, periods, counter_periods: None, condition, group_by };
    let rows = history.query().measure(request).unwrap().rows;
    let mut divided = history.query().with_threads(3, || history.query());
    divided.threads.as_mut().unwrap().min_steps = 0;
    let by_threads = divided.measure(request).unwrap().rows;
    assert_eq!(by_threads.len(), rows.len());
    for (got, wanted) in by_threads.iter().zip(&rows) {
        let exact = |row: &MeasuredRow| (row.period, row.millis, row.coverage, row.gap_reasons.clone());
        assert_eq!(exact(got), exact(wanted), "{texts:?} by threads");
        for ((got, wanted), text) in got.values.iter().zip(&wanted.values).zip(texts) {
            assert_same(got, wanted, text);
        }
    }
    rows
}

#[track_caller]
fn assert_same(got: &MeasureValue, wanted: &MeasureValue, what: &str) {
    match wanted {
        MeasureValue::Number(wanted) => assert_close(got, Some(*wanted), what),
        _ => assert_eq!(got, wanted, "{what}"),
    }
}

#[track_caller]
fn assert_close(got: &MeasureValue, wanted: Option<f64>, what: &str) {
    match (got, wanted) {
        (MeasureValue::Number(got), Some(wanted)) if (got - wanted).abs() <= 1e-5 * wanted.abs().max(1.0) => {
        }
        (MeasureValue::Unknown, None) => {}
        _ => panic!("{what}: got {got:?}, and it should be {wanted:?}"),
    }
}
