//! Folds a log into its flows, for a reader who does not take the hub's word for them.

use std::collections::{BTreeMap, HashMap};

use super::coordination::{Coordination, TurnType};
use super::flow::{Flow, FlowView, Namesakes, NewTurn, Placement, Turn, Unfinished};
use crate::room::entry::{Event, Post};
use crate::room::page::Hash;

/// The entries of a log that bear on flows. They are gathered first and folded afterwards, because what an erased turn
/// did is told only by the later entry that erased it.
#[derive(Debug, Clone, Default)]
pub struct FlowLog(BTreeMap<u64, Item>);

#[derive(Debug, Clone)]
enum Item {
    Turn(NewTurn, Option<Box<Coordination>>),
    /// With its flow's id.
    Erased(Turn, String),
    Timeout(String),
}

impl FlowLog {
    /// Notes the verified post at `seq`. One whose turn is out of shape is only a post.
    pub fn add_post(&mut self, seq: u64, at: u64, post: &Post, bound: bool) {
        if let Ok(Some(new)) = NewTurn::of(post.from, &post.message_id, &post.meta, bound) {
            let numbered = NewTurn { turn: Turn { seq, at, ..new.turn }, ..new };
            self.0.insert(seq, Item::Turn(numbered, Coordination::of(&post.meta).ok().flatten().map(Box::new)));
        }
    }

    /// Notes the event at `seq`.
    pub fn add_event(&mut self, seq: u64, event: &Event) {
        match event {
            Event::Timeout { flow, .. } => drop(self.0.insert(seq, Item::Timeout(flow.clone()))),
            Event::Redacted { target, turn, turn_record, .. } => match (self.0.get_mut(target), turn, turn_record) {
                (Some(Item::Turn(_, content)), ..) => *content = None,
                (None, Some(erased), Some(turn)) if turn.seq == *target => {
                    self.0.insert(*target, Item::Erased(**turn, erased.flow.clone()));
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// The flows that start in what was noted, newest first, each with all its turns.
    pub fn flows(&self) -> Vec<FlowView> {
        let mut flows: BTreeMap<u64, (Flow, Vec<Turn>)> = BTreeMap::new();
        let mut names: HashMap<Hash, Namesakes> = HashMap::new();
        let mut unfinished = Unfinished::default();
        for item in self.0.values() {
            let named = |id| names.get(&id).copied().unwrap_or_default();
            let going_by = |id: &str| named(Hash::of(id)).started;
            let (turn, id, placement) = match item {
                Item::Turn(new, _) => (&new.turn, &new.id, new.place(named, unfinished).ok()),
                Item::Erased(turn, flow) if turn.kind == TurnType::Propose => (turn, flow, Some(Placement::Starts)),
                Item::Erased(turn, flow) => (turn, flow, going_by(flow).map(Placement::Joins)),
                Item::Timeout(flow) => {
                    going_by(flow).and_then(|number| flows.get_mut(&number)?.0.time_out());
                    continue;
                }
            };
            let (flow, turns) = match placement {
                Some(Placement::Starts) => flows.entry(turn.seq).or_insert((Flow::start(id.clone(), turn), Vec::new())),
                Some(Placement::Joins(number)) if let Some(joined) = flows.get_mut(&number) => {
                    joined.0.take(turn);
                    joined
                }
                _ => continue,
            };
            turns.push(*turn);
            names.entry(turn.id_hash).or_default().add(flow.seq, turn);
            unfinished.add(flow, turn);
        }
        let said = |seq| if let Item::Turn(_, content) = self.0.get(&seq)? { content.as_deref() } else { None };
        flows.into_values().rev().map(|(flow, turns)| flow.view(turns, said)).collect()
    }
}
