//! The public state of a group at one epoch, which the hub keeps so that someone can enter while every member is away.

use mls_rs::group::{ExportedTree, GroupContext};
use mls_rs::mls_rs_codec::{self, MlsDecode, MlsEncode, MlsSize};
use mls_rs::{Extension, MlsMessage};
use roomhub_protocol::room::page::Hash;

use super::charter::Charter;
use super::fault::{Fault, encode, ensure};
use super::pass::{Key, Pass};
use super::suite::{Group, Suite, key_of};

/// From RFC 9420's range for private use.
const EXTENSION: u16 = 0xf0a1;

/// What the GroupInfo's signature covers beside MLS's own fields.
#[derive(MlsSize, MlsEncode, MlsDecode)]
struct Vouched {
    after: u64,
    charter: [u8; 32],
}

/// A snapshot that a member of the pinned group signed. MLS checks the tree against it on entering.
pub(super) struct Snapshot {
    pub(super) info: MlsMessage,
    pub(super) tree: ExportedTree<'static>,
    pub(super) charter: Charter,
    /// How far its signer had read.
    pub(super) after: u64,
    pub(super) signer: Pass,
    pub(super) digest: Hash,
}

/// Stands for an epoch's tree and its charter.
pub(super) fn digest(context: &GroupContext, charter: [u8; 32]) -> Hash {
    Hash::of(encode(&(context, charter)))
}

impl Snapshot {
    pub(super) fn write(group: &Group, charter: &Charter, after: u64) -> Result<Vec<u8>, Fault> {
        let vouched = Extension::new(EXTENSION.into(), encode(&Vouched { after, charter: charter.hash() }));
        let info = group.group_info_message_allowing_ext_commit_with_extensions(false, vec![vouched].into())?;
        Ok([encode(&info), encode(&group.export_tree()), encode(charter)].concat())
    }

    /// A GroupInfo proves only that a leaf of its own tree signed it. So that leaf must hold a pass from the founder.
    pub(super) fn read(suite: &Suite, mut bytes: &[u8]) -> Result<Self, Fault> {
        let info = MlsMessage::mls_decode(&mut bytes)?;
        let (tree, charter) = (ExportedTree::mls_decode(&mut bytes)?, Charter::mls_decode(&mut bytes)?);
        let fields = info.as_group_info().ok_or("the snapshot has no GroupInfo")?;
        ensure(fields.group_context().group_id == suite.pin.group_id(), "it has another founder")?;

        let leaf = tree.roster().member_with_index(fields.sender())?.signing_identity;
        suite.client.validate_group_info(&info, &leaf)?;
        let vouched = fields.extensions().get(EXTENSION.into()).ok_or("the GroupInfo names no charter")?;
        let Vouched { after, charter: hash } = Vouched::mls_decode(&mut &vouched.extension_data[..])?;
        ensure(hash == charter.hash(), "its charter is not the one that was signed")?;
        let signer = charter.members.get(&key_of(&leaf)?).ok_or("its signer has no pass")?.clone();
        charter.verify(&suite.pin)?;
        Ok(Self { digest: digest(fields.group_context(), hash), info, tree, charter, after, signer })
    }

    pub(super) fn leaf_of(&self, member: &Key) -> Option<u32> {
        let leaf =
            self.tree.roster().members_iter().find(|leaf| leaf.signing_identity.signature_key.as_bytes() == member);
        leaf.map(|leaf| leaf.index)
    }
}
