//! Which records a command needs on the desk before it can be decided, and what time has done to them meanwhile.

use roomhub_protocol::Refusal;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::work::mission::Mission;

use super::{Ask, Asker, flows, missions, rights};
use crate::room::limits::Charges;
use crate::room::state::Effects;
use crate::room::{Action, Answer, Command, NewPost, State};
use crate::store::{Change, Record, RecordKey, Timed};

fn own_charges(action: &Action) -> Charges {
    let post = matches!(action, Action::Post(_));
    Charges { post, op: !post, ..Charges::default() }
}

impl State {
    /// What to load next for `command`; one record may lead to another. A load holds the room up, so a command that is
    /// refused whatever the records say gets its refusal here instead.
    pub(in crate::room) fn missing(&mut self, command: &Command, now: u64) -> Result<Vec<RecordKey>, Refusal> {
        let mut keys = self.keys(command);
        keys.retain(|key| !self.desk.has(key));
        if let Command::Signed(sender, action) = command
            && !keys.is_empty()
        {
            self.replay.check(sender.receipt, now)?;
            let asker = rights::identify(self, sender.did, action)?;
            let ask = Ask { state: self, asker, context_id: None, now };
            rights::check(&ask, action)?;
            let own = own_charges(action);
            let (open_post, join) =
                (own.post && rights::shares_open_rate(&ask), matches!(ask.asker, Asker::Stranger(_)));
            self.paces.allow(sender.did, Charges { open_post, join, ..own }, &self.limits(), now)?;
        }
        Ok(keys)
    }

    /// A refusal is otherwise free. After a load it counts against the sender's rate, which so bounds their loads.
    pub(in crate::room) fn handle_after_load(&mut self, command: Command, now: u64) -> Result<Answer, Refusal> {
        let Command::Signed(sender, action) = &command else { return self.handle(command, now) };
        let (did, charges, limits) = (sender.did, own_charges(action), self.limits());
        self.handle(command, now).inspect_err(|_| drop(self.paces.spend(did, charges, &limits, now, || Ok(()))))
    }

    pub(in crate::room) fn receive(&mut self, records: Vec<(RecordKey, Record)>) {
        records.into_iter().for_each(|(key, record)| self.desk.put(key, record, 0));
    }

    fn keys(&self, command: &Command) -> Vec<RecordKey> {
        match command {
            Command::Due(timed) => vec![RecordKey::Timed(*timed)],
            Command::Signed(_, Action::Post(Ok(NewPost { turn: Some(turn), .. }))) => flows::keys(self, turn),
            Command::Signed(_, Action::Op { op, .. }) | Command::Operator(Action::Op { op, .. }) => {
                let mission = op.changed_mission().and_then(|id| Mission::number(id).ok());
                let memory = match &**op {
                    Op::MemoryPut(put) => Some(&*put.key),
                    op => missions::key_asked_for(op, mission.and_then(|number| self.desk.mission(number))),
                };
                let mission = mission.map(|number| RecordKey::Timed(Timed::Mission(number)));
                mission.into_iter().chain(memory.map(|key| RecordKey::Memory(key.into()))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Runs before a command, so that one which beats the job after a restart finds the deadline missed all the same.
    pub(super) fn pass_deadlines(&mut self, command: &Command, now: u64) {
        for key in self.keys(command) {
            let RecordKey::Timed(timed) = key else { continue };
            let effects = match timed {
                _ if self.room.closed_at.is_some() => {
                    let is_due = matches!(command, Command::Due(_));
                    Effects {
                        changes: is_due.then_some(Change::DropDeadline(timed)).into_iter().collect(),
                        events: Vec::new(),
                    }
                }
                Timed::Flow(number) => flows::time_out(self, number, now),
                Timed::Mission(number) => missions::lapse(self, number, now),
            };
            self.apply(effects, now);
        }
    }
}
