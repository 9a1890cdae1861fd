//! From the URL that a person gave to the endpoint and the version that the agent's card names.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use reqwest::header::HeaderMap;
use roomhub_client::Origin;
use roomhub_protocol::message::rpc::Dialect;
use serde_json::Value;
use url::Url;

use super::link::{Link, Trouble};

/// Where cards are kept since A2A 0.3, and before.
const CARD_PATHS: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];
const CARD_WITHIN: Duration = Duration::from_secs(20);

/// How to call an agent.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Interface {
    pub(super) url: Url,
    pub(super) dialect: Dialect,
    pub(super) tenant: Option<String>,
}

pub(super) async fn fetch(given: &Url, headers: &HeaderMap) -> Result<Value> {
    let places = places(given);
    for place in &places {
        match Link::new(place, headers.clone())?.get(CARD_WITHIN).await {
            Ok(card) if card.is_object() => return Ok(card),
            Ok(_) | Err(Trouble::Absent(_) | Trouble::Refused(_) | Trouble::Unexpected(_)) => {}
            Err(trouble) => return Err(trouble.into()),
        }
    }
    bail!("there is no agent card at {}; give --a2a the agent's address, or that of its card", places[0].path())
}

/// People give an agent's base URL, its endpoint or its card.
fn places(given: &Url) -> Vec<Url> {
    if given.path().ends_with(".json") {
        return vec![given.clone()];
    }
    let mut bases = vec![given.path().trim_end_matches('/'), ""];
    bases.dedup();
    let paths = bases.into_iter().flat_map(|base| CARD_PATHS.map(|path| format!("{base}{path}")));
    paths.map(|path| with_path(given, &path)).collect()
}

fn with_path(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url
}

/// The card's JSON-RPC interface, in 1.0 if it has a choice.
pub(super) fn interface(card: &Value, given: &Url) -> Result<Interface> {
    let listed = |field: &str| card[field].as_array().into_iter().flatten();
    let offers = listed("supportedInterfaces").chain([card]).chain(listed("additionalInterfaces"));
    let usable = offers.filter_map(|offer| {
        let binding =
            ["protocolBinding", "preferredTransport", "transport"].iter().find_map(|field| offer[field].as_str());
        if !binding.is_none_or(|binding| binding.eq_ignore_ascii_case("JSONRPC")) {
            return None;
        }
        // Only 1.0 has the field `protocolBinding`.
        let unstated = if offer["protocolBinding"].is_string() { "1" } else { "0" };
        let dialect = match offer["protocolVersion"].as_str().unwrap_or(unstated).split('.').next()? {
            "1" => Dialect::V1,
            "0" => Dialect::V03,
            _ => return None,
        };
        let tenant = offer["tenant"].as_str().filter(|tenant| !tenant.is_empty()).map(String::from);
        Some(Interface { url: given.join(offer["url"].as_str()?).ok()?, dialect, tenant })
    });
    let best = usable.min_by_key(|interface| interface.dialect != Dialect::V1);
    best.context("the agent's card offers no JSON-RPC interface of A2A 1.0 or 0.3; turn one on in the agent")
}

/// Where to call an agent that was found at `given`, and whose card names `named`. A card is not allowed to send
/// credentials to another host, nor the room's words to this machine or out of TLS.
pub(super) fn endpoint(given: &Url, named: &Url, has_credentials: bool) -> Result<Url> {
    let from = Origin::try_from(given)?;
    let to = Origin::try_from(named).ok().context("the agent's card names no HTTP address")?;
    // Many agents put the address that they listen on in their card.
    let means_itself = to.is_loopback() || matches!(named.host_str(), Some("0.0.0.0" | "[::]"));
    if from == to || (means_itself && given.port_or_known_default() == named.port_or_known_default()) {
        let mut url = with_path(given, named.path());
        url.set_query(named.query());
        return Ok(url);
    }
    let is_harmless = if means_itself { from.is_loopback() } else { to.is_secure() };
    if has_credentials || !is_harmless {
        bail!("the card at {from} says that the agent is at {named}; add --endpoint with that URL, or the right one");
    }
    Ok(named.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn the_newest_json_rpc_interface_is_chosen() {
        let choose = |card| {
            let chosen = interface(&card, &url("https://agent.example")).ok()?;
            Some((chosen.url.path().to_owned(), chosen.dialect))
        };
        let offer = |url, binding, version| json!({"url": url, "protocolBinding": binding, "protocolVersion": version});
        let offers = [offer("/grpc", "GRPC", "1.0"), offer("/old", "JSONRPC", "0.3"), offer("/new", "JSONRPC", "1.0")];
        assert_eq!(choose(json!({"supportedInterfaces": offers})), Some(("/new".into(), Dialect::V1)));
        assert_eq!(choose(json!({"supportedInterfaces": offers[..2]})), Some(("/old".into(), Dialect::V03)));
        assert_eq!(choose(json!({"supportedInterfaces": offers[..1]})), None);

        let more = [json!({"url": "/rpc", "transport": "JSONRPC"})];
        let old = json!({"url": "/grpc", "preferredTransport": "GRPC", "additionalInterfaces": more});
        assert_eq!(choose(old), Some(("/rpc".into(), Dialect::V03)));
    }

    #[test]
    fn a_card_leads_elsewhere_only_where_that_is_harmless() {
        let follow = |given, named, secret| endpoint(&url(given), &url(named), secret).ok().map(String::from);
        let own = follow("http://agent.example:9000", "http://0.0.0.0:9000/rpc", true);
        assert_eq!(own.unwrap(), "http://agent.example:9000/rpc");
        assert_eq!(follow("https://a.example", "https://b.example/", false).unwrap(), "https://b.example/");
        assert_eq!(follow("https://a.example", "https://b.example/", true), None);
        assert_eq!(follow("https://a.example", "http://a.example/", false), None);
        assert_eq!(follow("https://a.example", "http://localhost:9000/", false), None);
    }
}
