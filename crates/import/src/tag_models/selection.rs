//! The part of a server or of an export that `--include` and `--exclude` select.

use serde::{Deserialize, Serialize};
use tagbridge_model::PathPattern;

use super::outline::Outline;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    /// If this is empty, everything is included.
    pub include: Vec<PathPattern>,
    pub exclude: Vec<PathPattern>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    fn excludes(&self, path: &[&str]) -> bool {
        self.exclude.iter().any(|pattern| pattern.covers(path))
    }

    pub fn takes(&self, path: &[&str]) -> bool {
        !self.excludes(path)
            && (self.include.is_empty() || self.include.iter().any(|pattern| pattern.covers(path)))
    }

    /// Whether the node is selected, or a node below it could be.
    pub fn may_take_below(&self, path: &[&str]) -> bool {
        self.takes(path)
            || (!self.excludes(path) && self.include.iter().any(|pattern| pattern.passes_through(path)))
    }

    /// Removes the points that are not selected, and reports each with `reason`.
    pub(super) fn apply(&self, outline: &mut Outline, reason: &str) {
        if self.is_everything() {
            return;
        }
        for point in std::mem::take(&mut outline.points) {
            if self.takes(&outline.names(point.folder, &point.name)) {
                outline.points.push(point);
            } else {
                let path = outline.names(point.folder, &point.name).join("/");
                outline.notes.left_out(reason, path);
            }
        }
    }
}
