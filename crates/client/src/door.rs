//! From a link to the room behind it, believing only what the room's own key has signed.

use roomhub_protocol::Did;
use roomhub_protocol::keys::RecordError;
use roomhub_protocol::room::card::{self, SIGNED_CARD_PATH};
use roomhub_protocol::room::invite::{self, InviteCard};
use roomhub_protocol::room::op::Join;
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::policy::Confidentiality;
use serde_json::Value;

use crate::address::Link;
use crate::client::now;
use crate::secret::Fragment;
use crate::{Breach, Client, Error, MemberOnly, Origin, Room, RoomAddress};

/// What a link leads to, from a verified card.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Door {
    /// The room, at the address that it gives for itself.
    pub address: RoomAddress,
    /// Its name.
    pub name: String,
    /// What `join` takes as `invite`, if the link was an invite.
    pub invite: Option<String>,
    /// Whether anyone may join.
    pub is_open: bool,
    /// Set if the link, the card or the client's memory says that the room is member-only.
    pub member_only: Option<MemberOnly>,
    fragment: Fragment,
}

impl Client {
    /// Fetches and verifies the card behind an invite link or a room's URL. This spends no invite.
    pub async fn look_up(&self, link: &str) -> Result<Door, Error> {
        let fragment = Fragment::of(link)?.unwrap_or_default();
        let named_room = fragment.invite.map(|(room, _)| room);
        let door = match link.parse()? {
            Link::Invite { hub, code } => match (self.look_up_invite(&hub, &code).await, named_room) {
                // The guest may have spent it, and been cut off before they had their keys.
                (Err(Error::InviteGone), Some(did)) => {
                    Door { invite: Some(code), ..self.look_up_room(&RoomAddress { hub, did }).await? }
                }
                (door, _) => door?,
            },
            Link::Room(address) => self.look_up_room(&address).await?,
        };
        if named_room.is_some_and(|room| room != door.address.did) {
            return Err(Breach::Card.into());
        }
        Ok(Door { member_only: self.secrets.learn(door.address.did, MemberOnly::in_link(link)?), fragment, ..door })
    }

    /// Joins through `door`, or asks to. Its invite replaces any in `join`.
    pub async fn enter(&self, door: &Door, join: Join) -> Result<(Room, Joined), Error> {
        let (room, join) =
            (self.room(door.address.clone())?, Join { invite: door.invite.clone().or(join.invite), ..join });
        let joined = match self.secrets.learn(door.address.did, door.member_only) {
            Some(_) => room.join_group(join, door.fragment).await?,
            None => room.join(join).await?,
        };
        Ok((room, joined))
    }

    fn door(&self, address: RoomAddress, name: String, confidentiality: Option<Confidentiality>) -> Door {
        let claimed = (confidentiality == Some(Confidentiality::MemberOnly)).then(MemberOnly::default);
        let member_only = self.secrets.learn(address.did, claimed);
        Door { address, name, invite: None, is_open: false, member_only, fragment: Fragment::default() }
    }

    async fn look_up_invite(&self, hub: &Origin, code: &str) -> Result<Door, Error> {
        let signed: Value = self.get(hub, &invite::link("", code), &[]).await?.ok_or(Error::InviteGone)?;
        match InviteCard::verify(&signed, now()) {
            // A link may have been retyped in capitals.
            Ok(card) if card.nonce.eq_ignore_ascii_case(code) => Ok(Door {
                invite: Some(card.nonce),
                ..self.door(address_in_card(hub, card.did, &card.url)?, card.name, card.confidentiality)
            }),
            // A hub does not serve a card that has expired by its own clock.
            Err(RecordError::Expired) => Err(match self.clock_off(hub).await {
                error @ Error::ClockOff { ahead_seconds: Some(_), .. } => error,
                _ => Error::InviteGone,
            }),
            _ => Err(Breach::Card.into()),
        }
    }

    pub(crate) async fn look_up_room(&self, RoomAddress { hub, did }: &RoomAddress) -> Result<Door, Error> {
        let path = roomhub_protocol::room::url("", *did) + SIGNED_CARD_PATH;
        let signed: Value = self.get(hub, &path, &[]).await?.ok_or_else(|| Error::NoSuchRoom(hub.clone()))?;
        let (_, card) = card::verify(&signed).ok().filter(|(signer, _)| signer == did).ok_or(Breach::Card)?;
        let field = |name: &str| card[name].as_str().ok_or(Breach::Card);
        let confidentiality = card["muretai"]["room"]["confidentiality"].as_str().and_then(|word| word.parse().ok());
        let door = self.door(address_in_card(hub, *did, field("url")?)?, field("name")?.into(), confidentiality);
        Ok(Door { is_open: card["muretai"]["open_door"] == true, ..door })
    }
}

/// The card's own address is the one to use, since a login is valid only at a hub's public origin.
fn address_in_card(dialled: &Origin, room: Did, url: &str) -> Result<RoomAddress, Error> {
    let address = url.parse::<RoomAddress>().ok().filter(|address| address.did == room).ok_or(Breach::Card)?;
    let turns_inward = address.hub.is_loopback() && !dialled.is_loopback();
    let drops_tls = dialled.is_secure() && !address.hub.is_secure();
    if turns_inward || drops_tls {
        return Err(Error::Misdirected { dialled: dialled.clone(), named: address.hub });
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use roomhub_protocol::{Identity, room};

    use super::*;

    #[test]
    fn a_card_may_name_another_origin_unless_it_is_local_or_less_secure() {
        let did = Identity::generate().did();
        let follow =
            |dialled: &str, named: &str| address_in_card(&dialled.parse().unwrap(), did, &room::url(named, did));
        assert_eq!(follow("http://localhost:1", "https://hub.example").unwrap().hub.as_str(), "https://hub.example");
        assert_matches!(follow("http://hub.example", "http://127.0.0.1:1"), Err(Error::Misdirected { .. }));
        assert_matches!(follow("https://hub.example", "http://hub.example"), Err(Error::Misdirected { .. }));
    }
}
