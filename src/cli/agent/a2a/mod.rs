//! An agent that speaks A2A 1.0 or 0.3 over JSON-RPC: send it the question, and poll its task to the end.

mod card;
mod link;
mod reply;

use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::header::HeaderValue;
use roomhub_protocol::Did;
use roomhub_protocol::message::rpc::{self, Dialect};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use url::Url;

use self::link::{Link, Trouble};
use self::reply::{Reply, State};
use super::{Failure, Question};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const CANCEL_WITHIN: Duration = Duration::from_secs(3);
/// How many askers may have a task waiting for their input. Past it the oldest is forgotten.
const MAX_WAITING: usize = 64;
/// How much of an agent's complaint is logged.
const EXCERPT_BYTES: usize = 500;

pub(super) struct Remote {
    link: Link,
    dialect: Dialect,
    tenant: Option<String>,
    time_limit: Duration,
    /// The task that is being followed.
    running: Option<String>,
}

/// What makes a room one conversation for the agent. The ids are the agent's own.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Thread {
    context_id: Option<String>,
    /// Tasks that asked these members a question.
    waiting: Vec<(Did, String)>,
}

impl Thread {
    /// Whether a task has ended with a question rather than an answer.
    pub(super) fn wants_input(&self) -> bool {
        !self.waiting.is_empty()
    }
}

impl Remote {
    /// Reads the agent's card. `endpoint` overrides the address in it.
    pub(super) async fn find(url: &Url, endpoint: Option<&Url>, headers: &[String], limit: Duration) -> Result<Self> {
        let mut headers = link::headers(headers)?;
        let interface = card::interface(&card::fetch(url, &headers).await?, url)?;
        let endpoint = match endpoint {
            Some(endpoint) => endpoint.clone(),
            None => card::endpoint(url, &interface.url, !headers.is_empty())?,
        };
        let version = if interface.dialect == Dialect::V1 { "1.0" } else { "0.3" };
        headers.insert("a2a-version", HeaderValue::from_static(version));
        let link = Link::new(&endpoint, headers)?;
        Ok(Self { link, dialect: interface.dialect, tenant: interface.tenant, time_limit: limit, running: None })
    }

    pub(super) async fn answer(&mut self, question: &Question, thread: &mut Thread) -> Result<String, Failure> {
        let mut setback = None;
        let Ok(ended) = timeout(self.time_limit, self.run_task(question, thread, &mut setback)).await else {
            self.cancel().await;
            let why = setback.map_or("--timeout gives it longer".into(), |trouble| trouble.to_string());
            return Err(anyhow!("the agent gave no answer in {} s; {why}", self.time_limit.as_secs()).into());
        };
        self.running = None;
        let reply = ended.map_err(|trouble| match trouble {
            Trouble::Unauthorised(_) | Trouble::Absent(_) => Failure::Lasting(trouble.into()),
            _ => Failure::Passing(trouble.into()),
        })?;

        thread.context_id = reply.context_id().map(String::from).or(thread.context_id.take());
        match (reply.state(), reply.task_id()) {
            (State::Failed(state), _) => {
                let complaint =
                    format!("the agent's task ended as `{}`. {}", excerpt(&state), excerpt(&reply.status()));
                return Err(anyhow!("{}", complaint.trim_end()).into());
            }
            (State::WantsInput, Some(task)) => {
                thread.waiting.insert(0, (question.from, task.into()));
                thread.waiting.truncate(MAX_WAITING);
            }
            _ => {}
        }
        Ok(reply.answer())
    }

    /// Tells the agent that nobody waits for its task any more. It is free to carry on.
    pub(super) async fn cancel(&mut self) {
        if let Some(task) = self.running.take() {
            let _ = timeout(CANCEL_WITHIN, self.call(self.spelling("CancelTask", "tasks/cancel"), json!({"id": task})))
                .await;
        }
    }

    /// Runs until the task stops working, keeping in `setback` what holds it up.
    async fn run_task(
        &mut self,
        question: &Question,
        thread: &mut Thread,
        setback: &mut Option<Trouble>,
    ) -> Result<Reply, Trouble> {
        let mut continued =
            thread.waiting.extract_if(.., |(asker, _)| *asker == question.from).last().map(|(_, id)| id);
        let mut pause = FIRST_PAUSE;
        loop {
            let attempt = match &self.running {
                None => self.send(question, thread.context_id.as_deref(), continued.as_deref()).await,
                Some(task) => self.call(self.spelling("GetTask", "tasks/get"), json!({"id": task})).await,
            };
            let is_following = self.running.is_some();
            *setback = match attempt.map(Reply::new) {
                Ok(reply) if reply.state() != State::Working => return Ok(reply),
                Ok(reply) => {
                    let task = reply.task_id().ok_or_else(|| Trouble::Unexpected("its task has no id".into()))?;
                    self.running = Some(task.into());
                    None
                }
                // An agent that was restarted may have forgotten the conversation.
                Err(Trouble::Refused(_)) if !is_following && thread.context_id.is_some() => {
                    (*thread, continued) = (Thread::default(), None);
                    None
                }
                Err(trouble @ Trouble::Unavailable(..)) => Some(trouble),
                Err(trouble @ Trouble::Interrupted(_)) if is_following => Some(trouble),
                Err(trouble) => return Err(trouble),
            };
            let asked = if let Some(Trouble::Unavailable(_, wait)) = setback { *wait } else { Duration::ZERO };
            sleep(pause.max(asked)).await;
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }

    async fn send(&self, question: &Question, context: Option<&str>, task: Option<&str>) -> Result<Value, Trouble> {
        let (mut message, configuration) = match self.dialect {
            Dialect::V1 => {
                (json!({"role": "ROLE_USER", "parts": [{"text": question.text}]}), json!({"returnImmediately": true}))
            }
            Dialect::V03 => (
                json!({"kind": "message", "role": "user", "parts": [{"kind": "text", "text": question.text}]}),
                json!({"blocking": false}),
            ),
        };
        for (field, id) in [("messageId", Some(question.id.as_str())), ("contextId", context), ("taskId", task)] {
            if let Some(id) = id {
                message[field] = id.into();
            }
        }
        self.call(self.dialect.send_method(), json!({"message": message, "configuration": configuration})).await
    }

    async fn call(&self, method: &str, mut params: Value) -> Result<Value, Trouble> {
        if let Some(tenant) = &self.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        self.link.call(rpc::request(1, method, params)).await
    }

    fn spelling(&self, v1: &'static str, v03: &'static str) -> &'static str {
        if self.dialect == Dialect::V1 { v1 } else { v03 }
    }
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(EXCERPT_BYTES)]
}
