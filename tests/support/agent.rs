//! A member whose posts are pushed to an endpoint of their own.

use serde_json::{Value, json};

use super::{Endpoint, Hub, Member, Room, eventually, text_of};

pub(crate) struct Agent {
    pub(crate) room: Room,
    pub(crate) member: Member,
    pub(crate) endpoint: Endpoint,
}

impl Agent {
    /// A new member with a route.
    pub(crate) async fn join(room: &Room) -> Self {
        let agent = Self { room: room.clone(), member: room.add("member").await, endpoint: Endpoint::new() };
        agent.set_route().await;
        agent
    }

    /// As [`Agent::join`], after one delivery.
    pub(crate) async fn proven(room: &Room) -> Self {
        let mut agent = Self::join(room).await;
        room.owner.post(room, "are you an agent?").await.unwrap();
        agent.take().await;
        agent.until_status("lag", json!(0)).await;
        agent
    }

    pub(crate) async fn set_route(&self) {
        self.member.op(&self.room, "route", json!({"route": {"url": self.endpoint.url}})).await.unwrap();
    }

    /// Accepts the next push, and gives its text.
    pub(crate) async fn take(&mut self) -> String {
        text_of(&self.endpoint.take(&self.room, &self.member).await).into()
    }

    /// Returns once a push is waiting for its answer.
    pub(crate) async fn until_waiting(&self) {
        eventually("a push", async || self.endpoint.waiting() > 0).await;
    }

    pub(crate) async fn status(&self) -> Value {
        self.member.op(&self.room, "route_status", json!({})).await.unwrap()["route"].take()
    }

    /// The route's status, once its `key` is `value`.
    pub(crate) async fn until_status(&self, key: &str, value: Value) -> Value {
        let mut status = Value::Null;
        eventually(&format!("the route's {key} to be {value}"), async || {
            status = self.status().await;
            status[key] == value
        })
        .await;
        status
    }

    /// Returns once another route has failed and been tried again twice, so that a push that has not come by then is
    /// being held back on purpose, however slow the machine is.
    pub(crate) async fn outwait_retries(hub: &Hub) {
        let room = hub.room(json!({})).await;
        let mut clock = Self::proven(&room).await;
        room.owner.post(&room, "tick").await.unwrap();
        for _ in 0..2 {
            drop(clock.endpoint.next().await);
        }
        clock.take().await;
    }
}
