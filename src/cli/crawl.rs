//! Reads a live server's address space, for `browse` and `model verify`.

use anyhow::Result;
use tagbridge_core::text;
use tagbridge_import::tag_models::{AddressSpace, CrawlOptions};
use tagbridge_model::Node;
use tagbridge_model::config::Config;

use super::usage_error;
use crate::service;
use crate::service::commands::browse::Crawl;

pub const MAX_NODES: usize = 100_000;

/// The server's name as the configuration spells it.
pub fn server_named(config: &Config, name: &str) -> Result<String> {
    let names = || config.servers.keys().map(String::as_str);
    let known = names().find(|known| known.eq_ignore_ascii_case(name));
    known.map(str::to_owned).ok_or_else(|| {
        let nearest = text::nearest(name, names(), 20).join(", ");
        usage_error(format!("the configuration has no server {name}; it has: {nearest}"))
    })
}

/// Reads the nodes below `from`, as far as `options` allows.
pub fn crawl(
    config: &Config,
    server: &str,
    from: Option<&Node>,
    options: CrawlOptions,
) -> Result<AddressSpace> {
    let command = Crawl { server: server.to_owned(), from: from.map(Node::to_string), options };
    let mut json = Vec::new();
    service::send(config, command, &mut std::io::empty(), &mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
