//! Strict JSON, its compact and canonical forms, and payloads, against serde_json.

use roomhub_protocol::json::{self, JsonError, MAX_DEPTH, Object};
use roomhub_protocol::work::Payload;
use serde_json::Value;

fn value_of(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub(crate) fn check(input: &[u8]) -> bool {
    let theirs = serde_json::from_slice::<Value>(input).ok().filter(Value::is_object);
    let ours = Object::strict(input);
    match &ours {
        Ok(_) | Err(JsonError::ReservedKey) => {}
        Err(JsonError::TooDeep) => assert!(input.iter().filter(|byte| b"[{".contains(byte)).count() > MAX_DEPTH),
        Err(_) => assert_eq!(theirs, None),
    }
    let Ok(ours) = ours else { return false };
    let value = theirs.unwrap();
    assert!(depth(&value) <= MAX_DEPTH);
    for (key, field) in value.as_object().unwrap() {
        assert_eq!(ours.get(key).map(|raw| value_of(raw.get())).unwrap_or_default(), *field);
    }

    let compact = json::compact(serde_json::from_slice(input).unwrap());
    assert!(!compact.get().contains(['\n', '\r', '\t']));
    assert_eq!(value_of(compact.get()), value);
    if let Ok(canonical) = json::canonical(&value) {
        assert_eq!(value_of(&canonical), value);
        assert_eq!(json::canonical(&value_of(&canonical)).unwrap(), canonical);
    }
    if let Ok(payload) = json::decode::<Payload>(&value) {
        assert_eq!(serde_json::from_str::<Payload>(payload.as_str()).unwrap(), payload);
    }
    true
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    crate::texts([
        r#"{ "a" : [1, -0, 2.5e3, 9007199254740991, 18446744073709551616], "a \" b\\": {"c": null}, "d": true }"#,
        r#"{"\u0061":"\ud834\udd1e\u0000\n","a":false,"ﬀ":"群れ","𝄞":[[],{}]}"#,
        r#"{"x":{"z":1,"$serde_json::private::RawValud":"[1]"}}"#,
        &format!(r#"{{"deep":{}{}}}"#, "[".repeat(MAX_DEPTH - 1), "]".repeat(MAX_DEPTH - 1)),
    ])
}
