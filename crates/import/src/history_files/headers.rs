//! Decides what each column of a history file holds, from its header, the user's `--column` options and its first rows.
//!
//! A file in the *long form* has one value in each row, and names the tag in a column. A file in the *wide form* has a
//! column for each tag.

use anyhow::{Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};
use tagbridge_core::text::quoted;
use tagbridge_model::{Asset, Model, Tag};

use super::column::{Column, cells};
use super::names::{NamedTag, TagNames, find_asset, no_such_tag};
use super::roles::{self, Role};
use super::{quality, vendors, zones};
use crate::sheet::{Row, TimeShape, from_day_fraction, normalised, split_unit};

/// A longer header is not searched for a role word at its start or end.
const MAX_SPLIT_HEADER: usize = 200;

/// What the user's `--column NAME=TARGET` says that a name is.
#[derive(Clone, Copy)]
pub enum Target<'m> {
    Role(Role),
    Tag(&'m Tag),
}

/// What the user and the model say about the names in a file.
pub struct Headers<'m> {
    pub model: &'m Model,
    pub asset: Option<&'m Asset>,
    pub names: TagNames<'m>,
    /// The `--column` options, each with its name as it was typed and its target. The map's keys are
    /// [`normalised`].
    pub mapped: HashMap<String, (String, Target<'m>)>,
}

impl<'m> Headers<'m> {
    pub fn new(model: &'m Model, asset: Option<&str>, columns: &[(String, String)]) -> Result<Headers<'m>> {
        let asset = asset.map(|id| find_asset(model, id)).transpose().map_err(|message| anyhow!(message))?;
        let (names, mut mapped) = (TagNames::new(model), HashMap::default());
        for (header, written) in columns {
            let tag = names.in_model(written, asset).or_else(|| names.in_model(written, None));
            let target = match (roles::ranked_role(&normalised(written)).0, tag, asset) {
                (role @ (Role::Time | Role::Date | Role::Ignored), ..) => Target::Role(role),
                (_, Some(tag), _) => Target::Tag(tag),
                (Role::Unknown, _, Some(asset)) => bail!("--column: {}", no_such_tag(model, asset, written)),
                (Role::Unknown, _, None) => bail!(
                    "--column names the tag {}; write it as ASSET.TAG, or say whose it is with --asset ID",
                    quoted(written)
                ),
                (role, ..) => Target::Role(role),
            };
            mapped.insert(normalised(header), (header.clone(), target));
        }
        Ok(Headers { model, asset, names, mapped })
    }

    pub fn mapping(&self, name: &str) -> Option<Target<'m>> {
        let mapping =
            self.mapped.get(&normalised(name)).or_else(|| self.mapped.get(&normalised(split_unit(name).0)));
        mapping.map(|(_, target)| *target)
    }

    /// Returns the tag that a header names, for a header that has no `--column` option.
    fn tag(&self, header: &str) -> Result<Option<NamedTag<'m>>, String> {
        let (bare, bracketed) = split_unit(header);
        let is_role_word = |word| matches!(roles::role(word), Role::Quality(_) | Role::Time);
        let found = match self.names.find(header, self.asset)? {
            None if bracketed.is_some_and(|word| !is_role_word(word)) => self.names.find(bare, self.asset)?,
            found => found,
        };
        // If the user mapped another column to this tag, that mapping takes precedence over a column with the tag's
        // name.
        let is_taken = |named: &NamedTag| {
            self.mapped
                .values()
                .any(|(_, target)| matches!(target, Target::Tag(tag) if tag.ix == named.tag.ix))
        };
        Ok(found.filter(|named| !is_taken(named)))
    }

    /// Counts the different column names that are recognised in a row. The row with the highest count is the header.
    pub fn count_known(&self, row: &Row) -> usize {
        let is_known = |text: &&str| {
            let is_main_role = matches!(
                roles::role(text),
                Role::Time
                    | Role::Date
                    | Role::Asset
                    | Role::Tag
                    | Role::Value
                    | Role::Unit
                    | Role::Until
                    | Role::Quality(None)
            );
            let without_role = || {
                let name = normalised(text);
                name.len() <= MAX_SPLIT_HEADER
                    && roles::splits(&name).any(|(rest, _)| self.names.in_model(rest, self.asset).is_some())
            };
            self.mapping(text).is_some()
                || (text.contains(char::is_alphabetic)
                    && (is_main_role || !matches!(self.tag(text), Ok(None)) || without_role()))
        };
        row.texts().filter(is_known).map(normalised).collect::<HashSet<_>>().len()
    }

    /// Whether a row could be the header of a table of its own: it names a time, and a value or a tag.
    pub fn is_header(&self, row: &Row) -> bool {
        let is_value = |text: &str| roles::role(text) == Role::Value || !matches!(self.tag(text), Ok(None));
        !row.texts()
            .any(|text| text.starts_with(|c: char| c.is_ascii_digit()) && TimeShape::of(text).is_some())
            && row.texts().any(|text| matches!(roles::role(text), Role::Time | Role::Date))
            && row.texts().any(|text| is_value(text) || self.mapping(text).is_some())
    }

    /// Gives every column a role or a tag. `sample` is the file's first rows. Returns true for the long form.
    pub fn classify(&self, header: &Row, sample: &[Row]) -> Result<(Vec<Column<'m>>, bool)> {
        let width = sample.iter().map(Row::width).fold(header.width(), usize::max).min(header.cell_count());
        let mut columns = Vec::new();
        for at in 0..width {
            let name = header.text(at);
            let (role, tag) = match self.mapping(name) {
                Some(Target::Role(role)) => (role, None),
                Some(Target::Tag(tag)) => (Role::Unknown, Some(NamedTag { tag, by_node: false })),
                None => (roles::role(name), self.tag(name).map_err(|message| anyhow!(message))?),
            };
            let (mapped, shape) = (self.mapping(name).is_some(), time_shape(name, role, cells(sample, at)));
            columns.push(Column { header: name.to_owned(), role, tag, mapped, owner: None, shape });
        }
        let is_long_form = columns.iter().any(|column| column.role == Role::Tag && column.tag.is_none())
            && columns.iter().any(|column| column.role == Role::Value);
        let leading_times = 1 + usize::from(columns.first().is_some_and(|first| first.role == Role::Date));
        for (at, column) in columns.iter_mut().enumerate() {
            // After the leading time, a header such as `date` or `status` is the asset's tag if it has one.
            if is_long_form || (at < leading_times && matches!(column.role, Role::Time | Role::Date)) {
                column.tag = None;
            } else if column.tag.is_some()
                || matches!(column.role, Role::Tag | Role::Value | Role::Unit | Role::Until)
            {
                column.role = Role::Unknown;
            }
        }
        if !is_long_form {
            self.pair_with_owners(&mut columns);
        }
        vendors::assign_roles(&mut columns, sample);
        let value_headers: HashSet<_> = columns
            .iter()
            .filter(|it| it.tag.is_some())
            .map(|it| normalised(split_unit(&it.header).0))
            .collect();
        for (at, column) in columns.iter_mut().enumerate() {
            let is_fraction = column.role == Role::Time && column.shape == Some(TimeShape::DayFraction);
            ensure!(
                !is_fraction || cells(sample, at).any(|cell| cell.len() != "0.25".len()),
                "the times in the column {} are ambiguous: 0.25 may be 00:25 or a quarter of a day; write them like 06:00",
                quoted(&column.header)
            );
            if column.tag.is_none() && !column.mapped {
                let described = if is_long_form { None } else { Some(&value_headers) };
                self.check_content(column, cells(sample, at), described)?;
            }
        }
        Ok((columns, is_long_form))
    }

    /// Recognises headers such as `Flow Value`, `Flow Quality` and `Flow Time`, and links each quality and time to its
    /// value column.
    fn pair_with_owners(&self, columns: &mut [Column<'m>]) {
        let is_unassigned = |column: &Column| {
            column.role == Role::Unknown && column.tag.is_none() && column.header.len() <= MAX_SPLIT_HEADER
        };
        let mut by_key: HashMap<String, usize> = HashMap::default();
        for (at, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.role == Role::Unknown)
        {
            let name = normalised(split_unit(&column.header).0);
            if let Some((rest, _)) = roles::splits(&name).find(|(_, role)| *role == Role::Value) {
                if is_unassigned(column) {
                    let tag = self.names.in_model(rest, self.asset);
                    column.tag = tag.map(|tag| NamedTag { tag, by_node: false });
                }
                by_key.entry(rest.to_owned()).or_insert(at);
            }
            by_key.entry(name).or_insert(at);
        }
        for column in columns.iter_mut().filter(|column| is_unassigned(column)) {
            let name = normalised(&column.header);
            let fits = |role: Role| {
                matches!(role, Role::Quality(_)) || (role != Role::Value && column.shape.is_some())
            };
            let found = roles::splits(&name)
                .find_map(|(rest, role)| Some((*by_key.get(rest).filter(|_| fits(role))?, role)));
            if let Some((owner, role)) = found {
                (column.owner, column.role) = (Some(owner), role);
            }
        }
    }

    /// Recognises time, zone and asset columns by their cells where the header is unknown. It fails for a column that
    /// may be a quality, because skipping that would store bad values as good. `value_headers` are the normalised
    /// headers of the tags' columns in the wide form, and `None` in the long form.
    fn check_content<'a>(
        &self,
        column: &mut Column,
        cells: impl Iterator<Item = &'a str> + Clone,
        value_headers: Option<&HashSet<String>>,
    ) -> Result<()> {
        let is_filled = cells.clone().next().is_some();
        let all = |test: &dyn Fn(&str) -> bool| is_filled && cells.clone().all(test);
        let is_asset =
            |cell: &str| cell.contains(char::is_alphabetic) && self.model.find_asset(cell).is_some();
        if column.role == Role::Unknown && all(&|cell| matches!(&*normalised(cell), "am" | "pm")) {
            column.role = Role::TimePart;
        }
        match column.role {
            Role::Unknown | Role::Source
                if value_headers.is_none() && self.asset.is_none() && all(&is_asset) =>
            {
                column.role = Role::Asset;
            }
            // The rows of several assets must not become one asset's series.
            Role::Unknown if all(&is_asset) => column.role = Role::Source,
            Role::Unknown | Role::TimePart if all(&zones::is_zone) => column.role = Role::Zone,
            Role::Unknown if column.shape.is_some() => column.role = Role::Time,
            Role::Unknown => ensure!(
                !quality::is_suggested_by_header(&column.header, value_headers)
                    && !quality::is_suggested_by_cells(cells, value_headers.is_none()),
                column.quality_error()
            ),
            Role::TimePart => bail!(
                "the column {} may be a part of the time, which cannot be read from a column of its own; join it \
                 to the time, or leave it out with {}",
                quoted(&column.header),
                column.option("ignore")
            ),
            _ => {}
        }
        Ok(())
    }
}

/// Returns which parts of a time a column holds, if most of its cells are times. A plain number counts as a time only
/// under a header that suggests one.
fn time_shape<'a>(
    header: &str,
    role: Role,
    cells: impl Iterator<Item = &'a str> + Clone,
) -> Option<TimeShape> {
    let fractions = cells.clone().filter_map(from_day_fraction).count();
    if role == Role::Time && fractions > 0 && fractions == cells.clone().count() {
        return Some(TimeShape::DayFraction);
    }
    let name = normalised(header);
    let suggests_time = matches!(role, Role::Time | Role::Date)
        || ["stamp", "epoch", "unix"].iter().any(|word| name.contains(word));
    let shape = |cell: &str| {
        TimeShape::of(cell).filter(|_| suggests_time || cell.replacen(',', ".", 1).parse::<f64>().is_err())
    };
    let shapes: Vec<_> = cells.map(shape).collect();
    (shapes.iter().flatten().count() * 2 > shapes.len()).then_some(())?;
    [TimeShape::Timestamp, TimeShape::TimeOfDay, TimeShape::Date]
        .into_iter()
        .find(|shape| shapes.contains(&Some(*shape)))
}
