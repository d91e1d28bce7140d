//! Everything that a start or a reload reads from files, all checked before any of it is used.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use tagbridge_gateway::identity::Authenticator;
use tagbridge_gateway::link::Edge;
use tagbridge_gateway::serve::Http;
use tagbridge_import::tag_models;
use tagbridge_model::Model;
use tagbridge_model::config::Config;
use tagbridge_model::toml_file::{Place, Problems};

pub(super) struct Setup {
    pub config: Config,
    pub model: Arc<Model>,
    pub authenticator: Authenticator,
}

impl Setup {
    pub fn load(config_file: &Path) -> anyhow::Result<Setup> {
        let config = Config::load(config_file)?;
        config.check_tools(&tagbridge_tools::grantable_names())?;
        config.check_files()?;
        let model = Arc::new(config.load_model()?);
        for warning in config.warnings.listed().iter().chain(model.warnings().listed()) {
            tracing::warn!("{}", warning.log_line());
        }
        let authenticator = read_secrets(&config)?;
        Ok(Setup { config, model, authenticator })
    }

    /// For the audit log: what may now leave the plant, and what is collected.
    pub fn changes_from(&self, config: &Config, model: &Model) -> serde_json::Value {
        let mut changes = json!(tag_models::summarise(model, &self.model));
        changes["tags"] = self.model.tags().len().into();
        changes["access_rules_changed"] = (self.config.access != config.access).into();
        changes["servers_changed"] = (self.config.servers != config.servers).into();
        changes
    }
}

/// Reads every key, token, password and certificate that the configuration names.
pub fn read_secrets(config: &Config) -> anyhow::Result<Authenticator> {
    tagbridge_collect::check_files(config)
        .map_err(|problem| Problems::one(&Place::whole(&config.path), problem.detail, problem.remedy))?;
    config.link.as_ref().map(|link| Edge::check(&config.site, link)).transpose()?;
    config.http.as_ref().map(Http::check).transpose()?;
    Authenticator::new(&config.auth).map_err(|cause| match cause.downcast::<Problems>() {
        Ok(problems) => problems.into(),
        Err(cause) => Problems::in_file_named_by(&config.path, cause).into(),
    })
}
