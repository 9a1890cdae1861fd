//! What people type, and what agents and endpoints answer.
#![allow(dead_code, reason = "the commands use the rest")]

#[path = "../../../src/cli/agent/answer.rs"]
mod answer;
#[path = "../../../src/cli/output.rs"]
mod output;
#[path = "../../../src/cli/agent/a2a/reply.rs"]
mod reply;
#[path = "../../../src/cli/agent/work/report.rs"]
mod report;
#[path = "../../../src/spelling.rs"]
mod spelling;
#[path = "../../../src/cli/work"]
mod work {
    pub(super) mod values;
}

mod compose {
    pub(super) fn read_stdin(_: usize) -> anyhow::Result<Vec<u8>> {
        anyhow::bail!("a target has no standard input")
    }
}

use roomhub_protocol::message::MAX_TEXT_BYTES;
use roomhub_protocol::message::rpc::{self, Dialect};
use roomhub_protocol::message::verdict::{Verdict, judge};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::{Reason, Refusal, json};
use serde_json::{Value, json};

use self::report::Report;

/// Any text. It reaches a terminal as one harmless line, a room as a post, and a journal as a report that can be read.
pub(crate) fn typed(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let shown = |line: &str| {
        let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
        output::Screen::Editor(sender).print([line]).unwrap();
        lines.try_recv().unwrap()
    };
    assert_eq!(shown(text).matches(char::is_control).collect::<Vec<_>>(), ["\n"]);
    assert_eq!(serde_json::from_str::<String>(&shown(&json::text(text))).unwrap(), text);

    if let Some(post) = answer::postable(text) {
        assert!(post.len() <= MAX_TEXT_BYTES && Op::from_text(&post, "m").is_none());
    }
    let journal = json::text(&Report::read(text));
    assert_eq!(json::text(&serde_json::from_str::<Report>(&journal).unwrap()), journal);
    if let Ok(number @ Value::Number(_)) = work::values::json_or_text(text) {
        assert_eq!(number.to_string(), text.trim());
    }
    assert!(work::values::due(text).ok().is_none_or(|due| due >= 1_000_000_000));
    assert!(spelling::unknown(text, &["listen"]).len() < 1024 && !spelling::is_slip(text, &[text]));
    true
}

pub(crate) fn typed_seeds() -> Vec<Vec<u8>> {
    crate::texts([
        "\u{1b}[2J\u{202e}\r\n  indented",
        "1.10",
        "3d 2h",
        "2099-05-01T17:00+02:00",
        &Op::Leave {}.to_text("m"),
        "```json\n{\"result\": [1], \"artifacts\": {\"a\": null}}\n```",
        r#"{"requests": [{"kind": "NEED_INFO", "key": "k", "detail": {"a": 1}, "plan": {"scope": 1}}]}"#,
    ])
}

/// An HTTP body. A push counts as delivered only if it says so, and its words are never passed on.
pub(crate) fn answer(input: &[u8]) -> bool {
    let parsed = serde_json::from_slice::<Value>(input).ok();

    for (status, dialect) in [(200, Dialect::V03), (200, Dialect::V1), (500, Dialect::V03)] {
        let judgement = judge(status, input, dialect);
        assert!(judgement.summary.len() < 64 && judgement.summary.is_ascii());
        if let Some(said) = &parsed {
            let is_taken = (said.get("result").is_some() && said["error"].is_null()) || said["queued"] == true;
            assert!(judgement.verdict != Verdict::Delivered || (status == 200 && is_taken));
        }
    }
    let Some(mut body) = parsed.filter(Value::is_object) else { return false };
    let refusal = Refusal::from_error(&body["error"]);
    assert_eq!(Refusal::from_error(&refusal.to_error(Dialect::V03)), refusal);
    let reply = reply::Reply::new(body["result"].take());
    drop((reply.state(), reply.answer()));
    true
}

pub(crate) fn answer_seeds() -> Vec<Vec<u8>> {
    let parts = json!([{"text": "a"}, {"data": {"n": 1}}, {"file": {"name": "f", "uri": "u"}}]);
    let status = json!({"state": "TASK_STATE_INPUT_REQUIRED", "message": {"parts": parts}});
    let task = json!({"task": {"id": "t", "status": status, "artifacts": [{"artifactId": "a", "parts": parts}]}});
    let refusal = || Refusal::new(Reason::RateLimited, "wait").with("retry_after_ms", 5);
    let refused = |dialect| rpc::response(None, dialect, Err::<(), _>(refusal()));
    crate::texts([
        json!({"result": task}).to_string(),
        r#"{"queued":true}"#.into(),
        refused(Dialect::V03),
        refused(Dialect::V1),
    ])
}
