//! What the black-box tests stand on: the real `roomhub` binary, its store, and stand-ins for everyone who talks to it.
//!
//! The store is SQLite, or a schema of its own for each hub in the Postgres that `ROOMHUB_TEST_DATABASE_URL` names.
#![allow(dead_code, unused_imports, reason = "each test target uses its own part")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod endpoint;
mod http;
mod hub;
mod log;
mod member;
mod net;
mod room;
mod session;
mod store;
mod verdict;
mod wait;

pub(crate) use endpoint::{Endpoint, Push};
pub(crate) use http::{Admin, Reply, client, fetch, get, post};
pub(crate) use hub::{Failure, Hub, roomhub};
pub(crate) use log::Log;
pub(crate) use member::{Member, Message, request};
pub(crate) use net::{HeldPort, Proxy};
pub(crate) use room::{Room, code_of};
pub(crate) use session::Session;
pub(crate) use store::Store;
pub(crate) use verdict::{Expect, Verdict, verdict};
pub(crate) use wait::{DEADLINE, eventually, now, until_after, within_deadline};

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
