//! The units, ranges and state names that servers publish for their nodes. They are kept on disk, so that they are
//! known while a server is down.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tagbridge_model::{Address, Kind, Model, Published, Tag, Unit, same_state};
use tagbridge_opcua::state_files::{self, ServerFiles, StateFile};
use tokio::sync::watch;

type Entries = HashMap<Address, Arc<Published>>;

/// What all servers have published. A model is completed from it with `model.filled_in(|tag| node_metadata.get(tag))`.
#[derive(Clone, Default)]
pub struct NodeMetadata {
    servers: HashMap<String, Arc<Entries>>,
    /// Rises with each change.
    revision: u64,
}

/// Many nodes have the same properties, so each distinct set is stored once, with its nodes.
#[derive(Default, Serialize, Deserialize)]
struct MetadataFile(Vec<(Published, Vec<String>)>);

impl StateFile for MetadataFile {
    const FILE: &str = "published.json";
}

impl NodeMetadata {
    pub fn get(&self, tag: &Tag) -> Option<Published> {
        self.entry(tag).cloned()
    }

    fn entry(&self, tag: &Tag) -> Option<&Published> {
        self.of_node(tag.server()?, tag.address()?)
    }

    pub(crate) fn of_node(&self, server: &str, node: &Address) -> Option<&Published> {
        self.servers.get(server)?.get(node).map(|published| &**published)
    }

    pub(crate) fn unit(&self, server: &str, node: &Address) -> Option<&Unit> {
        self.of_node(server, node)?.unit.as_ref()
    }

    /// Says where the server disagrees with the model.
    pub(super) fn disagreements(&self, tag: &Tag) -> Vec<String> {
        let found = self.entry(tag).into_iter().flat_map(|published| disagreements(tag, published));
        found.map(|(_, message)| message).collect()
    }
}

/// What a model and a server may disagree about.
pub enum Aspect {
    Unit,
    Range,
    States,
}

/// Lists where the model and the server disagree about a tag. A node's properties describe its raw, whole value, so a
/// scaled tag, a bit or a field is not compared.
pub fn disagreements(tag: &Tag, published: &Published) -> Vec<(Aspect, String)> {
    let mut found = Vec::new();
    if tag.scale.is_some() || tag.is_bit_or_field() {
        return found;
    }
    let differs = |a: f64, b: f64| (a - b).abs() > 1e-6 * a.abs().max(b.abs());
    if let (Some(ours), Some(theirs)) = (&tag.unit, &published.unit)
        && !ours.agrees_with(theirs)
    {
        found.push((Aspect::Unit, format!("the model's unit is {ours}, but the server's is {theirs}")));
    }
    if let (Some([our_low, our_high]), Some([low, high])) = (tag.range, published.range)
        && low < high
        && (differs(our_low, low) || differs(our_high, high))
    {
        let message =
            format!("the model's range is {our_low} to {our_high}, but the server's is {low} to {high}");
        found.push((Aspect::Range, message));
    }
    let renamed = published.states.iter().filter(|_| tag.kind == Kind::State).find_map(|(code, theirs)| {
        let (_, ours) = tag.states.iter().find(|(known, _)| known == code)?;
        let plain = |name: &str| name.replace([' ', '_', '-'], "");
        (!same_state(&plain(ours), &plain(theirs)))
            .then(|| format!("the model calls state {code} `{ours}`, but the server calls it `{theirs}`"))
    });
    found.extend(renamed.map(|message| (Aspect::States, message)));
    found
}

/// Reads the node metadata as it was last stored.
pub fn stored_metadata(data_dir: &Path) -> NodeMetadata {
    let folders = state_files::folder(data_dir).join("servers").read_dir().into_iter().flatten().flatten();
    let load = |server: String| {
        let mut entries = Entries::default();
        for (published, nodes) in ServerFiles::new(data_dir, &server).load::<MetadataFile>().0 {
            let published = Arc::new(published);
            entries.extend(nodes.iter().filter_map(|node| Some((node.parse().ok()?, published.clone()))));
        }
        (server, Arc::new(entries))
    };
    let servers = folders.filter_map(|folder| folder.file_name().into_string().ok()).map(load).collect();
    NodeMetadata { servers, revision: 0 }
}

/// Keeps the node metadata, and tells the service when it changes.
#[derive(Clone)]
pub struct NodeMetadataCache {
    node_metadata: watch::Sender<Arc<NodeMetadata>>,
    /// The revision that the service has given to history and the tools.
    applied: watch::Sender<u64>,
}

impl NodeMetadataCache {
    pub fn new(stored: NodeMetadata) -> NodeMetadataCache {
        NodeMetadataCache {
            node_metadata: watch::Sender::new(Arc::new(stored)),
            applied: watch::Sender::new(0),
        }
    }

    pub fn current(&self) -> Arc<NodeMetadata> {
        self.node_metadata.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<NodeMetadata>> {
        self.node_metadata.subscribe()
    }

    pub fn mark_applied(&self, node_metadata: &NodeMetadata) {
        self.applied.send_replace(node_metadata.revision);
    }

    /// Changes the node metadata at once. `None` is for a node that no longer has properties, and nodes that `model` does
    /// not name are forgotten. The future saves the change, and waits until the service has applied it.
    pub fn update(
        &self,
        server: &str,
        changes: Vec<(Address, Option<Published>)>,
        model: &Model,
        files: &ServerFiles,
    ) -> impl Future<Output = ()> + use<> {
        let saving = (!changes.is_empty()).then(|| files.try_save(&self.change(server, changes, model)));
        let (revision, mut applied) = (self.node_metadata.borrow().revision, self.applied.subscribe());
        async move {
            if let Some(saving) = saving {
                saving.await;
            }
            let _ = applied.wait_for(|applied| *applied >= revision).await;
        }
    }

    fn change(
        &self,
        server: &str,
        changes: Vec<(Address, Option<Published>)>,
        model: &Model,
    ) -> MetadataFile {
        let mut entries = self.current().servers.get(server).map(|it| Entries::clone(it)).unwrap_or_default();
        let mut distinct = HashMap::<String, Arc<Published>>::default();
        for (node, published) in changes {
            let shared =
                |published| distinct.entry(format!("{published:?}")).or_insert(Arc::new(published)).clone();
            match published.map(shared) {
                Some(published) => entries.insert(node, published),
                None => entries.remove(&node),
            };
        }
        let named: HashSet<_> = model.tags_on(server).map(|(_, address)| address).collect();
        entries.retain(|node, _| named.contains(node));
        let mut stored = BTreeMap::new();
        for (node, published) in &entries {
            let new = || (Published::clone(published), Vec::new());
            stored.entry(Arc::as_ptr(published).addr()).or_insert_with(new).1.push(node.to_string());
        }
        self.node_metadata.send_modify(|node_metadata| {
            let node_metadata = Arc::make_mut(node_metadata);
            node_metadata.servers.insert(server.to_owned(), Arc::new(entries));
            node_metadata.revision += 1;
        });
        MetadataFile(stored.into_values().collect())
    }
}
