//! The library against a hub that forges work receipts, or loses a reply.

use std::assert_matches;

use roomhub_client::{Breach, Error};
use roomhub_protocol::work::Payload;
use roomhub_protocol::work::mission::op::Resumed;
use serde_json::{Value, from_value, json};

use crate::mock::{MockRoom, PATIENT};
use crate::support::{Hub, Member, merged, sha256, text_of};

#[tokio::test]
async fn a_receipt_for_other_work_or_by_another_key_is_a_breach() {
    let mut mock = MockRoom::new();
    let room = mock.member(PATIENT);
    let honest = json!({
        "typ": "roomhub/work/1", "room": mock.key.did(), "mission": "m1", "package": "p1", "request": null,
        "kind": null, "key": null, "by": room.me(), "result_hash": Payload::from("done").hash(),
        "artifacts_hash": sha256("{}"), "ts": 1,
    });
    let signed = |changes: Value| mock.key.sign_record(merged(honest.clone(), &changes)).unwrap();
    let receipts = [
        (signed(json!({})), true),
        (signed(json!({"result_hash": sha256("1")})), false),
        (signed(json!({"package": "p2"})), false),
        (signed(json!({"by": Member::new().did})), false),
        (Member::new().key.sign_record(honest.clone()).unwrap(), false),
    ];
    for (receipt, holds) in receipts {
        let complete = from_value(json!({"mission": "m1", "package": "p1", "result": "done"})).unwrap();
        let (completed, _) = tokio::join!(room.complete(complete), mock.answer(json!({"receipt": receipt})));
        assert_eq!(completed.is_ok(), holds, "{receipt}");
        assert_matches!(completed, Ok(_) | Err(Error::Untrusted(Breach::WorkReceipt)));
    }
}

#[tokio::test]
async fn a_lost_capsule_is_fetched_and_its_answers_need_receipts() {
    let hub = Hub::start().await;
    let real = hub.room(json!({})).await;
    let op = async |op, arguments| real.owner.op(&real, op, arguments).await.unwrap();
    let mission = op("mission.create", json!({"plan": {"objective": "x"}, "state": {"k": 1}})).await["mission"].clone();
    op("mission.request", json!({"mission": mission, "source": "p1", "kind": "NEED_INFO", "key": "k"})).await;
    let mut capsule = op("mission.show", json!({"mission": mission, "package": "p1"})).await;

    let mut mock = MockRoom::new();
    let room = mock.member(PATIENT);
    for via in ["state", "package"] {
        capsule["answers"][0]["via"] = via.into();
        let resume = from_value(json!({"mission": mission, "package": "p1"})).unwrap();
        let (resumed, ()) = tokio::join!(room.resume(resume), async {
            mock.answer(json!({"status": "resumed"})).await;
            assert!(text_of(&mock.answer(&capsule).await).contains("mission.show"));
        });
        match via {
            "state" => assert_matches!(resumed, Ok(Resumed::Resumed { capsule: Some(_) })),
            _ => assert_matches!(resumed, Err(Error::Untrusted(Breach::WorkReceipt))),
        }
    }
}
