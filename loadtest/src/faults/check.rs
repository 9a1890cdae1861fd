//! Holds a room's history to the hub's promises. It is a plain function of what members were told and what is stored.

use std::collections::HashMap;
use std::fmt;

use roomhub_client::{Breach, Error};

use super::history::{Fact, Form, History, Item, Stay};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Promise {
    /// What is acknowledged is stored, at the place that the answer gave.
    Durable,
    /// A post is stored at most once, and not at all if it was refused.
    Once,
    /// All readers see one order without gaps, and a connection's posts keep theirs.
    Order,
    /// Nobody sees what was not stored.
    Stored,
    /// Nobody gets or posts anything after their removal.
    Removal,
    /// No two signed heads of a room disagree.
    Heads,
    /// Every reader gets all that is theirs in the end.
    Complete,
    /// A retry hides every fault, and the hub is soon back.
    Available,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Finding {
    pub(super) promise: Promise,
    detail: String,
}

impl Promise {
    pub(super) fn broken(self, detail: impl fmt::Display) -> Finding {
        Finding { promise: self, detail: detail.to_string() }
    }
}

impl Finding {
    /// For an error that the client library gave a member who was `doing` something.
    pub(super) fn of(doing: impl fmt::Display, error: &Error) -> Self {
        let promise = match error {
            Error::Untrusted(Breach::OutOfSequence { .. }) => Promise::Order,
            Error::Untrusted(Breach::Forked(_) | Breach::RolledBack(_)) => Promise::Heads,
            Error::Untrusted(_) => Promise::Stored,
            _ => Promise::Available,
        };
        promise.broken(format_args!("{doing}: {error}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.promise, self.detail)
    }
}

/// All that is wrong. `log` is the whole of the stored one, read after `history` was taken.
pub(super) fn check(history: &History, log: &[Item]) -> Vec<Finding> {
    let mut findings = history.noticed.clone();
    let lost = history.acknowledged.iter().filter(|item| !is_stored(item, log));
    findings.extend(lost.map(|Item { seq, fact, .. }| {
        Promise::Durable.broken(format_args!("{fact:?} was acknowledged as entry {seq}, and is not stored there"))
    }));
    findings.extend(stored_posts(history, log));
    findings.extend(heads(history, log));
    let reordered = history.pipelines.iter().filter(|numbers| !numbers.is_sorted());
    findings.extend(
        reordered
            .map(|numbers| Promise::Order.broken(format_args!("one connection's posts became entries {numbers:?}"))),
    );
    for stay in &history.stays {
        findings.extend(deliveries(stay, log).into_iter().map(|Finding { promise, detail }| {
            let (form, joined) = (stay.form, stay.joined.unwrap_or_default());
            promise.broken(format_args!("the {form} reader who joined at entry {joined} {detail}"))
        }));
    }
    findings
}

fn is_stored(item: &Item, log: &[Item]) -> bool {
    let stored = item.seq.checked_sub(1).and_then(|place| log.get(place as usize));
    stored.is_some_and(|stored| stored.fact == item.fact)
}

fn stored_posts(history: &History, log: &[Item]) -> Vec<Finding> {
    let refused: HashMap<_, _> = history.refused.iter().map(|(id, joined)| (id, joined)).collect();
    let (mut findings, mut places, mut members) = (Vec::new(), HashMap::new(), HashMap::new());
    for Item { seq, fact, .. } in log {
        match fact {
            Fact::Joined(member) => _ = members.insert(member, seq),
            Fact::Left(member) | Fact::Removed(member) => _ = members.remove(member),
            Fact::Post { from, id, .. } => {
                if let Some(first) = places.insert(id, seq) {
                    findings.push(Promise::Once.broken(format_args!("entries {first} and {seq} are the same post")));
                }
                // An attempt that was held up on its way may rightly count once its author has joined again.
                if refused.get(id).is_some_and(|joined| members.get(from) == Some(joined)) {
                    findings.push(Promise::Once.broken(format_args!("entry {seq} is a post that was refused")));
                }
                if !members.contains_key(from) {
                    findings.push(Promise::Removal.broken(format_args!("entry {seq} is a post by no member")));
                }
            }
            Fact::Other => {}
        }
    }
    findings
}

fn heads(history: &History, log: &[Item]) -> Option<Finding> {
    let told = history.acknowledged.iter().chain(history.stays.iter().flat_map(|stay| &stay.got));
    let (mut hashes, signed) = (HashMap::new(), log.iter().chain(told).filter_map(|item| Some((item.seq, item.hash?))));
    let fork = signed.filter(|(seq, hash)| hashes.entry(*seq).or_insert(*hash) != hash).map(|(seq, _)| seq).min()?;
    Some(Promise::Heads.broken(format_args!("the room signed two different logs of {fork} entries")))
}

fn deliveries(stay: &Stay, log: &[Item]) -> Vec<Finding> {
    let Some(joined) = stay.joined else { return Vec::new() };
    let since_join = || log.iter().skip_while(|item| item.seq < joined);
    let is_departure = |item: &&Item| matches!(item.fact, Fact::Left(who) | Fact::Removed(who) if who == stay.member);
    let departure = since_join().find(is_departure).map(|item| item.seq);
    let is_in_time = |item: &&Item| departure.is_none_or(|departure| item.seq <= departure);
    let owed: Vec<_> =
        since_join().take_while(is_in_time).filter(|item| is_for(stay, item)).map(|item| item.seq).collect();

    let mut findings = Vec::new();
    if let Some(Item { seq, .. }) = stay.got.iter().find(|item| !is_stored(item, log)) {
        findings.push(Promise::Stored.broken(format_args!("got an entry {seq} that is not stored")));
    }
    if let Some(Item { seq, .. }) = stay.got.iter().find(|item| !is_in_time(item)) {
        findings.push(Promise::Removal.broken(format_args!("got entry {seq} after their departure")));
    }
    if (stay.was_ended || stay.was_turned_away) && departure.is_none() {
        findings.push(Promise::Durable.broken("was shut out, and no departure is stored"));
    }

    let mut reached = 0;
    for Item { seq, .. } in stay.got.iter().filter(is_in_time) {
        match owed.binary_search(seq) {
            Ok(place) if place == reached => reached += 1,
            // A push comes at least once.
            Ok(place) if place < reached && stay.form.is_pushed() => {}
            _ => {
                let due = owed.get(reached).map_or("nothing".into(), |due| format!("entry {due}"));
                findings.push(Promise::Order.broken(format_args!("got entry {seq} when {due} was due")));
                return findings;
            }
        }
    }
    // One who has departed cannot connect again, and the route of a later stay replaces this one's.
    let has_returned = since_join().any(|item| item.seq > joined && item.fact == Fact::Joined(stay.member));
    let is_owed_all = departure.is_none() || stay.was_ended || (stay.form.is_pushed() && !has_returned);
    if let Some(missing) = owed.get(reached).filter(|_| is_owed_all) {
        findings.push(Promise::Complete.broken(format_args!("never got entry {missing}")));
    }
    findings
}

/// Whether the stay's form carries `item`.
fn is_for(stay: &Stay, item: &Item) -> bool {
    match (stay.form, &item.fact) {
        (Form::Log | Form::Read, _) => true,
        (_, Fact::Post { from, .. }) => *from != stay.member,
        (_, fact) => *fact == Fact::Removed(stay.member),
    }
}

#[cfg(test)]
mod tests {
    use roomhub_protocol::Did;
    use roomhub_protocol::room::page::Hash;
    use strum::VariantArray as _;

    use super::*;

    fn did(number: u8) -> Did {
        Did::from_public_key(&[number; 32])
    }

    fn post(id: &str) -> Fact {
        Fact::Post { from: did(1), id: id.into(), text: "text".into() }
    }

    /// The reader joins at entry 2, is sent the posts 3 to 5, and is removed at 6. Entry 7 is not for them.
    fn faithful(form: Form) -> (History, Vec<Item>) {
        let [first, second, third, late] = ["a", "b", "c", "d"].map(post);
        let facts = [Fact::Joined(did(1)), Fact::Joined(did(2)), first, second, third, Fact::Removed(did(2)), late];
        let item = |(fact, seq)| Item { seq, hash: Some(Hash([seq as u8; 32])), fact };
        let log: Vec<_> = facts.into_iter().zip(1..).map(item).collect();
        let got = log[if matches!(form, Form::Log | Form::Read) { 1 } else { 2 }..6].to_vec();
        let stay = Stay { joined: Some(2), got, was_ended: !form.is_pushed(), ..Stay::new(did(2), form) };
        (History { acknowledged: log.clone(), stays: vec![stay], ..History::default() }, log)
    }

    /// Asserts that in every form `plant` breaks just the promises `expected`.
    #[track_caller]
    fn assert_breaks(expected: &[Promise], plant: impl Fn(&mut History, &mut Vec<Item>)) {
        Form::VARIANTS.iter().for_each(|form| assert_eq!(broken(*form, &plant), expected, "{form}"));
    }

    fn broken(form: Form, plant: impl Fn(&mut History, &mut Vec<Item>)) -> Vec<Promise> {
        let (mut history, mut log) = faithful(form);
        plant(&mut history, &mut log);
        check(&history, &log).iter().map(|finding| finding.promise).collect()
    }

    #[test]
    fn a_faithful_history_passes() {
        assert_breaks(&[], |_, _| {});
    }

    #[test]
    fn a_lost_post_is_caught() {
        assert_breaks(&[Promise::Durable], |_, log| log.truncate(6));
        assert_breaks(&[Promise::Durable], |_, log| log[6].fact = post("other"));
    }

    #[test]
    fn a_post_that_is_stored_twice_or_despite_a_refusal_is_caught() {
        assert_breaks(&[Promise::Once], |_, log| log.push(Item { seq: 8, hash: None, fact: post("a") }));
        assert_breaks(&[Promise::Once], |history, _| history.refused.push(("b".into(), 1)));
        assert_breaks(&[], |history, log| {
            history.refused.push(("e".into(), 1));
            let later = [Fact::Left(did(1)), Fact::Joined(did(1)), post("e")];
            log.extend(later.into_iter().zip(8..).map(|(fact, seq)| Item { seq, hash: None, fact }));
        });
    }

    #[test]
    fn a_gap_and_a_swap_are_caught() {
        assert_breaks(&[Promise::Order], |history, _| history.stays[0].got.retain(|item| item.seq != 4));
        assert_breaks(&[Promise::Order], |history, _| history.stays[0].got.swap(1, 2));
        assert_breaks(&[Promise::Order], |history, _| history.pipelines.push(vec![3, 5, 4]));
    }

    #[test]
    fn only_a_push_may_be_repeated() {
        for form in Form::VARIANTS {
            let repeat = |history: &mut History, _: &mut Vec<Item>| history.stays[0].got.extend_from_within(1..);
            assert_eq!(broken(*form, repeat), if form.is_pushed() { vec![] } else { vec![Promise::Order] });
        }
    }

    #[test]
    fn a_delivery_that_is_not_stored_is_caught() {
        assert_breaks(&[Promise::Stored], |history, _| history.stays[0].got[1].fact = post("other"));
    }

    #[test]
    fn a_delivery_or_a_post_after_a_removal_is_caught() {
        assert_breaks(&[Promise::Removal], |history, log| history.stays[0].got.push(log[6].clone()));
        let fact = Fact::Post { from: did(2), id: "e".into(), text: "text".into() };
        assert_breaks(&[Promise::Removal], |_, log| log.push(Item { seq: 8, hash: None, fact: fact.clone() }));
    }

    #[test]
    fn heads_that_disagree_are_caught() {
        assert_breaks(&[Promise::Heads], |history, _| history.stays[0].got[0].hash = Some(Hash([0; 32])));
        assert_breaks(&[Promise::Heads], |history, _| history.acknowledged[6].hash = Some(Hash([0; 32])));
    }

    #[test]
    fn a_missing_end_is_caught_unless_the_reader_was_away_at_their_removal() {
        assert_breaks(&[Promise::Complete], |history, _| drop(history.stays[0].got.pop()));
        let away = |history: &mut History, _: &mut Vec<Item>| {
            history.stays[0].got.truncate(1);
            (history.stays[0].was_ended, history.stays[0].was_turned_away) = (false, true);
        };
        assert_eq!(broken(Form::Envelope, away), []);
        assert_eq!(broken(Form::Push, away), [Promise::Complete]);
    }

    #[test]
    fn a_member_who_is_shut_out_without_a_departure_is_caught() {
        assert_breaks(&[Promise::Durable], |history, log| {
            history.acknowledged.truncate(5);
            history.stays[0].got.pop();
            history.stays[0].was_turned_away = true;
            log.truncate(5);
        });
    }
}
