//! Which assets a caller may see through which tool.

use std::ops::Range;
use std::sync::Arc;

use tagbridge_model::config::Rule;
use tagbridge_model::{AssetIx, Model};

use super::Caller;

/// The permission that lets `relay:archive` fetch history in bulk. It is not a tool.
pub const ARCHIVE_PERMISSION: &str = "export_history";

/// The permissions that a rule must name, because `tools = ["*"]` grants only reads of plant data.
pub const NAMED_ONLY: [&str; 11] = [
    "audit",
    "metrics",
    ARCHIVE_PERMISSION,
    "get_open_work_orders",
    "get_production_orders",
    "create_work_request_draft",
    "create_deviation_draft",
    "create_schedule_change_draft",
    "create_requisition_draft",
    "get_draft_status",
    "ask_partner",
];

/// The `[[access]]` rules, resolved against one model.
pub struct Rules {
    rules: Vec<(Rule, Visible)>,
    everything: Visible,
}

/// A set of whole subtrees.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Visible {
    /// Ranges of positions in the model's assets. They are sorted, and do not overlap or touch.
    ranges: Arc<[Range<u32>]>,
    everything: bool,
}

impl Visible {
    fn of(mut ranges: Vec<Range<u32>>, everything: bool) -> Visible {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        Visible { ranges: ranges.into(), everything }
    }

    pub fn all(model: &Model) -> Visible {
        Visible::of(std::iter::once(0..model.assets().len() as u32).collect(), true)
    }

    pub fn contains(&self, asset: AssetIx) -> bool {
        let at = self.ranges.partition_point(|range| range.end <= asset.0);
        self.ranges.get(at).is_some_and(|range| range.contains(&asset.0))
    }

    /// An id that the model does not have is visible only to a caller that may see everything.
    pub(crate) fn contains_id(&self, model: &Model, id: &str) -> bool {
        model.find_asset(id).map_or(self.everything, |asset| self.contains(asset.ix))
    }

    /// The assets that are in both sets.
    pub fn intersection(&self, other: &Visible) -> Visible {
        let pairs = self
            .ranges
            .iter()
            .flat_map(|a| other.ranges.iter().map(move |b| a.start.max(b.start)..a.end.min(b.end)));
        Visible::of(pairs.filter(|range| !range.is_empty()).collect(), self.everything && other.everything)
    }

    /// Whether a rule has `assets = ["*"]`, which also covers what belongs to no asset.
    pub fn is_everything(&self) -> bool {
        self.everything
    }
}

fn applies(rule: &Rule, caller: &Caller) -> bool {
    // `agent = "*"` is meant for the firm's own agents, so it does not match partners or the relay's own callers.
    let any = rule.agent == "*" && !caller.is_partner() && !caller.is_relay();
    (any || rule.agent == caller.agent)
        && rule.user.as_ref().is_none_or(|user| caller.user.as_ref() == Some(user))
        && rule.group.as_ref().is_none_or(|group| caller.groups.contains(group))
        && rule.scope.as_ref().is_none_or(|scope| caller.scopes.contains(scope))
}

impl Rules {
    /// An id that the model lacks grants nothing.
    pub fn new(rules: &[Rule], model: &Model) -> Rules {
        let everything = Visible::all(model);
        let assets = |rule: &Rule| {
            if rule.assets.iter().any(|id| id == "*") {
                return everything.clone();
            }
            let named = rule.assets.iter().filter_map(|id| model.find_asset(id));
            let subtrees = named.map(|top| top.ix.0..top.ix.0 + model.subtree(top.ix).len() as u32);
            Visible::of(subtrees.collect(), false)
        };
        Rules { rules: rules.iter().map(|rule| (rule.clone(), assets(rule))).collect(), everything }
    }

    /// What the caller may see through this tool, or `None` if it may not use the tool at all.
    pub fn grant(&self, caller: &Caller, tool: &str) -> Option<Visible> {
        if caller.is_local() {
            return Some(self.everything.clone());
        }
        let covers = |name: &String| name == tool || (name == "*" && !NAMED_ONLY.contains(&tool));
        let granting =
            self.rules.iter().filter(|(rule, _)| applies(rule, caller) && rule.tools.iter().any(covers));
        granting
            .map(|(_, assets)| assets.clone())
            .reduce(|a, b| Visible::of([&*a.ranges, &*b.ranges].concat(), a.everything || b.everything))
    }

    /// The names of the partners that a rule grants this tool for this asset.
    pub fn partners_granted<'a>(&'a self, tool: &'a str, asset: AssetIx) -> impl Iterator<Item = &'a str> {
        let granting = self.rules.iter().filter(move |(rule, assets)| {
            assets.contains(asset) && rule.tools.iter().any(|name| name == tool)
        });
        granting.filter_map(|(rule, _)| rule.agent.strip_prefix("partner:"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PLANT: &str = r#"
        timezone = "UTC"
        [assets]
        L1 = {}
        P1 = { parent = "L1" }
        L2 = {}
        P2 = { parent = "L2" }
        M2 = { parent = "P2" }
    "#;

    fn rule(agent: &str, assets: &[&str], tools: &[&str]) -> Rule {
        let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
        Rule { agent: agent.into(), assets: owned(assets), tools: owned(tools), ..Rule::default() }
    }

    fn seen(rules: &[Rule], caller: &Caller, tool: &str) -> Option<String> {
        let model = Model::from_toml(PLANT).unwrap();
        let visible = Rules::new(rules, &model).grant(caller, tool)?;
        let ids = model.assets().iter().filter(|asset| visible.contains(asset.ix)).map(|asset| &*asset.id);
        Some(ids.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn one_rule_must_cover_both_tool_and_asset() {
        let rules = [rule("stdio", &["l1"], &["trend"]), rule("*", &["P2"], &["find", "trend"])];
        assert_eq!(seen(&rules, &Caller::stdio(), "find").unwrap(), "P2 M2");
        assert_eq!(seen(&rules, &Caller::stdio(), "trend").unwrap(), "L1 P1 P2 M2");
        assert_eq!(seen(&rules, &Caller::stdio(), "health"), None);
    }

    #[test]
    fn every_key_of_a_rule_must_match() {
        let rules =
            [Rule { user: Some("ana".into()), group: Some("ops".into()), ..rule("oauth:a", &["*"], &["*"]) }];
        let granted = |agent, user: Option<&str>, group: &str| {
            seen(&rules, &Caller::new(agent, user.map(Into::into), vec![group.into()]), "find").is_some()
        };
        assert!(granted("oauth:a", Some("ana"), "ops"));
        assert!(!granted("token:a", Some("ana"), "ops"));
        assert!(!granted("oauth:a", Some("bo"), "ops"));
        assert!(!granted("oauth:a", None, "ops"));
        assert!(!granted("oauth:a", Some("ana"), "sales"));
    }

    #[test]
    fn a_rule_with_a_scope_applies_only_to_a_token_that_has_it() {
        let rules = [Rule { scope: Some("plant.read".into()), ..rule("*", &["*"], &["*"]) }];
        let mut caller = Caller::agent("oauth:a");
        assert_eq!(seen(&rules, &caller, "find"), None);
        caller.scopes = vec!["openid".into(), "plant.read".into()];
        assert!(seen(&rules, &caller, "find").is_some());
    }

    #[test]
    fn a_star_reaches_neither_special_tools_nor_outsiders() {
        let rules = [rule("*", &["*"], &["*"])];
        assert!(NAMED_ONLY.iter().all(|tool| seen(&rules, &Caller::stdio(), tool).is_none()));
        assert_eq!(seen(&rules, &Caller::partner("maker"), "find"), None);
        assert_eq!(seen(&rules, &Caller::webhook(), "find"), None);
        assert!(seen(&[], &Caller::local("root"), "audit").is_some());
    }

    #[test]
    fn permission_to_read_metrics_shows_no_asset() {
        let rules = Rules::new(&[rule("*", &["*"], &["metrics"])], &Model::from_toml(PLANT).unwrap());
        assert!(rules.grant(&Caller::stdio(), "list_assets").is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..ProptestConfig::default() })]
        #[test]
        fn merged_ranges_hold_exactly_their_members(spans in prop::collection::vec((0..40u32, 1..9u32), 0..8)) {
            let ranges: Vec<_> = spans.iter().map(|&(start, length)| start..start + length).collect();
            let visible = Visible::of(ranges.clone(), false);
            for at in 0..50 {
                prop_assert_eq!(visible.contains(AssetIx(at)), ranges.iter().any(|range| range.contains(&at)));
            }
        }
    }
}
