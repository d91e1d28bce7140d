//! `[[access]]`: what may leave the plant, and for whom.

use crate::toml_file::{Item, Place, Table};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// `token:NAME`, `oauth:ID`, `partner:NAME`, `relay:webhook`, `stdio` or `*`.
    pub agent: String,
    pub user: Option<String>,
    pub group: Option<String>,
    /// An OAuth scope that the caller's token must have.
    pub scope: Option<String>,
    /// Asset ids, or `*`.
    pub assets: Vec<String>,
    /// Tool names in lower case, or `*`.
    pub tools: Vec<String>,
}

impl Rule {
    /// Reads one rule. The assets and tools that it names are added to the two lists with their places in the file, so
    /// that they can be checked once the model and the tools are known.
    pub(super) fn read(
        table: &Table<'_>,
        assets: &mut Vec<(Place, String)>,
        tools: &mut Vec<(Place, String)>,
    ) -> Option<Rule> {
        let names = |key, named: &mut Vec<(Place, String)>, normalise: fn(&str) -> String| {
            table.require(key, "[\"*\"]")?.each(|item| {
                let name = normalise(&item.string()?);
                named.extend((name != "*").then(|| (item.place(), name.clone())));
                Some(name)
            })
        };
        let agent = table.require("agent", "\"token:gateway\"").and_then(agent);
        let (user, group) = (table.read("user", exact_name), table.read("group", exact_name));
        let scope = table.read("scope", exact_name);
        let (assets, tools) =
            (names("assets", assets, str::to_owned), names("tools", tools, str::to_lowercase));
        Some(Rule { agent: agent?, user, group, scope, assets: assets?, tools: tools? })
    }
}

/// Names are matched exactly, so a `*` would make a rule that silently applies to nobody.
fn exact_name(item: Item<'_>) -> Option<String> {
    match item.string()? {
        name if name == "*" => item.refuse(
            format_args!("`{}` cannot be \"*\"", item.key()),
            "leave the key out, and the rule applies whatever it is",
        ),
        name => Some(name),
    }
}

fn agent(item: Item<'_>) -> Option<String> {
    let written = item.text()?;
    let (kind, name) = written.split_once(':').unwrap_or((written, ""));
    match (kind.to_lowercase().as_str(), name.trim()) {
        (kind @ ("*" | "stdio"), "") => Some(kind.to_owned()),
        ("token" | "oauth" | "partner", "*") => item.refuse(
            format_args!("`agent` cannot be \"{written}\": a name is matched to the letter"),
            "write a rule for each agent, or agent = \"*\" for all but partners",
        ),
        (kind @ ("token" | "oauth" | "partner"), name) if !name.is_empty() => Some(format!("{kind}:{name}")),
        ("relay", name @ ("webhook" | "archive")) => Some(format!("relay:{name}")),
        _ => item.refuse(
            format_args!("`agent` cannot be \"{written}\""),
            "use \"token:NAME\", \"oauth:ID\", \"partner:NAME\", \"relay:webhook\", \"relay:archive\", \"stdio\" or \"*\"",
        ),
    }
}
