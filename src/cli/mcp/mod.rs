//! `roomhub mcp`: one identity's rooms as tools for a model, over stdio.
//!
//! [`tools`] is what the model is told, [`actions`], [`reading`] and [`work`] act on it, and [`handover`] moves a cursor only
//! when the client has been given the entries. Nothing but the protocol is written to stdout.

mod actions;
mod handover;
mod reading;
mod tools;
mod work;
mod work_args;

use std::io::IsTerminal as _;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use rmcp::ServiceExt as _;
use rmcp::service::ServerInitializeError;
use roomhub_client::Client;

use self::handover::{Handovers, Stdio};
use super::Options;
use super::home::Home;
use super::member::Member;
use super::output::Output;

/// The most that one result holds. Clients cut or refuse larger ones.
const RESULT_BYTES: usize = 24_000;

struct Server {
    options: Options,
    home: Arc<Home>,
    /// One for all calls, which so share its connections.
    client: Client,
    handovers: Arc<Handovers>,
    stride: reading::Stride,
}

pub(super) async fn run(options: Options, output: Output) -> Result<()> {
    options.require_persona("mcp")?;
    let me = Member::new(&options, output)?;
    let (client, home) = (me.client()?, Arc::new(me.home));
    if std::io::stdin().is_terminal() {
        output.hint("This is an MCP server, for an MCP client to start. It waits for requests on stdin.");
    }
    let handovers = Arc::new(Handovers::new(home.clone()));
    let server = Server { options, home, client, handovers: handovers.clone(), stride: Default::default() };
    match server.serve(Stdio::new(handovers)).await {
        Ok(service) => service.waiting().await.map(drop).context("the MCP server failed"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("the client did not open an MCP session"),
    }
}
