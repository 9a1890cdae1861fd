//! Conformance with muretai's published wire vectors (`testdata/wire_vectors.json` of muretai/agent-entry).

use roomhub_protocol::json::{self, CanonicalError, Object, canonical};
use roomhub_protocol::keys::DidError;
use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::{Envelope, Incoming};
use roomhub_protocol::room::card;
use roomhub_protocol::room::invite::InviteCard;
use roomhub_protocol::{Did, Identity, Reason};
use serde_json::{Value, json};

fn group(pointer: &str) -> Value {
    let path = std::env::var("ROOMHUB_TEST_VECTORS").expect("ROOMHUB_TEST_VECTORS names the vectors file");
    let all: Value = serde_json::from_slice(&std::fs::read(path).expect("a readable file")).expect("JSON");
    all.pointer(pointer).expect("the group exists").clone()
}

fn cases(pointer: &str) -> Vec<Value> {
    let cases = group(pointer).as_array().expect("a list of cases").clone();
    assert!(!cases.is_empty());
    cases
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn did(value: &Value) -> Did {
    text(value).parse().expect("a DID")
}

fn bytes(value: &Value) -> [u8; 32] {
    hex::decode_to_array(text(value)).expect("64 hex digits")
}

fn epoch_seconds(value: &Value) -> i64 {
    text(value).parse::<jiff::Timestamp>().expect("a time").as_second()
}

/// Runs a message of flat fields through the checks, at the time that it claims.
fn check(message: &Value, recipient: Did) -> Result<(), Reason> {
    let raw = json::raw(message);
    let incoming = Incoming::parse_flat(&raw).map_err(|refusal| refusal.reason)?;
    let now = message["timestamp"].as_i64().expect("a timestamp");
    let envelope = incoming.envelope(recipient, now).map_err(|refusal| refusal.reason)?;
    envelope.verifies(&incoming.sig).then_some(()).ok_or(Reason::BadSignature)
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_canonical_json() {
    for case in cases("/canonical") {
        let has_fraction = case["payload"].as_object().unwrap().values().any(Value::is_f64);
        let expected = if has_fraction { Err(CanonicalError) } else { Ok(text(&case["canonical"]).to_owned()) };
        assert_eq!(canonical(&case["payload"]), expected, "{}", case["name"]);
    }
    for case in cases("/numberHazards") {
        assert_eq!(Identity::generate().sign_record(case["payload"].clone()), Err(CanonicalError), "{}", case["name"]);
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_dids() {
    for case in cases("/did") {
        if case["curve"] == "p256" {
            assert_eq!(text(&case["did"]).parse::<Did>(), Err(DidError::P256));
            continue;
        }
        assert_eq!(Did::from_public_key(&bytes(&case["publicHex"])).as_str(), case["did"]);
        assert_eq!(did(&case["did"]).public_key(), bytes(&case["publicHex"]));
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_envelopes() {
    for case in cases("/envelope") {
        let envelope = Envelope {
            context_id: case["contextId"].as_str(),
            from: did(&case["from"]),
            message_id: text(&case["messageId"]),
            text: text(&case["text"]),
            timestamp: case["timestamp"].as_i64().unwrap(),
            to: did(&case["to"]),
        };
        assert_eq!(String::from_utf8(envelope.payload()).unwrap(), case["signingPayload"]);
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_signed_cards() {
    for case in cases("/cardpub") {
        let mut signed = card::sign(&Identity::generate(), &case["card"], case["ts"].as_i64().unwrap()).unwrap();
        assert!(card::verify(&signed).is_err(), "another key signed it");
        signed.as_object_mut().unwrap().remove("sig");
        assert_eq!(canonical(&signed).unwrap(), case["envelopePayload"]);
        signed["sig"] = case["sig"].clone();
        assert_eq!(card::verify(&signed).unwrap(), (did(&case["card"]["did"]), &case["card"]));
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_invites() {
    for case in cases("/invite") {
        let mut card = case["card"].clone();
        assert_eq!(canonical(&card).unwrap(), case["invitePayload"]);
        card["sig"] = case["sig"].clone();
        assert_eq!(InviteCard::verify(&card, epoch_seconds(&card["exp"]) - 1).unwrap().nonce, card["nonce"]);
    }
    for case in cases("/reject/invite") {
        assert!(InviteCard::verify(&case["input"], epoch_seconds(&case["checkNow"])).is_err(), "{}", case["name"]);
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_sealed_boxes() {
    let boxes = group("/cryptobox");
    let [sender, recipient] = ["senderSeed", "recipientSeed"].map(|name| Identity::from_seed(bytes(&boxes[name])));
    assert_eq!(
        json!([sender.enc_pub(), recipient.enc_pub()]),
        json!([boxes["senderEncPub"], boxes["recipientEncPub"]])
    );
    let key = recipient.pair_key(sender.enc_pub()).unwrap();
    for case in cases("/cryptobox/open") {
        assert_eq!(hex::encode(key.open(text(&case["blob"])).unwrap()), case["plaintextHex"]);
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_relay_deposits() {
    let sender = Identity::from_seed(bytes(&group("/relay/seedA")));
    for mut case in cases("/relay/send") {
        case["from_enc"] = json!(sender.enc_pub());
        let deposit: Deposit = serde_json::from_value(case.clone()).unwrap();
        assert_eq!((deposit.from, deposit.signed_text().as_str()), (sender.did(), text(&case["sendSigMsg"])));
        assert_eq!(sender.sign(deposit.signed_text().as_bytes()), deposit.sig);
    }
}

#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_rejected_messages() {
    for case in cases("/reject/message") {
        let expected = match text(&case["category"]) {
            "missing-sig" => Reason::Unsigned,
            "wrong-recipient" => Reason::WrongRecipient,
            _ => Reason::BadSignature,
        };
        let recipient = did(case.get("recipientDid").unwrap_or(&case["input"]["to"]));
        assert_eq!(check(&case["input"], recipient), Err(expected), "{}", case["name"]);
    }
}

/// A well-signed claim with an unknown nonce is for the room to refuse; the hub's own vectors test sends it to one.
#[test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
fn vectors_of_rejected_claims() {
    for case in cases("/reject/claim") {
        let params = case["input"].to_string();
        let message: Value = Object::strict(params.as_bytes()).unwrap().typed("message").unwrap().unwrap();
        let expected = if case["category"] == "claim-unsigned" { Err(Reason::BadSignature) } else { Ok(()) };
        assert_eq!(check(&message, did(&message["to"])), expected, "{}", case["name"]);
    }
}
