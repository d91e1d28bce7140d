//! A model with `match`, which can be built again with more objects without reading its files again.
//!
//! Reading them again would apply edits to the files before anyone has asked for a reload.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;

use super::build;
use super::declared::Declared;
use super::matching::{self, Objects};
use crate::toml_file::{Place, Problems, TomlFile};
use crate::{BrowsePath, Match, MatchRule, Matches, Model, id_key};

/// All that a model is built from, apart from the objects.
#[derive(Debug)]
pub struct ModelSources {
    pub texts: Vec<(PathBuf, String)>,
    pub folder: Option<PathBuf>,
    pub servers: Option<Vec<String>>,
    /// Where a missing top-level key is reported.
    pub first: Place,
}

#[derive(Debug)]
pub struct MatchState {
    sources: Arc<ModelSources>,
    rules: Vec<MatchRule>,
    matches: Matches,
    objects: Objects,
}

impl ModelSources {
    pub fn build(self: Arc<ModelSources>, matches: Matches) -> Result<Model, Problems> {
        let (mut declared, mut problems) = (Declared::default(), Problems::default());
        for (path, text) in &self.texts {
            TomlFile::new(path, text.clone()).read(&mut problems, |top| declared.read(top));
        }
        let servers = self.servers.as_ref().map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        let (servers, folder) = (servers.as_deref(), self.folder.as_deref());
        let rules = matching::rules(&declared, servers);
        let objects = matching::add_assets(&mut declared, &rules, &matches, servers, &mut problems);

        // A type's mistakes must show in `check`, and not only when its first object appears. So each type that
        // has no asset yet is tried with one that is named like its pattern.
        let real_assets = declared.assets.len();
        let in_use = declared.assets.values().filter_map(|asset| asset.type_name.as_ref());
        let in_use: HashSet<_> = in_use.map(|name| id_key(&name.value)).collect();
        for rule in rules.iter().filter(|rule| !in_use.contains(&id_key(&rule.type_name))) {
            let (id, path) =
                (format!("any {}", rule.type_name), BrowsePath::from_names(rule.pattern.names()));
            let trial = matching::new_asset(&declared, rule, id.as_str().into(), path);
            if let Some(trial) = trial {
                declared.assets.entry(id_key(&id)).or_insert(trial);
            }
        }
        if declared.assets.len() > real_assets {
            build::model(&declared, &self.first, folder, servers, problems.clone())?;
            declared.assets.truncate(real_assets);
        }

        let mut model = build::model(&declared, &self.first, folder, servers, problems)?;
        model.match_state = (!rules.is_empty())
            .then(|| Arc::new(MatchState { sources: self.clone(), rules, matches, objects }));
        Ok(model)
    }
}

impl Model {
    /// In the order written. An object belongs to the first rule that matches it.
    pub fn match_rules(&self) -> &[MatchRule] {
        self.match_state.as_ref().map_or(&[], |match_state| &match_state.rules)
    }

    /// The objects found so far. `None` if no type has a `match`.
    pub fn matches(&self) -> Option<&Matches> {
        Some(&self.match_state.as_ref()?.matches)
    }

    /// Whether a rule matches the object, and it is not an asset yet.
    pub fn lacks_object(&self, server: &str, path: &BrowsePath) -> bool {
        self.rule_for(server, &path.names()).is_some()
            && self
                .match_state
                .as_ref()
                .is_some_and(|match_state| !match_state.objects.contains(&(server.into(), path.clone())))
    }

    fn rule_for(&self, server: &str, names: &[String]) -> Option<&MatchRule> {
        self.match_rules().iter().find(|rule| &*rule.server == server && rule.matches(names))
    }

    /// Builds this model again with an asset for each of `paths` that it lacks. Returns the new model and the objects
    /// that were added, or `None` if it lacks none.
    pub fn with_objects(
        &self,
        server: &str,
        paths: &[BrowsePath],
    ) -> Result<Option<(Model, Vec<Match>)>, Problems> {
        let Some(match_state) = &self.match_state else { return Ok(None) };
        let missing: indexmap::IndexSet<_> =
            paths.iter().filter(|path| self.lacks_object(server, path)).collect();
        if missing.is_empty() {
            return Ok(None);
        }
        // If a missing object is already in the list, an asset in the files has taken its id, so it needs a new one.
        let mut matches = match_state.matches.clone();
        matches.objects.retain(|found| &*found.server != server || !missing.contains(&found.path));
        let ids = self.assets().iter().flat_map(|asset| asset.renamed_from.iter().chain([&asset.id]));
        let ids = ids.chain(matches.objects.iter().map(|found| &found.asset_id));
        let mut taken: HashSet<_> = ids.map(|id| id_key(id)).collect();
        let mut added = Vec::new();
        for path in missing {
            let names = path.names();
            let Some(default_id) =
                self.rule_for(server, &names).map(|rule| matching::default_id(rule, &names))
            else {
                continue;
            };
            let numbered = (2..).map(|number| format!("{default_id}_{number}"));
            let id = std::iter::once(default_id.clone()).chain(numbered).find(|id| taken.insert(id_key(id)));
            added.extend(id.map(|id| Match {
                server: server.into(),
                path: path.clone(),
                asset_id: id.into(),
            }));
        }
        matches.objects.extend(added.iter().cloned());
        Ok(Some((match_state.sources.clone().build(matches)?, added)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SKIDS: &str = r#"
        timezone = "UTC"
        assets.PLANT.server = "plc"
        [types.skid]
        match = "Plant/Line*/Skid*"
        except = "Plant/*/SkidTemplate"
        parent = "PLANT"
        tags.flow = { path = "Flow", limits = { high = 8 } }
    "#;

    fn grown(model: &Model, paths: &[&str]) -> Model {
        let paths: Vec<_> = paths.iter().map(|path| path.parse().unwrap()).collect();
        model.with_objects("plc", &paths).unwrap().map_or(model.clone(), |(model, _)| model)
    }

    fn flows(model: &Model) -> Vec<String> {
        model.tags().iter().map(|tag| format!("{} {}", tag.asset_id, tag.address().unwrap())).collect()
    }

    #[test]
    fn each_matching_object_becomes_one_asset() {
        let model = Model::from_toml(SKIDS).unwrap();
        assert!(model.tags().is_empty());
        let found =
            ["Plant/Line1/Skid1", "Plant/Line1/SkidTemplate", "Plant/Line1/Tank", "Plant/Line1/Skid1"];
        let model = grown(&grown(&model, &found), &found);
        assert_eq!(flows(&model), ["Line1.Skid1 path=Plant/Line1/Skid1/Flow"]);
        assert!(model.tags()[0].limits.is_some());
    }

    #[test]
    fn a_declared_asset_stands_for_its_object_and_keeps_its_id() {
        let declared = r#"
            [assets]
            "Line1.Skid1" = { type = "skid", tags.flow.limits.high = 9 }
            FEED = { type = "skid", path = "Plant/Line1/Skid2" }
            "line1.skid3".name = "Something else"
        "#;
        let model = Model::from_texts(&[("a.toml", SKIDS), ("b.toml", declared)]).unwrap();
        let model = grown(&model, &["Plant/Line1/Skid1", "Plant/Line1/Skid2", "Plant/Line1/Skid3"]);
        let expected = [("Line1.Skid1", 1), ("FEED", 2), ("Line1.Skid3_2", 3)];
        assert_eq!(
            flows(&model),
            expected.map(|(id, skid)| format!("{id} path=Plant/Line1/Skid{skid}/Flow"))
        );
    }

    #[test]
    fn a_mistake_shows_before_any_object_is_found() {
        for (right, wrong, said) in [
            ("parent = \"PLANT\"", "parent = \"PLANTS\"", "does not exist"),
            ("high = 8", "high = { tag = \"limit\" }", "limit"),
            ("Line*/", "**/", "cannot have `**`"),
            ("match = \"Plant/Line*/Skid*\"", "", "only together with `match`"),
            ("assets.PLANT", "assets.X.type = \"skid\"\nassets.PLANT", "is not named like"),
        ] {
            let problems = Model::from_toml(&SKIDS.replace(right, wrong)).unwrap_err().to_string();
            assert!(problems.contains(said), "{problems}");
        }
    }
}
