//! The addresses that must be located, and the tags that read each.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tagbridge_model::config::Server;
use tagbridge_model::{Address, Identifier, Model, Namespace, Tag, id_key};

/// Who reads an address: a tag, as `asset/tag` followed by its former names, or the server's heartbeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddressReader(pub(super) Box<[Box<str>]>);

impl AddressReader {
    pub fn of_tag(model: &Model, tag: &Tag) -> AddressReader {
        let names = std::iter::once((&*tag.asset_id, &*tag.name)).chain(model.former_names(tag));
        AddressReader(names.map(|(asset, tag)| format!("{}/{tag}", id_key(asset)).into()).collect())
    }
}

/// Addresses of one server, each with all that read it.
pub type Readers = IndexMap<Address, Vec<AddressReader>>;

/// The addresses on `server` that must be located.
pub fn readers(model: &Model, server: &Server) -> Readers {
    let tags = model.tags_on(&server.name).filter(|(_, address)| needs_locating(address));
    let tags = tags.map(|(tag, address)| (address.clone(), AddressReader::of_tag(model, tag)));
    let heartbeat = server.heartbeat.iter().map(|heartbeat| Address::Node(heartbeat.node.clone()));
    let heartbeat =
        heartbeat.filter(needs_locating).map(|address| (address, AddressReader(["heartbeat".into()].into())));
    let mut readers = Readers::new();
    for (address, reader) in tags.chain(heartbeat) {
        // Nearly every address has one reader, and a vector's first push would make room for four.
        readers.entry(address).or_insert_with(|| Vec::with_capacity(1)).push(reader);
    }
    readers
}

/// False for a node id that is text, which names its variable, and for one that the standard defines.
pub fn needs_locating(address: &Address) -> bool {
    address.node().is_none_or(|node| {
        node.namespace != Namespace::Index(0) && !matches!(node.identifier, Identifier::Text(_))
    })
}
