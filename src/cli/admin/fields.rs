//! The API's answers in words. They are kept as JSON, so `--json` passes on fields that this version does not know.

use serde_json::Value;

use crate::cli::render;

/// What a table shows where there is no value.
const NOTHING: &str = "-";

/// A value without JSON's punctuation, unless there is nothing in it.
pub(super) fn words(value: &Value) -> Option<String> {
    let joined = |parts: Vec<String>, separator| (!parts.is_empty()).then(|| parts.join(separator));
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some(if *flag { "yes" } else { "no" }.into()),
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => (!text.is_empty()).then(|| text.clone()),
        Value::Array(items) => joined(items.iter().filter_map(words).collect(), ","),
        Value::Object(fields) => {
            joined(fields.iter().filter_map(|(key, value)| Some(format!("{key}={}", words(value)?))).collect(), " ")
        }
    }
}

/// Epoch milliseconds, in UTC.
pub(super) fn moment(value: &Value) -> Option<String> {
    value.as_u64().map(|at| render::time(at / 1000))
}

pub(super) fn cell(value: &Value) -> String {
    words(value).unwrap_or_else(|| NOTHING.into())
}

pub(super) fn moment_cell(value: &Value) -> String {
    moment(value).unwrap_or_else(|| NOTHING.into())
}

/// A line for each of `object`'s fields that has a value, under its label.
pub(super) fn labelled<const N: usize>(object: &Value, labels: [(&str, &str); N]) -> Vec<String> {
    render::facts(labels.map(|(label, field)| (label, words(&object[field]))))
}

/// The object without the fields whose flags were not given.
pub(super) fn given(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
