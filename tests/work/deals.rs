//! The hub checks a deal's signatures, and leaves its terms to the parties.

use roomhub_protocol::json::canonical;
use serde_json::{Value, json};

use crate::crew::Crew;
use crate::support::*;

fn signed(fields: Value, signers: &[(&str, &Member)]) -> Value {
    let payload = canonical(&fields).unwrap();
    let sigs = signers.iter().map(|(field, signer)| (field.to_string(), json!(signer.key.sign(payload.as_bytes()))));
    merged(fields, &Value::from_iter(sigs))
}

#[tokio::test]
async fn only_a_deal_with_the_right_signatures_is_posted() {
    let hub = Hub::start().await;
    let Crew { room, lead: seller, coder: buyer, tester: other, .. } = Crew::gather(&hub, json!({})).await;
    let fields = json!({
        "type": "sale", "partyA": seller.did, "partyB": buyer.did, "termsHash": sha256("terms"), "contextId": null,
        "ref": null, "ts": now(),
    });
    let post = async |kind, receipt: &Value, more: Value| {
        let deal = merged(json!({"kind": kind, "receipt": receipt}), &more);
        room.send(&seller.message(&room, "a deal").with(json!({"deal": deal}))).await
    };
    let (offer, both) = ([("sigA", &seller)], [("sigA", &seller), ("sigB", &buyer)]);
    let (offered, agreed) = (signed(fields.clone(), &offer), signed(fields.clone(), &both));
    post("offer", &offered, json!({"terms": {"price": 40}, "salt": "ab".repeat(16)})).await.unwrap();
    post("receipt", &merged(agreed.clone(), &json!({"ts": fields["ts"].as_f64()})), json!({})).await.unwrap();

    let with = |changes: Value| merged(fields.clone(), &changes);
    for (kind, receipt, field) in [
        ("receipt", offered.clone(), "sigB"),
        ("offer", agreed.clone(), "sigB"),
        ("offer", signed(fields.clone(), &[("sigA", &other)]), "sigA"),
        ("receipt", signed(fields.clone(), &[("sigA", &seller), ("sigB", &other)]), "sigB"),
        ("receipt", merged(agreed.clone(), &json!({"ref": "another"})), "sigA"),
        ("offer", signed(with(json!({"partyB": seller.did})), &offer), "partyB"),
        ("offer", signed(with(json!({"termsHash": "short"})), &offer), "termsHash"),
        ("offer", fields.clone(), "sigA"),
        ("bid", offered.clone(), "kind"),
    ] {
        let refusal = post(kind, &receipt, json!({})).await.refused("invalid_params");
        assert!(text(&refusal["detail"]).contains(field), "{field}: {refusal}");
    }
    post("offer", &offered, json!({"terms": 1, "salt": "pepper"})).await.refused("invalid_params");
    assert_eq!(room.log().await.texts().len(), 2);
}
