//! HTTP to one hub, with the precautions that every request needs.

use std::error::Error as _;
use std::io;
use std::time::{Duration, SystemTime};

use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use roomhub_protocol::{Reason, Refusal};
use rustls::CertificateError;

use crate::{Error, Origin};

/// Several times the largest page or list, so that only an answer without end reaches it.
pub(crate) const MAX_ANSWER_BYTES: usize = 8 * 1024 * 1024;

/// Connections to one origin. They follow no redirect, and reach this machine without a proxy.
#[derive(Debug, Clone)]
pub struct Http {
    origin: Origin,
    pool: reqwest::Client,
}

impl Http {
    /// Prepares to talk to `origin`.
    pub fn new(origin: Origin) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("roomhub/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .http1_only();
        if origin.is_loopback() {
            builder = builder.no_proxy();
        }
        if origin.is_loopback() && !origin.is_secure() {
            // Loading the system's certificates takes longer than the whole call, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { origin, pool: builder.build().map_err(|error| Error::Setup(root_cause(&error)))? })
    }

    /// The same for `origin`. Making a pool reads the system's certificates, so this one is shared if it fits.
    pub(crate) fn shared_with(&self, origin: &Origin) -> Option<Self> {
        let kind = |origin: &Origin| (origin.is_loopback(), origin.is_secure());
        (kind(origin) == kind(&self.origin)).then(|| Self { origin: origin.clone(), pool: self.pool.clone() })
    }

    /// Where requests go.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// A request for JSON at `path`, which starts with a slash.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.pool.request(method, format!("{}{path}", self.origin)).header(ACCEPT, "application/json")
    }

    /// Sends `request` once, and gives the answer whatever its status.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        request.send().await.map_err(|error| self.failure(&error))
    }

    /// The body of `response`, unless it is larger than any that a hub sends.
    pub async fn body(&self, mut response: Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(&error))? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(Error::unexpected(&self.origin, "the answer is too large"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The body of a successful answer to `request`, or `None` for a 404.
    pub(crate) async fn fetch(&self, request: RequestBuilder) -> Result<Option<Vec<u8>>, Error> {
        let response = self.send(request).await?;
        match response.status() {
            StatusCode::OK => self.body(response).await.map(Some),
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(self.rejection(&response)),
        }
    }

    /// What an answer with the wrong status means.
    pub(crate) fn rejection(&self, response: &Response) -> Error {
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let refusal = Refusal::new(Reason::RateLimited, "too many requests from this address; wait a moment");
            return refusal.retry_in(retry_after(response).unwrap_or(Duration::from_secs(1))).into();
        }
        if status.is_server_error() {
            return Error::interrupted(&self.origin, format_args!("HTTP {status}"));
        }
        if status.is_redirection() && !self.origin.is_secure() {
            return Error::unexpected(&self.origin, format_args!("HTTP {status}; it may want https://"));
        }
        Error::unexpected(&self.origin, format_args!("HTTP {status}"))
    }

    pub(crate) fn failure(&self, error: &reqwest::Error) -> Error {
        let (hub, cause) = (self.origin.clone(), root_cause(error));
        match tls_advice(error) {
            _ if !error.is_connect() => Error::Interrupted { hub, cause },
            Some(advice) => Error::Tls { hub, cause, advice },
            None => Error::Unreachable { hub, cause },
        }
    }
}

/// The wait that a `Retry-After` header asks for, as a number of seconds or a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// What to do, if `error` comes from a peer that cannot be trusted or speaks no TLS.
fn tls_advice(error: &reqwest::Error) -> Option<&'static str> {
    // `source` passes over what an I/O error wraps.
    let mut causes = std::iter::successors(error.source(), |cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => (*cause).source(),
    });
    match causes.find_map(|cause| cause.downcast_ref())? {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            Some("if it has a certificate authority of its own, name that one's PEM file in SSL_CERT_FILE")
        }
        rustls::Error::InvalidCertificate(_) => {
            Some("check the address and this machine's clock, or tell its operator")
        }
        rustls::Error::InvalidMessage(_) => {
            Some("it does not speak TLS on that port; check the port, and the https://")
        }
        _ => None,
    }
}

/// The innermost error says what happened, and unlike the outermost it does not hold the URL with an invite's code.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}
