//! Plain HTTP, and the operator's calls.

use std::sync::LazyLock;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;

use super::{DEADLINE, text};

/// A client that keeps no connection, so that it outlives any hub and any test's runtime.
pub(crate) fn client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let builder = Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        builder.pool_max_idle_per_host(0).timeout(DEADLINE).build().unwrap()
    });
    &CLIENT
}

/// A whole HTTP response.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Reply {
    /// The header's value, or nothing.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The body, which must have come with `status`. An empty one is `null`.
    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        if self.body.is_empty() {
            return Value::Null;
        }
        match serde_json::from_str(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error}: {}", self.body),
        }
    }

    /// The `detail` of what must be a problem document with `status`.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16) -> String {
        let document = self.json(status);
        assert_eq!((self.header("content-type"), &document["status"]), ("application/problem+json", &status.into()));
        assert!(!text(&document["title"]).is_empty() && !text(&document["detail"]).is_empty());
        text(&document["detail"]).into()
    }
}

pub(crate) async fn try_fetch(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Ok(Reply { status, headers, body: response.text().await? })
}

pub(crate) async fn fetch(request: RequestBuilder) -> Reply {
    try_fetch(request).await.unwrap()
}

pub(crate) async fn get(url: &str) -> Reply {
    fetch(client().get(url)).await
}

pub(crate) async fn post(url: &str, body: impl Into<reqwest::Body>) -> Reply {
    fetch(client().post(url).header("content-type", "application/json").body(body)).await
}

/// The admin API below one path.
#[derive(Debug, Clone, Default)]
pub(crate) struct Admin {
    pub(crate) url: String,
    pub(crate) token: String,
}

impl Admin {
    /// The same operator, with paths relative to `path`.
    pub(crate) fn below(&self, path: &str) -> Self {
        Self { url: format!("{}{path}", self.url), token: self.token.clone() }
    }

    /// A `null` body is not sent.
    pub(crate) async fn call(&self, method: Method, path: &str, body: Value) -> Reply {
        let request = client().request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        fetch(if body.is_null() { request } else { request.json(&body) }).await
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.call(Method::GET, path, Value::Null).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Reply {
        self.call(Method::POST, path, body).await
    }

    pub(crate) async fn put(&self, path: &str, body: Value) -> Reply {
        self.call(Method::PUT, path, body).await
    }

    pub(crate) async fn patch(&self, path: &str, body: Value) -> Reply {
        self.call(Method::PATCH, path, body).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Reply {
        self.call(Method::DELETE, path, Value::Null).await
    }
}
