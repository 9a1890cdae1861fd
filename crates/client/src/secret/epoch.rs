//! One member's keys and charter at one epoch, and the commits that lead from it to the next.
//!
//! Making or taking a commit gives a new [`Epoch`] and leaves the old one as it was. So a commit that loses its race, or
//! that turns out to break a rule, costs nothing.

use mls_rs::group::proposal::Proposal;
use mls_rs::group::{CommitEffect, ContentType, ReceivedMessage};
use mls_rs::mls_rs_codec::{self, MlsDecode, MlsEncode, MlsSize};
use mls_rs::{ExtensionList, MlsMessage, MlsMessageDescription};
use mls_rs_core::key_package::KeyPackageData;
use roomhub_protocol::Did;

use super::charter::{Act, Charter};
use super::fault::{Fault, encode, ensure};
use super::pass::Key;
use super::snapshot::Snapshot;
use super::suite::{Group, Suite, key_of};
use crate::client::now;

/// How far an approver's clock may be behind that of a key package's maker.
const BACKDATE_SECONDS: u64 = 24 * 3600;

#[derive(Clone)]
pub(super) struct Epoch {
    pub(super) suite: Suite,
    pub(super) group: Group,
    pub(super) charter: Charter,
    /// How far its committer had read.
    pub(super) after: u64,
}

/// A commit's authenticated data.
#[derive(MlsSize, MlsEncode, MlsDecode)]
pub(super) struct Note {
    pub(super) after: u64,
    /// Epoch seconds, by the committer's clock.
    pub(super) at: u64,
    pub(super) act: Act,
    /// The hash of the charter after the act.
    pub(super) charter: [u8; 32],
}

/// A commit that the hub has yet to take.
pub(super) struct Proposed {
    pub(super) commit: Vec<u8>,
    pub(super) welcome: Option<(Did, Vec<u8>)>,
    pub(super) next: Epoch,
}

/// Another member's commit that is in order.
pub(super) struct Taken {
    pub(super) by: Did,
    /// `None` if it takes away this member's leaf.
    pub(super) next: Option<Epoch>,
}

/// A key package with its private keys.
#[derive(MlsSize, MlsEncode, MlsDecode)]
pub(super) struct Offer {
    pub(super) message: MlsMessage,
    id: Vec<u8>,
    secrets: KeyPackageData,
}

impl Offer {
    pub(super) fn new(suite: &Suite) -> Result<Self, Fault> {
        let since = Some((now() as u64).saturating_sub(BACKDATE_SECONDS).into());
        let message = suite.client.generate_key_package_message(ExtensionList::new(), ExtensionList::new(), since)?;
        let (id, secrets) = suite.client.key_package_store().key_packages().pop().ok_or("no key package was kept")?;
        Ok(Self { message, id, secrets })
    }
}

impl Note {
    /// Applies `act` to `charter` as `by`, now.
    fn after(suite: &Suite, charter: &mut Charter, by: &Key, after: u64, act: Act) -> Result<Vec<u8>, Fault> {
        let at = now() as u64;
        charter.apply(&suite.pin, by, at, &act)?;
        Ok(encode(&Self { after, at, act, charter: charter.hash() }))
    }
}

impl Epoch {
    /// The first commit of a new group, which has the founder alone.
    pub(super) fn found(suite: Suite, after: u64) -> Result<Proposed, Fault> {
        let none = ExtensionList::new;
        let group = suite.client.create_group_with_id(suite.pin.group_id().into(), none(), none(), None)?;
        Self { charter: Charter::founding(&suite.pin), suite, group, after }.propose(after, Act::Nothing, None)
    }

    /// The external commit by which `me` takes a leaf, in place of any that they had.
    pub(super) fn enter(suite: Suite, snapshot: Snapshot, me: &Key, after: u64, act: Act) -> Result<Proposed, Fault> {
        let old_leaf = snapshot.leaf_of(me);
        let Snapshot { info, tree, mut charter, .. } = snapshot;
        let note = Note::after(&suite, &mut charter, me, after, act)?;
        let mut builder = suite.client.external_commit_builder()?.with_tree_data(tree).with_authenticated_data(note);
        if let Some(leaf) = old_leaf {
            builder = builder.with_removal(leaf);
        }
        let (group, commit) = builder.build(info)?;
        Ok(Proposed { commit: encode(&commit), welcome: None, next: Self { suite, group, charter, after } })
    }

    /// The epoch that `welcome` opens, if it is the one of `snapshot`.
    pub(super) fn welcomed(
        suite: Suite,
        offer: &Offer,
        welcome: &MlsMessage,
        snapshot: Snapshot,
    ) -> Result<Self, Fault> {
        suite.client.key_package_store().insert(offer.id.clone(), offer.secrets.clone());
        let Snapshot { info, tree, charter, after, .. } = snapshot;
        let (group, joined) = suite.client.join_group(Some(tree), welcome, None)?;
        let vouched = info.as_group_info().map(|info| (info.group_context(), info.sender()));
        ensure(vouched == Some((group.context(), joined.sender)), "the welcome is not that of its snapshot")?;
        Ok(Self { suite, group, charter, after })
    }

    /// The commit that does `act`, adds the leaf in `key_package`, and drops the leaves of all who have gone.
    pub(super) fn propose(&self, after: u64, act: Act, key_package: Option<MlsMessage>) -> Result<Proposed, Fault> {
        let (mut next, me) = (Self { after, ..self.clone() }, self.me()?);
        let note = Note::after(&self.suite, &mut next.charter, &me, after, act)?;
        let mut builder = next.group.commit_builder().authenticated_data(note);
        for leaf in self.group.roster().members_iter() {
            if !self.keeps(&next.charter, &key_of(&leaf.signing_identity)?) {
                builder = builder.remove_member(leaf.index)?;
            }
        }
        let mut added = None;
        if let Some(message) = key_package {
            let key = key_of(message.as_key_package().ok_or("it is not a key package")?.signing_identity())?;
            ensure(self.admits(&next.charter, &key), "the key package is not the newcomer's")?;
            (builder, added) = (builder.add_member(message)?, Some(Did::from_public_key(&key)));
        }
        let output = builder.build()?;
        next.group.apply_pending_commit()?;
        let welcome = added.zip(output.welcome_messages.first().map(encode));
        Ok(Proposed { commit: encode(&output.commit_message), welcome, next })
    }

    /// Checks somebody else's commit against MLS and against the charter.
    pub(super) fn take(&self, commit: &[u8]) -> Result<Taken, Fault> {
        let message = MlsMessage::from_bytes(commit)?;
        // Only a public commit shows its leaf, and MLS lets no member's leaf change its key.
        let by = key_of(&message.commit_path_leaf_node().ok_or("it is not a commit with a path")?.signing_identity)?;
        let mut next = self.clone();
        let ReceivedMessage::Commit(processed) = next.group.process_incoming_message(message)? else {
            return Err("it is not a commit".into());
        };
        let (effect, is_removed) = match &processed.effect {
            CommitEffect::NewEpoch(effect) => (effect, false),
            CommitEffect::Removed { new_epoch, .. } => (new_epoch, true),
            CommitEffect::ReInit(_) => return Err("the group cannot be started anew".into()),
        };
        if !processed.is_external {
            ensure(self.key_at(processed.committer)? == by, "the committer changes their key")?;
        }

        let note = Note::mls_decode(&mut &processed.authenticated_data[..])?;
        let is_entry = matches!(note.act, Act::Enter(_));
        ensure(processed.is_external || !is_entry, "a leaf outlives its member's departure")?;
        next.charter.apply(&self.suite.pin, &by, note.at, &note.act)?;
        ensure(next.charter.hash() == note.charter, "the committer has another charter")?;
        for applied in effect.applied_proposals() {
            let is_allowed = match &applied.proposal {
                Proposal::ExternalInit(_) => true,
                Proposal::Add(add) => self.admits(&next.charter, &key_of(add.signing_identity())?),
                Proposal::Remove(remove) => {
                    let key = self.key_at(remove.to_remove())?;
                    if processed.is_external { key == by } else { !self.keeps(&next.charter, &key) }
                }
                _ => false,
            };
            ensure(is_allowed, "the commit makes a change that its act does not cover")?;
        }
        next.after = note.after;
        Ok(Taken { by: Did::from_public_key(&by), next: (!is_removed).then_some(next) })
    }

    fn keeps(&self, next: &Charter, key: &Key) -> bool {
        self.charter.members.contains_key(key) && next.members.contains_key(key)
    }

    fn admits(&self, next: &Charter, key: &Key) -> bool {
        !self.charter.members.contains_key(key) && next.members.contains_key(key)
    }

    pub(super) fn me(&self) -> Result<Key, Fault> {
        key_of(self.group.current_member_signing_identity()?)
    }

    fn key_at(&self, leaf: u32) -> Result<Key, Fault> {
        key_of(&self.group.member_at_index(leaf).ok_or("there is no such leaf")?.signing_identity)
    }

    /// Who holds this epoch's keys.
    pub(super) fn leaves(&self) -> Vec<Key> {
        self.group.roster().member_identities_iter().filter_map(|leaf| key_of(leaf).ok()).collect()
    }

    /// Whether someone holds this epoch's keys and may no longer read.
    pub(super) fn is_tainted(&self) -> bool {
        self.leaves().iter().any(|key| !self.charter.members.contains_key(key))
    }

    /// Uses up a key. Store the epoch before the result is sent.
    pub(super) fn encrypt(&mut self, plaintext: &[u8]) -> Result<Vec<u8>, Fault> {
        ensure(!self.is_tainted(), "someone who has gone still holds the keys")?;
        Ok(encode(&self.group.encrypt_application_message(plaintext, Vec::new())?))
    }

    /// What `from` encrypted. It can be had once.
    pub(super) fn decrypt(&mut self, from: &Key, ciphertext: &[u8]) -> Result<Vec<u8>, Fault> {
        ensure(self.charter.members.contains_key(from), "the author is not a member of the group")?;
        let message = MlsMessage::from_bytes(ciphertext)?;
        // A private message could also hold a commit, which would then take effect unchecked.
        let is_post = matches!(
            message.description(),
            MlsMessageDescription::PrivateProtocolMessage { content_type: ContentType::Application, .. }
        );
        ensure(is_post, "it is not an application message")?;
        let ReceivedMessage::ApplicationMessage(opened) = self.group.process_incoming_message(message)? else {
            return Err("it is not an application message".into());
        };
        ensure(self.key_at(opened.sender_index)? == *from, "somebody else encrypted it")?;
        Ok(opened.data().into())
    }
}
