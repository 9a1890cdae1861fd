//! What an agent sends back, read the same way in both versions of A2A.

use serde_json::Value;

/// A task, or a message, which reads as a task that is done at once.
pub(super) struct Reply(Value);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum State {
    Working,
    Done,
    /// The task goes on with the asker's next message.
    WantsInput,
    /// It ended without an answer, in the state of this name.
    Failed(String),
}

impl Reply {
    pub(super) fn new(mut result: Value) -> Self {
        // 1.0 wraps the result of a send in an object that says which of the two it is.
        let wrapped = ["task", "message"].iter().find_map(|kind| result.get_mut(kind).map(Value::take));
        Self(wrapped.unwrap_or(result))
    }

    pub(super) fn task_id(&self) -> Option<&str> {
        self.0["id"].as_str()
    }

    pub(super) fn context_id(&self) -> Option<&str> {
        self.0["contextId"].as_str()
    }

    pub(super) fn state(&self) -> State {
        if self.0["parts"].is_array() {
            return State::Done;
        }
        let state = self.0["status"]["state"].as_str().unwrap_or("unknown");
        match state.trim_start_matches("TASK_STATE_").to_lowercase().replace(['_', '-'], " ").as_str() {
            "submitted" | "working" => State::Working,
            "completed" => State::Done,
            "input required" => State::WantsInput,
            other => State::Failed(other.into()),
        }
    }

    /// What the agent says about the task's state.
    pub(super) fn status(&self) -> String {
        text(&self.0["status"]["message"])
    }

    /// The message, else the artifacts, else the status, else the last thing that the agent said. A question for the
    /// asker follows the artifacts.
    pub(super) fn answer(&self) -> String {
        let mut sections: Vec<_> = [&self.0].into_iter().chain(list(&self.0["artifacts"])).map(text).collect();
        sections.retain(|section| !section.is_empty());
        if sections.is_empty() || self.state() == State::WantsInput {
            sections.push(self.status());
        }
        let is_the_agents = |message: &&Value| matches!(message["role"].as_str(), Some("agent" | "ROLE_AGENT"));
        let last_words = || list(&self.0["history"]).last().filter(is_the_agents).map(text);
        Some(sections.join("\n\n")).filter(|answer| !answer.is_empty()).or_else(last_words).unwrap_or_default()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The parts of a message or an artifact. Data and files get lines of their own.
fn text(holder: &Value) -> String {
    // An artifact that was streamed has a part for each chunk, and a chunk may end in the middle of a word.
    let between_texts = if holder["artifactId"].is_string() { "" } else { "\n" };
    let mut joined = String::new();
    let mut after_text = None;
    for part in list(&holder["parts"]) {
        let words = part["text"].as_str();
        joined += after_text.map_or("", |after_text| if after_text && words.is_some() { between_texts } else { "\n" });
        joined += &words.map_or_else(|| attachment(part), String::from);
        after_text = Some(words.is_some());
    }
    joined
}

/// A post holds only text: data as JSON, and a file as its address.
fn attachment(part: &Value) -> String {
    if let Some(data) = part.get("data") {
        return data.to_string();
    }
    let name = part["filename"].as_str().or(part["file"]["name"].as_str()).unwrap_or("a file");
    match part["url"].as_str().or(part["file"]["uri"].as_str()) {
        Some(url) => format!("[{name}: {url}]"),
        None => format!("[{name}, which cannot be posted]"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn says(text: &str) -> Value {
        json!({"role": "agent", "parts": [{"text": text}]})
    }

    #[test]
    fn the_answer_is_the_first_of_message_artifacts_status_and_history() {
        let chunks = json!({"artifactId": "a", "parts": [{"text": "for"}, {"text": "ty"}, {"data": {"n": 40}}]});
        let file = json!({"artifactId": "b", "parts": [{"file": {"name": "a.pdf", "uri": "https://files.example/a"}}]});
        let status = json!({"state": "completed", "message": says("status")});
        let mut task = json!({"id": "t", "status": status, "artifacts": [chunks, file], "history": [says("history")]});
        assert_eq!(Reply::new(json!({"message": says("message")})).answer(), "message");
        assert_eq!(Reply::new(task.clone()).answer(), "forty\n{\"n\":40}\n\n[a.pdf: https://files.example/a]");
        task["artifacts"].take();
        assert_eq!(Reply::new(json!({"task": task})).answer(), "status");
        task["status"]["message"].take();
        assert_eq!(Reply::new(task.clone()).answer(), "history");
        task["history"][0]["role"] = json!("user");
        assert_eq!(Reply::new(task).answer(), "");
    }

    #[test]
    fn states_are_read_in_both_spellings() {
        let state = |name| Reply::new(json!({"status": {"state": name}})).state();
        assert_eq!([state("input-required"), state("TASK_STATE_INPUT_REQUIRED")], [const { State::WantsInput }; 2]);
        assert_eq!(state("TASK_STATE_AUTH_REQUIRED"), State::Failed("auth required".into()));
        assert_eq!(Reply::new(json!(7)).state(), State::Failed("unknown".into()));
    }
}
