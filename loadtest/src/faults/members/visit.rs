//! One member from their join to their departure.

use std::cell::RefMut;
use std::rc::Rc;

use rand::SeedableRng as _;
use rand::rngs::StdRng;
use roomhub_client::{Error, Room};
use roomhub_protocol::room::op::Join;
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Identity, Reason};

use super::{Shared, TIMING, reading};
use crate::faults::check::Finding;
use crate::faults::history::{Fact, Form, Item, Stay};
use crate::generator::link::Link;
use crate::system::hub::session;

/// After `created`.
const OWNERS_JOIN: u64 = 2;

pub(super) struct Visit<'a> {
    pub(super) shared: &'a Shared,
    pub(super) key: Rc<Identity>,
    pub(super) form: Form,
    pub(super) room: Room,
    /// The place of its stay in the history.
    number: usize,
}

pub(super) fn is_turned_away(error: &Error) -> bool {
    error.reason() == Some(Reason::NotAMember)
}

impl<'a> Visit<'a> {
    pub(super) fn new(shared: &'a Shared, key: &Identity, form: Form) -> Self {
        let stays = &mut shared.history.borrow_mut().stays;
        stays.push(Stay::new(key.did(), form));
        let (room, key) = (shared.room_of(key, TIMING), Rc::new(Identity::from_seed(*key.seed())));
        Self { shared, key, form, room, number: stays.len() - 1 }
    }

    pub(super) fn stay(&self) -> RefMut<'_, Stay> {
        RefMut::map(self.shared.history.borrow_mut(), |history| &mut history.stays[self.number])
    }

    /// As the owner, who is in the room from its start.
    pub(super) async fn preside(&self, rng: &mut StdRng) {
        self.take_part(OWNERS_JOIN, true, rng).await;
    }

    /// Joins, and ends after the member's departure.
    pub(super) async fn attend(&self, rng: &mut StdRng) -> Result<(), Error> {
        let acting = self.shared.acting.read().await;
        let join = Join { invite: Some(self.shared.invite.clone()), name: None, route: self.route() };
        let Joined::Joined { seq, .. } = self.room.join(join).await? else { return Err(Error::NotAdmitted) };
        self.acknowledge(seq, Fact::Joined(self.key.did()));
        drop(acting);
        self.take_part(seq, false, rng).await;
        Ok(())
    }

    async fn take_part(&self, joined: u64, is_owner: bool, rng: &mut StdRng) {
        self.stay().joined = Some(joined);
        let mut readers = StdRng::from_rng(rng);
        tokio::join!(self.read(joined, &mut readers), self.write(is_owner, rng));
    }

    fn route(&self) -> Option<Route> {
        if !self.form.is_pushed() {
            return None;
        }
        let (history, key, room) = (self.shared.history.clone(), self.key.clone(), self.shared.address.did);
        let (number, is_sealed) = (self.number, self.form == Form::Sealed);
        let endpoint = self.shared.endpoints.open(move |body| {
            reading::take_envelope(&mut history.borrow_mut(), number, is_sealed, room, &key, body);
        });
        let url = endpoint.url.clone();
        self.shared.routes.borrow_mut().push(endpoint);
        Some(match is_sealed {
            true => Route::Relay { relay: url, enc_pub: self.key.enc_pub() },
            false => Route::Direct { url, token: None },
        })
    }

    pub(super) async fn log_in(&self) -> anyhow::Result<Link> {
        let origin = self.shared.address.hub.as_str();
        session::log_in(origin, origin, &self.key).await
    }

    pub(super) fn take_envelope(&self, request: &[u8]) {
        let (history, room) = (&mut self.shared.history.borrow_mut(), self.shared.address.did);
        reading::take_envelope(history, self.number, false, room, &self.key, request);
    }

    pub(super) fn acknowledge(&self, seq: u64, fact: Fact) {
        self.shared.history.borrow_mut().acknowledged.push(Item { seq, hash: None, fact });
    }

    /// Writes down an error that no retry got over. Only a departure explains one.
    pub(super) fn give_up(&self, doing: &str, error: &Error) {
        if is_turned_away(error) {
            self.stay().was_turned_away = true;
        } else {
            self.shared.notice(Finding::of(format_args!("a member with the {} form was {doing}", self.form), error));
        }
    }
}
