//! Members' own values and deadlines, as people type them and as they are shown.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::{Span, SpanRelativeTo, Timestamp};
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::room::Name;
use roomhub_protocol::work::Payload;
use serde_json::Value;

use crate::cli::compose::read_stdin;

/// A smaller number is no time since 2001, and was meant as a duration.
const LEAST_EPOCH_SECONDS: u64 = 1_000_000_000;

/// JSON if it is JSON, and otherwise a text; `-` reads either from standard input.
pub(super) fn value(typed: &str) -> Result<Value> {
    if typed != "-" {
        return json_or_text(typed);
    }
    let read = String::from_utf8(read_stdin(MAX_BODY_BYTES)?).ok().context("standard input is not UTF-8 text")?;
    json_or_text(read.trim_end_matches(['\r', '\n']))
}

/// The same, for what a room keeps.
pub(super) fn payload(typed: &str) -> Result<Payload> {
    Ok(roomhub_protocol::json::decode(&value(typed)?)?)
}

/// `KEY=VALUE`.
pub(super) fn pair(typed: &str) -> Result<(String, Payload)> {
    let (key, value) = typed.split_once('=').filter(|(key, _)| !key.trim().is_empty()).context("expected KEY=VALUE")?;
    Ok((key.trim().into(), payload(value)?))
}

pub(super) fn by_key(pairs: Vec<(String, Payload)>) -> Result<Option<BTreeMap<String, Payload>>> {
    let mut all = BTreeMap::new();
    for (key, value) in pairs {
        ensure!(all.insert(key.clone(), value).is_none(), "the key `{key}` is given twice");
    }
    Ok(Some(all))
}

pub(in crate::cli) fn capability(typed: &str) -> Result<Name, String> {
    typed.trim().parse()
}

/// Nothing typed changes its spelling: `1.10` and `007` stay texts.
pub(in crate::cli) fn json_or_text(typed: &str) -> Result<Value> {
    let trimmed = typed.trim();
    let is_meant_as_json = trimmed.trim_start_matches(['[', ' ']).starts_with('{') || trimmed.starts_with("[\"");
    match serde_json::from_str::<Value>(trimmed) {
        Ok(Value::Number(number)) if number.to_string() != trimmed => Ok(typed.into()),
        Ok(value) => Ok(value),
        Err(error) if is_meant_as_json => {
            Err(anyhow!("this starts like JSON and is not ({error}); mend it, or quote it as a JSON string"))
        }
        Err(_) => Ok(typed.into()),
    }
}

/// A text as it is, and anything else as JSON.
pub(super) fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// A deadline in epoch seconds, from a duration, a time with its offset, or epoch seconds.
pub(in crate::cli) fn due(typed: &str) -> Result<u64> {
    let (typed, now) = (typed.trim(), Timestamp::now());
    let from_now = || {
        let duration =
            typed.to_lowercase().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        now.checked_add(duration).ok()
    };
    let seconds = match typed.parse::<u64>() {
        Ok(seconds) => Some(seconds).filter(|seconds| *seconds >= LEAST_EPOCH_SECONDS),
        Err(_) => typed.parse().ok().or_else(from_now).map(|time: Timestamp| time.as_second().max(0) as u64),
    };
    let seconds =
        seconds.context("expected a duration such as 90s, 2h or 3d, or a time such as 2030-05-01T17:00+02:00")?;
    ensure!(seconds as i64 >= now.as_second(), "that deadline has passed already");
    Ok(seconds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_typed_keeps_its_meaning() {
        for text in ["1.10", "007", "1e3", "123456789012345678901", "[WIP] parser", "Tue 10:00", ""] {
            assert_eq!(json_or_text(text).unwrap(), text);
        }
        assert_eq!(json_or_text(" {\"a\": [1, true]}\r\n").unwrap(), json!({"a": [1, true]}));
        assert_eq!([json_or_text("42").unwrap(), json_or_text("\"42\"").unwrap()], [json!(42), json!("42")]);
        assert!(json_or_text("{a: 1}").is_err() && json_or_text("[{\"a\":1},]").is_err());
    }

    #[test]
    fn a_deadline_is_a_duration_or_a_time() {
        let before = Timestamp::now().as_second() as u64;
        let dues = ["90s", "2H", "1d 1m"].map(|typed| due(typed).unwrap());
        let after = Timestamp::now().as_second() as u64;
        assert!(dues.iter().zip([90, 7200, 86_460]).all(|(due, ahead)| (before..=after).contains(&(due - ahead))));
        assert_eq!([due("2100-01-01T02:00+02:00").unwrap(), due("4102444800").unwrap()], [4_102_444_800; 2]);
        assert!(["60", "2100-01-01T02:00", "2001-09-10T00:00Z", "-1h", "soon"].iter().all(|typed| due(typed).is_err()));
    }
}
