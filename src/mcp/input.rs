//! The host's messages on their way to the server.

use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use crate::util::json;

/// Passes each line on until the input ends. A call with half a character in it would else never be answered.
pub async fn forward(host: impl AsyncRead + Unpin, mut server: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut host = BufReader::new(host);
    let mut line = Vec::new();
    while host.read_until(b'\n', &mut line).await? > 0 {
        server.write_all(&json::without_lone_surrogates(&line)).await?;
        line.clear();
    }
    server.shutdown().await
}
