//! The shape of `metadata.coordination`: what one turn of a flow says.
//!
//! Fields that are not known here are left alone, since other agents add their own.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::{decode_at, invalid};
use crate::Refusal;
use crate::message::meta::Meta;
use crate::room::policy::keywords;

/// Its key in a post's meta.
pub const COORDINATION: &str = "coordination";

/// The end of the year 9999. A later `due` was meant as milliseconds.
const LAST_DUE: u64 = 253_402_300_799;
const DELIVERABLE_FIELDS: [&str; 6] = ["id", "title", "summary", "fields", "refs", "review"];

keywords! {
    /// What a turn does.
    TurnType {
        /// Starts a flow with an offer.
        Propose,
        /// Puts another offer in its place.
        Counter,
        /// Agrees to the offer that stands.
        Accept,
        /// Confirms the agreement.
        Confirm,
        /// Hands over what was agreed.
        Deliver,
        /// Ends the flow as done.
        Complete,
        /// Ends it as not done.
        Cancel,
    }
}

keywords! {
    /// What the author wants done when a deadline passes. The hub only reports it.
    OnTimeout {
        /// Go on waiting.
        Hold,
        /// Give up.
        Cancel,
        /// Ask a person.
        Escalate,
    }
}

keywords! {
    /// What a reviewer makes of a deliverable.
    Verdict {
        /// It will do.
        Approve,
        /// It will not.
        Reject,
        /// The reviewer cannot tell.
        Unsure,
    }
}

/// One turn, as its author wrote it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Coordination {
    /// What it does.
    #[serde(rename = "type")]
    pub kind: TurnType,
    /// What the flow is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Plain values, or [`Deliverable`]s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Vec<Value>>,
    /// What the author picks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Value>,
    /// What the turn refers to, such as `deal:<termsHash>`.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// When the status should have moved, in epoch seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<u64>,
    /// What to do if it has not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_timeout: Option<OnTimeout>,
    /// What whoever does the work needs to know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brief: Option<Value>,
    /// The id of the option that the author favours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommend: Option<String>,
}

/// An option that is a piece of work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deliverable {
    /// What `recommend` and `choice` name.
    pub id: String,
    /// One line on what it is.
    pub title: String,
    /// More of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Its facts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Map<String, Value>>,
    /// Where its data is: URIs or DIDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refs: Option<Vec<String>>,
    /// What a reviewer made of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
}

/// A reviewer's word on a deliverable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Review {
    /// Whether it will do.
    pub verdict: Verdict,
    /// Why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// On a scale that the members choose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
}

impl Coordination {
    /// A turn that says nothing but its type.
    pub fn new(kind: TurnType) -> Self {
        let (goal, options, choice, reference, due, on_timeout, brief, recommend) = Default::default();
        Self { kind, goal, options, choice, reference, due, on_timeout, brief, recommend }
    }

    /// The turn in a post's meta, if there is one. A refusal names the field that is out of shape.
    pub fn of(meta: &Meta) -> Result<Option<Self>, Refusal> {
        let Some(value) = meta.value(COORDINATION)? else { return Ok(None) };
        let turn: Self = decode_at(COORDINATION, &value)?;
        turn.check().map(|()| Some(turn))
    }

    fn check(&self) -> Result<(), Refusal> {
        if self.due > Some(LAST_DUE) {
            return Err(invalid("coordination.due", "expected epoch seconds, not milliseconds"));
        }
        let Some(options) = &self.options else { return Ok(()) };
        let mut ids = std::collections::HashSet::new();
        for (number, option) in options.iter().enumerate() {
            let place = format!("coordination.options[{number}]");
            if let Some(Deliverable { id, .. }) = Deliverable::of(&place, option)?
                && !ids.insert(id)
            {
                return Err(invalid(&format!("{place}.id"), "an earlier option has this id"));
            }
        }
        let is_offered = |name: &String| ids.contains(name) || options.iter().any(|option| option == name);
        if !self.recommend.iter().all(is_offered) {
            return Err(invalid("coordination.recommend", "expected the id of one of `options`"));
        }
        Ok(())
    }
}

impl Deliverable {
    /// An object with none of a deliverable's fields is a plain value, such as a span of time.
    fn of(place: &str, option: &Value) -> Result<Option<Self>, Refusal> {
        if DELIVERABLE_FIELDS.iter().all(|field| option.get(field).is_none()) {
            return Ok(None);
        }
        let deliverable: Self = decode_at(place, option)?;
        let is_link = |reference: &String| Url::parse(reference).is_ok_and(|url| url.scheme() != "data");
        if deliverable.id.trim().is_empty() {
            return Err(invalid(&format!("{place}.id"), "expected a name that is not blank"));
        }
        if !deliverable.refs.iter().flatten().all(is_link) {
            return Err(invalid(&format!("{place}.refs"), "expected URIs or DIDs, never the data itself"));
        }
        Ok(Some(deliverable))
    }
}
