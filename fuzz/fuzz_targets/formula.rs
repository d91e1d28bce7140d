//! Any text as a formula and as a measure. A mistake has a place in the text, and what is accepted can be evaluated.
#![no_main]

use std::sync::LazyLock;

use tagbridge_analysis::in_memory::{MemoryHistory, between, series};
use tagbridge_analysis::{MeasureRequest, Part, TooMuchWork, WorkBudget};
use tagbridge_model::AssetIx;
use tagbridge_model::formula::Checker;

static HISTORY: LazyLock<MemoryHistory> = LazyLock::new(|| {
    let mut history = MemoryHistory::new(&[
        ("x", "unit = 'degC'"),
        ("n", "kind = 'counter'\nwraps_at = 10"),
        ("s", "kind = 'state'\nstates = { 0 = 'off', 1 = 'run', 2 = 'jam' }"),
        ("c", "formula = 'x > 1'\nkind = 'state'"),
    ]);
    for name in ["x", "n", "s"] {
        history
            .samples
            .insert(name, series([(0.0, 0.0), (1.0, 2.0), (2.5, f64::NAN), (3.0, 1.0), (7.0, 0.0)]));
    }
    history
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut checker, mut query) = (Checker::new(&HISTORY.model, AssetIx(0), &|_| true), HISTORY.query());
    query.work = WorkBudget::of(1_000_000);
    let periods = [between(-1.0, 4.0), between(4.0, 9.0)];
    let as_series =
        checker.series(text).map(|formula| query.tally_formula(&formula, &Part::whole(periods), 2).err());
    let as_measure = checker.measure(text).map(|measure| {
        let measures = &[measure];
        let request = MeasureRequest {
            measures,
            periods: &periods,
            counter_periods: None,
            condition: None,
            group_by: None,
        };
        query.measure(request).err()
    });
    for outcome in [as_series, as_measure] {
        match outcome {
            Ok(failure) => assert!(failure.is_none_or(|cause| cause.is::<TooMuchWork>())),
            Err(mistake) => assert!(mistake.position <= text.chars().count() + 1),
        }
    }
});
