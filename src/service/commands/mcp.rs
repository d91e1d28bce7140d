//! One MCP request from `tagbridge stdio`.

use serde::{Deserialize, Serialize};
use tagbridge_gateway::serve::mcp::{ErrorData, McpRequest, McpResponse};
use tagbridge_tools::Origin;
use tagbridge_tools::access::{Caller, TraceId};

use crate::service::{Appliance, ControlCommand, Streams};

#[derive(Serialize, Deserialize)]
pub struct Ask {
    pub trace_id: TraceId,
    pub question: McpRequest,
}

impl ControlCommand for Ask {
    const NAME: &'static str = "mcp";
    type Reply = Result<McpResponse, ErrorData>;

    fn run(mut self, appliance: &Appliance, _: Streams) -> anyhow::Result<Self::Reply> {
        // Only the service starts tasks. Without it, a task would go on working after this command has released the
        // folder's lock.
        if let McpRequest::Call { takes_task, .. } = &mut self.question {
            *takes_task &= appliance.collector().is_some();
        }
        Ok(self
            .question
            .answer(appliance.toolbox()?, &Origin { caller: Caller::stdio(), trace_id: self.trace_id }))
    }
}
