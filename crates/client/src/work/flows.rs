//! Taking turns, and learning how flows stand: from the hub, or from the log.

use std::num::NonZeroUsize;

use futures_util::StreamExt as _;
use roomhub_protocol::Reason;
use roomhub_protocol::room::Bounded;
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::outcome::Posted;
use roomhub_protocol::work::FlowLog;
use roomhub_protocol::work::coordination::{COORDINATION, Coordination, TurnType};
use roomhub_protocol::work::flow::{FlowQuery, FlowView};

use crate::{Content, Cursor, Error, NewPost, Origin, Room, Verified, start_of_list};

/// Which flows to give. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct FlowFilter {
    /// Only the flow that goes by this.
    pub id: Option<Bounded<256>>,
    /// Only so many of the newest.
    pub limit: Option<NonZeroUsize>,
}

impl FlowFilter {
    /// The one flow that goes by `id`.
    pub fn one(id: &str) -> Result<Self, Error> {
        Ok(Self { id: Some(id.parse().map_err(|_| Error::NoSuchFlow)?), limit: None })
    }

    /// The flows, which `hub` gives in parts: of the list, or with an `id` of that flow's turns. `part` fetches one.
    pub async fn fetch<E, F>(&self, hub: &Origin, part: impl Fn(Op) -> F) -> Result<Vec<FlowView>, E>
    where
        F: Future<Output = Result<List<FlowView>, E>>,
        E: From<Error>,
    {
        let part = |Paging { cursor, limit }| part(Op::Flows(FlowQuery { id: self.id.clone(), cursor, limit }));
        if self.id.is_none() {
            return start_of_list(hub, self.limit, part).await;
        }
        let joined = start_of_list(hub, None, part).await?.into_iter().reduce(|mut earlier, later| {
            earlier.turns.extend(later.turns);
            FlowView { turns: earlier.turns, ..later }
        });
        Ok(vec![joined.ok_or(Error::NoSuchFlow)?])
    }
}

/// Notes in `log` what `entry` means for flows.
pub fn fold_flows(log: &mut FlowLog, entry: &Verified) {
    match &entry.content {
        Content::Post { post, meta_bound } => log.add_post(entry.seq, entry.at.unwrap_or(0), post, *meta_bound),
        Content::Event(event) => log.add_event(entry.seq, event),
        _ => {}
    }
}

impl Room {
    /// Posts `post` as the proposal of a new flow, which goes by the post's `message_id`.
    pub async fn propose(&self, proposal: Coordination, post: NewPost) -> Result<Posted, Error> {
        self.post_turn(&Coordination { kind: TurnType::Propose, ..proposal }, post).await
    }

    /// Posts `post` as a further turn of `flow`. It takes a flow that was looked up, rather than an id, because a
    /// room gives a turn that names no flow to whichever is the only unfinished one.
    pub async fn take_turn(&self, flow: &FlowView, turn: &Coordination, post: NewPost) -> Result<Posted, Error> {
        self.post_turn(turn, post.reply_to(&flow.id)).await
    }

    async fn post_turn(&self, turn: &Coordination, post: NewPost) -> Result<Posted, Error> {
        let post = NewPost { meta: post.meta.with(COORDINATION, turn), ..post };
        // A hub that cannot read the post cannot refuse it.
        Coordination::of(&post.meta)?;
        self.post(&post).await
    }

    /// The flow that goes by `id`, with all its turns.
    pub async fn flow(&self, id: &str) -> Result<FlowView, Error> {
        self.flows(&FlowFilter::one(id)?).await?.pop().ok_or(Error::NoSuchFlow)
    }

    /// Flows, newest first, on the hub's word. The hub of a member-only room knows none, so there the log is folded.
    pub async fn flows(&self, filter: &FlowFilter) -> Result<Vec<FlowView>, Error> {
        match filter.fetch(&self.address.hub, |op| async move { self.perform::<List<FlowView>>(&op).await }).await {
            Err(error) if error.reason() == Some(Reason::PlaintextRefused) => self.flows_from_log(filter).await,
            flows => flows,
        }
    }

    /// The same, worked out from all of the verified log that this member can read.
    pub async fn flows_from_log(&self, filter: &FlowFilter) -> Result<Vec<FlowView>, Error> {
        let mut log = FlowLog::default();
        self.read_all(|entry| fold_flows(&mut log, entry)).await?;
        let mut flows = log.flows();
        if let Some(id) = &filter.id {
            return Ok(vec![flows.into_iter().find(|flow| flow.id == **id).ok_or(Error::NoSuchFlow)?]);
        }
        flows.truncate(filter.limit.map_or(usize::MAX, usize::from));
        Ok(flows)
    }

    /// Shows `visit` each entry that is kept and that this member may read, in order.
    pub async fn read_all(&self, mut visit: impl FnMut(&Verified)) -> Result<(), Error> {
        let mut cursor = Cursor::default();
        let mut batches = self.catch_up(cursor.clone());
        while let Some(batch) = batches.next().await {
            match batch {
                Ok(entries) => entries.iter().for_each(|entry| {
                    visit(entry);
                    cursor.advance(entry);
                }),
                Err(error) if cursor.pass_pruned(&error).is_some() => batches = self.catch_up(cursor.clone()),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
