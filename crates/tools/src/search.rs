//! Finds assets by whatever a person calls them: id, name, alias, type, place, or a tag's raw name.

use foldhash::HashMap;
use tagbridge_model::{Asset, AssetIx, Identifier, Model, Tag, TagIx};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const MAX_WORDS: usize = 16;

/// The field of an asset in which a word occurs. It decides the word's weight.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Label,
    Type,
    Tag,
    Description,
}

impl Field {
    fn weight(self) -> f32 {
        match self {
            Field::Label => 1.0,
            Field::Type => 0.8,
            Field::Tag => 0.6,
            Field::Description => 0.5,
        }
    }
}

/// The weight of a word from a parent asset, so that "line 2 pump" finds the pumps on Line 2.
const PARENT_WEIGHT: f32 = 0.4;

pub struct Search {
    words: HashMap<String, Vec<(AssetIx, Field)>>,
    /// Whole ids, names, aliases and raw tag names. The key is their words joined together, such as `p2301`.
    phrases: HashMap<String, Vec<(AssetIx, Option<TagIx>)>>,
    asset_count: usize,
}

pub struct AssetMatch<'a> {
    pub asset: &'a Asset,
    /// It is set if the query is the raw name of one of the asset's tags.
    pub tag: Option<TagIx>,
    score: f32,
}

/// Splits text into runs of letters and runs of digits, in lower case and without accents. `P-2301a` gives `p`, `2301`
/// and `a`.
fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut last = ' ';
    for c in text.nfkd().filter(|c| !is_combining_mark(*c)) {
        if c.is_alphanumeric() {
            let continues_word = last.is_alphanumeric() && last.is_numeric() == c.is_numeric();
            match words.last_mut().filter(|_| continues_word) {
                Some(word) => word.extend(c.to_lowercase()),
                None => words.push(c.to_lowercase().collect()),
            }
        }
        last = c;
    }
    words
}

fn raw_name(tag: &Tag) -> Option<&str> {
    if let Some(path) = tag.address()?.path() {
        return Some(path.as_str());
    }
    match &tag.node()?.identifier {
        Identifier::Text(name) => Some(name),
        _ => None,
    }
}

/// How well a word of the model matches a typed one, from 0 to 1. Numbers must match exactly.
fn similarity(typed: &str, word: &str) -> f32 {
    let (length, is_number) = (typed.chars().count(), typed.starts_with(char::is_numeric));
    if is_number {
        let same = typed.trim_start_matches('0') == word.trim_start_matches('0');
        return if same {
            1.0
        } else if length >= 2 && word.starts_with(typed) {
            0.5
        } else {
            0.0
        };
    }
    let max_edits = (length / 4).min(2);
    if typed == word {
        1.0
    } else if typed.strip_suffix('s') == Some(word) {
        0.9
    } else if length >= 2 && word.starts_with(typed) {
        0.8
    } else if (length >= 4 || !typed.is_ascii()) && word.contains(typed) {
        0.6
    } else if max_edits > 0
        && typed.len().abs_diff(word.len()) <= max_edits
        && strsim::osa_distance(typed, word) <= max_edits
    {
        0.55
    } else {
        0.0
    }
}

impl Search {
    pub fn new(model: &Model) -> Search {
        let asset_count = model.assets().len();
        let mut search = Search { words: HashMap::default(), phrases: HashMap::default(), asset_count };
        for asset in model.assets() {
            for label in [&asset.id, &asset.name].into_iter().chain(&asset.aliases).chain(&asset.renamed_from)
            {
                search.add_phrase(asset.ix, None, label);
                search.add(asset.ix, Field::Label, label);
            }
            asset.type_name.iter().for_each(|name| search.add(asset.ix, Field::Type, name));
            for description in asset.description.iter().chain(asset.properties.iter().map(|(_, value)| value))
            {
                search.add(asset.ix, Field::Description, description);
            }
            for tag in model.tags_of(asset.ix) {
                search.add(asset.ix, Field::Tag, &tag.name);
                if let Some(raw) = raw_name(tag) {
                    search.add_phrase(asset.ix, Some(tag.ix), raw);
                    search.add(asset.ix, Field::Tag, raw);
                }
            }
        }
        search
    }

    fn add(&mut self, asset: AssetIx, field: Field, text: &str) {
        for word in words(text) {
            let occurrences = self.words.entry(word).or_default();
            if occurrences.last() != Some(&(asset, field)) {
                occurrences.push((asset, field));
            }
        }
    }

    fn add_phrase(&mut self, asset: AssetIx, tag: Option<TagIx>, text: &str) {
        self.phrases.entry(words(text).concat()).or_insert_with(|| Vec::with_capacity(1)).push((asset, tag));
    }

    /// Returns the assets of `among` that match the query, best first. `among` must be in the model's order. Assets
    /// outside `among` do not affect the result, so it reveals nothing about hidden assets.
    pub fn find<'a>(&self, query: &str, among: impl IntoIterator<Item = &'a Asset>) -> Vec<AssetMatch<'a>> {
        let among: Vec<&Asset> = among.into_iter().collect();
        // A whole node id is found by its identifier.
        let query = query.split_once(";s=").map_or(query, |(_, identifier)| identifier);
        let mut typed = words(query);
        let exact_matches =
            self.phrases.get(&typed.concat()).filter(|_| !typed.is_empty()).map_or(&[][..], Vec::as_slice);
        typed.truncate(MAX_WORDS);

        let mut scores = vec![AssetScore::default(); among.len()];
        for word in &typed {
            self.score_word(word, &among, &mut scores);
        }
        for (asset, tag) in exact_matches {
            if let Ok(at) = among.binary_search_by_key(asset, |asset| asset.ix) {
                let bonus = if tag.is_some() { 20.0 } else { 40.0 };
                scores[at] = AssetScore { matched: typed.len(), is_own: true, score: bonus, tag: *tag };
            }
        }
        // Words that match nothing, such as "the", are ignored, as long as half of the query matches.
        let best = scores.iter().filter(|score| score.is_own).map(|score| score.matched).max().unwrap_or(0);
        let fitting = among.into_iter().zip(scores);
        let fitting =
            fitting.filter(|(_, score)| score.is_own && score.matched == best && 2 * best >= typed.len());
        let mut found: Vec<_> =
            fitting.map(|(asset, AssetScore { score, tag, .. })| AssetMatch { asset, tag, score }).collect();
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        found
    }

    fn score_word(&self, typed: &str, among: &[&Asset], scores: &mut [AssetScore]) {
        let mut own = vec![0.0_f32; self.asset_count];
        let mut as_label = own.clone();
        for (word, occurrences) in &self.words {
            let similarity = similarity(typed, word);
            for (asset, field) in occurrences.iter().take_while(|_| similarity > 0.0) {
                own[asset.index()] = own[asset.index()].max(similarity * field.weight());
                if *field == Field::Label {
                    as_label[asset.index()] = as_label[asset.index()].max(similarity);
                }
            }
        }
        let mut inherited = vec![0.0_f32; self.asset_count];
        for (asset, total) in among.iter().zip(scores) {
            let at = asset.ix.index();
            let from_parent = asset.parent.map_or(0.0, |parent| inherited[parent.index()]);
            inherited[at] = from_parent.max(as_label[at]);
            let score = own[at].max(from_parent * PARENT_WEIGHT);
            total.score += score;
            total.matched += usize::from(score > 0.0);
            total.is_own |= own[at] > 0.0;
        }
    }
}

#[derive(Clone, Default)]
struct AssetScore {
    matched: usize,
    /// Whether a word of the query matches the asset itself, and not only one of its ancestors.
    is_own: bool,
    score: f32,
    tag: Option<TagIx>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLANT: &str = r#"
        timezone = "UTC"
        types.pump.tags.vibration.node = 'ns=2;s=VT-{loop}.PV'
        [assets]
        LINE-1 = { name = "Line 1", server = "plc" }
        LINE-2 = { name = "Line 2", server = "plc" }
        P-1101 = { name = "Dosing pump", type = "pump", parent = "LINE-1", vars.loop = "1101" }
        P-2301 = { name = "Main feed pump", type = "pump", parent = "LINE-2", vars.loop = "2301", aliases = ["big blue"] }
        K-2400 = { name = "Flaschenkühler", parent = "LINE-2" }
    "#;

    fn ids(query: &str) -> Vec<String> {
        let model = Model::from_toml(PLANT).unwrap();
        Search::new(&model)
            .find(query, model.assets())
            .iter()
            .map(|found| found.asset.id.to_string())
            .collect()
    }

    #[test]
    fn an_asset_is_found_however_it_is_called() {
        for query in ["p2301", "P 2301", "2301", "feed pump", "the Feed Pmup", "big blue", "line 2 pumps"] {
            assert_eq!(ids(query)[0], "P-2301", "{query}");
        }
        assert_eq!(ids("VT-2301.PV"), ["P-2301"]);
        assert_eq!(ids("ns=2;s=VT-2301.PV"), ["P-2301"]);
        assert_eq!(ids("kuhler"), ["K-2400"]);
        assert_eq!(ids("line2")[0], "LINE-2");
    }

    #[test]
    fn a_common_word_finds_all_and_nonsense_finds_none() {
        assert_eq!(ids("pump"), ["P-1101", "P-2301"]);
        assert!(ids("turbine").is_empty() && ids("?!").is_empty());
    }
}
