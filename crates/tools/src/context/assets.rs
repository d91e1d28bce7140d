//! Finds assets and tags. Every method returns only those that the caller may see.

use tagbridge_core::text::backticked;
use tagbridge_history::renames::Renames;
use tagbridge_model::{Asset, AssetIx, Kind, Tag, TagIx};

use super::{Context, NO_SUCH_ASSET, Scope};
use crate::search::AssetMatch;
use crate::{ToolError, ToolErrorKind};

impl<'a> Context<'a> {
    /// Whether the caller's rule has `assets = ["*"]`, which also covers what belongs to no asset.
    pub fn sees_everything(&self) -> bool {
        self.visible.is_everything()
    }

    pub fn sees(&self, asset: AssetIx) -> bool {
        self.visible.contains(asset)
    }

    pub fn visible_assets(&self) -> impl Iterator<Item = &'a Asset> {
        self.model.assets().iter().filter(|asset| self.sees(asset.ix))
    }

    /// Finds the asset that a caller named, and adds it to the call's audit record. A hidden asset gets the same error
    /// as one that does not exist.
    pub fn asset(&mut self, id: &str) -> Result<&'a Asset, ToolError> {
        if let Some(asset) = self.model.find_asset(id) {
            self.record_named(asset);
            if self.sees(asset.ix) {
                return Ok(asset);
            }
        }
        // The commonest mistake is a name or an alias in place of the id, so search results are suggested first.
        let by_search = self.search(id, self.visible_assets()).into_iter().take(3);
        let by_spelling = tagbridge_core::text::nearest(id, self.visible_assets().map(|asset| &*asset.id), 8);
        let choices: indexmap::IndexSet<&str> =
            by_search.map(|found| &*found.asset.id).chain(by_spelling).collect();
        let choices = Vec::from_iter(choices.into_iter().take(8)).join(", ");
        let nearest = if choices.is_empty() { choices } else { format!(" Nearest first: {choices}.") };
        let message = format!("{NO_SUCH_ASSET} {}.{nearest} find_assets searches by name.", backticked(id));
        Err(ToolError::not_found(message))
    }

    pub fn scope(&mut self, id: Option<&str>) -> Result<Scope<'a>, ToolError> {
        let root = id.map(|id| self.asset(id)).transpose()?;
        let assets: Vec<_> = match root {
            Some(root) => self.model.subtree(root.ix).iter().filter(|asset| self.sees(asset.ix)).collect(),
            None => self.visible_assets().collect(),
        };
        let tags = assets.iter().flat_map(|asset| self.model.tags_of(asset.ix)).collect();
        Ok(Scope { root, assets, tags })
    }

    pub fn tag(&self, asset: &Asset, name: &str) -> Result<&'a Tag, ToolError> {
        self.model.find_tag(asset.ix, name).ok_or_else(|| {
            let mut problem = format!("{} has no tag {}", asset.id, backticked(name));
            let below = self.model.tags_below(asset.ix).iter();
            let owners = below.filter(|tag| tag.name.eq_ignore_ascii_case(name) && self.sees(tag.asset));
            let owners: Vec<&str> = owners.map(|tag| &*tag.asset_id).take(8).collect();
            if !owners.is_empty() {
                problem += &format!(", though assets below it do: {}", owners.join(", "));
            }
            let names = self.model.tags_of(asset.ix).iter().map(|tag| &*tag.name);
            ToolError::with_choices(ToolErrorKind::NotFound, problem, name, names)
        })
    }

    pub fn visible_tags(&self) -> impl Iterator<Item = &'a Tag> {
        self.model.tags().iter().filter(|tag| self.sees(tag.asset))
    }

    /// As [`Context::asset`], but the audit record does not name it.
    pub fn visible_asset(&self, id: &str) -> Option<&'a Asset> {
        self.model.find_asset(id).filter(|asset| self.sees(asset.ix))
    }

    /// Whether the model has this asset and the caller may not see it. The answer must never reach the caller.
    pub fn is_hidden(&self, id: &str) -> bool {
        self.model.find_asset(id).is_some_and(|asset| !self.sees(asset.ix))
    }

    /// Returns a function that tests whether the caller may see a stored record, given the record's asset id. That id
    /// may have been renamed or removed from the model since.
    pub(crate) fn id_filter(&self) -> impl Fn(&str) -> bool {
        let renames = Renames::of(self.model);
        move |id| {
            let asset = renames.find_asset(id);
            asset.map_or(self.sees_everything(), |asset| self.sees(asset.ix))
        }
    }

    /// Returns the present id of an asset that has been renamed. Any other id is returned unchanged.
    pub(crate) fn current_id(&self, id: String) -> String {
        Renames::of(self.model).get(&id).map_or(id, |asset| asset.id.to_string())
    }

    /// The assets of `among` that match the query, best first.
    pub(crate) fn search(
        &self,
        query: &str,
        among: impl IntoIterator<Item = &'a Asset>,
    ) -> Vec<AssetMatch<'a>> {
        self.plant.search().find(query, among)
    }

    pub fn parent(&self, asset: &Asset) -> Option<&'a Asset> {
        asset.parent.filter(|parent| self.sees(*parent)).map(|parent| self.model.asset(parent))
    }

    pub fn children(&self, asset: &Asset) -> impl Iterator<Item = &'a Asset> {
        self.model.children(asset.ix).filter(|child| self.sees(child.ix))
    }

    /// The visible assets from the top of the tree down to this one.
    pub fn ancestry(&self, asset: AssetIx) -> impl DoubleEndedIterator<Item = &'a Asset> {
        self.model.path(asset).into_iter().filter(|above| self.sees(above.ix))
    }

    /// The ids of [`Context::ancestry`], with ` / ` between them.
    pub fn path(&self, asset: &Asset) -> String {
        self.ancestry(asset.ix).map(|above| &*above.id).collect::<Vec<_>>().join(" / ")
    }

    /// The asset's level in the whole tree, which is 1 for a root.
    pub(crate) fn depth(&self, asset: &Asset) -> usize {
        self.model.path(asset.ix).len()
    }

    pub(crate) fn document(&self, asset: &Asset, name: &str) -> std::io::Result<String> {
        self.model.document(asset.ix, name)
    }

    pub fn asset_of(&self, tag: &Tag) -> &'a Asset {
        self.model.asset(tag.asset)
    }

    pub fn tags_of(&self, asset: &Asset) -> &'a [Tag] {
        self.model.tags_of(asset.ix)
    }

    pub fn find_tag(&self, asset: &Asset, name: &str) -> Option<&'a Tag> {
        self.model.find_tag(asset.ix, name)
    }

    /// The tag at a position that a formula, a limit or another tag refers to, unless it is hidden.
    pub fn visible_tag(&self, tag: TagIx) -> Option<&'a Tag> {
        Some(self.model.tag(tag)).filter(|tag| self.sees(tag.asset))
    }

    /// Each other (asset id, tag name) whose history belongs to this tag.
    pub(crate) fn former_names<'t>(&'t self, tag: &'t Tag) -> impl Iterator<Item = (&'t str, &'t str)> {
        self.model.former_names(tag)
    }

    /// Returns the asset's state tag if it has exactly one, or else its tag named `state`, or else the one named
    /// `status`. A tag that is another tag's `reason_tag` is not counted as a state tag.
    pub fn main_state_tag(&self, asset: &Asset) -> Option<&'a Tag> {
        let named = |name| self.find_tag(asset, name).filter(|tag| !tag.kind.is_numeric());
        let is_state = |tag: &&Tag| tag.kind == Kind::State && !self.model.gives_reasons(tag);
        match self.tags_of(asset).iter().filter(is_state).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            _ => named("state").or_else(|| named("status")),
        }
    }
}
