//! A hub can make a member enter again at any time. These are the snapshots that it may then offer, with the help of
//! someone who once had a way in.

use roomhub_protocol::Identity;
use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::policy::Role;

use super::charter::{Act, Invite};
use super::epoch::Epoch;
use super::fault::Fault;
use super::forgeries::{Scene, assert_fault, commit_entry, key, snapshot};
use super::pass::{Holder, Pass};
use super::seat::{Reader, Seat};
use crate::{Verified, fixtures};

fn left(scene: &Scene, seq: u64) -> Verified {
    fixtures::event(seq, Event::Left { did: scene.member.did(), by: By::Operator })
}

fn read(scene: &Scene, seat: &mut Seat, entry: &Verified) {
    seat.absorb(Reader { me: &scene.founder, room: scene.pin.room }, entry, &[]).unwrap();
}

/// The founder's seat, without its leaf.
fn unseated(scene: &Scene) -> Seat {
    let mut seat = scene.seat_after(&[]);
    seat.last_charter = seat.epoch.take().map(|epoch| epoch.charter);
    seat
}

/// How many members `seat` would take `epoch` to have.
fn offer(scene: &Scene, seat: &Seat, epoch: &Epoch) -> Result<usize, Fault> {
    let mut snapshot = snapshot(epoch)?;
    seat.bring_up_to_date(&scene.pin, &mut snapshot);
    seat.vet(&scene.pin, &snapshot).map(|()| snapshot.charter.members.len())
}

/// A pass that is made with the secret of the spent invite.
fn minted(scene: &Scene, spy: &Identity) -> Pass {
    scene.invite_pass.grant(&scene.pin, &scene.invite, Holder::Member(spy.did()), Role::Member, 99)
}

#[test]
fn someone_known_to_have_gone_cannot_lure_a_member_into_their_snapshot() {
    let scene = Scene::new();
    let lure = scene.members.propose(99, Act::Nothing, None).unwrap().next;
    assert_eq!(offer(&scene, &scene.seat_after(&[]), &lure).unwrap(), 2);
    assert_fault(offer(&scene, &scene.seat_after(&[left(&scene, 9)]), &lure), "known to have gone");
    assert_fault(offer(&scene, &scene.seat_after(&[left(&scene, 100)]), &lure), "known to have gone");
}

#[test]
fn a_departure_that_is_read_without_a_leaf_still_counts() {
    let scene = Scene::new();
    for mut seat in [unseated(&scene), Seat::default()] {
        seat.pending.push((left(&scene, 9).hash, scene.founders.clone()));
        read(&scene, &mut seat, &left(&scene, 9));
        assert_eq!((offer(&scene, &seat, &scene.founders).unwrap(), seat.pending.len()), (1, 0));
    }
}

#[test]
fn an_admins_own_removal_is_not_undone_by_taking_their_leaf_first() {
    let scene = Scene::new();
    let lure = scene.members.propose(99, Act::Nothing, None).unwrap().next;
    for is_logged in [false, true] {
        let mut seat = unseated(&scene);
        seat.facts.dismissing.insert(scene.member.did());
        if is_logged {
            read(&scene, &mut seat, &left(&scene, 9));
        }
        assert_fault(offer(&scene, &seat, &lure), "known to have gone");
    }
}

#[test]
fn a_way_in_that_ended_before_a_member_came_lures_them_no_more() {
    let (scene, spy) = (Scene::new(), Identity::generate());
    // This seat never saw the invite, so it has not seen it end.
    let mut seat = scene.seat_after(&[]);
    seat.facts.confirmed = 4;
    let (_, spys_own) = scene.intrude(&spy, Some(minted(&scene, &spy)));
    assert_fault(offer(&scene, &seat, &spys_own), "known to have gone");

    let mut vouched_for = scene.members.clone();
    vouched_for.charter.members.insert(key(&spy), minted(&scene, &spy));
    assert_fault(offer(&scene, &seat, &vouched_for), "known to have gone");

    let approved = Pass::default().grant(&scene.pin, &scene.founder, Holder::Member(spy.did()), Role::Member, 4);
    let later = scene.founders.propose(4, Act::Grant(approved), None).unwrap().next;
    assert_eq!(offer(&scene, &seat, &later).unwrap(), 3);
}

#[test]
fn a_revoked_invite_does_not_come_back_by_a_member_who_was_not_told() {
    let scene = Scene::new();
    let invite = Invite { id: "id".into(), pass: scene.invite_pass.clone(), uses: 1, expires_at: u64::MAX };
    let (mut seat, mut untold) = (scene.seat_after(&[]), scene.members.clone());
    seat.retired.insert(invite.pass.id());
    untold.charter.invites.insert(key(&scene.invite), invite);
    assert_fault(offer(&scene, &seat, &untold), "known to be shut");
}

#[test]
fn a_member_who_claims_to_have_read_far_ahead_locks_nobody_out() {
    let scene = Scene::new();
    let boast = scene.members.propose(u64::MAX, Act::Nothing, None).unwrap();
    let seat = scene.seat_after(&[commit_entry(5, &scene.member, 4, &boast.commit)]);
    assert_eq!(seat.facts.confirmed, 5);
    assert_eq!(offer(&scene, &seat, &boast.next.propose(5, Act::Nothing, None).unwrap().next).unwrap(), 2);
}
