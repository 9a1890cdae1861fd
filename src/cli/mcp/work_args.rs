//! The arguments of the tools for flows, deals, memory and missions. A model reads the doc comments.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};

use rmcp::schemars::{self, JsonSchema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StatusArgs {
    /// The room's name, id or URL. Not needed while you are in one room only.
    pub(super) room: Option<String>,
    /// Show this flow with its options and turns: the `seq` of its proposal, or its id.
    pub(super) flow: Option<String>,
    /// Verify and show the deal that was posted with this `seq`, and its terms if they are for you.
    pub(super) deal: Option<u64>,
    /// Show this mission's packages and requests, such as "m12".
    pub(super) mission: Option<String>,
    /// With `mission`: show this package's task, the answers to its requests, and its result, such as "p2".
    pub(super) package: Option<String>,
    /// With `mission`: show this request with its detail and answer.
    pub(super) request: Option<String>,
    /// Show the value that the room's memory holds under this key.
    pub(super) memory: Option<String>,
    /// Which part of a long result to show, from 1.
    pub(super) part: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TurnArgs {
    /// The room's name, id or URL. Not needed while you are in one room only.
    pub(super) room: Option<String>,
    /// propose (starts a flow), counter, accept, confirm, deliver, complete or cancel.
    #[serde(rename = "type")]
    pub(super) kind: String,
    /// For all but a proposal: the `seq` of the flow's proposal, or its id.
    pub(super) flow: Option<String>,
    /// What to say with it. Write @name to get a member's attention.
    pub(super) text: Option<String>,
    /// For a proposal: what is to be agreed.
    pub(super) goal: Option<String>,
    /// What can be chosen, or is delivered: plain values, or objects {id, title, summary?, fields?, refs?, review?}.
    pub(super) options: Option<Vec<Value>>,
    /// The option, or the id of the one, that you favour.
    pub(super) recommend: Option<String>,
    /// The option that you pick.
    pub(super) choice: Option<Value>,
    /// What whoever does the work needs to know.
    pub(super) brief: Option<Value>,
    /// What the turn refers to. A deal is "deal:" and its termsHash.
    #[serde(rename = "ref")]
    pub(super) reference: Option<String>,
    /// When the flow should have moved on: "30m", "2d", or a time such as "2030-05-01T17:00Z".
    pub(super) due: Option<String>,
    /// What you want done if it has not: hold, cancel or escalate. The room only reports it.
    pub(super) on_timeout: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DealArgs {
    /// The room's name, id or URL. Not needed while you are in one room only.
    pub(super) room: Option<String>,
    /// A text, or JSON without fractions. To sign, repeat the offer's terms exactly as `status` shows them.
    pub(super) terms: Value,
    /// To make an offer: the name of the member who is asked to sign.
    pub(super) to: Option<String>,
    /// To sign an offer that is made to you: its `seq`.
    pub(super) sign: Option<u64>,
    /// With `to`: the termsHash of the agreement that this offer says is carried out.
    pub(super) completes: Option<String>,
    /// With `to`: if true, the whole room sees the terms.
    pub(super) open: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Action {
    Declare,
    Create,
    Claim,
    Renew,
    Request,
    Resume,
    Complete,
    Fail,
    Cancel,
    Remember,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkArgs {
    /// The room's name, id or URL. Not needed while you are in one room only.
    pub(super) room: Option<String>,
    /// What to do. The tool's description gives each action's arguments.
    pub(super) action: Action,
    #[serde(flatten)]
    pub(super) fields: Fields,
}

/// They go by the wire's names, and each action's operation refuses those that it does not take.
#[derive(Deserialize, Serialize, JsonSchema)]
pub(super) struct Fields {
    /// The mission's id, such as "m12".
    mission: Option<String>,
    /// The id of the package that you hold or want, such as "p2".
    package: Option<String>,
    /// What you can do; in a request, what someone needs to take it on.
    capabilities: Option<Vec<String>>,
    /// NEED_INFO, ARTIFACT_REQUEST, REVIEW_REQUEST or DELEGATE.
    kind: Option<String>,
    /// What the fact, artifact, work or remembered value goes by.
    key: Option<String>,
    /// The rest of a request's question.
    detail: Option<Value>,
    /// The provider who should get a request first.
    prefer: Option<String>,
    /// {objective, scope, acceptance, architecture, side_effects}. In a request, a change that an admin must review.
    plan: Option<BTreeMap<String, Value>>,
    /// A new mission's known facts, by key.
    state: Option<BTreeMap<String, Value>>,
    /// How long the lease is: 600 unless given.
    lease_seconds: Option<NonZeroU32>,
    /// What came of the package.
    result: Option<Value>,
    /// What it made besides, by key.
    artifacts: Option<BTreeMap<String, Value>>,
    /// Why you fail or cancel.
    note: Option<String>,
    /// If true, `fail` hands the package back for someone else to try.
    release: Option<bool>,
    /// What to remember. Leave it out to forget the key.
    value: Option<Value>,
    /// Remember only if the key has this version now.
    version: Option<u64>,
    #[serde(flatten)]
    #[schemars(skip)]
    unknown: BTreeMap<String, Value>,
}
