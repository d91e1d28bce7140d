//! The columns of an instrument list that place an asset in the plant, such as `Area`, `Line` and `Unit`.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use tagbridge_model::id_key;

use super::columns::{Column, ListLayout};
use super::list_cells::RowCells;
use crate::sheet::{Row, Table, is_unit, normalised};
use crate::tag_models::keys::Key;
use crate::tag_models::names::{clean_name, place_name};

/// Whether a column `Unit` names process units such as `U100` or `Reactor`, and not engineering units.
pub fn has_process_units(table: &Table, header: &Row, layout: &ListLayout) -> Result<bool> {
    let mut units_by_asset: HashMap<String, (HashSet<String>, usize)> = HashMap::default();
    let mut asset = String::new();
    table.for_each_row(|row| {
        let cells = RowCells { layout, header, row };
        asset = cells.text(Column::Asset).map_or(std::mem::take(&mut asset), id_key);
        if let Some(unit) = cells.text(Column::OfTag(Key::Unit)).filter(|_| row.line > header.line) {
            let (units, rows) = units_by_asset.entry(asset.clone()).or_default();
            units.insert(unit.to_owned());
            *rows += 1;
        }
    })?;
    let all: HashSet<_> = units_by_asset.values().flat_map(|(units, _)| units).map(String::as_str).collect();
    // `A` alone is the ampere, but beside `B` it is a label.
    let is_lettered = all.contains("A") && all.contains("B") && all.iter().all(|unit| unit.len() == 1);
    let is_numbered = |unit: &&str| unit.ends_with(char::is_numeric) && !unit.contains('/');
    let is_name = |unit: &&str| {
        unit.starts_with(char::is_uppercase) && unit.chars().count() >= 3 && !unit.contains('/')
    };
    let has_assets = layout.place(Column::Asset).is_some();
    let groups_tags = units_by_asset.values().all(|(units, _)| units.len() == 1 || !has_assets)
        && units_by_asset.values().map(|(_, rows)| rows).sum::<usize>() > all.len();
    let is_long = |unit: &&str| unit.chars().count() >= 5;
    let is_label = |unit: &&str| is_numbered(unit) || (is_name(unit) && (groups_tags || is_long(unit)));
    Ok(is_lettered || (!all.is_empty() && all.iter().all(|unit| is_label(unit) && !is_unit(unit))))
}

/// Gives each row its chain of assets, from the top down.
#[derive(Default)]
pub struct Hierarchy {
    /// Names that stand for different assets in different places, as [`id_key`] gives them.
    repeated: HashSet<String>,
    /// The level cells of the row above.
    above: Vec<String>,
}

/// One asset of a chain.
pub struct Level {
    pub id: String,
    pub name: String,
}

impl Hierarchy {
    pub fn of(table: &Table, header: &Row, layout: &ListLayout) -> Result<Hierarchy> {
        let (mut hierarchy, mut places) = (Hierarchy::default(), HashSet::default());
        if layout.levels.is_empty() {
            return Ok(hierarchy);
        }
        table.for_each_row(|row| {
            let cells = RowCells { layout, header, row };
            if row.line > header.line {
                hierarchy.advance(&cells);
                let names: Vec<_> =
                    hierarchy.names(cells.text(Column::Asset)).iter().map(|name| id_key(name)).collect();
                places.extend((1..=names.len()).map(|depth| names[..depth].to_vec()));
            }
        })?;
        // A row may leave out the upper levels of a place that another row gives in full.
        let endings: HashSet<_> =
            places.iter().flat_map(|place| (1..place.len()).map(|from| &place[from..])).collect();
        let mut seen = HashSet::default();
        let names =
            places.iter().filter(|place| !endings.contains(&place[..])).filter_map(|place| place.last());
        Ok(Hierarchy {
            repeated: names.filter(|name| !seen.insert(*name)).cloned().collect(),
            above: Vec::new(),
        })
    }

    /// Moves to the next row. Returns true if it is in another place than the row above.
    pub fn advance(&mut self, cells: &RowCells) -> bool {
        let cell = |at: &usize| {
            Some(place_name(cells.row.text(*at)))
                .filter(|name| !normalised(name).is_empty())
                .unwrap_or_default()
        };
        let mut levels: Vec<_> = cells.layout.levels.iter().map(cell).collect();
        // In a list with several levels, empty cells on the left are those of cells merged down a column.
        if levels.len() > 1 || cells.text(Column::Asset).is_none() {
            let leading = levels.iter_mut().zip(&self.above).take_while(|(level, _)| level.is_empty());
            leading.for_each(|(level, above)| level.clone_from(above));
        }
        let has_moved = levels != self.above;
        self.above = levels;
        has_moved
    }

    fn names(&self, asset: Option<&str>) -> Vec<String> {
        let mut names: Vec<_> =
            self.above.iter().filter(|name| !name.is_empty()).cloned().chain(asset.map(clean_name)).collect();
        names.dedup_by_key(|name| id_key(name));
        names
    }

    /// The levels of the present row, then `asset`. A name that is used in several places gets its parent's
    /// id before it, so two fillers become `L1.Filler` and `L2.Filler`.
    pub fn chain(&self, asset: Option<&str>) -> Vec<Level> {
        let mut chain: Vec<Level> = Vec::new();
        for name in self.names(asset) {
            let parent = chain.last().filter(|_| self.repeated.contains(&id_key(&name)));
            chain.push(Level {
                id: parent.map_or(name.clone(), |parent| format!("{}.{name}", parent.id)),
                name,
            });
        }
        chain
    }
}
