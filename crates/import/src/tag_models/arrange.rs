//! Turns an outline, which has the imported files' own folders and names, into a draft of the model. Each asset gets an
//! id, and each tag gets an asset and a name.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tagbridge_model::{Kind, id_key, is_tag_name};

use super::conventions::{self, TagRole};
use super::draft::{Draft, DraftAsset, DraftTag};
use super::isa;
use super::keys::{self, Key};
use super::names::{self, UniqueNames, snake_case};
use super::outline::{Folder, Outline, Point, Role, ValueType};

/// The asset of points that lie in no folder.
const DEFAULT_ASSET: &str = "PLANT";

impl Draft {
    /// Builds the draft. The points and variables are moved out of the outline.
    pub fn arrange(outline: &mut Outline) -> Draft {
        let mut points = std::mem::take(&mut outline.points);
        points.iter_mut().for_each(recognise_switch);
        let mut loops: HashMap<_, HashSet<_>> = HashMap::default();
        for point in &points {
            loops
                .entry(point.folder)
                .or_default()
                .extend(instrument(point, &point.name).map(|it| it.loop_number));
        }
        let suggested: Vec<_> = points
            .iter_mut()
            .map(|point| assign_asset(outline, loops[&point.folder].len() == 1, point))
            .collect();

        let mut owned: Vec<Vec<_>> = vec![Vec::new(); outline.folders.len()];
        let mut needed: Vec<_> = outline.folders.iter().map(|folder| folder.role == Role::Listed).collect();
        for (point, suggested) in points.into_iter().zip(suggested) {
            let Some(owner) = outline.owning_asset(point.folder) else { continue };
            outline
                .ancestors(Some(owner))
                .for_each(|folder| needed[folder] = outline.folders[folder].role != Role::Part);
            owned[owner].push((point, suggested));
        }
        let ids = asset_ids(outline, &needed);

        let mut assets: IndexMap<String, (DraftAsset, Vec<_>)> = IndexMap::new();
        let mut order: Vec<_> = (0..needed.len()).filter(|folder| needed[*folder]).collect();
        order.sort_by_key(|folder| outline.folders[*folder].role != Role::Listed);
        for index in order {
            let (folder, id) = (&outline.folders[index], &ids[index]);
            let mut keys = folder.keys.clone();
            let parent = outline.owning_asset(folder.parent);
            keys.extend(parent.map(|parent| (Key::Parent, ids[parent].as_str().into())));
            if let Some(name) = Some(names::clean_name(&folder.name)).filter(|name| name != id) {
                keys.entry(Key::Name).or_insert(name.into());
            }
            // If an export and an instrument list both name a piece of equipment, the two become one asset.
            let new = || (DraftAsset { id: id.clone(), keys, ..DraftAsset::default() }, Vec::new());
            assets.entry(id_key(id)).or_insert_with(new).1.append(&mut owned[index]);
        }
        let assets =
            assets.into_iter().map(|(key, (asset, points))| (key, with_tags(asset, outline, points)));
        let assets = assets.collect();
        Draft { assets, vars: std::mem::take(&mut outline.vars) }
    }
}

/// Makes a switch or an alarm a state, unless a file gives its data type or describes it as a measurement.
fn recognise_switch(point: &mut Point) {
    let names = point.listed.iter().flat_map(|listed| &listed.references).chain([&point.name]);
    let is_described = point.value_type != ValueType::Unknown
        || point.listed.as_ref().is_some_and(|listed| listed.states_its_kind)
        || point
            .keys
            .keys()
            .any(|key| matches!(key, Key::Kind | Key::Unit | Key::Range | Key::Scale) || key.is_limit());
    if let Some(name) = names.into_iter().find(|name| !is_described && isa::is_discrete(name)) {
        point
            .review
            .get_or_insert(format!("{name} was read by ISA-5.1 as a switch or an alarm, so it is a state"));
        point.keys.insert(Key::Kind, Kind::State.name().into());
    }
}

/// Reads a name as an ISA-5.1 instrument tag. A Boolean such as `TDI01` is a digital input, so it is not read as a
/// temperature indicator.
fn instrument(point: &Point, name: &str) -> Option<isa::Instrument> {
    isa::read(name).filter(|instrument| !instrument.is_measurement || keys::kind(&point.keys).is_numeric())
}

/// Gives the point an asset, and returns the name that its instrument tag suggests.
fn assign_asset(outline: &mut Outline, folder_is_one_loop: bool, point: &mut Point) -> Option<String> {
    let folder = point.folder.map(|folder| &outline.folders[folder]);
    let is_final = point.listed.is_some() && point.folder.is_some() && is_tag_name(&point.name);
    let with_folder = folder
        .filter(|folder| folder.role != Role::Listed)
        .map(|folder| format!("{}.{}", folder.name, point.name));
    let read =
        |name: String| instrument(point, &name).filter(|_| !is_final).map(|instrument| (instrument, name));
    let own = read(point.name.clone());
    let is_member = own.is_none();
    let found = own.or_else(|| read(with_folder?));
    if let Some((instrument, name)) = &found {
        let number = &instrument.loop_number;
        let variable = instrument.tag_name.replace('_', " ");
        point.review.get_or_insert(format!("{name} was read by ISA-5.1 as {variable} in loop {number}"));
        point.keys.entry(Key::Description).or_insert_with(|| instrument.description.as_str().into());
        // Instruments are grouped by loop, unless a list, a type or a folder has grouped them already.
        let is_untyped_equipment =
            |folder: &Folder| folder.role == Role::Equipment && !folder.keys.contains_key(&Key::Type);
        if folder.is_none_or(|folder| is_untyped_equipment(folder) && !folder_is_one_loop) {
            let above = if is_member { folder.and_then(|folder| folder.parent) } else { point.folder };
            point.folder = Some(outline.equipment(above, &format!("LOOP-{number}")));
        }
    }
    match outline.ancestors(point.folder).last() {
        None => {
            // A list without assets may have them in its names, as in `P-2301.Flow`.
            let (asset, name) = point.name.rsplit_once('.').unwrap_or((DEFAULT_ASSET, &point.name));
            (point.folder, point.name) = (Some(outline.equipment(None, asset)), name.to_owned());
        }
        Some(top) if outline.folders[top].role == Role::Part => outline.folders[top].role = Role::Equipment,
        Some(_) => {}
    }
    found.map(|(instrument, _)| instrument.tag_name)
}

/// Returns an asset id for each folder. That is the folder's name, unless other equipment has the same name. The
/// parent's id then goes before it, as in `Line1.Pump`.
fn asset_ids(outline: &Outline, needed: &[bool]) -> Vec<String> {
    let (mut uses, mut listed) = (HashMap::<String, usize>::default(), HashSet::default());
    for (folder, needed) in outline.folders.iter().zip(needed) {
        if folder.role == Role::Listed {
            listed.insert(id_key(&folder.name));
        } else if folder.role == Role::Equipment && *needed {
            *uses.entry(id_key(&folder.name)).or_default() += 1;
        }
    }
    let (mut ids, mut taken) = (Vec::<String>::with_capacity(needed.len()), UniqueNames::reserving(&listed));
    for (folder, needed) in outline.folders.iter().zip(needed) {
        let name = id_key(&folder.name);
        let above = folder.parent.map(|parent| ids[parent].as_str());
        let id = match (folder.role, uses.get(&name), above) {
            (Role::Listed, ..) => folder.name.clone(),
            _ if !needed => above.unwrap_or_default().to_owned(),
            (_, Some(1), _) if listed.contains(&name) => folder.name.clone(),
            (_, Some(1), _) | (.., None) => taken.take(&names::asset_id(&folder.name)),
            (.., Some(above)) => taken.take(&names::asset_id(&format!("{above}.{}", folder.name))),
        };
        ids.push(id);
    }
    ids
}

/// Returns the point's name with more and more of the structures that it is in: `Speed`, `Motor Speed`, `Drive Motor
/// Speed`.
fn qualified_names(outline: &Outline, point: &Point) -> Vec<String> {
    let folders = outline.ancestors(point.folder).map(|folder| &outline.folders[folder]);
    let mut names = vec![point.name.clone()];
    for folder in folders.take_while(|folder| folder.role == Role::Part) {
        names.extend(names.last().map(|shorter| format!("{} {shorter}", folder.name)));
    }
    names
}

/// Returns the tag name for a state machine's current state. The asset's main state machine gets the name `state`.
fn state_name(machine: &str, is_only_machine: bool) -> String {
    let name = snake_case(machine);
    let name = name.strip_suffix("_machine").unwrap_or(&name);
    match name {
        _ if is_only_machine && !name.ends_with("mode") => "state".to_owned(),
        "machinery_item_state" => "state".to_owned(),
        _ => name.strip_prefix("machinery_").unwrap_or(name).to_owned(),
    }
}

/// Adds the points to the asset as tags. Each is named after the shortest end of its path that no other point of the
/// asset shares.
fn with_tags(mut asset: DraftAsset, outline: &Outline, points: Vec<(Point, Option<String>)>) -> DraftAsset {
    let machines = points.iter().filter(|(point, _)| point.state_machine.is_some()).count();
    let choices = |(point, suggested): &(Point, Option<String>)| {
        let of_machine = point.state_machine.as_ref().map(|machine| state_name(machine, machines == 1));
        // The tools take the tag `state` for an asset's main state.
        let of_packml = (point.listed.is_none() && point.name == "StateCurrent").then(|| "state".to_owned());
        let mut choices = Vec::from_iter(of_machine.or(of_packml).or(suggested.clone()));
        choices.extend(qualified_names(outline, point).iter().map(|name| snake_case(name)));
        // A number, a letter or `id` alone is no useful name, so it keeps the name of its array or structure.
        let is_vague =
            |name: &str| name.len() == 1 || name == "id" || name.bytes().all(|byte| byte.is_ascii_digit());
        if choices.len() > 1 && is_vague(&choices[0]) {
            choices.remove(0);
        }
        choices
    };
    let choices: Vec<_> = points.iter().map(choices).collect();
    let mut uses: HashMap<&str, usize> = HashMap::default();
    for choices in &choices {
        let distinct = choices.iter().enumerate().filter(|(at, choice)| !choices[..*at].contains(choice));
        distinct.for_each(|(_, choice)| *uses.entry(choice).or_default() += 1);
    }
    let (mut taken, mut roles) = (UniqueNames::default(), Vec::new());
    for ((mut point, suggested), choices) in points.into_iter().zip(&choices) {
        let wanted = choices
            .iter()
            .find(|choice| uses[choice.as_str()] == 1)
            .or(choices.last())
            .map_or("", String::as_str);
        let name = taken.take(if wanted.is_empty() { "tag" } else { wanted });
        if name != wanted {
            point.keys.entry(Key::Description).or_insert_with(|| point.name.as_str().into());
            point.review = Some(format!("{} needs a name of its own", point.name));
        }
        let (guessed, role) = match point.state_machine.as_deref() {
            Some("MachineryItemState") => {
                (Default::default(), Some(TagRole::State { producing: "Executing" }))
            }
            None if suggested.is_none() && point.listed.is_none() => {
                let path = qualified_names(outline, &point).into_iter().take(3).next_back();
                conventions::recognise(&mut point, &path.unwrap_or_default())
            }
            _ => Default::default(),
        };
        roles.extend(role.map(|role| (name.clone(), role)));
        let mut tag = DraftTag { keys: point.keys, review: point.review, ..DraftTag::default() };
        guessed.into_iter().for_each(|(key, value)| tag.guess(key, value));
        if let Some(path) = point.browse_path {
            tag.node = tag.keys.remove(&Key::Node);
            tag.keys.insert(Key::Path, path.into());
        }
        asset.tags.insert(name, tag);
    }
    conventions::add_reason_and_oee(&mut asset, &roles);
    asset
}
