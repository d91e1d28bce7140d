//! MCP on this process's standard input and output.

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;

use super::Server;
use crate::serve::LARGEST_BODY;

impl Server {
    /// Serves until standard input ends.
    pub async fn serve_stdio(self) -> anyhow::Result<()> {
        let transport = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
        match self.serve(transport.with_max_line_length(LARGEST_BODY)).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
