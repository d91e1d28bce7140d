//! Finds out which node each tag's address stands for in the current session.
//!
//! A `path` is followed anew. A node id that is not text says nothing about its variable, and a download to the
//! controller may give it to another one. So the browse path of such a node is remembered when it is first
//! seen, and compared in each later session.

mod decide;
mod location;
mod readers;
mod remembered;

use decide::{Decision, decide_by_id, decide_by_path};
use foldhash::HashMap;
pub use location::{FOLLOWED, Location, NotLocated};
use opcua::types::{NodeId, StatusCode};
pub use readers::{AddressReader, Readers, needs_locating, readers};
use remembered::{FormerNodes, RememberedNode, RememberedNodes};
use tagbridge_model::{Address, BrowsePath};
use tagbridge_opcua::session::{NamespacePins, Namespaces, NodeName, PathEnd, ServerTarget, Session};
use tagbridge_opcua::wire::RequestError;

/// Bounds the names that are held at once. The folders above the nodes are browsed again for each part.
const NAMES_AT_A_TIME: usize = 2000;

/// An address, and what the server has said of it so far.
struct AddressLookup<'a> {
    address: &'a Address,
    readers: &'a [AddressReader],
    /// The node id that the address gives, and what the server now calls that node.
    named: Option<(NodeId, Result<NodeName, StatusCode>)>,
}

impl AddressLookup<'_> {
    /// A path is followed for a tag that gives one, and for an id that no longer has its remembered name.
    fn path_to_follow(&self, remembered: &RememberedNodes) -> Option<BrowsePath> {
        if let Address::Path(path) = self.address {
            return Some(path.clone());
        }
        let (known, (_, name)) = (remembered.for_readers(self.address, self.readers)?, self.named.as_ref()?);
        (known.from_objects && !known.is_named(name)).then(|| known.path.clone())
    }
}

/// One session's view of a server, for locating addresses.
pub struct Locator<'a> {
    pub session: &'a Session,
    pub target: &'a ServerTarget,
    pub namespaces: &'a Namespaces,
    pub pins: &'a NamespacePins,
}

impl Locator<'_> {
    /// For the collector. Locates those of `readers` that are `wanted`, stores what it has learnt, and forgets the
    /// addresses that are not among `readers`.
    pub async fn locate_and_remember(
        &self,
        readers: &Readers,
        wanted: impl Fn(&Address) -> bool,
    ) -> Result<HashMap<Address, Location>, RequestError> {
        let mut remembered = self.load().await;
        let wanted: Vec<_> = readers.iter().filter(|(address, _)| wanted(address)).collect();
        let located = self.locate_with(&wanted, &mut remembered).await?;
        remembered.retain(|address| readers.contains_key(address));
        if remembered.has_changed() {
            self.target.files.try_save(&remembered).await;
        }
        Ok(located)
    }

    /// For `doctor` and `model verify`, which leave the remembered nodes as they are.
    pub async fn locate(&self, readers: &Readers) -> Result<HashMap<Address, Location>, RequestError> {
        self.locate_with(&Vec::from_iter(readers), &mut self.load().await).await
    }

    /// Forgets what each [`NotLocated::Replaced`] address was, so that it is taken for what it is now.
    pub fn accept_renames(&self, located: &HashMap<Address, Location>) -> anyhow::Result<()> {
        let mut remembered: RememberedNodes = self.target.files.load();
        remembered.retain(|address| {
            located.get(address).is_none_or(|found| found.node != Err(NotLocated::Replaced))
        });
        self.target.files.save(&remembered)
    }

    async fn load(&self) -> RememberedNodes {
        let files = self.target.files.clone();
        tagbridge_opcua::blocking(move || files.load()).await
    }

    async fn locate_with(
        &self,
        wanted: &[(&Address, &Vec<AddressReader>)],
        remembered: &mut RememberedNodes,
    ) -> Result<HashMap<Address, Location>, RequestError> {
        let mut located = HashMap::with_capacity_and_hasher(wanted.len(), Default::default());
        // This is copied first, because two tags may have swapped addresses, and each then replaces the other's entry.
        let unknown =
            wanted.iter().filter(|(address, readers)| remembered.for_readers(address, readers).is_none());
        let former = remembered.by_reader(unknown.flat_map(|(_, readers)| *readers));
        // Paths are followed together at the end, so that a folder is browsed once however many pass through it.
        let (mut waiting, mut paths) = (Vec::new(), Vec::new());
        for part in wanted.chunks(NAMES_AT_A_TIME) {
            let ids: Vec<_> = part.iter().map(|(address, _)| self.id_of(address)).collect();
            let mut names =
                self.session.names_of(&Vec::from_iter(ids.iter().flatten().cloned())).await?.into_iter();
            for (&(address, readers), id) in part.iter().zip(ids) {
                let lookup =
                    AddressLookup { address, readers, named: id.and_then(|id| Some((id, names.next()?))) };
                match lookup.path_to_follow(remembered) {
                    Some(path) => {
                        waiting.push(lookup);
                        paths.push(path.names());
                    }
                    None => {
                        _ = located.insert(address.clone(), self.decide(lookup, None, &former, remembered))
                    }
                }
            }
        }
        for (lookup, end) in waiting.into_iter().zip(self.session.follow_paths(&paths).await?) {
            located.insert(lookup.address.clone(), self.decide(lookup, Some(&end), &former, remembered));
        }
        Ok(located)
    }

    fn id_of(&self, address: &Address) -> Option<NodeId> {
        self.namespaces.resolve(address.node()?, self.pins)
    }

    /// `end` is where [`AddressLookup::path_to_follow`] has led.
    fn decide(
        &self,
        lookup: AddressLookup,
        end: Option<&PathEnd>,
        former: &FormerNodes,
        remembered: &mut RememberedNodes,
    ) -> Location {
        let AddressLookup { address, readers, named } = lookup;
        let known = remembered.for_readers(address, readers);
        let decision = match (address, end, &named) {
            (Address::Path(path), Some(end), _) => decide_by_path(path, end),
            (_, _, Some((id, name))) => decide_by_id(id, name, known, end, readers, self.target.standby),
            _ => Err(NotLocated::NoNamespace),
        };
        let entry = decision.as_ref().ok().map(|decision| self.entry(decision, known, former, readers));
        let renumbered_at = entry.and_then(|entry| remembered.insert(address, entry).renumbered_at);
        let node = decision.map(|decision| decision.node);
        let followed = named.zip(node.as_ref().ok()).is_some_and(|((written, _), found)| written != *found);
        Location { node, followed, renumbered_at }
    }

    fn entry(
        &self,
        decision: &Decision,
        known: Option<&RememberedNode>,
        former: &FormerNodes,
        readers: &[AddressReader],
    ) -> RememberedNode {
        let node = self.namespaces.node(&decision.node.clone().into()).map(|node| node.to_string().into());
        let (path, from_objects, on_standby) = match (&decision.name, known) {
            (None, Some(known)) => (known.path.clone(), known.from_objects, known.on_standby),
            (name, _) => {
                let names = name.iter().flat_map(|name| &name.names);
                (
                    BrowsePath::from_names(names),
                    name.as_ref().is_some_and(|name| name.from_objects),
                    self.target.standby,
                )
            }
        };
        // A tag also gets another node id when someone corrects the model after a download.
        let earlier = known.into_iter().chain(former.of(readers));
        let renumbered_at = earlier.filter_map(|earlier| match earlier.node == node {
            true => earlier.renumbered_at,
            false => Some(self.target.clock.now()),
        });
        RememberedNode {
            readers: readers.iter().map(|reader| reader.0[0].clone()).collect(),
            path,
            from_objects,
            on_standby,
            renumbered_at: renumbered_at.max(),
            node,
        }
    }
}
