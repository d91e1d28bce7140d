//! Adds an address space to an import's outline: objects become assets or parts of assets, and variables become tags.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use tagbridge_model::{BrowsePath, Identifier, Kind, Node, Published};

use super::keys::{self, Key, Keys};
use super::names::snake_case;
use super::notes::Topic;
use super::outline::{MAX_ELEMENTS, MAX_POINTS, Outline, Point, Role, ValueType, kind_of_type};
use super::space::{AddressSpace, Class, MAX_FIELDS, SpaceNode};

const MAX_DEPTH: usize = 60;
/// The groups in which OPC UA for Devices and its companions keep one machine's variables.
const GROUPS: &str = "Admin Configuration Diagnostics Documentation Events Identification MachineryBuildingBlocks Maintenance Measurements MethodSet Monitoring \
    OperationCounters Operational ParameterSet Ports Statistics Status Tuning";
/// The folders of a Siemens function block's instance.
const BLOCK_SECTIONS: [&str; 4] = ["Inputs", "Outputs", "InOuts", "Static"];
const FOLDER_TYPE: &str = "i=61";
/// TwoStateDiscreteType, MultiStateDiscreteType and MultiStateValueDiscreteType.
const DISCRETE_TYPES: [&str; 3] = ["i=2373", "i=2376", "i=11238"];
/// The Server object, and the standard's Aliases and Locations folders.
const STANDARD_OBJECTS: [&str; 3] = ["i=2253", "i=23470", "i=31915"];
/// The variable that makes an object a state machine (OPC UA Part 16).
const CURRENT_STATE: &str = "CurrentState";
const MACHINE_DETAILS: [&str; 3] = ["AvailableStates", "AvailableTransitions", "LastTransition"];
const UNDEFINED_STRUCTURES: &str = "structures with no definition, and long or empty arrays in structures; add what matters by hand, with `field`";
/// The groups of a PackML machine's tags, which is known by its `Status.StateCurrent`.
const PACKTAGS_GROUPS: [&str; 3] = ["Admin", "Command", "Status"];
const FILE_TYPE: &str = "i=11575";

impl SpaceNode {
    fn is_current_state(&self) -> bool {
        self.name == CURRENT_STATE
            && matches!(self.facts.data_type.as_deref(), Some("LocalizedText" | "String"))
    }

    fn has_numeric_id(&self) -> bool {
        self.node.parse::<Node>().is_ok_and(|node| matches!(node.identifier, Identifier::Numeric(_)))
    }

    /// Returns whether its type is one that the plant's programmer or a companion specification defines.
    fn is_typed(&self) -> bool {
        self.type_id.as_ref().is_some_and(|id| id.starts_with("ns"))
    }

    /// Returns the name for its type in the model. `OT_"Pump"` and `PumpType` both become `pump`.
    fn model_type(&self) -> Option<String> {
        let name = self.type_name.as_deref().filter(|_| self.is_typed())?;
        let name = name.strip_suffix("Type").unwrap_or(name);
        Some(snake_case(
            ["OT_", "VT_", "DT_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name),
        ))
        .filter(|name| !name.is_empty())
    }
}

impl AddressSpace {
    /// KEPServerEX starts the names of its own folders with `_`. Of those, only Advanced Tags hold plant data.
    fn is_servers_own(&self, item: &SpaceNode) -> bool {
        let is_kepware = || self.namespaces.iter().any(|uri| uri.to_lowercase().contains("kep"));
        STANDARD_OBJECTS.contains(&item.node.as_str())
            || (item.class == Class::Object
                && item.name.starts_with('_')
                && item.name != "_AdvancedTags"
                && is_kepware())
    }

    /// Objects become assets, and variables their tags.
    pub fn outline(&self, outline: &mut Outline) -> Result<()> {
        let mut has_members = vec![false; self.items.len()];
        let mut is_state_machine = vec![false; self.items.len()];
        let mut has_pack_tags = vec![false; self.items.len()];
        let browse_paths = self.browse_paths();
        let mut instances: HashMap<&str, usize> = HashMap::default();
        for item in &self.items {
            if let Some(parent) = item.parent.filter(|_| item.class != Class::Property) {
                has_members[parent] = true;
            }
            if let Some(parent) = item.parent.filter(|_| item.is_current_state()) {
                is_state_machine[parent] = self.items[parent].class == Class::Object;
            }
            let group = item.parent.map(|parent| &self.items[parent]).filter(|group| group.name == "Status");
            if let Some(machine) =
                group.and_then(|group| group.parent).filter(|_| item.name == "StateCurrent")
            {
                has_pack_tags[machine] = true;
            }
            item.type_id.iter().for_each(|id| *instances.entry(id).or_default() += 1);
        }
        // For each item, this has the outline's folder for its children, and its depth. It has `None` if they are left
        // out.
        let mut folders: Vec<Option<(usize, usize)>> = vec![None; self.items.len()];
        for (at, item) in self.items.iter().enumerate() {
            let above = item.parent.map(|parent| (&self.items[parent], folders[parent]));
            let (folder, depth) = match above {
                Some((parent, _)) if item.class == Class::Property && parent.class != Class::Object => {
                    continue;
                }
                Some((_, None)) => continue,
                Some((_, Some((folder, depth)))) => (Some(folder), depth + 1),
                None => (None, 0),
            };
            ensure!(depth <= MAX_DEPTH, "its nodes nest deeper than the limit of {MAX_DEPTH} levels");
            ensure!(outline.points.len() <= MAX_POINTS, "there are more than the limit of {MAX_POINTS} tags");
            if item.type_id.as_deref() == Some(FILE_TYPE) || self.is_servers_own(item) {
                outline.note_left_out("files, and the server's own diagnostics", folder, &item.name);
                continue;
            }
            let machine =
                item.parent.filter(|parent| is_state_machine[*parent]).map(|parent| &self.items[parent]);
            if machine.is_some() && MACHINE_DETAILS.contains(&item.name.as_str()) {
                let message = "the transitions and the list of states of a state machine";
                outline.note_left_out(message, folder, &item.name);
                continue;
            }
            if item.class != Class::Object {
                let point = Point {
                    folder,
                    name: item.name.clone(),
                    browse_path: browse_paths[at]
                        .as_ref()
                        .filter(|_| item.has_numeric_id())
                        .map(BrowsePath::to_string),
                    state_machine: machine
                        .filter(|_| item.is_current_state())
                        .map(|machine| machine.name.clone()),
                    ..Point::default()
                };
                add_variable(item, point, has_members[at], outline);
            }
            if item.class == Class::Object || has_members[at] {
                let repeats = item.type_id.as_deref().is_some_and(|id| instances[id] >= 2);
                let parents_role = folder.map(|folder| outline.folders[folder].role);
                // An object that is named like equipment stays an asset, even if it has a current state.
                let name = snake_case(&item.name);
                let is_part =
                    is_state_machine[at] && ["state", "mode"].iter().any(|word| name.contains(word));
                let is_machine_group = item.name == "MachineryBuildingBlocks"
                    || (PACKTAGS_GROUPS.contains(&item.name.as_str())
                        && item.parent.is_some_and(|it| has_pack_tags[it]));
                let role = match above {
                    Some(_) if is_part || is_machine_group => Role::Part,
                    _ => role(item, above.map(|(parent, _)| parent), parents_role, repeats),
                };
                // `Unit[3]` is the fourth of an array named Unit.
                let name = match above
                    .filter(|(parent, _)| parent.facts.is_array && item.name.parse::<i64>().is_ok())
                {
                    Some((parent, _)) if role == Role::Equipment => format!("{}[{}]", parent.name, item.name),
                    _ => item.name.clone(),
                };
                let keys = keys::collect([
                    (Key::Type, item.model_type().filter(|_| repeats).map(Into::into)),
                    (Key::Description, item.facts.description.as_deref().map(Into::into)),
                ]);
                folders[at] = Some((outline.add_folder(folder, &name, role, keys), depth));
            }
        }
        Ok(())
    }
}

fn role(item: &SpaceNode, parent: Option<&SpaceNode>, parents_role: Option<Role>, repeats: bool) -> Role {
    let Some(parent) = parent else { return Role::Equipment };
    let is_equipment = match item.class {
        Class::Object => {
            let is_section =
                item.type_id.as_deref() == Some(FOLDER_TYPE) && BLOCK_SECTIONS.contains(&item.name.as_str());
            let is_group =
                parent.is_typed() && (is_section || GROUPS.split(' ').any(|group| group == item.name));
            parents_role != Some(Role::Part) && !is_group
        }
        // Structures of one type, side by side in a data block or an array, are taken to be similar machines.
        _ => {
            repeats
                && item.is_typed()
                && !item.facts.is_array
                && (parent.facts.is_array || (parents_role == Some(Role::Equipment) && !parent.is_typed()))
        }
    };
    if is_equipment { Role::Equipment } else { Role::Part }
}

/// Adds a variable to the outline. `point` already has its folder and name.
fn add_variable(item: &SpaceNode, point: Point, has_members: bool, outline: &mut Outline) {
    let (SpaceNode { facts, name, .. }, folder) = (item, point.folder);
    let is_structure = facts.data_type.as_deref() == Some("Structure");
    // The only structure that has a value as text is a Siemens date and time.
    let is_date = is_structure && facts.value.is_some();
    let kind = if is_date { Some(Kind::Text) } else { facts.data_type.as_deref().and_then(kind_of_type) };
    if has_members && (kind.is_none() || facts.is_array) {
        return;
    }
    if !facts.fields.is_empty() && facts.unreadable.is_none() {
        return add_fields(item, &point, outline);
    }
    let left_out = match facts.data_type.as_deref() {
        Some("Structure") if !is_date && facts.unreadable.is_none() => Some(UNDEFINED_STRUCTURES),
        Some("ByteString") => Some("byte strings"),
        _ => facts.unreadable.as_ref().map(|_| "nodes that cannot be read"),
    };
    if let Some(why) = left_out {
        return outline.note_left_out(why, folder, name);
    }
    // A property such as a serial number does not change, so it becomes a property of the asset and not a tag.
    let owner = outline.owning_asset(folder);
    if let (Class::Property, Some(value), Some(owner), false) =
        (item.class, &facts.value, owner, kind == Some(Kind::State))
    {
        let properties =
            outline.folders[owner].keys.entry(Key::Properties).or_insert_with(|| toml::Table::new().into());
        if let Some(table) = properties.as_table_mut() {
            table.insert(snake_case(name), value.as_str().into());
        }
        return;
    }
    if let Some(namespace) = &facts.undefined_type {
        let message = format!(
            "the data type is defined in {namespace}, so the kind is a guess and state names are missing; give that NodeSet too"
        );
        outline.notes.add(Topic::Unmatched, &message, outline.path(folder, name));
    }
    let is_discrete = point.state_machine.is_some()
        || item.type_id.as_deref().is_some_and(|id| DISCRETE_TYPES.contains(&id));
    let with_states = (is_discrete || !facts.published.states.is_empty()).then_some(Kind::State);
    let mut keys: Keys = keys::published(with_states.or(kind).unwrap_or_default(), &facts.published);
    keys.extend(keys::collect([
        (Key::Node, Some(item.node.as_str().into())),
        (Key::Description, facts.description.as_deref().map(Into::into)),
    ]));
    let review = with_states
        .or(kind)
        .is_none()
        .then(|| "its data type is not known, so its kind is a guess".to_owned());
    let value_type = facts.data_type.as_deref().map_or(ValueType::Unknown, ValueType::of);
    let point = Point { keys, review, value_type, ..point };
    if facts.is_array { outline.add_elements(point, facts.length) } else { outline.points.push(point) }
}

/// Adds a point for each field of a structure whose fields are not nodes of their own.
fn add_fields(item: &SpaceNode, whole: &Point, outline: &mut Outline) {
    let mut parts: HashMap<(Option<usize>, String), usize> = HashMap::default();
    let last_element = format!("[{}]", MAX_ELEMENTS - 1);
    let fields = &item.facts.fields;
    if fields.len() >= MAX_FIELDS || fields.iter().any(|field| field.field.contains(&last_element)) {
        let message = format!(
            "any elements past {MAX_ELEMENTS} of an array in a structure, and any fields past {MAX_FIELDS}"
        );
        outline.note_left_out(&message, whole.folder, &item.name);
    }
    for field in fields {
        let separator = if field.field.starts_with('[') { "" } else { "." };
        let path = format!("{}{separator}{}", item.name.replace('.', " "), field.field);
        let (above, name) = path.rsplit_once('.').unwrap_or(("", &path));
        let folder = above.split_terminator('.').fold(whole.folder, |parent, part| {
            let add = || outline.add_folder(parent, part, Role::Part, Keys::new());
            Some(*parts.entry((parent, part.to_owned())).or_insert_with(add))
        });
        let data_type = field.data_type.as_deref().unwrap_or_default();
        if matches!(data_type, "Structure" | "ByteString") {
            let message = if data_type == "Structure" { UNDEFINED_STRUCTURES } else { "byte strings" };
            outline.note_left_out(message, folder, name);
            continue;
        }
        let kind = kind_of_type(data_type);
        let published = Published { states: field.states.clone(), ..Published::default() };
        let mut keys = keys::published(kind.unwrap_or_default(), &published);
        keys.extend([(Key::Node, item.node.as_str().into()), (Key::Field, field.field.as_str().into())]);
        let review = match kind {
            None => Some("its data type is not known, so its kind is a guess"),
            _ if data_type == "Enumeration" && field.states.is_empty() => {
                Some("name its codes with `states`")
            }
            _ => None,
        };
        let (review, value_type) = (review.map(str::to_owned), ValueType::of(data_type));
        outline.points.push(Point {
            folder,
            name: name.to_owned(),
            keys,
            review,
            value_type,
            ..whole.clone()
        });
    }
}
