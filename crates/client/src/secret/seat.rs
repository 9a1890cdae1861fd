//! All that one member knows of one member-only room, and how each entry of the log changes it. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use mls_rs::MlsMessage;
use mls_rs::mls_rs_codec::MlsDecode as _;
use roomhub_protocol::room::entry::{Event, Post};
use roomhub_protocol::room::mls::Sealed;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Did, Identity};
use serde::{Deserialize, Serialize};

use super::charter::Charter;
use super::epoch::{Epoch, Offer, Taken};
use super::fault::{Fault, ensure};
use super::history::{Meaning, Words};
use super::pass::{GrantId, Pass, Pin};
use super::snapshot::{self, Snapshot};
use super::suite::Suite;
use crate::client::now;
use crate::{Breach, Content, Cursor, Heads, Verified};

/// How many of the chain's last hashes are kept, to compare with what other members have seen.
const RECENT_HASHES: usize = 64;
const FOREIGN_COMMITS: usize = 16;

#[derive(Default)]
pub(super) struct Seat {
    pub(super) facts: Facts,
    /// `None` while the member has no leaf.
    pub(super) epoch: Option<Epoch>,
    /// The charter as it was when they last had one.
    pub(super) last_charter: Option<Charter>,
    /// The grants that this member has seen end.
    pub(super) retired: HashSet<GrantId>,
    /// The epochs of own commits that may be on their way, by the commit's hash.
    pub(super) pending: Vec<(Hash, Epoch)>,
    /// The key package that an admin may answer with a welcome.
    pub(super) offer: Option<Offer>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub(super) cursor: Cursor,
    /// The chain's hashes up to the cursor.
    pub(super) recent: VecDeque<Hash>,
    pub(super) founder: Option<Did>,
    /// The secret of the link that the member came by.
    pub(super) invite: Option<Hash>,
    /// The commit that began the epoch.
    pub(super) base: u64,
    /// How far that commit's sender had read. An older snapshot is not entered.
    pub(super) base_after: u64,
    /// What tells the snapshot of that very commit.
    pub(super) base_digest: Option<Hash>,
    /// The member's own external commit, until another member is seen to have taken it.
    pub(super) unconfirmed: Option<u64>,
    /// The last `base` that was not such a commit.
    pub(super) confirmed: u64,
    /// Who the log says has gone since `base`, and at which entry.
    pub(super) gone: BTreeMap<Did, u64>,
    pub(super) trouble: Option<Trouble>,
    /// Commits that did not process, with their senders.
    pub(super) foreign: BTreeMap<u64, Did>,
    /// Whether the epoch must end before the member posts.
    pub(super) is_spent: bool,
    /// Whether the hub still holds the member's welcome, which their first commit drops.
    pub(super) is_welcomed: bool,
    /// How many keys of this epoch the member has used.
    pub(super) keys_used: u32,
    /// Whom the member has removed, until the log or a commit says so too.
    pub(super) dismissing: BTreeSet<Did>,
    /// After the hub went back to a backup, and until the member has entered again: who was in the group before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before_restore: Option<BTreeSet<Did>>,
    /// Who had gone, and is in the group again only because of that. Nothing is posted until they are out.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) revived: BTreeSet<Did>,
    /// What the member has encrypted and not yet seen in the log, by the ciphertext's hash. They cannot decrypt it.
    pub(super) outbox: Vec<(Hash, Words)>,
}

/// Why a member cannot go on as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Trouble {
    /// Others build on a commit that did not process here.
    OutOfStep,
    /// Entries were pruned before they were read.
    Gap,
    /// The same key has entered from somewhere else.
    Displaced,
    /// The log says that they have gone.
    Gone,
}

/// Who reads which room.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) me: &'a Identity,
    pub(super) room: Did,
}

impl Seat {
    pub(super) fn suite(&self, Reader { me, room }: Reader) -> Option<Suite> {
        self.facts.founder.map(|founder| Suite::new(me, Pin { room, founder }))
    }

    pub(super) fn must_enter(&self) -> bool {
        self.epoch.is_none() || self.facts.trouble.is_some()
    }

    /// The charter as this member last had it, if they were ever in the group.
    pub(super) fn known(&self) -> Option<&Charter> {
        self.epoch.as_ref().map(|epoch| &epoch.charter).or(self.last_charter.as_ref())
    }

    fn knows(&self, member: Did) -> bool {
        self.known().is_some_and(|charter| charter.members.contains_key(&member.public_key()))
    }

    /// Whether `entry` is the next in the chain that this seat has read.
    pub(super) fn is_followed_by(&self, entry: &Verified) -> bool {
        let link = self.facts.recent.back().zip(entry.line.as_ref()).map(|(hash, line)| hash.link(Hash::of(line)));
        entry.seq == self.facts.cursor.seq() + 1 && link == Some(entry.hash)
    }

    pub(super) fn awaits_welcome_in(&self, entry: &Verified, me: Did) -> bool {
        let is_mine = matches!(entry.content, Content::Event(Event::Commit { welcome, .. }) if welcome == Some(me));
        is_mine && self.epoch.is_none() && self.offer.is_some()
    }

    /// Strikes from a snapshot those who have gone since, by the log that this member has read.
    pub(super) fn bring_up_to_date(&self, pin: &Pin, snapshot: &mut Snapshot) {
        let since = self.facts.gone.iter().filter(|(_, seq)| **seq > snapshot.after);
        since.for_each(|(did, _)| snapshot.charter.depart(pin, &did.public_key()));
    }

    /// Checks a snapshot against what the member remembers. A hub can make a member enter again whenever it likes, so
    /// this is all that keeps it and a former member from undoing a removal.
    pub(super) fn vet(&self, pin: &Pin, snapshot: &Snapshot) -> Result<(), Fault> {
        let (Some(known), Snapshot { charter, .. }) = (self.known(), snapshot) else { return Ok(()) };
        ensure(snapshot.after >= self.facts.base_after, "it is older than what was read before")?;
        let mut current = known.clone();
        self.facts.dismissing.iter().for_each(|did| current.depart(pin, &did.public_key()));
        let live = current.grant_ids();
        let ended = &(&self.retired | &known.grant_ids()) - &live;

        let stands = |pass: &Pass| pass.rests_on(&live, &ended, self.facts.confirmed);
        // The member's own last epoch needs nobody's word, and its committer may have gone since.
        let is_vouched = stands(&snapshot.signer) || Some(snapshot.digest) == self.facts.base_digest;
        ensure(is_vouched && charter.members.values().all(stands), "it rests on someone who is known to have gone")?;
        let invites = charter.invites.values().filter(|invite| invite.expires_at > now() as u64);
        let mut ways_in = invites.map(|invite| &invite.pass).chain(charter.door.iter().map(|door| &door.pass));
        ensure(!ways_in.any(|pass| ended.contains(&pass.id())), "it has a way in that is known to be shut")
    }

    /// Notes that the entries up to the cursor's new place were never read.
    pub(super) fn skip_to(&mut self, cursor: Cursor) {
        (self.facts.cursor, self.facts.recent) = (cursor, VecDeque::new());
        if self.epoch.is_some() {
            self.facts.trouble = Some(Trouble::Gap);
        }
    }

    /// Goes back to `cursor` in a log that has changed. Of the lost part, only who has gone is remembered.
    pub(super) fn start_over(&mut self, cursor: Cursor) {
        let Self { facts, mut retired, epoch, last_charter, .. } = std::mem::take(self);
        let Facts { founder, dismissing, revived, gone, mut before_restore, .. } = facts;
        if let Some(known) = epoch.map(|epoch| epoch.charter).or(last_charter) {
            let stayed = before_restore.insert(BTreeSet::new());
            for (did, pass) in known.members.iter().map(|(key, pass)| (Did::from_public_key(key), pass)) {
                let has_gone = dismissing.contains(&did) || revived.contains(&did) || gone.contains_key(&did);
                if has_gone {
                    retired.insert(pass.id())
                } else {
                    stayed.insert(did)
                };
            }
        }
        (self.facts, self.retired) = (Facts { cursor, founder, before_restore, ..Facts::default() }, retired);
    }

    /// The chain's hash at `seq`, if that is among the last entries read.
    pub(super) fn hash_at(&self, seq: u64) -> Option<Hash> {
        self.facts.recent.iter().nth_back(self.facts.cursor.seq().checked_sub(seq)? as usize).copied()
    }

    /// Takes the next entry into account, and gives what it means to this member. `welcome` is the hub's file of that
    /// name, if [`Seat::awaits_welcome_in`] asked for it.
    pub(super) fn absorb(
        &mut self,
        reader: Reader,
        entry: &Verified,
        welcome: &[u8],
    ) -> Result<Option<Meaning>, Breach> {
        let me = reader.me.did();
        let meaning = match &entry.content {
            Content::Post { post, .. } => self.absorb_post(reader, entry, post)?,
            Content::Event(Event::Commit { by, base, data, .. }) => {
                self.absorb_commit(reader, entry.seq, (*by, *base), &data.0, welcome)
            }
            Content::Event(Event::Joined { did, .. }) if *did == me => {
                // Any earlier leaf went with an earlier membership.
                self.give_up_leaf(None);
                None
            }
            Content::Event(Event::Left { did, .. } | Event::Removed { did, .. }) => {
                self.depart(*did, entry.seq);
                if *did == me {
                    self.give_up_leaf(Some(Trouble::Gone));
                    (self.facts.invite, self.offer) = (None, None);
                }
                None
            }
            _ => None,
        };
        if self.facts.unconfirmed.is_none() {
            self.facts.confirmed = self.facts.base;
        }
        let Facts { cursor, recent, .. } = &mut self.facts;
        if entry.seq != cursor.seq() + 1 {
            recent.clear();
        }
        cursor.advance(entry);
        recent.push_back(entry.hash);
        recent.drain(..recent.len().saturating_sub(RECENT_HASHES));
        Ok(meaning)
    }

    fn absorb_post(&mut self, reader: Reader, entry: &Verified, post: &Post) -> Result<Option<Meaning>, Breach> {
        let Some(sealed) = Sealed::of_post(&post.text, &post.meta) else { return Ok(None) };
        if post.from == reader.me.did() {
            let digest = Hash::of(&sealed.data);
            let own = self.facts.outbox.extract_if(.., |(sent, _)| *sent == digest).next();
            // This state is then an old copy, whose next key may have been used already.
            self.facts.is_spent |= own.is_none();
            return Ok(own.map(|(_, words)| Meaning::Post(words)));
        }
        if self.epoch.is_none() || !self.knows(post.from) {
            return Ok(None);
        }
        self.compare_logs(reader.room, entry, &sealed)?;
        self.note_use_of(sealed.base, post.from);
        let plaintext = self.epoch.as_mut().and_then(|epoch| epoch.decrypt(&post.from.public_key(), &sealed.data).ok());
        if plaintext.is_some() {
            self.facts.unconfirmed = None;
        }
        Ok(plaintext.and_then(|plaintext| Words::decode(&plaintext)).map(Meaning::Post))
    }

    /// Each post brings a head that the room signed for its author. So a hub that shows two members different logs is
    /// caught by the first post that it lets across.
    fn compare_logs(&self, room: Did, entry: &Verified, Sealed { seen, .. }: &Sealed) -> Result<(), Breach> {
        if self.hash_at(seen.seq).is_some_and(|own| own != seen.hash) && seen.verifies(room) {
            let heads = Heads { room, earlier: seen.clone(), later: Some((*entry.head).clone()) };
            return Err(Breach::Forked(heads.into()));
        }
        Ok(())
    }

    fn absorb_commit(
        &mut self,
        reader: Reader,
        seq: u64,
        (by, base): (Did, u64),
        commit: &[u8],
        welcome: &[u8],
    ) -> Option<Meaning> {
        let (me, digest) = (reader.me.did(), Hash::of(commit));
        let own = self.pending.extract_if(.., |(sent, _)| *sent == digest).next();
        if let Some((_, next)) = own {
            let entered = self.must_enter().then_some(seq).filter(|_| next.leaves().len() > 1);
            (self.facts.unconfirmed, self.facts.is_welcomed) = (entered.or(self.facts.unconfirmed), false);
            return Some(self.begin(seq, me, next));
        }
        let Some(epoch) = &self.epoch else {
            let next = self.open_welcome(reader, welcome).ok()?;
            (self.facts.unconfirmed, self.facts.is_welcomed) = (None, true);
            return Some(self.begin(seq, by, next));
        };
        match epoch.take(commit) {
            Ok(Taken { by, next: Some(next) }) => {
                self.facts.unconfirmed = None;
                Some(self.begin(seq, by, next))
            }
            Ok(Taken { by, next: None }) => {
                self.give_up_leaf(Some(if by == me { Trouble::Displaced } else { Trouble::Gone }));
                Some(Meaning::Keys { by, added: Vec::new(), removed: vec![me] })
            }
            Err(_) => {
                self.step_over(seq, by, base, by == me);
                None
            }
        }
    }

    fn open_welcome(&self, reader: Reader, mut file: &[u8]) -> Result<Epoch, Fault> {
        let welcome = MlsMessage::mls_decode(&mut file)?;
        let (suite, offer) = self.suite(reader).zip(self.offer.as_ref()).ok_or("no welcome was asked for")?;
        let mut snapshot = Snapshot::read(&suite, file)?;
        self.bring_up_to_date(&suite.pin, &mut snapshot);
        self.vet(&suite.pin, &snapshot)?;
        Epoch::welcomed(suite, offer, &welcome, snapshot)
    }

    /// Stays in the epoch. The hub's snapshot is now that of the bad commit, so the member's next post replaces it.
    fn step_over(&mut self, seq: u64, by: Did, base: u64, is_own: bool) {
        // An own commit that is not pending was made from a later copy of this state.
        let undoes_entry = self.facts.unconfirmed.is_some_and(|entered| base < entered) && self.knows(by);
        if is_own || undoes_entry {
            self.facts.trouble.get_or_insert(Trouble::OutOfStep);
        }
        self.note_use_of(base, by);
        self.facts.is_spent = true;
        self.facts.foreign.insert(seq, by);
        if self.facts.foreign.len() > FOREIGN_COMMITS {
            self.facts.foreign.pop_first();
        }
    }

    /// A commit can be made to fail for some members only. Once another member builds on it, those follow.
    fn note_use_of(&mut self, base: u64, by: Did) {
        if self.facts.foreign.get(&base).is_some_and(|sender| *sender != by) && self.knows(by) {
            self.facts.trouble.get_or_insert(Trouble::OutOfStep);
        }
    }

    /// Moves to the epoch of the commit at `seq`.
    fn begin(&mut self, seq: u64, by: Did, next: Epoch) -> Meaning {
        let founder = Some(next.suite.pin.founder);
        if self.facts.founder != founder {
            (self.facts.founder, self.last_charter, self.retired) = (founder, None, HashSet::new());
        }
        let members = &next.charter.members;
        let added: Vec<_> = match self.known() {
            Some(known) => members.keys().filter(|key| !known.members.contains_key(*key)).copied().collect(),
            None => next.me().into_iter().collect(),
        };

        let still_in: HashSet<_> = next.leaves().into_iter().chain(members.keys().copied()).collect();
        let removed = self.epoch.iter().flat_map(Epoch::leaves).filter(|key| !still_in.contains(key));
        let removed = removed.map(|key| Did::from_public_key(&key)).collect();
        let ended = self.known().map(|known| &known.grant_ids() - &next.charter.grant_ids());
        self.retired.extend(ended.into_iter().flatten());

        let facts = &mut self.facts;
        facts.dismissing.retain(|did| members.contains_key(&did.public_key()));
        if let Some(before) = facts.before_restore.take() {
            facts.revived = members.keys().map(Did::from_public_key).filter(|did| !before.contains(did)).collect();
        }
        // Whoever has come in since, or was let in again, holds a grant that has not ended.
        facts
            .revived
            .retain(|did| members.get(&did.public_key()).is_some_and(|pass| self.retired.contains(&pass.id())));
        // A committer who claims to have read further than there is would make every later snapshot look old.
        (facts.base, facts.base_after, facts.trouble) = (seq, next.after.min(seq), None);
        facts.gone.clear();
        (facts.is_spent, facts.keys_used) = (false, 0);
        facts.base_digest = Some(snapshot::digest(next.group.context(), next.charter.hash()));
        facts.outbox.clear();
        self.pending.retain(|(_, pending)| pending.after >= seq);
        (self.epoch, self.last_charter, self.offer) = (Some(next), None, None);
        Meaning::Keys { by, added: added.iter().map(Did::from_public_key).collect(), removed }
    }

    fn depart(&mut self, member: Did, seq: u64) {
        let key = member.public_key();
        // They name a charter that no member will accept any more.
        self.pending.retain(|(_, pending)| !pending.charter.members.contains_key(&key));
        self.facts.gone.insert(member, seq);
        let Some(Epoch { charter, suite, .. }) = &mut self.epoch else { return };
        self.facts.dismissing.remove(&member);
        if charter.members.contains_key(&key) {
            let before = charter.grant_ids();
            charter.depart(&suite.pin, &key);
            self.retired.extend(&before - &charter.grant_ids());
        }
    }

    fn give_up_leaf(&mut self, trouble: Option<Trouble>) {
        if let Some(epoch) = self.epoch.take() {
            self.last_charter = Some(epoch.charter);
        }
        self.facts.trouble = trouble;
        self.facts.foreign.clear();
    }
}
