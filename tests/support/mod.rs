//! What the black-box tests stand on: the real `roomhub` binary, its store, and stand-ins for everyone who talks to it.
//!
//! The store is SQLite, or a schema of its own for each hub in the Postgres that `ROOMHUB_TEST_DATABASE_URL` names.
#![allow(dead_code, unused_imports, reason = "each test target uses its own part")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod agent;
mod balancer;
mod endpoint;
mod http;
mod hub;
mod log;
mod member;
mod net;
mod program;
mod rollback;
mod room;
mod session;
mod store;
mod tls;
mod verdict;
mod wait;

pub(crate) use agent::Agent;
pub(crate) use balancer::Balancer;
pub(crate) use endpoint::{Endpoint, Push};
pub(crate) use http::{Admin, Reply, client, fetch, get, post};
pub(crate) use hub::{ALLOW_LOOPBACK, Failure, Hub, roomhub};
pub(crate) use log::Log;
pub(crate) use member::{Member, Message, request};
pub(crate) use net::{HeldPort, Proxy};
pub(crate) use program::{Program, node, python};
pub(crate) use room::{Room, code_of};
pub(crate) use session::Session;
pub(crate) use store::Store;
pub(crate) use tls::{Tls, TlsProxy};
pub(crate) use verdict::{Expect, Verdict, until_refused, verdict};
pub(crate) use wait::{DEADLINE, clock_ahead, eventually, now, until_after, within_deadline};

use roomhub_protocol::room::page::Hash;
use serde_json::Value;

/// The string that `value` must be.
#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected a string, got {value}"))
}

/// The whole number that `value` must be.
#[track_caller]
pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("expected a whole number, got {value}"))
}

/// The field `key` of each item of `list`, as a list.
#[track_caller]
pub(crate) fn each(list: &Value, key: &str) -> Value {
    let items = list.as_array().unwrap_or_else(|| panic!("expected a list, got {list}"));
    items.iter().map(|item| item[key].clone()).collect()
}

/// The object `base` with the fields of `changes` set.
pub(crate) fn merged(mut base: Value, changes: &Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// Asserts that `actual` has every field of `expected`, whatever else it has. `null` stands for absent too.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "`{key}` of {actual}");
    }
}

/// The text of an A2A message.
#[track_caller]
pub(crate) fn text_of(message: &Value) -> &str {
    text(&message["parts"][0]["text"])
}

/// In hex.
pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Hash::of(bytes).to_string()
}

/// The field `key` of every item of a list, which `part` gives two at a time from a cursor that starts empty.
pub(crate) async fn in_twos(key: &str, part: impl AsyncFn(String) -> Value) -> Vec<Value> {
    let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let part = part(after).await;
        let items = part["items"].as_array().unwrap();
        assert!(items.len() <= 2 && found.len() < 100, "{part}");
        found.extend(items.iter().map(|item| item[key].clone()));
        cursor = part["next"].as_str().map(str::to_owned);
    }
    found
}
