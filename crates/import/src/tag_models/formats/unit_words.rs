//! Recognises the engineering units that instrument lists use, including those that have no UNECE code.

use tagbridge_model::Unit;

use crate::sheet::normalised;

const WITHOUT_CODE: &str = "ntu fnu ftu ppm ppb ph lel brix bx cp cst mmwc mmwg mmws mmh2o inh2o inwc mwc mh2o nm3 \
    sm3 scfm scfh slpm mmscfd bpd mgd gpm gpd tph cpm bpm upm pcs pieces parts units counts count cycles strokes \
    bottles cans cases boxes pallets batches stk stück";

/// `barg`, `bar(a)` and `kPa abs` without the mark for gauge, absolute or differential pressure.
pub fn without_reference(text: &str) -> Option<Unit> {
    let marks = ["(g)", "(a)", "(d)", "(abs)", "(ü)", "gauge", "abs", "g", "a", "d", "ü", "G", "A", "D"];
    let base = marks
        .iter()
        .filter_map(|mark| text.strip_suffix(mark))
        .map(|base| base.trim_end_matches([' ', '-', '_']));
    let is_pressure =
        |base: &&str| ["bar", "pa", "psi"].iter().any(|name| base.to_lowercase().ends_with(name));
    base.filter(is_pressure).map(Unit::new).find(|base| base.code().is_some())
}

pub fn is_unit(text: &str) -> bool {
    let is_simple = |text: &str| {
        Unit::new(text).code().is_some()
            || without_reference(text).is_some()
            || WITHOUT_CODE.split_whitespace().any(|known| known == normalised(text))
    };
    is_simple(text) || text.split_once('/').is_some_and(|(amount, per)| is_simple(amount) || is_simple(per))
}
