//! OPC UA certificates.

use serde::{Deserialize, Serialize};
use tagbridge_collect::certificates::{self, CertificateFacts, Fingerprint, Overview, OwnCertificate};

use crate::service::{Appliance, ControlCommand, Streams};

#[derive(Serialize, Deserialize)]
pub struct Show;

impl ControlCommand for Show {
    const NAME: &'static str = "cert show";
    type Reply = Overview;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Overview> {
        let config = appliance.config();
        let overview = certificates::show(&config, appliance.clock(), appliance.collector());
        Ok(appliance.runtime()?.block_on(overview)?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Trust {
    pub server: String,
    pub fingerprint: Fingerprint,
}

impl ControlCommand for Trust {
    const NAME: &'static str = "cert trust";
    const AUDITED: bool = true;
    type Reply = Option<CertificateFacts>;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Self::Reply> {
        let (config, clock) = (appliance.config(), appliance.clock());
        let trusting =
            certificates::trust(&config, &self.server, self.fingerprint, clock, appliance.collector());
        let trusted = appliance.runtime()?.block_on(trusting)?;
        appliance.collector().inspect(|collector| collector.certificates_changed());
        Ok(trusted)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Renew;

impl ControlCommand for Renew {
    const NAME: &'static str = "cert renew";
    const AUDITED: bool = true;
    type Reply = OwnCertificate;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<OwnCertificate> {
        let renewed = certificates::renew(&appliance.config(), appliance.clock())?;
        appliance.collector().inspect(|collector| collector.certificates_changed());
        Ok(renewed)
    }
}
