//! Where a member wants posts pushed, and how that is going.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use super::Bounded;
use crate::keys::sealed::EncPub;

/// A member's own endpoint, or the relay that holds their mail.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Fields", untagged)]
pub enum Route {
    /// An agent that takes `message/send` or `SendMessage`.
    Direct {
        /// Its endpoint.
        url: Url,
        /// Sent as a bearer token.
        #[serde(skip_serializing_if = "Option::is_none")]
        token: Option<String>,
    },
    /// A relay that takes sealed deposits at `/send`.
    Relay {
        /// Its base URL.
        relay: Url,
        /// The member's key to seal to.
        enc_pub: EncPub,
    },
}

const MAX_URL_BYTES: usize = 2048;

/// A route as it is written, before its fields are checked against each other.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    /// Of a direct route.
    pub url: Option<Bounded<MAX_URL_BYTES>>,
    /// Of a direct route.
    pub token: Option<Bounded<8192>>,
    /// Of a relayed route.
    pub relay: Option<Bounded<MAX_URL_BYTES>>,
    /// Of a relayed route.
    pub enc_pub: Option<EncPub>,
}

impl TryFrom<Fields> for Route {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        match fields {
            Fields { url: Some(url), token, relay: None, enc_pub: None } => {
                let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
                if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
                    return Err("a route's token is printable ASCII without spaces");
                }
                Ok(Self::Direct { url: web_url(&url)?, token })
            }
            Fields { url: None, token: None, relay: Some(relay), enc_pub: Some(enc_pub) } => {
                Ok(Self::Relay { relay: web_url(&relay)?, enc_pub })
            }
            _ => Err("a route is {url, token?} or {relay, enc_pub}"),
        }
    }
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("a route's URL starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a route's URL holds no user name or password; give a `token`");
    }
    // It is stored and passed on in this form, and must then be read again.
    if url.as_str().len() > MAX_URL_BYTES {
        return Err("a route's URL takes at most 2048 bytes, once it is percent-encoded");
    }
    Ok(url)
}

impl Route {
    /// The address that pushes are posted to.
    pub fn endpoint(&self) -> Url {
        match self {
            Self::Direct { url, .. } => url.clone(),
            Self::Relay { relay, .. } => {
                let mut endpoint = relay.clone();
                endpoint.set_path(&format!("{}/send", relay.path().trim_end_matches('/')));
                endpoint
            }
        }
    }
}

impl fmt::Debug for Route {
    /// A webhook's path is often as secret as its token, so only the origin is shown.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Route({})", self.endpoint().origin().ascii_serialization())
    }
}

/// Whether a route is being served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RouteState {
    /// It has not yet answered as an agent or a relay does, so only its first message is tried.
    Unproven,
    /// Its last push went through.
    Active,
    /// Its last push failed and will be tried again.
    Failing,
    /// Nothing is tried until the route is set again. The cursor is kept.
    Paused,
}

/// How pushing to one member is going.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RouteStatus {
    /// The scheme, host and port that pushes go to.
    pub origin: String,
    /// Whether they are sealed deposits.
    pub sealed: bool,
    /// Whether the route is being served.
    pub state: RouteState,
    /// The last entry that was dealt with.
    pub cursor: u64,
    /// How many entries are after the cursor.
    pub lag: u64,
    /// Why the latest failed or skipped push did not go through.
    pub last_error: Option<String>,
    /// Since when every push has failed, in epoch milliseconds.
    pub failing_since: Option<u64>,
    /// How many messages the endpoint refused as their own fault.
    pub skipped: u64,
    /// The entry of the latest of those.
    pub last_skipped: Option<u64>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_route_that_is_taken_can_be_written_and_read_again() {
        let route = |letters| {
            serde_json::from_value::<Route>(json!({"url": format!("https://a.example/{}", "é".repeat(letters))}))
        };
        let longest = route(338).unwrap();
        assert!(serde_json::from_value::<Route>(json!(longest)).unwrap() == longest);
        assert!(route(339).is_err());
    }
}
