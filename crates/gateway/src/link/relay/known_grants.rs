//! Remembers, for each caller and site, whether the site granted anything when it was last asked.
//!
//! A site that does not answer cannot say what it grants. This decides whether the caller may then learn its name.
//! It never decides what a caller may read, and it is kept in memory only.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tagbridge_tools::access::Caller;

/// Beyond this many callers, the one that was noted first is forgotten.
const MAX_CALLERS: usize = 4096;

#[derive(Default)]
pub(super) struct KnownGrants {
    /// A token's groups can take many kilobytes, so callers are kept as keyed hashes.
    hasher: RandomState,
    by_caller: Mutex<IndexMap<u64, HashMap<String, bool>>>,
}

impl KnownGrants {
    pub fn note(&self, caller: &Caller, site: &str, grants_anything: bool) {
        let mut by_caller = self.by_caller.lock();
        by_caller.entry(self.hasher.hash_one(caller)).or_default().insert(site.to_owned(), grants_anything);
        if by_caller.len() > MAX_CALLERS {
            by_caller.shift_remove_index(0);
        }
    }

    /// Returns `None` if the site has never answered for this caller.
    pub fn last_answer(&self, caller: &Caller, site: &str) -> Option<bool> {
        self.by_caller.lock().get(&self.hasher.hash_one(caller))?.get(site).copied()
    }

    /// Whether the caller may learn the site's name. The site's last answer decides. A site that has never answered is
    /// named only if another site grants the caller something.
    pub fn may_name(&self, caller: &Caller, site: &str) -> bool {
        let by_caller = self.by_caller.lock();
        let Some(sites) = by_caller.get(&self.hasher.hash_one(caller)) else { return false };
        sites.get(site).copied().unwrap_or_else(|| sites.values().any(|grants| *grants))
    }
}
