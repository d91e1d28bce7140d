//! Searching and verifying the audit log.

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use tagbridge_tools::access::audit::{Filter, KnownHead, Verification};
use tagbridge_tools::parse_time;

use crate::service::{Appliance, ControlCommand, Streams};

/// Writes the records that match, a line each. The model is read only for what needs it.
#[derive(Serialize, Deserialize)]
pub struct Show {
    pub filter: Filter,
    pub start: Option<String>,
    pub end: Option<String>,
    /// This asset, or one below it.
    pub asset: Option<String>,
    /// Whether to include calls about the areas above the asset, because their answers cover it too.
    pub with_areas: bool,
}

impl ControlCommand for Show {
    const NAME: &'static str = "audit show";
    type Reply = ();

    fn run(self, appliance: &Appliance, Streams { output, .. }: Streams) -> anyhow::Result<()> {
        let time = |text: Option<String>| {
            let Some(text) = text else { return anyhow::Ok(None) };
            let time = parse_time(&text, appliance.clock().now(), appliance.model()?.zone());
            time.map(Some).map_err(|why| anyhow!(why))
        };
        let mut filter = Filter { start: time(self.start)?, end: time(self.end)?, ..self.filter };
        if let Some(id) = self.asset {
            filter.set_asset(&*appliance.model()?, &id, self.with_areas);
        }
        Ok(appliance
            .audit()?
            .search(&filter, |line| output.write_all(line).and_then(|()| output.write_all(b"\n")))?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Verify {
    pub head: Option<KnownHead>,
}

impl ControlCommand for Verify {
    const NAME: &'static str = "audit verify";
    type Reply = Verification;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Verification> {
        Ok(appliance.audit()?.verify(self.head.as_ref())?)
    }
}
