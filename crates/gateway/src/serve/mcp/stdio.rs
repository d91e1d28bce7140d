//! MCP on this process's standard input and output.

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::{Server, arguments};
use crate::serve::MAX_BODY_BYTES;

impl Server {
    /// Serves until standard input ends.
    pub async fn serve_stdio(self) -> anyhow::Result<()> {
        let (to_server, input) = io::duplex(64 * 1024);
        tokio::spawn(copy_stdin(to_server));
        let transport = AsyncRwTransport::new_server(input, io::stdout());
        match self.serve(transport.with_max_line_length(MAX_BODY_BYTES)).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Copies standard input to the server line by line, and rewrites malformed calls. A line that is too long is copied in
/// pieces, and the library refuses it.
async fn copy_stdin(mut to_server: DuplexStream) -> io::Result<()> {
    let (mut stdin, mut line) = (BufReader::new(io::stdin()), Vec::new());
    while (&mut stdin).take(MAX_BODY_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        if let Some(rewritten) = arguments::rewrite_malformed(&line) {
            line = [rewritten.message, b"\n".into()].concat();
        }
        to_server.write_all(&line).await?;
        line.clear();
    }
    Ok(())
}
