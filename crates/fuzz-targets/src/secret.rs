//! What a hub hands to the members of a member-only room: a snapshot, a commit and a ciphertext.
//!
//! Their keys differ from run to run, so an input is not those bytes but changes to them: which of the three, and then
//! a place in two bytes and a mask, as often as it likes.
#![allow(dead_code, reason = "the client uses the rest")]

#[path = "../../client/src/secret/charter.rs"]
mod charter;
#[path = "../../client/src/secret/epoch.rs"]
mod epoch;
#[path = "../../client/src/secret/fault.rs"]
mod fault;
#[path = "../../client/src/secret/pass.rs"]
mod pass;
#[path = "../../client/src/secret/snapshot.rs"]
mod snapshot;
#[path = "../../client/src/secret/suite.rs"]
mod suite;

use std::sync::LazyLock;

use roomhub_protocol::room::policy::Role;

use self::charter::Act;
use self::epoch::Epoch;
use self::pass::{Holder, Pass, Pin};
use self::snapshot::Snapshot;
use self::suite::Suite;
use crate::{ANN, BOB, ROOM};

/// The founder's epoch, in which she has let Bob in, and the three things to change.
static SCENE: LazyLock<(Epoch, [Vec<u8>; 3])> = LazyLock::new(|| {
    let founded = Epoch::found(Suite::new(&ANN, pin()), 1).unwrap().next;
    let pass = Pass::default().grant(&pin(), &ANN, Holder::Member(BOB.did()), Role::Member, 2);
    let granted = founded.propose(2, Act::Grant(pass), None).unwrap().next;
    let snapshot = Snapshot::write(&granted.group, &granted.charter, 2).unwrap();
    let mut entry = enter(&snapshot).unwrap();
    let ciphertext = entry.next.encrypt(b"words").unwrap();
    (granted, [snapshot, entry.commit, ciphertext])
});

fn pin() -> Pin {
    Pin { room: ROOM.did(), founder: ANN.did() }
}

fn enter(snapshot: &[u8]) -> Result<epoch::Proposed, fault::Fault> {
    let suite = Suite::new(&BOB, pin());
    let snapshot = Snapshot::read(&suite, snapshot)?;
    Epoch::enter(suite, snapshot, &BOB.did().public_key(), 3, Act::Nothing)
}

/// Whatever is still accepted after the changes has the effect that it had without them.
pub(crate) fn check(input: &[u8]) -> bool {
    static ENTERED: LazyLock<Epoch> = LazyLock::new(|| SCENE.0.take(&SCENE.1[1]).unwrap().next.unwrap());
    let (Some((which, changes)), (founders, sound)) = (input.split_first(), &*SCENE) else { return false };
    let which = usize::from(*which) % sound.len();
    let mut bytes = sound[which].clone();
    for [high, low, mask] in changes.as_chunks().0 {
        bytes[usize::from(u16::from_be_bytes([*high, *low])) % sound[which].len()] ^= mask;
    }
    let is_sound =
        |epoch: Epoch| assert_eq!((epoch.charter.hash(), epoch.leaves()), (ENTERED.charter.hash(), ENTERED.leaves()));
    match which {
        0 => enter(&bytes).map(|entry| is_sound(entry.next)).is_ok(),
        1 => founders.take(&bytes).map(|taken| is_sound(taken.next.unwrap())).is_ok(),
        _ => ENTERED.clone().decrypt(&BOB.did().public_key(), &bytes).map(|words| assert_eq!(words, b"words")).is_ok(),
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    (0..3).map(|which| vec![which, 0, 9, 0]).collect()
}
