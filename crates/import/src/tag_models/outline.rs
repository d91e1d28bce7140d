//! An outline holds what the files of an import contain, under the files' own names. It is a tree of *folders*, which
//! become assets or parts of assets, with *points* in them, which become tags.

use foldhash::HashMap;
use indexmap::IndexMap;
use tagbridge_model::{Kind, id_key};

use super::keys::{Key, Keys};
use super::names::UniqueNames;
use super::notes::Notes;
use crate::sheet::normalised;

/// The most tags that a model may have.
pub const MAX_POINTS: usize = tagbridge_model::MAX_TAGS;
/// A longer array is left out.
pub const MAX_ELEMENTS: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// An asset whose id an instrument list gives.
    Listed,
    /// An asset, named after a folder or an object of an export.
    Equipment,
    /// A structure or group whose points belong to the asset above it.
    Part,
}

#[derive(Clone, Debug)]
pub struct Folder {
    pub name: String,
    /// A listed folder names its parent in `keys`, and has none here. A parent comes before its children.
    pub parent: Option<usize>,
    pub role: Role,
    pub keys: Keys,
}

#[derive(Clone, Debug, Default)]
pub struct Point {
    pub folder: Option<usize>,
    pub name: String,
    pub keys: Keys,
    /// Why somebody should look at it.
    pub review: Option<String>,
    /// Its path in an export that does not give the whole node id. For example, a KEPServerEX CSV file lacks the
    /// channel and device.
    pub path: Option<String>,
    pub value_type: ValueType,
    /// Its path from the Objects folder, if its node id is a number that the next download may change.
    pub browse_path: Option<String>,
    /// The name of the state machine whose current state it is.
    pub state_machine: Option<String>,
    /// Set for a row of an instrument list.
    pub listed: Option<ListedRow>,
}

/// What a file says about a point's data type, beyond its kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ValueType {
    #[default]
    Unknown,
    Integer,
    Other,
}

impl ValueType {
    pub fn of(data_type: &str) -> ValueType {
        const INTEGERS: &str = "sbyte byte short word long dword llong qword lword int uint sint usint dint udint lint \
            ulint integer uinteger bcd lbcd";
        let name = normalised(data_type);
        match name.trim_end_matches(|c: char| c.is_ascii_digit()) {
            name if INTEGERS.split_whitespace().any(|known| known == name) => ValueType::Integer,
            "" | "default" => ValueType::Unknown,
            _ => ValueType::Other,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ListedRow {
    /// The file and line.
    pub origin: String,
    /// What the row calls the signal in the controller, if it gives no node id: the likeliest name first.
    pub references: Vec<String>,
    /// Whether the row gives a kind. The keys cannot show that for `analog`, which is the default and is never stored
    /// in them.
    pub states_its_kind: bool,
}

/// A part that many node ids share, such as a namespace URI. It is written once under `[vars]`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Var {
    pub value: String,
    #[serde(skip)]
    pub review: Option<String>,
}

#[derive(Default)]
pub struct Outline {
    pub folders: Vec<Folder>,
    pub points: Vec<Point>,
    pub vars: IndexMap<String, Var>,
    /// The model's top-level keys, if a list carries them.
    pub calendar: Option<toml::Table>,
    /// The keys for which an instrument list has columns. An empty cell in such a column removes the key from an
    /// existing model.
    pub columns: Vec<Key>,
    pub notes: Notes,
    by_name: HashMap<(Option<usize>, String), usize>,
    by_id: HashMap<String, usize>,
}

impl Outline {
    pub fn add_folder(&mut self, parent: Option<usize>, name: &str, role: Role, keys: Keys) -> usize {
        self.folders.push(Folder { name: name.to_owned(), parent, role, keys });
        self.folders.len() - 1
    }

    /// The equipment of that name, which is added if it is new.
    pub fn equipment(&mut self, parent: Option<usize>, name: &str) -> usize {
        let next = self.folders.len();
        let found = *self.by_name.entry((parent, id_key(name))).or_insert(next);
        if found == next { self.add_folder(parent, name, Role::Equipment, Keys::new()) } else { found }
    }

    /// The listed asset with that id, which is added if it is new.
    pub fn listed_asset(&mut self, id: &str) -> usize {
        let next = self.folders.len();
        let found = *self.by_id.entry(id_key(id)).or_insert(next);
        if found == next { self.add_folder(None, id, Role::Listed, Keys::new()) } else { found }
    }

    pub fn is_listed(&self, id: &str) -> bool {
        self.by_id.contains_key(&id_key(id))
    }

    /// Makes `value` a variable of the model, unless it is one already. If `name` is in use, a number is appended.
    pub fn add_var(&mut self, name: &str, value: &str, review: Option<&str>) {
        const MAX_VARS: usize = 100;
        if self.vars.len() < MAX_VARS && self.vars.values().all(|var| var.value != value) {
            let name = UniqueNames::reserving(self.vars.keys()).take(name);
            self.vars.insert(name, Var { value: value.to_owned(), review: review.map(str::to_owned) });
        }
    }

    /// Adds a point for each element of an array. An array that is too long, or of unknown length, is reported instead.
    pub fn add_elements(&mut self, array: Point, length: Option<u32>) {
        let Some(length) =
            length.filter(|length| (1..=MAX_ELEMENTS).contains(length) && self.points.len() <= MAX_POINTS)
        else {
            return self.leave_out_array(array.folder, &array.name);
        };
        for index in 0..length {
            let mut element = Point { name: format!("{}[{index}]", array.name), ..array.clone() };
            element.keys.insert(Key::Index, index.into());
            self.points.push(element);
        }
    }

    pub fn leave_out_array(&mut self, folder: Option<usize>, name: &str) {
        let message = format!(
            "matrices, and arrays of unknown length or of more than {MAX_ELEMENTS} elements; add elements by hand, with `index`"
        );
        self.note_left_out(&message, folder, name);
    }

    /// Reports that the point or folder `name` in `folder` was not imported.
    pub fn note_left_out(&mut self, reason: &str, folder: Option<usize>, name: &str) {
        self.notes.left_out(reason, self.path(folder, name));
    }

    /// The folder of the asset that owns the points in `folder`: the nearest one that is not a [`Role::Part`].
    pub fn owning_asset(&self, folder: Option<usize>) -> Option<usize> {
        self.ancestors(folder).find(|folder| self.folders[*folder].role != Role::Part)
    }

    /// The folder itself, then those above it.
    pub fn ancestors(&self, folder: Option<usize>) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(folder, |folder| self.folders[*folder].parent)
    }

    /// The names from the top down to a point.
    pub fn names<'a>(&'a self, folder: Option<usize>, name: &'a str) -> Vec<&'a str> {
        let mut names: Vec<_> =
            self.ancestors(folder).map(|folder| self.folders[folder].name.as_str()).collect();
        names.reverse();
        names.push(name);
        names
    }

    /// Returns a point's path for a message, such as `Line2.Pump1.Flow`.
    pub fn path(&self, folder: Option<usize>, name: &str) -> String {
        self.names(folder, name).join(".")
    }
}

/// The kind of tag that suits a data type, as OPC UA, IEC 61131, KEPServerEX, Ignition or an I/O list names it.
pub fn kind_of_type(data_type: &str) -> Option<Kind> {
    const KINDS: [(Kind, &str); 4] = [
        (
            Kind::Analog,
            "analog analogue ai ao analoginput analogoutput analogueinput analogueoutput float double real lreal sbyte byte char short word long dword llong qword lword int uint sint usint dint udint lint ulint integer uinteger number bcd lbcd",
        ),
        (
            Kind::State,
            "state bool boolean bit digital discrete binary di do dq digitalinput digitaloutput discreteinput discreteoutput enum enumeration",
        ),
        (Kind::Counter, "counter totalizer totaliser"),
        (
            Kind::Text,
            "text string wstring localizedtext qualifiedname date datetime guid nodeid expandednodeid xmlelement bytestring",
        ),
    ];
    let name = normalised(data_type);
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
    KINDS.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(kind, _)| *kind)
}
