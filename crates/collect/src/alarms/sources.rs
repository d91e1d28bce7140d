//! Finds the asset that an event is about.

use foldhash::HashMap;
use opcua::types::{Identifier, NodeId};
use tagbridge_model::{Address, AssetIx, Model, TagIx, id_key};

use super::fields::ReceivedEvent;

const SEPARATORS: [char; 6] = ['.', '/', '\\', ':', '|', '"'];

/// One server's part of the model, indexed by the ways in which events name things.
pub struct SourceIndex {
    by_node: HashMap<NodeId, Vec<TagIx>>,
    /// The namespace, string identifier and asset of each tag. They are sorted, so identifiers with one prefix are
    /// adjacent.
    by_text: Vec<(u16, String, AssetIx)>,
    /// The asset for each name and alias. It is `None` where several assets have the name.
    by_name: HashMap<String, Option<AssetIx>>,
}

impl SourceIndex {
    pub fn new(model: &Model, server: &str, resolve: impl Fn(&Address) -> Option<NodeId>) -> SourceIndex {
        let mut sources =
            SourceIndex { by_node: HashMap::default(), by_text: Vec::new(), by_name: HashMap::default() };

        for (tag, node) in model.tags_on(server).filter_map(|(tag, address)| Some((tag, resolve(address)?))) {
            if let Identifier::String(text) = &node.identifier {
                sources.by_text.push((node.namespace, text.as_ref().to_owned(), tag.asset));
            }
            sources.by_node.entry(node).or_default().push(tag.ix);
        }
        sources.by_text.sort_unstable();
        let own = |asset: &&tagbridge_model::Asset| {
            asset.server.as_deref() == Some(server)
                || model.tags_of(asset.ix).iter().any(|tag| tag.server() == Some(server))
        };
        for asset in model.assets().iter().filter(own) {
            for name in asset.aliases.iter().chain([&asset.name]) {
                let known = sources.by_name.entry(id_key(name)).or_insert(Some(asset.ix));
                *known = known.filter(|known| *known == asset.ix);
            }
        }
        sources
    }

    /// The tags whose node this is.
    pub fn tags_at(&self, node: &NodeId) -> &[TagIx] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    /// Finds the event's asset, and its tag if there is exactly one. It tries the event's nodes first, then its source
    /// name, then a prefix of node ids, and last the parts of a path. It sends no request to the server.
    pub fn find(&self, model: &Model, event: &ReceivedEvent) -> Option<(AssetIx, Option<TagIx>)> {
        let tags = [&event.input_node, &event.source_node]
            .map(|node| self.tags_at(node))
            .into_iter()
            .find(|tags| !tags.is_empty());
        if let Some(tags) = tags {
            let asset = common_ancestor(model, tags.iter().map(|tag| model.tag(*tag).asset))?;
            return Some((asset, (tags.len() == 1).then_some(tags[0])));
        }
        let identifier =
            if let Identifier::String(text) = &event.source_node.identifier { text.as_ref() } else { "" };
        let named = |name: &str| {
            model.find_asset(name).map(|asset| asset.ix).or_else(|| *self.by_name.get(&id_key(name))?)
        };
        let in_path = |path: &str| path.rsplit(SEPARATORS).find_map(named);
        let asset = named(&event.event.source)
            .or_else(|| common_ancestor(model, self.with_prefix(event.source_node.namespace, identifier)))
            .or_else(|| in_path(&event.event.source))
            .or_else(|| in_path(identifier));
        asset.map(|asset| (asset, None))
    }

    /// The assets of the tags whose identifiers start with `prefix` and a separator, as `Line2.P1.Flow` does with
    /// `Line2.P1`.
    fn with_prefix<'a>(&'a self, namespace: u16, prefix: &'a str) -> impl Iterator<Item = AssetIx> {
        let first =
            self.by_text.partition_point(|(index, text, _)| (*index, text.as_str()) < (namespace, prefix));
        let alike = self.by_text[first..].iter().take_while(move |(index, text, _)| {
            *index == namespace && !prefix.is_empty() && text.starts_with(prefix)
        });
        alike.filter(|(_, text, _)| text[prefix.len()..].starts_with(SEPARATORS)).map(|(_, _, asset)| *asset)
    }
}

/// The lowest asset that all of them are, or are below.
pub fn common_ancestor(model: &Model, assets: impl Iterator<Item = AssetIx>) -> Option<AssetIx> {
    // Assets are in depth-first order, so the first and the last decide.
    let (first, last) = assets.fold(None, |ends: Option<(AssetIx, AssetIx)>, asset| {
        Some(ends.map_or((asset, asset), |(first, last)| (first.min(asset), last.max(asset))))
    })?;
    let shared = model.path(first).into_iter().zip(model.path(last)).take_while(|(a, b)| a.ix == b.ix);
    shared.last().map(|(asset, _)| asset.ix)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: &str = r#"
        timezone = "UTC"
        [assets.LINE]
        server = "plc"
        [assets.P-1]
        parent = "LINE"
        aliases = ["feed pump"]
        tags.flow.node = "ns=2;s=L2.P1.Flow"
        [assets.P-10]
        parent = "LINE"
        tags.flow.node = "ns=2;s=L2.P10.Flow"
    "#;

    #[test]
    fn a_source_finds_its_asset_by_node_name_or_path() {
        let model = Model::from_toml(MODEL).unwrap();
        let sources = SourceIndex::new(&model, "plc", |node| node.to_string().parse().ok());
        for (node, name, asset) in [
            ("L2.P10.Flow", "P-1", Some("P-10")),
            ("x", "Feed Pump", Some("P-1")),
            ("L2.P1", "", Some("P-1")),
            ("L2", "", Some("LINE")),
            ("x", "Area/p-10/Alarms", Some("P-10")),
            ("L2.P", "Boiler", None),
        ] {
            let event = ReceivedEvent {
                source_node: NodeId::new(2, node),
                event: tagbridge_history::alarms::NewEvent { source: name.into(), ..Default::default() },
                ..ReceivedEvent::default()
            };
            assert_eq!(
                sources.find(&model, &event).map(|(ix, _)| &*model.asset(ix).id),
                asset,
                "{node} {name}"
            );
        }
    }
}
