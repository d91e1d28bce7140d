//! Calling a tool from the command line.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tagbridge_tools::Origin;
use tagbridge_tools::access::{Caller, TraceId};

use crate::service::{Appliance, ControlCommand, Streams};

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// This is not verified, because whoever can reach the socket can also write to the data folder.
    pub user: String,
    pub tool: String,
    pub arguments: Value,
    /// The format in which the tool's chart is written to the output, if one is wanted.
    pub picture: Option<ChartFormat>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ChartFormat {
    Png,
    Svg,
}

impl ControlCommand for Call {
    const NAME: &'static str = "call";
    type Reply = Value;

    fn run(self, appliance: &Appliance, Streams { output, .. }: Streams) -> anyhow::Result<Value> {
        let origin = Origin { caller: Caller::local(self.user), trace_id: TraceId::new() };
        let answer = appliance.toolbox()?.call(&origin, &self.tool, self.arguments)?;
        match (self.picture, &answer.png, &answer.chart) {
            (Some(ChartFormat::Png), Some(png), _) => output.write_all(png)?,
            (Some(ChartFormat::Svg), _, Some(chart)) => output.write_all(chart.svg()?.as_bytes())?,
            _ => {}
        }
        Ok(answer.result)
    }
}
