//! The least of an MCP client, so that the time of a call is the server's.

use std::process::Stdio;

use anyhow::{Context as _, Result, ensure};
use roomhub_protocol::message::rpc;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

pub(super) struct Session {
    requests: ChildStdin,
    responses: Lines<BufReader<ChildStdout>>,
    calls: u64,
    _server: Child,
}

impl Session {
    pub(super) async fn open(server: &mut Command) -> Result<Self> {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, responses) = server.stdin.take().zip(server.stdout.take()).context("the server has no pipes")?;
        let mut session = Self { requests, responses: BufReader::new(responses).lines(), calls: 0, _server: server };
        let client = json!({"name": "loadtest", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        session.request("initialize", hello).await?;
        session.write(rpc::notification("notifications/initialized", json!({}))).await?;
        Ok(session)
    }

    /// The text of a tool's result.
    pub(super) async fn call(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments})).await?;
        let text = result["content"][0]["text"].as_str().context("the MCP server gave no result")?;
        ensure!(result["isError"] != true, "`{tool}`: {text}");
        Ok(text.into())
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.write(rpc::request(self.calls, method, params)).await?;
        let response = self.responses.next_line().await?.context("the MCP server ended")?;
        Ok(serde_json::from_str::<Value>(&response)?["result"].take())
    }

    async fn write(&mut self, message: String) -> Result<()> {
        Ok(self.requests.write_all((message + "\n").as_bytes()).await?)
    }
}
