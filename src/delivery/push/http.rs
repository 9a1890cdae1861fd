//! One POST to a stranger's URL, bounded in time and in the size of its answer.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Proxy, redirect};
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::message::rpc::Dialect;
use url::Url;

use super::guard::{Guard, GuardError};

/// An agent may think for a minute before it answers.
const PATIENCE: Duration = Duration::from_secs(90);
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Http {
    guard: Guard,
    proxy: Option<Url>,
    /// Made on first use, because reading the system's certificates would slow every start.
    client: OnceLock<Option<Client>>,
}

pub(super) struct Post<'a> {
    pub url: &'a Url,
    pub token: Option<&'a str>,
    pub dialect: Dialect,
    pub traceparent: Option<String>,
    pub body: String,
}

#[derive(Debug)]
pub(super) struct Response {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

/// Why there is no response. The texts are shown to the member, so they hold nothing of the hub's network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Silence {
    #[error(transparent)]
    Guarded(#[from] GuardError),
    #[error("the connection or its TLS handshake failed")]
    NotConnected,
    #[error("no answer came in {PATIENCE:?}")]
    TimedOut,
    #[error("the connection broke")]
    Broken,
    #[error("the answer is over {MAX_BODY_BYTES} bytes")]
    TooLarge,
}

impl Http {
    pub(super) fn new(guard: Guard, proxy: Option<Url>) -> Self {
        Self { guard, proxy, client: OnceLock::new() }
    }

    fn build(&self) -> reqwest::Result<Client> {
        let builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_PATIENCE)
            .timeout(PATIENCE)
            .pool_idle_timeout(Duration::from_secs(30))
            .user_agent(concat!("roomhub/", env!("CARGO_PKG_VERSION")));
        match &self.proxy {
            Some(proxy) => builder.proxy(Proxy::all(proxy.clone())?),
            None => builder.dns_resolver(self.guard.clone()),
        }
        .build()
    }

    pub(super) async fn post(&self, post: Post<'_>) -> Result<Response, Silence> {
        self.guard.literal(post.url)?;
        if self.proxy.is_some() {
            // The proxy looks the name up again, and only its own rules can hold it to our answer.
            self.guard.addresses(post.url).await?;
        }
        let build = || self.build().inspect_err(|error| tracing::error!(?error, "no push can be sent")).ok();
        let client = self.client.get_or_init(build).as_ref().ok_or(Silence::NotConnected)?;

        let json = HeaderValue::from_static("application/json");
        let mut request = client.post(post.url.clone()).header(CONTENT_TYPE, json).body(post.body);
        if let Some(token) = post.token {
            request = request.bearer_auth(token);
        }
        if let Some(traceparent) = post.traceparent {
            request = request.header("traceparent", traceparent);
        }
        if post.dialect == Dialect::V1 {
            request = request.header("a2a-version", "1.0");
        }
        let mut response = request.send().await?;
        let retry_after = roomhub_client::http::retry_after(&response);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(Silence::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response { status: response.status().as_u16(), retry_after, body })
    }
}

impl From<reqwest::Error> for Silence {
    fn from(error: reqwest::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref::<GuardError>()) {
            Some(guarded) => Self::Guarded(*guarded),
            None if error.is_connect() => Self::NotConnected,
            None if error.is_timeout() => Self::TimedOut,
            None => Self::Broken,
        }
    }
}
