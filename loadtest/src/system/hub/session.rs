//! A member's WebSocket session with a hub: logging in, calls, and finding posts in what it delivers.

use anyhow::{Context as _, Result, bail};
use roomhub_protocol::Identity;
use roomhub_protocol::message::rpc::{self, Frame};
use roomhub_protocol::message::session::{self, Challenge, Login};
use serde::Serialize;

use crate::generator::link::{Event, Link, Scanner};
use crate::generator::{frames, marker};
use crate::workload::Form;

/// Connects to `address`, which is one way to the hub at `origin`.
pub(crate) async fn log_in(address: &str, origin: &str, member: &Identity) -> Result<Link> {
    let (mut link, greeting) = Link::open(&format!("{}/ws", address.replacen("http", "ws", 1))).await?;
    let challenge = serde_json::from_slice::<Frame>(&greeting).ok().and_then(|frame| frame.params);
    let Challenge { challenge } = serde_json::from_str(challenge.context("the server sent no challenge")?.get())?;
    call(&mut link, session::AUTH, Login::sign(member, &challenge, origin)).await?;
    Ok(link)
}

/// Makes one call and waits for it to succeed.
pub(crate) async fn call(link: &mut Link, method: &str, params: impl Serialize) -> Result<()> {
    link.send(&frames::text(rpc::request(0, method, params))).await?;
    loop {
        let message = link.receive().await?;
        let frame: Frame = serde_json::from_slice(&message)?;
        if frame.id.is_some() {
            return frame.verdict().map(drop).with_context(|| format!("the hub refused {method}"));
        }
    }
}

/// Reports the posts in one delivery of `form`, and gives whether there were any.
pub(super) fn find_posts(form: Form, delivery: &[u8], on: &mut dyn FnMut(Event)) -> bool {
    // An envelope holds one post, and its text a second time in the author's proof.
    let most = if form == Form::Log { usize::MAX } else { 1 };
    marker::find_all(delivery).take(most).map(|marker| on(Event::Post(marker))).count() > 0
}

pub(super) struct Deliveries(pub(super) Form);

impl Scanner for Deliveries {
    fn scan(&mut self, message: &[u8], on: &mut dyn FnMut(Event)) -> Result<()> {
        if find_posts(self.0, message, on) {
            on(Event::Evidence(message));
            return Ok(());
        }
        let frame: Frame = serde_json::from_slice(message).context("the hub sent something that is not JSON-RPC")?;
        match frame.method.as_deref() {
            None => {
                frame.verdict().context("the hub refused a post")?;
                on(Event::Acknowledged);
            }
            Some(session::ENDED) => bail!("the hub ended a subscription: {}", String::from_utf8_lossy(message)),
            // A page without posts is still a link in the chain.
            Some(session::PAGE) => on(Event::Evidence(message)),
            Some(_) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use roomhub_protocol::message::rpc::Dialect;
    use roomhub_protocol::{Reason, Refusal, json};
    use serde_json::json;

    use super::*;
    use crate::generator::marker::Marker;

    fn scan(form: Form, message: &str) -> Result<(Vec<Marker>, usize)> {
        let (mut posts, mut acknowledged) = (Vec::new(), 0);
        Deliveries(form).scan(message.as_bytes(), &mut |event| match event {
            Event::Post(marker) => posts.push(marker),
            Event::Acknowledged => acknowledged += 1,
            Event::Evidence(_) | Event::Answer(_) => {}
        })?;
        Ok((posts, acknowledged))
    }

    #[test]
    fn a_page_gives_each_post_and_an_envelope_its_one() {
        let [first, second] = [0, 1].map(|number| Marker { author: 3, number });
        let entries = [first, second, second].map(|marker| json!({"text": marker.to_string()}).to_string());
        let page = rpc::notification(session::PAGE, json!({"entries": entries}));
        assert_eq!(scan(Form::Log, &page).unwrap(), (vec![first, second, second], 0));

        let text = first.to_string();
        let envelope = rpc::notification("message/send", json!({"text": text, "author_proof": {"text": text}}));
        assert_eq!(scan(Form::Envelope, &envelope).unwrap(), (vec![first], 0));
    }

    #[test]
    fn an_outcome_acknowledges_and_a_refusal_fails() {
        let answer = |verdict: Result<_, _>| rpc::response(Some(&json::raw(&1)), Dialect::V03, verdict);
        assert_eq!(scan(Form::Log, &answer(Ok(json!({"seq": 1})))).unwrap(), (vec![], 1));
        let error = scan(Form::Log, &answer(Err(Refusal::new(Reason::Overloaded, "wait")))).unwrap_err();
        assert_eq!(format!("{error:#}"), "the hub refused a post: overloaded: wait");
    }
}
