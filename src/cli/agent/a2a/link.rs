//! HTTP to an A2A agent, with the headers that its owner gave.

use std::fs;
use std::time::Duration;

use anyhow::{Context as _, Result};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use roomhub_client::Error;
use roomhub_client::http::{Http, retry_after};
use serde_json::Value;
use url::{Position, Url};

/// One URL of an agent's. No redirect is followed, so the headers go nowhere else.
pub(super) struct Link {
    http: Http,
    path: String,
    headers: HeaderMap,
}

/// Why a request gave no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    /// The request was not taken up, so repeating it is safe, after this wait at least.
    #[error("cannot reach the agent ({0}); check the address, and that the agent is running")]
    Unavailable(String, Duration),
    /// The agent may have acted on the request.
    #[error("lost the connection to the agent ({0})")]
    Interrupted(String),
    #[error("the agent does not let us in (HTTP {0}); check --header")]
    Unauthorised(StatusCode),
    #[error("nothing is at the agent's address (HTTP {0}); check the URL")]
    Absent(StatusCode),
    #[error("the agent refused: {0}")]
    Refused(String),
    #[error("the agent does not answer as A2A says: {0}")]
    Unexpected(String),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        match error {
            Error::Unreachable { cause, .. } => Self::Unavailable(cause, Duration::ZERO),
            Error::Tls { cause, advice, .. } => Self::Unavailable(format!("{cause}; {advice}"), Duration::ZERO),
            Error::Interrupted { cause, .. } => Self::Interrupted(cause),
            Error::Unexpected { what, .. } => Self::Unexpected(what),
            other => Self::Unexpected(other.to_string()),
        }
    }
}

impl Link {
    pub(super) fn new(url: &Url, headers: HeaderMap) -> Result<Self> {
        let http = Http::new(url.try_into()?)?;
        Ok(Self { http, path: url[Position::BeforePath..Position::AfterQuery].into(), headers })
    }

    pub(super) async fn get(&self, within: Duration) -> Result<Value, Trouble> {
        self.fetch(self.http.request(Method::GET, &self.path).timeout(within)).await
    }

    /// Makes a JSON-RPC call, and gives its result.
    pub(super) async fn call(&self, request: String) -> Result<Value, Trouble> {
        let post = self.http.request(Method::POST, &self.path).header("content-type", "application/json");
        let mut response = self.fetch(post.body(request)).await?;
        let result = response.get_mut("result").map(Value::take);
        result.ok_or_else(|| Trouble::Unexpected("its response has neither a result nor an error".into()))
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<Value, Trouble> {
        let response = self.http.send(request.headers(self.headers.clone())).await?;
        let (status, wait) = (response.status(), retry_after(&response).unwrap_or_default());
        let body = serde_json::from_slice::<Value>(&self.http.body(response).await?);
        let refusal = body.as_ref().ok().and_then(|body| body["error"]["message"].as_str());
        match (status.as_u16(), refusal) {
            (401 | 403, _) => Err(Trouble::Unauthorised(status)),
            (429 | 503, _) => Err(Trouble::Unavailable(format!("HTTP {status}"), wait)),
            (_, Some(message)) => Err(Trouble::Refused(super::excerpt(message).into())),
            (200..=299, _) => body.map_err(|_| Trouble::Unexpected("its response is not JSON".into())),
            (300..=399 | 404 | 405, _) => Err(Trouble::Absent(status)),
            (500.., _) => Err(Trouble::Interrupted(format!("HTTP {status}"))),
            _ => Err(Trouble::Refused(format!("HTTP {status}"))),
        }
    }
}

/// Reads the values of `--header`. An error never quotes one, since they hold secrets.
pub(super) fn headers(given: &[String]) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for argument in given {
        let lines = match argument.strip_prefix('@') {
            Some(path) => fs::read_to_string(path).with_context(|| format!("cannot read the headers in {path}"))?,
            None => argument.clone(),
        };
        for line in lines.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = header(line).context("--header takes 'Name: value', or @FILE with one on each line")?;
            headers.append(name, value);
        }
    }
    Ok(headers)
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value: HeaderValue = value.trim().parse().ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}
