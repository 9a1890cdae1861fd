//! Where a hub and a room are, read from the ways that people write it.

use std::fmt;
use std::str::FromStr;

use roomhub_protocol::{Did, room};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::Error;

const HUB: &str = "a hub's address, such as https://hub.example";
const ROOM: &str = "a room's URL, such as https://hub.example/rooms/z6Mk…";
const LINK: &str = "an invite link (https://hub.example/i/…) or a room's URL (https://hub.example/rooms/z6Mk…); \
    copy the whole link, or ask a room's admin for one";

/// A link without what a sentence, a mail or a chat has done to it: marks around it, line breaks, an escaped `#`.
pub(crate) fn as_written(link: &str) -> String {
    let is_around = |each: char| each.is_whitespace() || "<>()\"'`“”‘’.,;!\u{200b}\u{feff}".contains(each);
    link.trim_matches(is_around).replace(['\r', '\n', '\t'], "").replace("%23", "#")
}

/// A hub's scheme, host and port, in lower case and without a default port: what a login signs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Origin {
    text: String,
    loopback: bool,
}

impl Origin {
    /// Splits an HTTP or HTTPS address into its origin and the parts of its path.
    fn split(text: &str) -> Option<(Self, Vec<String>)> {
        let url = Url::parse(&as_written(text)).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let loopback = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.to_canonical().is_loopback(),
        };
        let path = url.path_segments()?.filter(|part| !part.is_empty()).map(String::from).collect();
        Some((Self { text: url.origin().ascii_serialization(), loopback }, path))
    }

    /// The origin, without a trailing slash.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it names this machine.
    pub fn is_loopback(&self) -> bool {
        self.loopback
    }

    /// Whether connections to it use TLS.
    pub fn is_secure(&self) -> bool {
        self.text.starts_with("https:")
    }
}

impl FromStr for Origin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::split(text).filter(|(_, path)| path.is_empty()).map(|(origin, _)| origin).ok_or(Error::BadAddress(HUB))
    }
}

impl TryFrom<&Url> for Origin {
    type Error = Error;

    /// The origin of any HTTP or HTTPS URL.
    fn try_from(url: &Url) -> Result<Self, Error> {
        // The slash keeps a host's last dot from being taken for the end of a sentence.
        format!("{}/", url.origin().ascii_serialization()).parse()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

/// A room and the hub that it answers on. It is written and stored as the room's URL.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RoomAddress {
    /// The hub.
    pub hub: Origin,
    /// The room, whose key signs all that the hub says about it.
    pub did: Did,
}

impl FromStr for RoomAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.parse() {
            Ok(Link::Room(address)) => Ok(address),
            _ => Err(Error::BadAddress(ROOM)),
        }
    }
}

impl fmt::Display for RoomAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&room::url(self.hub.as_str(), self.did))
    }
}

impl From<RoomAddress> for String {
    fn from(address: RoomAddress) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for RoomAddress {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// What a guest is given in order to join.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Invite { hub: Origin, code: String },
    Room(RoomAddress),
}

impl FromStr for Link {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (hub, path) = Origin::split(text).ok_or(Error::BadAddress(LINK))?;
        match &path[..] {
            // The code goes to the hub, so it must not be what is left of a fragment that has lost its `#`.
            [kind, code] if kind == "i" && !code.contains(['.', '%']) => Ok(Self::Invite { hub, code: code.clone() }),
            [kind, id] if kind == "rooms" => {
                let did = Did::from_room_id(id).map_err(|_| Error::BadAddress(LINK))?;
                Ok(Self::Room(RoomAddress { hub, did }))
            }
            _ => Err(Error::BadAddress(LINK)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use roomhub_protocol::Identity;

    use super::*;

    #[test]
    fn a_room_url_is_read_as_people_type_it() {
        let room = Identity::generate();
        let id = room.room_id();
        let address: RoomAddress = format!(" HTTPS://Hub.Example:443/rooms/{id}/?from=chat#top\r\n").parse().unwrap();
        assert_eq!(address.did, room.did());
        assert_eq!(address.to_string(), format!("https://hub.example/rooms/{id}"));
        for copied in [format!("<{address}>"), format!("\"{address}\","), format!("({address}).")] {
            assert_eq!(copied.parse::<RoomAddress>().unwrap(), address);
        }
    }

    #[test]
    fn a_urls_origin_keeps_the_last_dot_of_its_host() {
        let url = Url::parse("https://hub.example./agent").unwrap();
        assert_eq!(Origin::try_from(&url).unwrap().as_str(), "https://hub.example.");
    }

    #[test]
    fn other_addresses_are_not_links() {
        for text in ["", "lobby", "ftp://hub.example/i/a", "https://hub.example/i/", "https://hub.example/rooms/z6Mk"] {
            assert_matches!(text.parse::<Link>(), Err(Error::BadAddress(_)), "{text}");
        }
    }

    #[test]
    fn a_fragment_never_becomes_part_of_an_invites_code() {
        let link =
            |mark: &str| format!("https://hub.example/i/abc{mark}member-only.founder.room.secret").parse::<Link>();
        assert_eq!(link("%23").unwrap(), link("#").unwrap());
        assert!(["", " ", "%2523", "/", "＃"].into_iter().all(|mark| link(mark).is_err()));
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is_loopback = |host: &str| format!("http://{host}:8470").parse::<Origin>().unwrap().is_loopback();
        for host in ["LocalHost", "127.0.0.1", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example", "localhost@hub.example", "192.0.2.1"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
