//! The assets and tags that a call is about.

use tagbridge_core::text::backticked;
use tagbridge_model::{Asset, AssetIx, Tag};

use super::NO_SUCH_ASSET;
use crate::{ToolError, ToolErrorKind};

/// An asset and its descendants or, if `root` is `None`, all assets that the caller may see. Both lists are in the
/// model's order.
pub struct Scope<'a> {
    pub root: Option<&'a Asset>,
    pub assets: Vec<&'a Asset>,
    pub tags: Vec<&'a Tag>,
}

impl Scope<'_> {
    pub fn contains(&self, asset: AssetIx) -> bool {
        self.assets.binary_search_by_key(&asset, |asset| asset.ix).is_ok()
    }

    /// Keeps the tags with these names, each of which must occur in the scope. With no names, it keeps all tags.
    pub fn keep_tags(&mut self, names: Option<&[String]>) -> Result<(), ToolError> {
        let Some(names) = names.filter(|names| !names.is_empty()) else { return Ok(()) };
        let present: indexmap::IndexSet<&str> = self.tags.iter().map(|tag| &*tag.name).collect();
        let names: foldhash::HashSet<_> = names.iter().map(|name| name.trim().to_ascii_lowercase()).collect();
        if let Some(name) = names.iter().filter(|name| !present.contains(name.as_str())).min() {
            let problem = format!("There is no tag {}{}", backticked(name), self.place());
            return Err(ToolError::with_choices(ToolErrorKind::NotFound, problem, name, present));
        }
        self.tags.retain(|tag| names.contains(&*tag.name));
        Ok(())
    }

    /// Keeps the assets of this type, which must occur in the scope, and their tags.
    pub fn keep_type(&mut self, name: Option<&str>) -> Result<(), ToolError> {
        let Some(name) = name else { return Ok(()) };
        let wanted = name.trim().to_lowercase();
        let fits = |asset: &&Asset| asset.type_name.as_ref().is_some_and(|own| own.to_lowercase() == wanted);
        if !self.assets.iter().any(fits) {
            let problem = format!("{NO_SUCH_ASSET} of type {}{}", backticked(name), self.place());
            let types = self.assets.iter().filter_map(|asset| asset.type_name.as_deref());
            return Err(ToolError::with_choices(ToolErrorKind::NotFound, problem, name, types));
        }
        self.assets.retain(fits);
        self.tags.retain(|tag| self.assets.binary_search_by_key(&tag.asset, |asset| asset.ix).is_ok());
        Ok(())
    }

    fn place(&self) -> String {
        self.root.map(|root| format!(" at or below {}", root.id)).unwrap_or_default()
    }
}
