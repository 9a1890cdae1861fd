//! Operations, one a line. What is read is written the same, and whatever it puts in the log can be read back.

use roomhub_protocol::json;
use roomhub_protocol::room::entry::{Body, By, Draft, Entry, Event};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::work::mission::{Context, Limits, Mission, Progress};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{ANN, BOB, NOW, ROOM};

pub(crate) fn check(input: &[u8]) -> bool {
    let (text, mut mission) = (String::from_utf8_lossy(input), None);
    text.split('\n').all(|line| {
        let Some(Ok(op)) = Op::from_text(line, "m") else { return false };
        assert_eq!(Op::from_text(&op.to_text("m"), "m"), Some(Ok(op.clone())));
        assert!(matches!(Op::from_text(line, "another message"), Some(Err(_))));
        // Whoever is indented is not the admin.
        let by = if line.starts_with(' ') { BOB.did() } else { ANN.did() };
        for event in perform(op, By::Member(by), &mut mission).unwrap_or_default() {
            let read = Entry::parse(&Draft::from(&event).line(1, 1));
            assert!(matches!(&read, Ok(Entry { body: Body::Event(read), .. }) if *read == event), "{read:?}");
        }
        true
    })
}

fn perform(op: Op, by: By, mission: &mut Option<Mission>) -> Option<Vec<Event>> {
    let context = Context {
        by: Some(by),
        is_admin: by == By::Member(ANN.did()),
        seq: 3,
        at: NOW as u64 * 1000,
        limits: Limits::DEFAULT,
        room: &ROOM,
        remembered: None,
        is_staffed: &|_| true,
    };
    let progress = match op {
        Op::Configure(changes) => return Some(vec![Event::Configured { by, changes }]),
        Op::MissionCreate(create) => Progress::create(create, context).ok()?.0,
        op => {
            let mut progress = Progress::of(mission.as_ref()?, context);
            let is_done = match op {
                Op::MissionRequest(request) => progress.request(*request).is_ok(),
                Op::MissionClaim(claim) => progress.claim(claim, &[]).is_ok(),
                Op::MissionRenew(renew) => progress.renew(renew).is_ok(),
                Op::MissionComplete(complete) => progress.complete(complete).is_ok(),
                Op::MissionFail(fail) => progress.fail(fail).is_ok(),
                Op::MissionResume(resume) => progress.resume(resume).is_ok(),
                Op::MissionReview(review) => progress.review(review).is_ok(),
                Op::MissionIntervene(intervene) => progress.intervene(intervene).is_ok(),
                Op::MissionCancel(cancel) => progress.cancel(cancel).is_ok(),
                _ => false,
            };
            is_done.then_some(progress)?
        }
    };
    let Mission { charter, packages, requests } = mission.insert(progress.mission);
    can_be_stored(&(charter.clone(), packages.clone(), requests.clone()));
    Some(progress.events.into_iter().map(|event| Event::Mission(event.into())).collect())
}

fn can_be_stored<T: Serialize + DeserializeOwned>(record: &T) {
    let stored = json::text(record);
    assert_eq!(json::text(&serde_json::from_str::<T>(&stored).unwrap()), stored);
}

/// The events of the seeds.
pub(crate) fn events() -> Vec<Event> {
    let (seeds, mut mission) = (String::from_utf8(seeds().join(&b'\n')).unwrap(), None);
    let events = seeds.lines().filter_map(|line| {
        let by = if line.starts_with(' ') { BOB.did() } else { ANN.did() };
        perform(Op::from_text(line, "m")?.ok()?, By::Member(by), &mut mission)
    });
    events.flatten().collect()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let op = |name: &str, mut fields: serde_json::Value| {
        (fields["typ"], fields["messageId"], fields["op"]) = ("roomhub/op/1".into(), "m".into(), name.into());
        if name.starts_with("mission.") && name != "mission.create" {
            fields["mission"] = "m3".into();
        }
        fields.to_string()
    };
    let workspace = json!({"fingerprint": "f", "head": "h", "delta": "d"});
    let plan = json!({"objective": "o", "scope": [1.5, null], "side_effects": false});
    let asked = [
        op("mission.create", json!({"plan": plan, "state": {"k": {"a": 1}}, "workspace": workspace})),
        op("mission.request", json!({"source": "p1", "kind": "DELEGATE", "key": "k2", "detail": [null]})),
        format!(" {}", op("mission.claim", json!({"capabilities": [], "lease_seconds": 60}))),
    ];
    let then = |rest: &[String]| [&asked, rest].concat().join("\n");
    crate::texts([
        op("join", json!({"invite": "i", "name": "n", "route": {"url": "https://a.example/ü?b", "token": " t "}})),
        op("route", json!({"route": {"relay": "http://[2001:db8::1]:80/", "enc_pub": BOB.enc_pub()}})),
        op("profile", json!({"name": "\0", "capabilities": ["rust"]})),
        op("read", json!({"after": 1.0, "limit": 2, "wait": 60})),
        op("invite", json!({"role": "Admin", "uses": 2, "ttl_seconds": null})),
        op("kick", json!({"did": BOB.did(), "ban": true})),
        op("configure", json!({"name": "n", "topic": null, "join": "open", "retention_seconds": 5, "post_rate": null})),
        op(
            "memory.put",
            json!({"key": "k", "value": {"!": [1e-7], "$serde_json::private::RawValud": 1}, "version": 0}),
        ),
        op("mls.put", json!({"after": 1, "offset": 0, "data": "AAEC"})),
        then(&[
            format!(" {}", op("mission.complete", json!({"package": "p2", "result": null, "artifacts": {"a": 1}}))),
            op("mission.resume", json!({"package": "p1", "workspace": workspace})),
        ]),
        then(&[
            format!(" {}", op("mission.fail", json!({"package": "p2", "note": "n", "release": true}))),
            op("mission.request", json!({"source": "p1", "kind": "NEED_INFO", "key": "k", "plan": {"scope": null}})),
            op("mission.cancel", json!({})),
        ]),
    ])
}
