//! How mls-rs is set up: the cipher suite, the form of commits, and what a credential is.
//!
//! A leaf's signature key is its member's DID key, so nothing further has to bind the two. The credential holds the
//! group's id, so that a key package is of use in one group only.

use mls_rs::client_builder::{BaseConfig, WithCryptoProvider, WithIdentityProvider};
use mls_rs::error::IntoAnyError;
use mls_rs::identity::basic::BasicCredential;
use mls_rs::identity::{Credential, CredentialType, SigningIdentity};
use mls_rs::mls_rules::{CommitOptions, DefaultMlsRules};
use mls_rs::storage_provider::in_memory::InMemoryGroupStateStorage;
use mls_rs::time::MlsTime;
use mls_rs::{CipherSuite, ExtensionList, GroupStateStorage as _, IdentityProvider};
use mls_rs_core::group::GroupState;
use mls_rs_core::identity::MemberValidationContext;
use mls_rs_crypto_rustcrypto::RustCryptoProvider;
use roomhub_protocol::Identity;

use super::fault::{Fault, ensure};
use super::pass::{Key, Pin};

/// MLS_128_DHKEMX25519_CHACHA20POLY1305_SHA256_Ed25519.
const SUITE: CipherSuite = CipherSuite::CURVE25519_CHACHA;

type Config = WithIdentityProvider<Credentials, WithCryptoProvider<RustCryptoProvider, BaseConfig>>;
pub(super) type Group = mls_rs::Group<Config>;

/// One member's use of MLS in one group.
#[derive(Clone)]
pub(super) struct Suite {
    pub(super) pin: Pin,
    pub(super) client: mls_rs::Client<Config>,
}

/// Takes any key whose credential names the group. Whether its holder may read is for the charter to say.
#[derive(Debug, Clone)]
pub(super) struct Credentials(Credential);

impl Suite {
    pub(super) fn new(me: &Identity, pin: Pin) -> Self {
        let (key, credential) = (me.did().public_key(), BasicCredential::new(pin.group_id().into()).into_credential());
        // The tree travels in the snapshot, and every commit renews its sender's keys.
        let commits = CommitOptions::new().with_path_required(true).with_ratchet_tree_extension(false);
        let client = mls_rs::Client::builder()
            .crypto_provider(RustCryptoProvider::with_enabled_cipher_suites(vec![SUITE]))
            .identity_provider(Credentials(credential.clone()))
            .mls_rules(DefaultMlsRules::new().with_commit_options(commits))
            .signing_identity(
                SigningIdentity::new(credential, key.to_vec().into()),
                [*me.seed(), key].concat().into(),
                SUITE,
            )
            .build();
        Self { pin, client }
    }

    /// `group` with all its secrets. mls-rs gives those only to a storage, so one in memory passes them on.
    pub(super) fn export(&self, group: &mut Group) -> Result<Vec<u8>, Fault> {
        group.write_to_storage()?;
        let (storage, id) = (self.storage(), self.pin.group_id());
        let Ok(state) = storage.state(&id);
        storage.delete_group(&id);
        Ok(state.ok_or("the group has another id")?.to_vec())
    }

    pub(super) fn import(&self, exported: Vec<u8>) -> Result<Group, Fault> {
        let (mut storage, id) = (self.storage(), self.pin.group_id());
        let Ok(()) = storage.write(GroupState { id: id.into(), data: exported.into() }, Vec::new(), Vec::new());
        let group = self.client.load_group(&id);
        storage.delete_group(&id);
        Ok(group?)
    }

    fn storage(&self) -> InMemoryGroupStateStorage {
        self.client.group_state_storage()
    }
}

pub(super) fn key_of(identity: &SigningIdentity) -> Result<Key, Fault> {
    identity.signature_key.as_bytes().try_into().map_err(|_| "a leaf's key is not an Ed25519 key".into())
}

impl IntoAnyError for Fault {}

impl IdentityProvider for Credentials {
    type Error = Fault;

    fn validate_member(
        &self,
        leaf: &SigningIdentity,
        _: Option<MlsTime>,
        _: MemberValidationContext,
    ) -> Result<(), Fault> {
        ensure(leaf.credential == self.0, "a credential is for another group")
    }

    fn validate_external_sender(
        &self,
        _: &SigningIdentity,
        _: Option<MlsTime>,
        _: Option<&ExtensionList>,
    ) -> Result<(), Fault> {
        Err("the group has no external senders".into())
    }

    fn identity(&self, leaf: &SigningIdentity, _: &ExtensionList) -> Result<Vec<u8>, Fault> {
        key_of(leaf).map(Vec::from)
    }

    fn valid_successor(&self, old: &SigningIdentity, new: &SigningIdentity, _: &ExtensionList) -> Result<bool, Fault> {
        Ok(old == new)
    }

    fn supported_types(&self) -> Vec<CredentialType> {
        vec![CredentialType::BASIC]
    }
}
