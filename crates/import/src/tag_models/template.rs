//! Finds a template for the node ids of similar assets. For example, `FT-101.PV` and `FT-201.PV` give `FT-{loop}.PV`.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::names::UniqueNames;
use super::outline::Var;

pub type Values = IndexMap<String, String>;

/// Returns a node id as a model file writes it, with braces doubled and the model's variables in place of their values.
pub fn with_placeholders(node: &str, vars: &IndexMap<String, Var>) -> String {
    let mut text = node.replace('{', "{{").replace('}', "}}");
    for (name, Var { value, .. }) in vars {
        let Some((namespace, identifier)) = text.split_once(';') else { break };
        if namespace.strip_prefix("nsu=") == Some(value) {
            text = format!("nsu={{{name}}};{identifier}");
        } else if let Some(rest) =
            identifier.strip_prefix("s=").and_then(|rest| rest.strip_prefix(value.as_str()))
            && (rest.starts_with('.') || value.ends_with(']'))
        {
            text = format!("{namespace};s={{{name}}}{rest}");
        }
    }
    text
}

/// One possible template for a tag's nodes. It has fixed texts, and between them placeholders with a value for each
/// asset.
struct Pattern<'a> {
    fixed: Vec<String>,
    placeholders: Vec<Vec<&'a str>>,
}

/// Splits a node id between each two characters for which `together` is false.
fn split_runs(node: &str, together: fn(char, char) -> bool) -> Vec<&str> {
    let (mut pieces, mut start, mut last) = (Vec::new(), 0, None);
    for (at, c) in node.char_indices() {
        if last.replace(c).is_some_and(|last| !together(last, c)) {
            pieces.push(&node[start..at]);
            start = at;
        }
    }
    pieces.push(&node[start..]);
    pieces
}

/// Splits each node into runs, and puts a placeholder at each run in which the nodes differ. All nodes must have
/// equally many runs.
fn pattern_by_runs<'a>(nodes: &[&'a str], together: fn(char, char) -> bool) -> Option<Pattern<'a>> {
    let cut: Vec<_> = nodes.iter().map(|node| split_runs(node, together)).collect();
    cut.iter().all(|pieces| pieces.len() == cut[0].len()).then_some(())?;
    let mut pattern = Pattern { fixed: vec![String::new()], placeholders: Vec::new() };
    for (at, piece) in cut[0].iter().enumerate() {
        if cut.iter().all(|pieces| pieces[at] == *piece) {
            pattern.fixed.last_mut()?.push_str(piece);
        } else {
            pattern.placeholders.push(cut.iter().map(|pieces| pieces[at]).collect());
            pattern.fixed.push(String::new());
        }
    }
    let apart = pattern.fixed.iter().skip(1).rev().skip(1).all(|between| !between.is_empty());
    (pattern.placeholders.len() <= 3 && apart).then_some(pattern)
}

/// Puts one placeholder between the whole names that all nodes start with and those that they all end with.
fn pattern_by_common_ends<'a>(nodes: &[&'a str]) -> Option<Pattern<'a>> {
    let cut: Vec<_> = nodes
        .iter()
        .map(|node| split_runs(node, |a, b| ![a, b].iter().any(|c| "./\";=[]:|{}".contains(*c))))
        .collect();
    let shortest = cut.iter().map(Vec::len).min()?;
    let head = (0..shortest - 1).take_while(|at| cut.iter().all(|pieces| pieces[*at] == cut[0][*at])).count();
    let from_end = |pieces: &[&'a str], back: usize| pieces[pieces.len() - 1 - back];
    let tail = (0..shortest - head - 1)
        .take_while(|back| cut.iter().all(|pieces| from_end(pieces, *back) == from_end(&cut[0], *back)))
        .count();
    let (before, after) = (cut[0][..head].concat(), cut[0][cut[0].len() - tail..].concat());
    let placeholder = nodes.iter().map(|node| &node[before.len()..node.len() - after.len()]).collect();
    Some(Pattern { fixed: vec![before, after], placeholders: vec![placeholder] })
}

/// Returns the possible templates for one tag's nodes, starting with the one that has the narrowest placeholders.
fn possible_patterns<'a>(nodes: &[&'a str]) -> Vec<Pattern<'a>> {
    let is_number = |value: &&str| value.bytes().all(|byte| byte.is_ascii_digit());
    let by_number = pattern_by_runs(nodes, |a, b| a.is_ascii_digit() == b.is_ascii_digit())
        .filter(|pattern| pattern.placeholders.iter().flatten().all(is_number));
    let by_word = pattern_by_runs(nodes, |a, b| a.is_alphanumeric() && b.is_alphanumeric());
    // A placeholder inside `{plc}` or between doubled braces would not read back.
    let reads_back = |pattern: &Pattern| {
        pattern.fixed.iter().all(|fixed| fixed.matches('{').count() == fixed.matches('}').count())
            && !pattern.placeholders.iter().flatten().any(|value| value.contains(['{', '}']))
    };
    [by_number, by_word, pattern_by_common_ends(nodes)].into_iter().flatten().filter(reads_back).collect()
}

/// Returns a template for each tag whose nodes differ between the assets in the same way as another tag's do. For each
/// tag, `nodes` has its node in each of at least two assets, as [`with_placeholders`] writes it.
pub fn derive(nodes: &[Vec<&str>], reserved: &IndexMap<String, Var>) -> Vec<Option<String>> {
    let patterns: Vec<_> = nodes.iter().map(|nodes| possible_patterns(nodes)).collect();
    // For each list of values, the number of tags that have a placeholder with those values.
    let mut uses: HashMap<&[&str], usize> = HashMap::default();
    for of_tag in &patterns {
        let distinct: HashSet<_> = of_tag.iter().flat_map(|pattern| &pattern.placeholders).collect();
        for placeholder in distinct {
            *uses.entry(placeholder).or_default() += 1;
        }
    }
    // The number of tags that share the least shared of a pattern's placeholders.
    let shared = |pattern: &Pattern| {
        pattern.placeholders.iter().map(|values| uses[values.as_slice()]).min().unwrap_or(usize::MAX)
    };
    let mut names: HashMap<&[&str], String> = HashMap::default();
    let mut taken = UniqueNames::reserving(reserved.keys());
    let mut templates = Vec::new();
    for of_tag in &patterns {
        let best = of_tag.iter().min_by_key(|pattern| (Reverse(shared(pattern)), pattern.placeholders.len()));
        templates.push(best.filter(|pattern| shared(pattern) >= nodes.len().min(2)).map(|pattern| {
            let mut template = pattern.fixed[0].clone();
            for (values, fixed) in pattern.placeholders.iter().zip(&pattern.fixed[1..]) {
                let name = names.entry(values).or_insert_with(|| taken.take(name_for(values)));
                template += &format!("{{{name}}}{fixed}");
            }
            template
        }));
    }
    templates
}

fn name_for(values: &[&str]) -> &'static str {
    match values.iter().all(|value| value.starts_with(|c: char| c.is_ascii_digit())) {
        true if values.iter().all(|value| value.len() >= 3) => "loop",
        true => "number",
        false => "path",
    }
}

/// Returns whether the template can produce this node, which must be written as by [`with_placeholders`]. If it can,
/// the values of any placeholders that `values` lacks are added to it.
pub fn match_node(template: &str, node: &str, shared: &IndexMap<String, Var>, values: &mut Values) -> bool {
    let before = values.len();
    let is_match = matches(template, node, shared, values).is_some();
    if !is_match {
        values.truncate(before);
    }
    is_match
}

fn matches(
    template: &str,
    mut node: &str,
    shared: &IndexMap<String, Var>,
    values: &mut Values,
) -> Option<()> {
    let (fixed, mut placeholder) = split_at_placeholder(template, shared);
    node = node.strip_prefix(fixed)?;
    while let Some((name, rest)) = placeholder {
        let fixed;
        (fixed, placeholder) = split_at_placeholder(rest, shared);
        let length = match (values.get(name), placeholder) {
            (Some(value), _) => node.starts_with(value.as_str()).then_some(value.len())?,
            (None, None) => node.strip_suffix(fixed)?.len(),
            (None, Some(_)) => node.find(fixed)?,
        };
        let value = Some(&node[..length]).filter(|value| !value.is_empty() && !value.contains(['{', '}']))?;
        if !values.contains_key(name) {
            values.insert(name.to_owned(), value.to_owned());
        }
        node = node[length..].strip_prefix(fixed)?;
    }
    node.is_empty().then_some(())
}

/// Splits a template at the first placeholder that is not one of the `shared` variables. Returns the text before it,
/// then its name and the text after it.
fn split_at_placeholder<'a>(
    template: &'a str,
    shared: &IndexMap<String, Var>,
) -> (&'a str, Option<(&'a str, &'a str)>) {
    let mut from = 0;
    while let Some(open) = template[from..].find('{').map(|at| from + at) {
        match template[open + 1..].split_once('}') {
            Some((name, _)) if name.starts_with('{') => from = open + 2,
            Some((name, _)) if shared.contains_key(name) => from = open + 1,
            placeholder => return (&template[..open], placeholder),
        }
    }
    (template, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn derived(nodes: &[&[&str]]) -> Vec<String> {
        let nodes: Vec<_> = nodes.iter().map(|nodes| nodes.to_vec()).collect();
        derive(&nodes, &IndexMap::new()).into_iter().map(Option::unwrap_or_default).collect()
    }

    #[test]
    fn what_varies_alike_in_several_tags_becomes_a_placeholder() {
        assert_eq!(
            derived(&[
                &["s=L1.FT-101.PV", "s=L2.FT-201.PV"],
                &["s=L1.PT-101.PV", "s=L2.PT-201.PV"],
                &["i=17", "i=93"]
            ]),
            ["s=L{number}.FT-{loop}.PV", "s=L{number}.PT-{loop}.PV", ""]
        );
        assert_eq!(
            derived(&[
                &["s=\"Feed\".\"Speed\"", "s=\"Old\".\"Drain 2\".\"Speed\""],
                &["s=\"Feed\".\"On\"", "s=\"Old\".\"Drain 2\".\"On\""]
            ]),
            ["s=\"{path}\".\"Speed\"", "s=\"{path}\".\"On\""]
        );
    }

    #[test]
    fn a_template_is_solved_only_by_values_that_agree() {
        let (shared, mut values) = (
            IndexMap::from([("plc".to_owned(), Var { value: "urn:a".into(), review: None })]),
            Values::new(),
        );
        let node = with_placeholders("nsu=urn:a;s={x}.FT-7.PV", &shared);
        assert_eq!(node, "nsu={plc};s={{x}}.FT-7.PV");
        assert!(match_node("nsu={plc};s={{x}}.FT-{loop}.PV", &node, &shared, &mut values));
        assert!(!match_node("s={area}.PT-{loop}", "s=A.PT-8", &shared, &mut values));
        assert_eq!(values, Values::from([("loop".to_owned(), "7".to_owned())]));
    }
}
