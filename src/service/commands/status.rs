//! The control commands behind `status` and `doctor`.

use serde::{Deserialize, Serialize};
use tagbridge_core::diagnostic::Diagnostic;

use crate::service::{Appliance, ControlCommand, StatusReport, Streams, doctor};

#[derive(Serialize, Deserialize)]
pub struct Status;

impl ControlCommand for Status {
    const NAME: &'static str = "status";
    type Reply = StatusReport;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<StatusReport> {
        appliance.discovery_status.refresh();
        StatusReport::of(appliance)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Doctor;

impl ControlCommand for Doctor {
    const NAME: &'static str = "doctor";
    type Reply = Vec<Diagnostic>;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Vec<Diagnostic>> {
        doctor::run_checks(appliance)
    }
}
