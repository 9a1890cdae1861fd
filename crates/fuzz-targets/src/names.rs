//! Links and names, as people paste and choose them.

use roomhub_client::{MemberOnly, Origin, RoomAddress, Roster};
use roomhub_protocol::Did;
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;

use crate::{ANN, ROOM};

/// What is stored for a link leads to the same place, and never holds its fragment.
pub(crate) fn link(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let hub = text.parse::<Origin>().ok().map(|hub| {
        assert_eq!(Origin::try_from(&hub.as_str().parse().unwrap()).ok(), Some(hub));
    });
    let room = text.parse::<RoomAddress>().ok().map(|room| {
        assert!(!room.to_string().contains('#'));
        assert_eq!(room.to_string().parse::<RoomAddress>().ok(), Some(room));
    });
    let marked = MemberOnly::in_link(&text).ok().flatten();
    let did = text.parse::<Did>().ok().map(|did| assert_eq!(Did::from_public_key(&did.public_key()).as_str(), text));
    hub.or(room).or(did).is_some() || marked.is_some()
}

pub(crate) fn link_seeds() -> Vec<Vec<u8>> {
    let (room, ann) = (ROOM.room_id(), ANN.room_id());
    crate::texts([
        "HTTPS://Hüb.Example:443/".into(),
        format!("<http://[::1]:8470/rooms/{room}/#member-only.{ann}>."),
        format!("https://hub.example/i/code%23member-only.{ann}.{room}.{}", Hash::of("")),
        ANN.did().to_string(),
    ])
}

/// A name on each line. Whatever the others call themselves, a member's label leads to them and to nobody else.
pub(crate) fn name(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let member = |(name, key): (&str, u8)| {
        Some(MemberInfo { did: Did::from_public_key(&[key; 32]), name: name.parse().ok()?, role: Role::Member })
    };
    let Some(members) = text.split('\n').zip(1..=8).map(member).collect::<Option<Vec<_>>>() else { return false };
    let roster = Roster::new(members.clone());
    for MemberInfo { did, .. } in members {
        let label = roster.label(did);
        assert_eq!(roster.resolve(&label), Ok(did), "{label:?}");
        assert_eq!(roster.mentions_in(&format!("@{label}")).members.first(), Some(&did), "{label:?}");
    }
    roster.mentions_in(&text);
    true
}

pub(crate) fn name_seeds() -> Vec<Vec<u8>> {
    let did = Did::from_public_key(&[1; 32]);
    crate::texts([
        "sam\nSam\n\nsam  smith\nsam :)".into(),
        format!("Ian\nlan\n{did}\nIan#{}\n\"@İ\"", &did.as_str()[48..]),
    ])
}
