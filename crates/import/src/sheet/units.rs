//! Recognises the engineering units that lists and history files use, including those that have no UNECE code.

use tagbridge_model::Unit;

use super::{normalised, split_unit};

const WITHOUT_CODE: &str = "ntu fnu ftu ppm ppb ph lel brix bx cp cst mmwc mmwg mmws mmh2o inh2o inwc mwc mh2o nm3 \
    sm3 scfm scfh slpm mmscfd bpd mgd gpm gpd tph";
/// Words for things that are counted. Two of them may name the same things, as `pcs` and `bottles` do.
const COUNTED: &str = "cpm bpm upm pcs pieces parts units counts count cycles strokes bottles cans cases boxes pallets batches stk stück";

fn is_listed(list: &str, text: &str) -> bool {
    let word = normalised(text);
    list.split_whitespace().any(|known| known == word)
}

/// What a pressure is measured against.
#[derive(Clone, Copy, PartialEq)]
enum Reference {
    Gauge,
    Absolute,
    Differential,
}

/// Splits `barg`, `bar(a)` or `kPa abs` into the unit of pressure and its reference.
fn split_reference(text: &str) -> Option<(Unit, Reference)> {
    const MARKS: [(Reference, &str); 3] = [
        (Reference::Gauge, "(g) (ü) gauge g ü G"),
        (Reference::Absolute, "(a) (abs) abs a A"),
        (Reference::Differential, "(d) d D"),
    ];
    let is_pressure =
        |base: &&str| ["bar", "pa", "psi"].iter().any(|name| base.to_lowercase().ends_with(name));
    MARKS.into_iter().find_map(|(reference, marks)| {
        let bases = marks.split(' ').filter_map(|mark| text.strip_suffix(mark));
        let bases = bases.map(|base| base.trim_end_matches([' ', '-', '_'])).filter(is_pressure);
        Some((bases.map(Unit::new).find(|base| base.code().is_some())?, reference))
    })
}

pub fn is_unit(text: &str) -> bool {
    let is_simple = |text: &str| {
        Unit::new(text).code().is_some()
            || split_reference(text).is_some()
            || is_listed(WITHOUT_CODE, text)
            || is_listed(COUNTED, text)
    };
    is_simple(text) || text.split_once('/').is_some_and(|(amount, per)| is_simple(amount) || is_simple(per))
}

/// Returns whether two spellings can mean one unit. `bar` can mean `barg`, but `bara` cannot.
pub fn is_same_unit(a: &Unit, b: &Unit) -> bool {
    let agree = |a: &str, b: &str| Unit::new(a).agrees_with(&Unit::new(b));
    match (split_reference(a.as_str()), split_reference(b.as_str())) {
        _ if a.agrees_with(b) => true,
        (Some(a), Some(b)) => a == b,
        (Some((base, _)), None) => base == *b,
        (None, Some((base, _))) => base == *a,
        // `Nm3/hr` and `Nm3/h` have no code, so their two parts are compared.
        (None, None) => a.as_str().split_once('/').zip(b.as_str().split_once('/')).is_some_and(
            |((amount_a, per_a), (amount_b, per_b))| agree(amount_a, amount_b) && agree(per_a, per_b),
        ),
    }
}

/// Returns whether both texts are recognised as units, and as different ones. A remark such as `avg` conflicts with
/// nothing.
pub fn units_conflict(a: &Unit, b: &Unit) -> bool {
    let is_comparable = |unit: &Unit| {
        let amount = unit.as_str().split('/').next().unwrap_or_default();
        unit.code().is_some() || (is_unit(unit.as_str()) && !is_listed(COUNTED, amount))
    };
    !is_same_unit(a, b) && is_comparable(a) && is_comparable(b)
}

/// Returns the text of a header that may be its unit: what is in its brackets, or a `%` at its end.
pub fn unit_in_header(header: &str) -> Option<&str> {
    split_unit(header).1.or(header.ends_with('%').then_some("%"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_without_a_code_conflict_only_if_they_differ() {
        let conflict = |(a, b)| units_conflict(&Unit::new(a), &Unit::new(b));
        for pair in [("bar", "psig"), ("barg", "psig"), ("barg", "bara"), ("m3/h", "Nm3/h"), ("m3/h", "MGD")]
        {
            assert!(conflict(pair), "{pair:?}");
        }
        for pair in [
            ("bar", "barg"),
            ("barg", "bar(g)"),
            ("m3/h", "m³/hour"),
            ("Nm3/h", "Nm³/hr"),
            ("pcs", "bottles"),
            ("1/h", "bottles/h"),
            ("bar", "avg"),
            ("bar", ""),
        ] {
            assert!(!conflict(pair), "{pair:?}");
        }
    }
}
