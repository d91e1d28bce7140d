//! Control commands that browse a server, with the appliance's own certificate and login.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tagbridge_collect::locate::{AddressReader, Readers};
use tagbridge_collect::{Explorer, Located};
use tagbridge_core::health::Problem;
use tagbridge_import::tag_models::{self, Class, CrawlOptions, NodeAttributes};
use tagbridge_model::Node;

use crate::service::{Appliance, ControlCommand, Streams};

/// Opens a session for `work`, and closes it whatever happens.
fn with_explorer<T>(
    appliance: &Appliance,
    server: &str,
    work: impl AsyncFnOnce(&Explorer) -> Result<T, Problem>,
) -> Result<T> {
    let config = appliance.config();
    let done = appliance.runtime()?.block_on(async {
        let explorer = Explorer::connect(&config, server, appliance.collector()).await?;
        let done = work(&explorer).await;
        explorer.close().await;
        done
    });
    done.map_err(|problem| anyhow!("server {server}: {}\n{}", problem.detail, problem.remedy))
}

/// Browses a server's address space. The result is streamed as JSON to the output, because it can be very large.
#[derive(Serialize, Deserialize)]
pub struct Crawl {
    pub server: String,
    pub from: Option<String>,
    pub options: CrawlOptions,
}

impl ControlCommand for Crawl {
    const NAME: &'static str = "browse";
    type Reply = ();

    fn run(self, appliance: &Appliance, Streams { output, .. }: Streams) -> Result<()> {
        let from = self.from.as_deref().map(str::parse::<Node>).transpose()?;
        let space = with_explorer(appliance, &self.server, async |explorer| {
            tag_models::crawl(explorer, from, &self.options).await
        })?;
        let space = space.with_context(|| {
            format!("server {} has no node {}", self.server, self.from.unwrap_or_default())
        })?;
        let mut output = BufWriter::new(output);
        serde_json::to_writer(&mut output, &space)?;
        Ok(output.flush()?)
    }
}

/// Reads the class and the attributes of each node.
#[derive(Serialize, Deserialize)]
pub struct LookUp {
    pub server: String,
    pub nodes: Vec<String>,
    /// Whether the reply has the fields of structures, which can be many.
    pub with_fields: bool,
}

impl ControlCommand for LookUp {
    const NAME: &'static str = "look up";
    type Reply = Vec<Option<(Class, NodeAttributes)>>;

    fn run(self, appliance: &Appliance, _: Streams) -> Result<Self::Reply> {
        let nodes: Vec<Node> = self.nodes.iter().map(|node| node.parse()).collect::<Result<_, _>>()?;
        with_explorer(appliance, &self.server, async |explorer| {
            let mut found = tag_models::look_up(explorer, &nodes).await?;
            if !self.with_fields {
                found.iter_mut().flatten().for_each(|(_, facts)| facts.fields = Vec::new());
            }
            Ok(found)
        })
    }
}

/// Finds the node that each path or numeric node id stands for now.
#[derive(Serialize, Deserialize)]
pub struct Locate {
    pub server: String,
    /// Each address once, with the tags that read it.
    pub addresses: Vec<(String, Vec<AddressReader>)>,
    pub accept_renames: bool,
}

impl ControlCommand for Locate {
    const NAME: &'static str = "locate";
    type Reply = Vec<Located>;

    fn run(self, appliance: &Appliance, _: Streams) -> Result<Self::Reply> {
        let parsed = self.addresses.into_iter().map(|(address, readers)| Ok((address.parse()?, readers)));
        let readers = parsed.collect::<Result<Readers>>()?;
        with_explorer(appliance, &self.server, async |explorer| {
            explorer.locate(&readers, self.accept_renames).await
        })
    }
}
