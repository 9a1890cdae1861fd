//! Why bytes from the hub or from another member are not accepted, and the encoding that they are in.

use mls_rs::error::MlsError;
use mls_rs::mls_rs_codec::{self, MlsEncode};

/// What is wrong. Whether that is an error or an entry to step over is for the caller to say.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Rule(&'static str),
    #[error("MLS: {0}")]
    Mls(Box<MlsError>),
    #[error("bad encoding: {0}")]
    Encoding(#[from] mls_rs_codec::Error),
}

impl From<&'static str> for Fault {
    fn from(rule: &'static str) -> Self {
        Self::Rule(rule)
    }
}

impl From<MlsError> for Fault {
    fn from(error: MlsError) -> Self {
        Self::Mls(error.into())
    }
}

pub(super) fn ensure(holds: bool, otherwise: &'static str) -> Result<(), Fault> {
    holds.then_some(()).ok_or(Fault::Rule(otherwise))
}

/// In the encoding of RFC 9420.
pub(super) fn encode(value: &impl MlsEncode) -> Vec<u8> {
    value.mls_encode_to_vec().expect("only a list of a gigabyte cannot be encoded")
}
