//! Many members' copies of one [`Broadcast`], as WebSocket notifications.
//!
//! Serialising each copy would add a quarter to the cost of its signature. So one specimen is serialised, with random
//! marks in the place of what differs between members, and the copies are made from its bytes.

use std::fmt::Write as _;
use std::sync::LazyLock;

use super::group::{Addressing, Broadcast};
use super::outcome::MemberInfo;
use super::policy::Role;
use crate::json::{self, Stencil};
use crate::keys::random_hex;
use crate::message::rpc::{self, Dialect, Wrapped};
use crate::{Did, Identity};

/// No member can write one, since they never leave this process.
struct Marks {
    to: Did,
    context_id: String,
    now: i64,
    sig: String,
    member: MemberInfo,
}

static MARKS: LazyLock<Marks> = LazyLock::new(|| {
    let [to, did] = [(); 2].map(|()| Did::from_public_key(&rand::random()));
    let member = MemberInfo { did, name: Default::default(), role: Role::Member };
    let now = rand::random_range(i64::MAX / 2..i64::MAX);
    Marks { to, context_id: random_hex::<16>(), now, sig: random_hex::<16>(), member }
});

/// What every copy has in common.
#[derive(Debug, Clone)]
pub struct Specimen {
    room_name: String,
    truncated_from: Option<usize>,
    payload: Stencil<3>,
    notification: Stencil<5>,
}

/// Makes one member's copies.
#[derive(Debug)]
pub struct Copier {
    to: Did,
    context_id: String,
    now: String,
    text: String,
}

impl Specimen {
    /// The specimen of `broadcast`, with the fields of the same names in [`Addressing`].
    pub fn new(broadcast: &Broadcast, room: Did, room_name: &str, truncated_from: Option<usize>) -> Self {
        let Marks { to, ref context_id, now, ref sig, ref member } = *MARKS;
        let (members, dialect) = (&[member], Dialect::V03);
        let copy = Addressing { to, context_id, room_name, members, truncated_from, dialect, now };

        let payload = json::text(&broadcast.envelope(room, copy));
        let message = broadcast.message(room, copy, sig.clone());
        let notification = rpc::notification(dialect.send_method(), Wrapped { message });
        let (to, context_id, now) = (to.as_str(), &json::text(context_id), &now.to_string());
        Self {
            room_name: room_name.into(),
            truncated_from,
            payload: Stencil::new(payload, [to, context_id, now]),
            notification: Stencil::new(notification, [to, context_id, now, sig, &json::text(members)]),
        }
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        self.payload.size() + self.notification.size()
    }

    /// Whether it was made with these.
    pub fn is_for(&self, room_name: &str, truncated_from: Option<usize>) -> bool {
        self.room_name == room_name && self.truncated_from == truncated_from
    }
}

impl Copier {
    /// For the member `to`, whose deliveries have `context_id`.
    pub fn new(to: Did, context_id: &str) -> Self {
        Self { to, context_id: json::text(context_id), now: String::new(), text: String::new() }
    }

    /// The notification of what [`Broadcast::sign`] gives. `members` is the JSON of the members to list.
    pub fn sign(&mut self, specimen: &Specimen, room: &Identity, members: &str, now: i64) -> &str {
        self.now.clear();
        write!(self.now, "{now}").expect("writing to memory does not fail");
        let (to, context_id, now) = (self.to.as_str(), self.context_id.as_str(), self.now.as_str());
        specimen.payload.fill([to, context_id, now], &mut self.text);
        let sig = room.sign(self.text.as_bytes());
        specimen.notification.fill([to, context_id, now, &sig, members], &mut self.text);
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::meta::Meta;
    use crate::room::entry::Post;

    #[test]
    fn a_copy_has_the_bytes_of_a_message_that_was_serialised_for_its_recipient() {
        let (room, to) = (Identity::from_seed([1; 32]), Identity::from_seed([2; 32]).did());
        let awkward = &format!("\"é\\\u{0}\n{to}");
        let post = Post {
            from: room.did(),
            message_id: awkward.clone(),
            context_id: None,
            timestamp: 7,
            text: awkward.clone(),
            sig: "sig".into(),
            meta: Meta::default().with("mentions", [to]).with("members", awkward),
            keystate: None,
        };
        let member = MemberInfo { did: to, name: awkward.parse().unwrap(), role: Role::Owner };
        let mut copier = Copier::new(to, awkward);
        for broadcast in [Broadcast::post(room.did(), 3, post), Broadcast::gap(room.did(), 9)] {
            for (members, truncated_from) in [(&[&member, &member][..], None), (&[], Some(100))] {
                let (dialect, now) = (Dialect::V03, 1_784_273_681);
                let copy =
                    Addressing { to, context_id: awkward, room_name: awkward, members, truncated_from, dialect, now };
                let serialised = rpc::notification("message/send", Wrapped { message: broadcast.sign(&room, copy) });
                let specimen = Specimen::new(&broadcast, room.did(), awkward, truncated_from);
                assert_eq!(copier.sign(&specimen, &room, &json::text(members), now), serialised);
            }
        }
    }
}
