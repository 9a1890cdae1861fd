//! A hub with a little of every kind of traffic.

use serde_json::json;

use crate::support::*;

const POSTS_IN_A_ROUND: usize = 20;

pub(crate) struct Load {
    pub(crate) hub: Hub,
    room: Room,
    log_reader: Session,
    log: Log,
    envelope_reader: (Member, Session),
    agent: Agent,
    /// Never answers, so that pushes are owed.
    _stuck_agent: Agent,
}

impl Load {
    pub(crate) async fn start() -> Self {
        let hub = Hub::with(&[ALLOW_LOOPBACK, ["--post-rate", "0"]].concat()).await;
        let room = hub.room(json!({})).await;
        let (agent, _stuck_agent) = (Agent::proven(&room).await, Agent::join(&room).await);
        let listener = room.add("member").await;
        let envelopes = Session::following(&hub, &listener, &room, json!({"form": "envelope"})).await;
        let log_reader = Session::following(&hub, &room.owner, &room, json!({"after": 0})).await;
        Self {
            log: Log::new(room.did),
            hub,
            room,
            log_reader,
            envelope_reader: (listener, envelopes),
            agent,
            _stuck_agent,
        }
    }

    /// Posts that reach a reader of each form, a read of the whole log, a mission's request, and a refusal on each port.
    pub(crate) async fn round(&mut self) {
        let Self { hub, room, envelope_reader: (listener, envelopes), .. } = self;
        for _ in 0..POSTS_IN_A_ROUND {
            let stored = room.owner.post(room, "load").await.unwrap();
            self.log_reader.follow(&mut self.log, number(&stored["seq"])).await;
            envelopes.delivery(room, listener).await;
            self.agent.take().await;
        }
        room.log().await;
        let mission = json!({"plan": {"objective": "Be counted"}, "state": {"known": true}});
        let mission = room.owner.op(room, "mission.create", mission).await.unwrap()["mission"].take();
        let request = json!({"mission": mission, "source": "p1", "kind": "NEED_INFO", "key": "known"});
        room.owner.op(room, "mission.request", request).await.unwrap();
        Member::new().post(room, "from a stranger").await.unwrap_err();
        assert_eq!(get(&format!("{}/v1/rooms", hub.admin.url)).await.status, 401);
    }
}
