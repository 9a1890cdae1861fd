//! A room's four axes, the presets that name common choices, and members' roles.

use serde::{Deserialize, Serialize};

/// Declares a set of keywords that are spelt the same on the wire, in the store and on the command line.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray, strum::VariantNames)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
        pub enum $name { $($(#[$variant_doc])* $variant),* }
    };
}
pub(crate) use keywords;

keywords! {
    /// Whether the hub lists the room.
    Visibility {
        /// Known only to those who are told its id.
        Private,
        /// Listed at `GET /rooms`, with its topic.
        Public,
    }
}

keywords! {
    /// Whether the room outlives its use. It cannot change.
    Lifetime {
        /// Kept, and readable after it is closed.
        Persistent,
        /// Erased once it is closed, empty or idle.
        Ephemeral,
    }
}

keywords! {
    /// How a stranger gets in. An invite works with all three.
    Admission {
        /// Only by invite.
        Invite,
        /// By asking and being approved.
        Request,
        /// By joining or just posting.
        Open,
    }
}

keywords! {
    /// Whether the host can read the posts. It cannot change.
    Confidentiality {
        /// It can.
        HubTrusted,
        /// It cannot, and refuses plaintext.
        MemberOnly,
    }
}

keywords! {
    /// How far back a member may read.
    History {
        /// From their own join on.
        Joined,
        /// From the start.
        All,
    }
}

keywords! {
    /// A member's standing. Each role can do all that the ones before it can.
    Role {
        /// Posts and reads.
        Member,
        /// Lets people in, and moderates members.
        Admin,
        /// Sets roles and policy.
        Owner,
    }
}

keywords! {
    /// A name for a common policy.
    Preset {
        /// Private, persistent, by invite.
        Default,
        /// As the default, but ephemeral.
        Temporary,
        /// As the default, but member-only.
        Secret,
        /// Listed and open to all, with its whole history.
        Public,
    }
}

/// The four independent axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Policy {
    /// Whether the room is listed.
    pub visibility: Visibility,
    /// Whether it is erased in the end.
    pub lifetime: Lifetime,
    /// How strangers get in.
    pub join: Admission,
    /// Whether the host can read it.
    pub confidentiality: Confidentiality,
}

impl Preset {
    /// The preset's axes.
    pub fn policy(self) -> Policy {
        let usual = Policy {
            visibility: Visibility::Private,
            lifetime: Lifetime::Persistent,
            join: Admission::Invite,
            confidentiality: Confidentiality::HubTrusted,
        };
        match self {
            Self::Default => usual,
            Self::Temporary => Policy { lifetime: Lifetime::Ephemeral, ..usual },
            Self::Secret => Policy { confidentiality: Confidentiality::MemberOnly, ..usual },
            Self::Public => Policy { visibility: Visibility::Public, join: Admission::Open, ..usual },
        }
    }

    /// The preset's history.
    pub fn history(self) -> History {
        if self == Self::Public { History::All } else { History::Joined }
    }
}
