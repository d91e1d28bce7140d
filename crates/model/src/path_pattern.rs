//! Patterns of browse paths, for a type's `match` and for `--include` and `--exclude`.

use std::fmt;
use std::str::FromStr;

use crate::{BrowsePath, NodeError};

/// A name of a pattern that stands for any number of levels.
const ANY_LEVELS: &str = "**";

/// A browse path in which `*` stands for any part of one name, and a name `**` for any number of levels.
/// Letter case matters, as it does in browse names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct PathPattern(Vec<String>);

impl PathPattern {
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// The number of names in a matching path, unless the pattern has `**`.
    pub fn depth(&self) -> Option<usize> {
        self.0.iter().all(|name| name != ANY_LEVELS).then_some(self.0.len())
    }

    /// The levels, counted from 0, whose names have a `*`.
    pub fn wildcard_levels(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().enumerate().filter(|(_, name)| name.contains('*')).map(|(level, _)| level)
    }

    pub fn matches(&self, path: &[impl AsRef<str>]) -> bool {
        path.iter().fold(self.start(), |reached, name| self.step(&reached, name.as_ref()))[self.0.len()]
    }

    /// Whether the path matches, or lies below a path that does.
    pub fn covers(&self, path: &[impl AsRef<str>]) -> bool {
        let mut reached = self.start();
        path.iter().any(|name| {
            reached = self.step(&reached, name.as_ref());
            reached[self.0.len()]
        })
    }

    /// Whether the path matches, or a path below it could.
    pub fn passes_through(&self, path: &[impl AsRef<str>]) -> bool {
        path.iter().fold(self.start(), |reached, name| self.step(&reached, name.as_ref())).contains(&true)
    }

    /// The matcher's initial state. Element `n` says whether an empty path can match the pattern's first `n` names.
    fn start(&self) -> Vec<bool> {
        self.skip_double_stars((0..=self.0.len()).map(|count| count == 0).collect())
    }

    /// The matcher's state after one more name of the path.
    fn step(&self, reached: &[bool], name: &str) -> Vec<bool> {
        let mut next = vec![false; reached.len()];
        for (count, pattern) in self.0.iter().enumerate().filter(|(count, _)| reached[*count]) {
            next[count] |= pattern == ANY_LEVELS;
            next[count + 1] |= name_matches(pattern, name);
        }
        self.skip_double_stars(next)
    }

    /// A `**` may match no level at all, so whatever reaches one also reaches the name after it.
    fn skip_double_stars(&self, mut reached: Vec<bool>) -> Vec<bool> {
        for (count, pattern) in self.0.iter().enumerate() {
            reached[count + 1] |= reached[count] && pattern == ANY_LEVELS;
        }
        reached
    }
}

fn name_matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.rsplit_once('*') else { return pattern == name };
    let mut pieces = head.split('*');
    let inside =
        name.strip_prefix(pieces.next().unwrap_or_default()).and_then(|rest| rest.strip_suffix(tail));
    inside.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

impl FromStr for PathPattern {
    type Err = NodeError;

    fn from_str(text: &str) -> Result<PathPattern, NodeError> {
        Ok(PathPattern(text.parse::<BrowsePath>()?.names()))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        BrowsePath::from_names(&self.0).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the pattern matches the path, covers it, and passes through it.
    fn verdicts(pattern: &str, path: &str) -> [bool; 3] {
        let (pattern, path) = (pattern.parse::<PathPattern>().unwrap(), Vec::from_iter(path.split('/')));
        [pattern.matches(&path), pattern.covers(&path), pattern.passes_through(&path)]
    }

    #[test]
    fn a_star_stays_within_one_name() {
        assert_eq!(verdicts("Plant/Skid*", "Plant/Skid12"), [true; 3]);
        assert_eq!(verdicts("Plant/Skid*", "Plant"), [false, false, true]);
        assert_eq!(verdicts("Plant/Skid*", "Plant/Skid1/Flow"), [false, true, false]);
        assert_eq!(verdicts("Plant/Skid*", "Plant/OldSkid1"), [false; 3]);
        assert_eq!(verdicts("P*-*-A", "P1-2-3-A"), [true; 3]);
        assert_eq!(verdicts("AB*BC", "ABC"), [false; 3]);
    }

    #[test]
    fn two_stars_stand_for_any_number_of_levels() {
        assert_eq!(verdicts("**/Diagnostics", "Diagnostics"), [true; 3]);
        assert_eq!(verdicts("**/Diagnostics", "A/B/Diagnostics/Count"), [false, true, true]);
        assert_eq!(verdicts("A/**/C", "B/C"), [false; 3]);
    }
}
