//! Finds records by comparing bytes, so that only the lines that match are ever parsed.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::Time;
use tagbridge_model::{Model, id_key};

use super::record::{Head, Outcome, printable_json, time_of};
use super::segment;
use crate::access::TraceId;

/// A record matches when it meets every condition that is set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// `token:ana`, or just `ana` for that name with any prefix.
    pub agent: Option<String>,
    pub user: Option<String>,
    pub tool: Option<String>,
    pub outcome: Option<Outcome>,
    pub trace_id: Option<TraceId>,
    /// The trace id begins with these lower-case hexadecimal digits.
    pub trace_prefix: Option<String>,
    /// Only records with a lower number, which is how the next page of older records is asked for.
    pub before_seq: Option<u64>,
    /// The call named one of these, in any letter case.
    pub assets: Option<Vec<String>>,
    /// With `assets`, also match calls that named no asset, since they may have covered all.
    pub or_no_asset: bool,
    /// Return only this many of the newest matches.
    pub last: Option<usize>,
}

impl Filter {
    /// Matches calls that named this asset or one below it, by today's id or a former one. With `with_areas`, also
    /// calls about an area above it or about no asset. The id need not be in the model, since it may have been removed.
    pub fn set_asset(&mut self, model: &Model, id: &str, with_areas: bool) {
        let mut ids = vec![id.to_owned()];
        if let Some(asset) = model.find_asset(id) {
            let areas = if with_areas { model.path(asset.ix) } else { Vec::new() };
            for asset in model.subtree(asset.ix).iter().chain(areas) {
                ids.extend([&asset.id].into_iter().chain(&asset.renamed_from).map(ToString::to_string));
            }
        }
        (self.assets, self.or_no_asset) = (Some(ids), with_areas);
    }
}

struct AssetMatcher {
    wanted: HashSet<String>,
    or_none: bool,
    delimiters: [Finder<'static>; 2],
    /// The result for each list of assets seen so far. Lists repeat often, so each is parsed only once.
    cached_results: HashMap<Vec<u8>, bool>,
}

impl AssetMatcher {
    fn new(ids: &[String], or_none: bool) -> AssetMatcher {
        let wanted = ids.iter().map(|id| id_key(id)).collect();
        let delimiters = [r#","assets":"#, r#","outcome":"#].map(Finder::new);
        AssetMatcher { wanted, or_none, delimiters, cached_results: HashMap::default() }
    }

    fn matches(&mut self, line: &[u8]) -> bool {
        let [before, after] = &self.delimiters;
        let rest = before.find(line).map_or(&[][..], |at| &line[at + before.needle().len()..]);
        let list = &rest[..after.find(rest).unwrap_or(0)];
        if let Some(&is_match) = self.cached_results.get(list) {
            return is_match;
        }
        let is_match = serde_json::from_slice::<Vec<String>>(list).is_ok_and(|named| {
            (self.or_none && named.is_empty()) || named.iter().any(|id| self.wanted.contains(&id_key(id)))
        });
        self.cached_results.insert(list.into(), is_match);
        is_match
    }
}

struct Matcher {
    start: Option<String>,
    end: Option<String>,
    /// Quotes inside a value are escaped, so `,"key":value,` is found only where it is that field.
    /// Each entry lists the alternatives for one field.
    fields: Vec<Vec<Finder<'static>>>,
    before_seq: Option<u64>,
    assets: Option<AssetMatcher>,
    arguments_key: Finder<'static>,
}

impl Matcher {
    fn new(filter: &Filter) -> Matcher {
        let fields = [
            ("trace_id", filter.trace_id.map(String::from)),
            ("user", filter.user.clone()),
            ("tool", filter.tool.clone()),
            ("outcome", filter.outcome.map(|outcome| outcome.name().into())),
        ];
        let finder = |key: &str, value: String| {
            Finder::new(&format!(r#","{key}":{},"#, printable_json(&value))).into_owned()
        };
        let exact = fields.into_iter().filter_map(|(key, value)| Some(vec![finder(key, value?)]));
        let agent = filter.agent.as_ref().map(|name| {
            let prefixes = ["", "token:", "oauth:", "partner:", "relay:"];
            prefixes.map(|prefix| finder("agent", format!("{prefix}{name}"))).to_vec()
        });
        let trace = (filter.trace_prefix.as_ref())
            .map(|digits| vec![Finder::new(&format!(r#","trace_id":"{digits}"#)).into_owned()]);
        Matcher {
            start: filter.start.map(|time| time.to_string()),
            end: filter.end.map(|time| time.to_string()),
            fields: exact.chain(agent).chain(trace).collect(),
            before_seq: filter.before_seq,
            assets: filter.assets.as_deref().map(|ids| AssetMatcher::new(ids, filter.or_no_asset)),
            arguments_key: Finder::new(r#","arguments":"#),
        }
    }

    fn matches(&mut self, line: &[u8]) -> bool {
        let Some(time) = time_of(line) else { return false };
        // A caller chooses its arguments, which could imitate any field, so a match must come before them.
        let before_arguments =
            |at: usize| self.arguments_key.find(line).is_some_and(|arguments| at < arguments);
        self.start.as_ref().is_none_or(|start| time >= start.as_bytes())
            && self.end.as_ref().is_none_or(|end| time < end.as_bytes())
            && self
                .fields
                .iter()
                .all(|any| any.iter().any(|field| field.find(line).is_some_and(before_arguments)))
            && self.assets.as_mut().is_none_or(|assets| assets.matches(line))
            && self
                .before_seq
                .is_none_or(|seq| Head::claimed_by(line).is_some_and(|(head, _)| head.seq < seq))
    }

    fn scan(&mut self, path: &Path, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        match segment::each_line(path, |_, line| if self.matches(line) { visit(line) } else { Ok(()) }) {
            // It expired during the search.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            scanned => scanned,
        }
    }
}

pub(super) fn search(
    files: &[PathBuf],
    filter: &Filter,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut matcher = Matcher::new(filter);
    let Some(mut wanted) = filter.last else {
        return files.iter().try_for_each(|path| matcher.scan(path, &mut visit));
    };
    let mut found = Vec::new();
    for path in files.iter().rev() {
        if wanted == 0 {
            break;
        }
        let mut newest = VecDeque::new();
        matcher.scan(path, |line| {
            let mut kept =
                if newest.len() == wanted { newest.pop_front().unwrap_or_default() } else { Vec::new() };
            line.clone_into(&mut kept);
            newest.push_back(kept);
            Ok(())
        })?;
        wanted -= newest.len();
        found.push(newest);
    }
    found.iter().rev().flatten().try_for_each(|line| visit(line))
}
