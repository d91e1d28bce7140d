//! The variables and data types of a controller's program, as its OPC UA server shows them.
//!
//! The readers of L5X, TIA Portal, TwinCAT and CODESYS files all produce a [`Program`].

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use tagbridge_model::{Kind, Published};

use crate::tag_models::keys::{self, Key, Keys};
use crate::tag_models::names::snake_case;
use crate::tag_models::outline::{MAX_ELEMENTS, MAX_POINTS, Outline, Point, Role, ValueType, kind_of_type};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, Default)]
pub enum DataType {
    /// An elementary type, or one of [`Program::types`].
    Named(String),
    /// `bounds` are the first index and the length. They are None for a matrix, or if they are not numbers.
    Array {
        bounds: Option<(i64, u32)>,
        element: Box<DataType>,
    },
    Structure(Vec<Variable>),
    Enumeration(Vec<(i64, String)>),
    /// A pointer or an in-out parameter, whose value is another variable's.
    Reference,
    /// The file does not say, as for an alias of an I/O point.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub name: String,
    pub data_type: DataType,
    pub description: Option<String>,
    /// Whether the server shows it. None means the same as the variable that contains it.
    pub is_served: Option<bool>,
    /// The server has one node for the whole structure, and none for its members.
    pub is_one_node: bool,
    /// Why somebody should look at its tags.
    pub review: Option<&'static str>,
    pub published: Published,
}

/// A data block, program or variable list. It becomes an asset.
pub struct Scope {
    /// The assets above it, then its own name.
    pub path: Vec<String>,
    /// What the node ids of its variables start with.
    pub node_prefix: String,
    pub data_type: DataType,
    pub is_served: bool,
}

/// How a server names the members of structures and arrays.
#[derive(Clone, Copy, PartialEq)]
pub enum Addressing {
    /// `"Pumps"."Unit"[0]."Speed"`. Elements count from 0, whatever the array's declared bounds.
    Siemens,
    /// `GVL.pumps[1].speed`, with the declared indexes. An array of numbers is one node.
    Dotted,
    /// As `Dotted`, but every element of an array is a node.
    Gateway,
}

pub struct Program {
    pub addressing: Addressing,
    /// The data types, by their names in lower case.
    pub types: HashMap<String, DataType>,
    pub scopes: Vec<Scope>,
}

impl Program {
    pub fn new(addressing: Addressing) -> Program {
        Program { addressing, types: HashMap::default(), scopes: Vec::new() }
    }

    /// Adds the program's variables to the outline. `types` are those of all files of the import, because one file may
    /// define a type that another uses. `seen` are the nodes of the top-level variables so far. They detect repeats,
    /// because TIA Portal writes a block into the source of each block that uses it.
    pub fn outline(
        &self,
        types: &HashMap<String, DataType>,
        seen: &mut HashSet<String>,
        outline: &mut Outline,
    ) -> Result<()> {
        let mut walk = Walk { program: self, types, seen, outline, instances: HashMap::default(), visits: 0 };
        for scope in &self.scopes {
            walk.count_instances(&scope.data_type, 1);
            if let DataType::Structure(variables) = &scope.data_type {
                variables.iter().for_each(|variable| walk.count_instances(&variable.data_type, 1));
            }
        }
        self.scopes.iter().try_for_each(|scope| walk.scope(scope))
    }
}

/// Where a value is on the server, and in the outline.
#[derive(Clone)]
struct Place {
    folder: Option<usize>,
    node: String,
    index: Option<u32>,
    /// The path to the value within its node's structure, as a tag's `field`. It is empty at the node itself.
    field: Option<String>,
    review: Option<&'static str>,
    is_served: bool,
    /// How many structures contain the value. It is 0 for a variable of a scope and for the elements of its arrays.
    nesting: usize,
    depth: usize,
}

struct Walk<'a> {
    program: &'a Program,
    types: &'a HashMap<String, DataType>,
    seen: &'a mut HashSet<String>,
    outline: &'a mut Outline,
    /// How many top-level variables have each named type.
    instances: HashMap<String, u32>,
    visits: usize,
}

impl<'a> Walk<'a> {
    fn count_instances(&mut self, data_type: &DataType, count: u32) {
        match data_type {
            DataType::Named(name) => *self.instances.entry(name.to_lowercase()).or_default() += count.min(2),
            DataType::Array { bounds: Some((_, length)), element } => self.count_instances(element, *length),
            _ => {}
        }
    }

    /// Follows names to the definition, or to an elementary or unknown name.
    fn resolve(&self, data_type: &'a DataType) -> &'a DataType {
        let defined = |data_type: &&'a DataType| match data_type {
            DataType::Named(name) => {
                self.program.types.get(&name.to_lowercase()).or_else(|| self.types.get(&name.to_lowercase()))
            }
            _ => None,
        };
        std::iter::successors(Some(data_type), defined).take(MAX_DEPTH).last().unwrap_or(data_type)
    }

    fn is_char(&self, data_type: &'a DataType) -> bool {
        matches!(self.resolve(data_type), DataType::Named(name) if name.eq_ignore_ascii_case("char"))
    }

    /// The name for a type of the model, if several top-level variables have this data type.
    fn shared_type(&self, data_type: &DataType) -> Option<String> {
        let DataType::Named(name) = data_type else { return None };
        let words = snake_case(name.rsplit('.').next().unwrap_or(name));
        let bare = ["t_fb_", "t_st_", "t_", "fb_", "st_", "udt_", "type_"]
            .iter()
            .find_map(|prefix| words.strip_prefix(prefix));
        let bare = bare.unwrap_or(&words);
        (self.instances.get(&name.to_lowercase()) >= Some(&2) && !bare.is_empty()).then(|| bare.to_owned())
    }

    fn scope(&mut self, scope: &'a Scope) -> Result<()> {
        let folder = scope.path.iter().fold(None, |parent, name| Some(self.outline.equipment(parent, name)));
        let shared = self.shared_type(&scope.data_type);
        let nesting = usize::from(shared.is_some());
        if let Some((folder, name)) = folder.zip(shared) {
            self.outline.folders[folder].keys.insert(Key::Type, name.into());
        }
        let DataType::Structure(variables) = self.resolve(&scope.data_type) else {
            return self.leave_out_type(self.resolve(&scope.data_type), scope.path.join("."));
        };
        for variable in variables {
            let node = format!("{}{}", scope.node_prefix, self.name_in_node_id(&variable.name));
            if !self.seen.insert(node.clone()) {
                let message = "variables that are declared again; the first declaration was read";
                self.outline.note_left_out(message, folder, &variable.name);
                continue;
            }
            let is_served = variable.is_served.unwrap_or(scope.is_served);
            let place =
                Place { folder, node, index: None, field: None, review: None, is_served, nesting, depth: 0 };
            self.visit(variable, &variable.name, &variable.data_type, place)?;
        }
        Ok(())
    }

    fn name_in_node_id(&self, name: &str) -> String {
        if self.program.addressing == Addressing::Siemens { format!("\"{name}\"") } else { name.to_owned() }
    }

    fn visit(
        &mut self,
        variable: &Variable,
        name: &str,
        data_type: &'a DataType,
        mut place: Place,
    ) -> Result<()> {
        self.visits += 1;
        ensure!(
            self.visits <= 4 * MAX_POINTS,
            "its types expand to more than the limit of {MAX_POINTS} tags"
        );
        ensure!(
            place.depth < MAX_DEPTH,
            "{name} nests deeper than the limit of {MAX_DEPTH} levels; does a type contain itself?"
        );
        let resolved = self.resolve(data_type);
        if variable.is_served == Some(false) || !(place.is_served || self.has_served_member(resolved, 0)) {
            let reason = "variables that the program does not open to OPC UA";
            self.outline.note_left_out(reason, place.folder, name);
            return Ok(());
        }
        place.review = variable.review.or(place.review);
        if variable.is_one_node {
            place.field.get_or_insert_default();
        }
        match resolved {
            DataType::Structure(members) => {
                let shared = self.shared_type(data_type).filter(|_| place.nesting == 0);
                let role = if shared.is_some() { Role::Equipment } else { Role::Part };
                let description = variable.description.as_deref().map(Into::into);
                let keys =
                    keys::collect([(Key::Type, shared.map(Into::into)), (Key::Description, description)]);
                let folder = Some(self.outline.add_folder(place.folder, name, role, keys));
                members.iter().try_for_each(|member| {
                    let mut inner =
                        Place { folder, nesting: place.nesting + 1, depth: place.depth + 1, ..place.clone() };
                    inner.is_served = member.is_served.unwrap_or(place.is_served);
                    match &mut inner.field {
                        Some(field) if field.is_empty() => field.clone_from(&member.name),
                        Some(field) => *field += &format!(".{}", member.name),
                        None => inner.node += &format!(".{}", self.name_in_node_id(&member.name)),
                    }
                    self.visit(member, &member.name, &member.data_type, inner)
                })
            }
            DataType::Array { bounds: Some(_), element } if self.is_char(element) => {
                self.add_value(variable, name, &DataType::Named("STRING".into()), place)
            }
            DataType::Array { bounds: Some((first, length @ 1..=MAX_ELEMENTS)), element } => {
                let is_scalar =
                    !matches!(self.resolve(element), DataType::Structure(_) | DataType::Array { .. });
                (0..*length).try_for_each(|position| {
                    let declared = first.saturating_add(position.into());
                    let mut inner = Place { depth: place.depth + 1, ..place.clone() };
                    match (self.program.addressing, &mut inner.field) {
                        (_, Some(field)) => *field += &format!("[{position}]"),
                        (Addressing::Gateway, _) => inner.node += &format!("[{declared}]"),
                        _ if is_scalar => inner.index = Some(position),
                        (Addressing::Siemens, _) => inner.node += &format!("[{position}]"),
                        (Addressing::Dotted, _) => inner.node += &format!("[{declared}]"),
                    }
                    self.visit(variable, &format!("{name}[{declared}]"), element, inner)
                })
            }
            DataType::Array { .. } => {
                self.outline.leave_out_array(place.folder, name);
                Ok(())
            }
            DataType::Reference => {
                let message = "pointers and in-out parameters, which refer to other variables";
                self.outline.note_left_out(message, place.folder, name);
                Ok(())
            }
            _ => self.add_value(variable, name, resolved, place),
        }
    }

    /// TwinCAT serves a marked member of a function block even if the instance is not marked.
    fn has_served_member(&mut self, data_type: &'a DataType, depth: usize) -> bool {
        self.visits += 1;
        let may_go_on = depth < MAX_DEPTH && self.visits <= 4 * MAX_POINTS;
        match self.resolve(data_type) {
            DataType::Structure(members) if may_go_on => members.iter().any(|member| {
                member.is_served.unwrap_or_else(|| self.has_served_member(&member.data_type, depth + 1))
            }),
            DataType::Array { element, .. } if may_go_on => self.has_served_member(element, depth + 1),
            _ => false,
        }
    }

    fn leave_out_type(&mut self, data_type: &DataType, path: String) -> Result<()> {
        let name = if let DataType::Named(name) = data_type { name.as_str() } else { "?" };
        let message = "data types that the files do not define, or that no tag can hold; give the file that defines one too";
        self.outline.notes.left_out(message, format!("{path} ({name})"));
        Ok(())
    }

    fn add_value(
        &mut self,
        variable: &Variable,
        name: &str,
        data_type: &DataType,
        place: Place,
    ) -> Result<()> {
        let mut published = variable.published.clone();
        let (kind, value_type) = match data_type {
            DataType::Enumeration(states) => {
                published.states.clone_from(states);
                (Kind::State, ValueType::Integer)
            }
            DataType::Named(type_name) => match elementary_kind(type_name) {
                Some(kind) => (kind, ValueType::of(type_name)),
                None => return self.leave_out_type(data_type, self.outline.path(place.folder, name)),
            },
            _ => (Kind::Analog, ValueType::Unknown),
        };
        let mut keys: Keys = keys::published(kind, &published);
        keys.extend(keys::collect([
            (Key::Node, Some(place.node.into())),
            (Key::Field, place.field.map(Into::into)),
            (Key::Index, place.index.map(Into::into)),
            (Key::Description, variable.description.as_deref().map(|text| text.trim().into())),
        ]));
        let guessed = (value_type == ValueType::Unknown)
            .then_some("its data type is not known, so its kind is a guess");
        let review = place.review.or(guessed).map(str::to_owned);
        let (folder, name) = (place.folder, name.to_owned());
        self.outline.points.push(Point { folder, name, keys, review, value_type, ..Point::default() });
        Ok(())
    }
}

/// The kind for one of IEC 61131-3's elementary types. A string's length and a number's subrange do not matter.
pub fn elementary_kind(type_name: &str) -> Option<Kind> {
    match type_name.split(['(', '[']).next()?.trim().to_ascii_lowercase().as_str() {
        "time" | "ltime" | "time32" => Some(Kind::Analog),
        "dt" | "ldt" | "dtl" | "date_and_time" => Some(Kind::Text),
        // A Logix COUNTER is a structure. Servers disagree on how they send a DATE.
        "counter" | "date" => None,
        name => kind_of_type(name),
    }
}
