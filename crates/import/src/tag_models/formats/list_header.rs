//! A header of two rows, such as `Range` above `Min` and `Max`, or `High` above `[bar]`.

use anyhow::Result;

use super::columns::{Column, HeaderNames};
use crate::sheet::{Row, Table, is_unit};
use crate::tag_models::keys::Key;

/// The header as one row. Its line is the last one of the header.
pub fn header(table: &Table, headers: &HeaderNames) -> Result<Row> {
    let found = table.header();
    let [above, below] = table.beside_header()?;
    let names_a_row = |at: usize| {
        use Column::*;
        matches!(headers.meaning(found.text(at)), Some(Asset | Tag | Instrument | Address | OfTag(Key::Node)))
    };
    let continues = |below: &Row| {
        let mut naming = (0..found.width()).filter(|at| names_a_row(*at)).peekable();
        naming.peek().is_some()
            && naming.all(|at| below.text(at).is_empty())
            && below.texts().all(|text| !text.starts_with(|c: char| c.is_ascii_digit()))
    };
    let stacked = match (below.filter(continues), above) {
        (Some(below), _) => stacked(found, &below, found, headers),
        (None, Some(above)) => stacked(&above, found, found, headers),
        (None, None) => return Ok(found.clone()),
    };
    Ok(if stacked.texts().eq(found.texts()) { found.clone() } else { stacked })
}

/// Joins two rows into one header. `found` is the one of the two that reads best as a header by itself.
fn stacked(upper: &Row, lower: &Row, found: &Row, headers: &HeaderNames) -> Row {
    let upper_leads = upper.line == found.line;
    let upper_is_header = upper_leads || headers.count_known(upper) > 1;
    let (mut group, mut taken) = ("", Vec::new());
    let name = |at: usize| {
        let (own, under) = (upper.text(at), lower.text(at));
        // A title that is merged across columns is stored in the first of them.
        group = if own.is_empty() { group } else { own };
        let both = format!("{group} {under}");
        let of_both = headers.meaning(&both).filter(|column| column.is_quantity() && !taken.contains(column));
        if let Some(column) = of_both.filter(|_| !group.is_empty() && !under.is_empty()) {
            taken.push(column);
            return both;
        }
        group = "";
        // Under `High`, an `l` is litres.
        let is_whole = |column: Column| column.is_quantity() && column != Column::OfTag(Key::Range);
        let own_counts = if under.is_empty() {
            upper_is_header || headers.meaning(own).is_some()
        } else {
            upper_leads
                && !own.is_empty()
                && (headers.meaning(under).is_none() || headers.meaning(own).is_some_and(is_whole))
        };
        match own_counts {
            true if is_unit(under) && headers.meaning(own).is_some_and(Column::is_quantity) => {
                format!("{own} [{under}]")
            }
            true => own.to_owned(),
            false => under.to_owned(),
        }
    };
    Row::of(lower.line, (0..upper.width().max(lower.width())).map(name))
}
