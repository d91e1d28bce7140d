//! Finds every mistake in a configuration and its model, without stopping at the first file.

use std::path::Path;

use super::{Config, RelayConfig};
use crate::Model;
use crate::toml_file::{Place, Problems};

pub enum Role {
    Appliance(Box<Config>),
    Relay(Box<RelayConfig>),
}

impl Role {
    pub fn path(&self) -> &Path {
        match self {
            Role::Appliance(config) => &config.path,
            Role::Relay(config) => &config.path,
        }
    }

    /// The first of the files that it names which this user cannot open.
    pub fn unreadable_file(&self) -> Option<(&Place, &Path)> {
        match self {
            Role::Appliance(config) => config.files.unreadable(),
            Role::Relay(config) => config.files.unreadable(),
        }
    }
}

#[derive(Default)]
pub struct Survey {
    /// If there are errors, this is incomplete, and must be used only to look for further ones.
    pub role: Option<Role>,
    pub model: Option<Model>,
    pub problems: Problems,
}

impl Survey {
    /// Checks the configuration of an appliance or of a relay. `tools` are the names that access rules may use.
    pub fn of_config(path: &Path, tools: &[&str]) -> Survey {
        let mut survey = Survey::default();
        match super::open(path) {
            Err(unreadable) => survey.problems = unreadable,
            Ok(source) => {
                survey.role =
                    source.read(&mut survey.problems, |top| match top.has("sites") && !top.has("models") {
                        true => RelayConfig::read(path, top).map(Box::new).map(Role::Relay),
                        false => Some(Role::Appliance(Box::new(Config::read(path, top)))),
                    });
            }
        }
        let (mut checks, mut model) = (Vec::new(), None);
        match &survey.role {
            Some(Role::Appliance(config)) => {
                checks = vec![config.check_files(), config.check_tools(tools)];
                model = (!config.models.as_os_str().is_empty()).then(|| config.load_model());
            }
            Some(Role::Relay(config)) => checks.push(config.check_files()),
            None => {}
        }
        checks.into_iter().filter_map(Result::err).for_each(|found| survey.problems.merge(found));
        match model {
            Some(loaded) => survey.with_model(loaded),
            None => survey,
        }
    }

    pub fn of_model(dir: &Path) -> Survey {
        Survey::default().with_model(Model::load(dir))
    }

    fn with_model(mut self, loaded: Result<Model, Problems>) -> Survey {
        match loaded {
            Ok(model) => self.problems.merge(self.model.insert(model).warnings().clone()),
            Err(found) => self.problems.merge(found),
        }
        self
    }
}
