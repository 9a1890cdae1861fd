//! Signed and sealed records: whatever passes says what its maker said.

use std::sync::LazyLock;

use roomhub_protocol::json;
use roomhub_protocol::keys::keystate::KeyState;
use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::card;
use roomhub_protocol::room::invite::InviteCard;
use roomhub_protocol::room::mls::Sealed;
use roomhub_protocol::room::page::{Hash, Head};
use roomhub_protocol::room::policy::Confidentiality;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{ANN, BOB, NOW, ROOM};

static CARD: LazyLock<Value> = LazyLock::new(|| json!({"did": ROOM.did(), "name": "r", "skills": [{"id": 1}]}));

pub(crate) fn record(input: &[u8]) -> bool {
    let (Ok(raw), Ok(value)) = (serde_json::from_slice::<&RawValue>(input), serde_json::from_slice::<Value>(input))
    else {
        return false;
    };
    let keystate = KeyState::verify(raw, ANN.did()).map(|state| {
        assert_eq!((state.epoch(), state.delegate(NOW), state.not_after()), (2, Some(BOB.did()), None));
        assert_eq!(KeyState::verify(state.record(), ANN.did()).unwrap().record().get(), state.record().get());
    });
    let card = card::verify(&value).ok().map(|read| assert_eq!(read, (ROOM.did(), &*CARD)));
    let invite =
        InviteCard::verify(&value, NOW).ok().map(|read| assert_eq!((read.did, &*read.nonce), (ROOM.did(), "code")));
    let deposit = json::decode::<Deposit>(&value)
        .ok()
        .and_then(|deposit| ROOM.pair_key(deposit.from_enc).ok()?.open(&deposit.blob).ok());
    let deposit = deposit.map(|request| assert_eq!(request, b"request"));
    let sealed = Sealed::of_post(raw.get(), &Meta::default()).map(|sealed| {
        let (text, meta) = sealed.to_post(false);
        assert_eq!(Sealed::of_post(&text, &meta), Some(sealed));
    });
    keystate.or(card).or(invite).or(deposit).or(sealed).is_some()
}

pub(crate) fn record_seeds() -> Vec<Vec<u8>> {
    let keystate = json!({
        "typ": "muretai/keystate/1", "rootDid": ANN.did(), "epoch": 2, "rootKey": Hash(ANN.did().public_key()),
        "rootNextHash": null, "opDid": BOB.did(), "opNextHash": null, "encPub": null, "encNextHash": null,
        "guardiansHash": null, "revokedOps": [], "notBefore": 0, "notAfter": null, "ts": 0,
    });
    let sealed = Sealed { seen: Head::sign(&ROOM, 1, Hash::of("")), base: 1, data: vec![0, 1, 0, 2, 9] };
    crate::texts([
        ANN.sign_record(keystate).unwrap().to_string(),
        card::sign(&ROOM, &CARD, NOW).unwrap().to_string(),
        InviteCard::sign(&ROOM, "https://hub.example", "r", "code", NOW as u64 + 1, Confidentiality::MemberOnly)
            .to_string(),
        json::text(&Deposit::seal(&ANN, &ANN.pair_key(ROOM.enc_pub()).unwrap(), ROOM.did(), b"request")),
        sealed.to_post(false).0,
    ])
}
