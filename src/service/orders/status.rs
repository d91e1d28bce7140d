//! How the appliance stands, and trying each of its parts.

use std::io::{Read, Write};

use serde::{Deserialize, Serialize};

use super::Orders;
use crate::finding::Finding;
use crate::service::{Appliance, Order, Report, doctor};

pub(super) fn register(orders: &mut Orders) {
    orders.add::<Status>();
    orders.add::<Doctor>();
}

#[derive(Serialize, Deserialize)]
pub struct Status;

impl Order for Status {
    const NAME: &'static str = "status";
    type Reply = Report;

    fn run(self, appliance: &Appliance, _: &mut dyn Read, _: &mut dyn Write) -> anyhow::Result<Report> {
        Report::of(appliance)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Doctor;

impl Order for Doctor {
    const NAME: &'static str = "doctor";
    type Reply = Vec<Finding>;

    fn run(self, appliance: &Appliance, _: &mut dyn Read, _: &mut dyn Write) -> anyhow::Result<Vec<Finding>> {
        doctor::examine(appliance)
    }
}
