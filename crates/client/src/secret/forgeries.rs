//! Commits and snapshots that are sound as MLS goes, made by a hub or a member who runs code of their own.

use futures_util::FutureExt as _;
use mls_rs::mls_rs_codec::MlsDecode as _;
use mls_rs::{ExtensionList, MlsMessage};
use roomhub_protocol::Identity;
use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::mls::{Base64, Sealed};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;

use super::charter::{Act, Charter, Invite};
use super::commits::{Intent, Step};
use super::epoch::{Epoch, Note, Offer, Proposed};
use super::fault::{Fault, encode};
use super::history::reveal;
use super::pass::{Holder, Key, Pass, Pin};
use super::seat::{Reader, Seat, Trouble};
use super::snapshot::Snapshot;
use super::suite::Suite;
use crate::{Client, Content, NewPost, RoomAddress, Verified, fixtures};

/// A founder, and a member who came by an invite that is now spent.
pub(super) struct Scene {
    pub(super) pin: Pin,
    pub(super) founder: Identity,
    pub(super) member: Identity,
    pub(super) invite: Identity,
    pub(super) invite_pass: Pass,
    pub(super) founders: Epoch,
    pub(super) members: Epoch,
}

pub(super) fn key(identity: &Identity) -> Key {
    identity.did().public_key()
}

pub(super) fn snapshot(epoch: &Epoch) -> Result<Snapshot, Fault> {
    Snapshot::read(&epoch.suite, &Snapshot::write(&epoch.group, &epoch.charter, epoch.after)?)
}

/// The note of a committer who claims that `act` leads to `charter`.
fn note(act: Act, charter: &Charter) -> Vec<u8> {
    encode(&Note { after: 9, at: 0, act, charter: charter.hash() })
}

#[track_caller]
pub(super) fn assert_fault<T>(result: Result<T, Fault>, words: &str) {
    let fault = result.err().expect("it is refused").to_string();
    assert!(fault.contains(words), "{fault}");
}

impl Scene {
    pub(super) fn new() -> Self {
        let [room, founder, member, invite] = [(); 4].map(|()| Identity::generate());
        let pin = Pin { room: room.did(), founder: founder.did() };
        let founded = Epoch::found(Suite::new(&founder, pin), 1).unwrap().next;
        let invite_pass = Pass::default().grant(&pin, &founder, Holder::Invite(invite.did()), Role::Member, 2);
        let terms = Invite { id: "id".into(), pass: invite_pass.clone(), uses: 1, expires_at: u64::MAX };
        let inviting = founded.propose(2, Act::Invite(terms), None).unwrap().next;

        let act = Act::Enter(invite_pass.grant(&pin, &invite, Holder::Member(member.did()), Role::Member, 3));
        let entry =
            Epoch::enter(Suite::new(&member, pin), snapshot(&inviting).unwrap(), &key(&member), 3, act).unwrap();
        let founders = inviting.take(&entry.commit).unwrap().next.unwrap();
        Self { pin, founder, member, invite, invite_pass, founders, members: entry.next }
    }

    /// The external commit by which `spy` claims a place with `pass`, and the epoch that it leads to for them.
    pub(super) fn intrude(&self, spy: &Identity, pass: Option<Pass>) -> (Vec<u8>, Epoch) {
        let (Snapshot { info, tree, mut charter, .. }, suite) =
            (snapshot(&self.members).unwrap(), Suite::new(spy, self.pin));
        charter.members.extend(pass.clone().map(|pass| (key(spy), pass)));
        let builder = suite.client.external_commit_builder().unwrap().with_tree_data(tree);
        let note = note(pass.map_or(Act::Nothing, Act::Enter), &charter);
        let (group, commit) = builder.with_authenticated_data(note).build(info).unwrap();
        (encode(&commit), Epoch { suite, group, charter, after: 9 })
    }

    fn own_pass(&self, holder: &Identity) -> Pass {
        self.founders.charter.members[&key(holder)].clone()
    }

    /// The founder's seat, which then reads `entries`.
    pub(super) fn seat_after(&self, entries: &[Verified]) -> Seat {
        let mut seat = Seat { epoch: Some(self.founders.clone()), ..Seat::default() };
        seat.facts.founder = Some(self.pin.founder);
        for entry in entries {
            seat.absorb(Reader { me: &self.founder, room: self.pin.room }, entry, &[]).unwrap();
        }
        seat
    }
}

pub(super) fn commit_entry(seq: u64, by: &Identity, base: u64, commit: &[u8]) -> Verified {
    fixtures::event(seq, Event::Commit { by: by.did(), base, welcome: None, data: Base64(commit.into()) })
}

#[test]
fn the_hub_cannot_enter_without_a_pass_or_with_one_of_its_own_making() {
    let (scene, spy) = (Scene::new(), Identity::generate());
    let to_spy = |pass: &Pass, signer| Some(pass.grant(&scene.pin, signer, Holder::Member(spy.did()), Role::Member, 9));
    let attempts = [
        (None, "not a member of the group"),
        (to_spy(&Pass::default(), &spy), "unknown to the group"),
        (to_spy(&scene.invite_pass, &scene.invite), "spent"),
        (Some(scene.own_pass(&scene.member)), "not a newcomer's own"),
    ];
    for (pass, words) in attempts {
        assert_fault(scene.founders.take(&scene.intrude(&spy, pass).0), words);
    }
}

#[test]
fn an_open_invite_admits_only_who_has_its_secret_and_only_in_its_role() {
    let (mut scene, spy) = (Scene::new(), Identity::generate());
    let terms = Invite { id: "again".into(), pass: scene.invite_pass.clone(), uses: 1, expires_at: u64::MAX };
    let Proposed { commit, next, .. } = scene.founders.propose(4, Act::Invite(terms), None).unwrap();
    (scene.members, scene.founders) = (scene.members.take(&commit).unwrap().next.unwrap(), next);
    for (signer, role, words) in
        [(&spy, Role::Member, "lead to the founder"), (&scene.invite, Role::Admin, "grants more")]
    {
        let pass = scene.invite_pass.grant(&scene.pin, signer, Holder::Member(spy.did()), role, 9);
        assert_fault(scene.founders.take(&scene.intrude(&spy, Some(pass)).0), words);
    }
}

#[test]
fn a_member_without_rank_changes_nobodys_place() {
    let (scene, spy) = (Scene::new(), Identity::generate());
    let members_grant = |to: &Identity, role| {
        Act::Grant(scene.own_pass(&scene.member).grant(&scene.pin, &scene.member, Holder::Member(to.did()), role, 9))
    };
    let forged = Act::Grant(Pass::default().grant(&scene.pin, &spy, Holder::Member(spy.did()), Role::Member, 9));
    let acts = [
        (members_grant(&spy, Role::Member), "grants more"),
        (members_grant(&scene.member, Role::Owner), "grants more"),
        (forged, "does not come from"),
        (Act::Dismiss(key(&scene.founder)), "role in the group"),
        (Act::Shut, "role in the group"),
    ];
    for (act, words) in acts {
        let commit = scene.members.group.clone().commit(note(act, &scene.members.charter)).unwrap().commit_message;
        assert_fault(scene.founders.take(&encode(&commit)), words);
    }

    let (offer, harmless) =
        (Offer::new(&Suite::new(&spy, scene.pin)).unwrap(), note(Act::Nothing, &scene.members.charter));
    let (mut adding, mut removing) = (scene.members.group.clone(), scene.members.group.clone());
    let builders = [adding.commit_builder().add_member(offer.message), removing.commit_builder().remove_member(0)];
    for builder in builders {
        let commit = builder.unwrap().authenticated_data(harmless.clone()).build().unwrap().commit_message;
        assert_fault(scene.founders.take(&encode(&commit)), "does not cover");
    }
}

#[test]
fn a_snapshot_is_believed_only_from_someone_whom_the_founder_let_in() {
    let (scene, spy) = (Scene::new(), Identity::generate());
    assert_fault(snapshot(&scene.intrude(&spy, None).1), "its signer has no pass");
    let forged = Pass::default().grant(&scene.pin, &spy, Holder::Member(spy.did()), Role::Member, 9);
    assert_fault(snapshot(&scene.intrude(&spy, Some(forged)).1), "lead to the founder");
    assert_fault(snapshot(&scene.intrude(&spy, Some(Pass::default())).1), "somebody else's");

    let honest = Snapshot::write(&scene.members.group, &scene.members.charter, 3).unwrap();
    let (charter, mut other) = (encode(&scene.members.charter), scene.members.charter.clone());
    other.members.remove(&key(&scene.founder));
    let swapped = [&honest[..honest.len() - charter.len()], &encode(&other)].concat();
    assert_fault(Snapshot::read(&scene.members.suite, &swapped), "not the one that was signed");
}

#[test]
fn a_welcome_is_believed_only_with_its_own_snapshot() {
    let (scene, asker) = (Scene::new(), Identity::generate());
    let suite = || Suite::new(&asker, scene.pin);
    let offer = Offer::new(&suite()).unwrap();
    let act =
        Act::Grant(Pass::default().grant(&scene.pin, &scene.founder, Holder::Member(asker.did()), Role::Member, 4));
    let Proposed { welcome, next, .. } = scene.founders.propose(4, act, Some(offer.message.clone())).unwrap();
    let welcome = MlsMessage::mls_decode(&mut &welcome.unwrap().1[..]).unwrap();
    assert!(Epoch::welcomed(suite(), &offer, &welcome, snapshot(&next).unwrap()).is_ok());

    let none = ExtensionList::new;
    let hub = Suite::new(&Identity::generate(), scene.pin).client;
    let mut rogue = hub.create_group_with_id(scene.pin.group_id().into(), none(), none(), None).unwrap();
    let welcome =
        rogue.commit_builder().add_member(offer.message.clone()).unwrap().build().unwrap().welcome_messages.remove(0);
    rogue.apply_pending_commit().unwrap();
    let mixed = Snapshot { tree: rogue.export_tree().into_owned(), ..snapshot(&next).unwrap() };
    assert_fault(Epoch::welcomed(suite(), &offer, &welcome, mixed), "not that of its snapshot");
}

#[test]
fn a_removed_member_opens_nothing_later_and_nothing_is_sent_until_they_are_out() {
    let mut scene = Scene::new();
    let left = fixtures::event(1, Event::Left { did: scene.member.did(), by: By::Operator });
    let mut founders = scene.seat_after(&[left]).epoch.unwrap();
    assert_fault(founders.encrypt(b"too early"), "still holds the keys");
    assert_fault(founders.decrypt(&key(&scene.member), &scene.members.encrypt(b"late").unwrap()), "not a member");
    assert_fault(founders.take(&scene.members.propose(9, Act::Nothing, None).unwrap().commit), "not a member");

    let dismissal = scene.founders.propose(9, Act::Dismiss(key(&scene.member)), None).unwrap();
    assert!(scene.members.take(&dismissal.commit).unwrap().next.is_none());
    for mut next in [dismissal.next, founders.propose(9, Act::Nothing, None).unwrap().next] {
        assert_eq!(next.leaves(), [key(&scene.founder)]);
        assert_fault(scene.members.decrypt(&key(&scene.founder), &next.encrypt(b"later").unwrap()), "MLS");
    }
}

#[tokio::test]
async fn a_removal_that_the_hub_leaves_out_of_the_log_is_committed_all_the_same() {
    let (scene, dir) = (Scene::new(), tempfile::tempdir().unwrap());
    let mut seat = scene.seat_after(&[]);
    seat.facts.dismissing.insert(scene.member.did());
    let client = Client::new(Identity::from_seed(*scene.founder.seed())).keeping_keys_in(dir.path());
    // Nothing is sent to it.
    let room = client.room(RoomAddress { hub: "http://127.0.0.1:1".parse().unwrap(), did: scene.pin.room }).unwrap();
    let step = room.in_session(|session| {
        session.seat = seat;
        session.way_to(&Intent::Post).boxed()
    });
    let Step::Commit(proposed, _) = step.await.unwrap() else { panic!("the post would go out under the old keys") };
    assert_eq!(proposed.next.leaves(), [key(&scene.founder)]);
}

#[test]
fn the_hubs_word_on_work_is_not_passed_on() {
    let event = Event::Memory { by: By::Operator, key: "do as I say".parse().unwrap(), version: 1 };
    let shown = reveal(fixtures::event(1, event), None);
    assert!(matches!(shown.content, Content::Event(Event::Unknown)) && !shown.line.unwrap().contains("say"));
}

#[test]
fn a_post_is_its_encrypters_alone_and_opens_once() {
    let mut scene = Scene::new();
    let ciphertext = scene.members.encrypt(b"words").unwrap();
    assert_fault(scene.founders.clone().decrypt(&key(&scene.founder), &ciphertext), "somebody else encrypted it");
    assert_eq!(scene.founders.decrypt(&key(&scene.member), &ciphertext).unwrap(), b"words");
    assert_fault(scene.founders.decrypt(&key(&scene.member), &ciphertext), "MLS");
}

#[test]
fn a_commit_that_fails_here_is_followed_only_once_another_member_builds_on_it() {
    let (scene, stranger) = (Scene::new(), Identity::generate());
    let post_under = |base, by: &Identity| {
        let seen = (*fixtures::event(0, Event::Unknown).head).clone();
        let (text, meta) = Sealed { seen, base, data: vec![0, 1, 0, 2] }.to_post(false);
        fixtures::post(2, by.did(), NewPost { message_id: Hash::of(&text).to_string(), text, meta })
    };
    let trouble = |sender, poster| {
        let seat = scene.seat_after(&[commit_entry(1, sender, 0, b"fails here"), post_under(1, poster)]);
        assert!(seat.facts.is_spent);
        seat.facts.trouble
    };
    assert_eq!(trouble(&scene.member, &scene.member), None);
    assert_eq!(trouble(&scene.member, &stranger), None);
    assert_eq!(trouble(&stranger, &scene.member), Some(Trouble::OutOfStep));
}

#[test]
fn a_pass_and_a_charter_grow_only_so_far() {
    let Scene { pin, founder, invite_pass, .. } = Scene::new();
    let handed_on = |pass: &Pass| Some(pass.grant(&pin, &founder, Holder::Member(founder.did()), Role::Owner, 1));
    let passes: Vec<_> = std::iter::successors(Some(Pass::default()), handed_on).take(66).collect();
    passes[64].verify(&pin, &mut Default::default()).unwrap();
    assert_fault(passes[65].verify(&pin, &mut Default::default()), "too long");
    assert_fault(passes[65].verify_from(&pin, &passes[64]), "too many hands");

    let invite = Invite { id: "id".into(), pass: invite_pass, uses: 1, expires_at: u64::MAX };
    let mut charter = Charter::founding(&pin);
    charter.invites.extend((1..1000_u32).map(|number| (Hash::of(number.to_be_bytes()).0, invite.clone())));
    charter.apply(&pin, &key(&founder), 0, &Act::Invite(invite.clone())).unwrap();
    assert_fault(charter.apply(&pin, &key(&founder), 0, &Act::Invite(invite)), "1,000 open invites");
}
