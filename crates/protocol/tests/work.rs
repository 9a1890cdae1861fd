//! Seeded properties of flows and missions, and what only the parties to a deal can do.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::assert_matches;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roomhub_protocol::room::entry::By;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::coordination::TurnType;
use roomhub_protocol::work::deal::{Deal, DealKind, Receipt, Terms, TermsError};
use roomhub_protocol::work::flow::{Flow, FlowStatus, Turn};
use roomhub_protocol::work::mission::{
    Context, Limits, Mission, MissionEvent, PackageStatus, Progress, RequestKind, Step,
};
use roomhub_protocol::{Did, Identity, Refusal, json};
use serde_json::{Value, json};
use strum::VariantArray as _;

const LIMITS: Limits = Limits { open_requests: 3, depth: 3, packages: 12, payload_bytes: 1000 };

fn did(number: u8) -> Did {
    Did::from_public_key(&[number; 32])
}

fn turn(seq: u64, by: u8, kind: TurnType, due: Option<u64>) -> Turn {
    Turn { seq, at: seq, by: did(by), kind, bound: true, id_hash: Hash::of(seq.to_string()), due, on_timeout: None }
}

/// An operation of some kind, the package that it is about, and two more choices.
type Act = (u8, usize, u8, bool);

/// Done by whoever holds the package, so that most acts are allowed.
fn perform(progress: &mut Progress, (verb, package, choice, flag): Act) -> Result<(), Refusal> {
    let mission = progress.mission.clone();
    let id = &mission.packages[package % mission.packages.len()].id;
    fn with<T: serde::de::DeserializeOwned>(mut arguments: Value) -> T {
        arguments["mission"] = "m1".into();
        json::decode(&arguments).unwrap()
    }
    match verb {
        0..=5 => {
            let kind = ["NEED_INFO", "ARTIFACT_REQUEST", "REVIEW_REQUEST", "DELEGATE"][usize::from(choice % 4)];
            let plan = (verb == 5).then(|| json!({"side_effects": flag}));
            let key = (choice / 4 % 3).to_string();
            progress.request(with(json!({"source": id, "kind": kind, "key": key, "plan": plan}))).map(drop)
        }
        6..=9 => progress.claim(with(json!({"lease_seconds": 20})), &[]).map(drop),
        10 | 11 if id != "p1" => {
            progress.complete(with(json!({"package": id, "result": flag.then_some(choice)}))).map(drop)
        }
        12 if id != "p1" => progress.fail(with(json!({"package": id, "release": flag}))).map(drop),
        13 if id != "p1" || choice == 0 => progress.cancel(with(json!({"package": id}))).map(drop),
        14 => progress.resume(with(json!({"package": id}))).map(drop),
        15 | 16 => {
            let action = if flag { "resume" } else { "release" };
            progress.intervene(with(json!({"package": id, "action": action}))).map(drop)
        }
        _ => {
            let request = mission.requests.get(usize::from(choice) % mission.requests.len().max(1));
            let request = request.map(|request| request.id.clone()).unwrap_or_default();
            progress.review(with(json!({"request": request, "approve": flag}))).map(drop)
        }
    }
}

/// What a hub has after a restart: each part, read back from its JSON.
fn reload(mission: &Mission) -> Mission {
    let stored = json::text(&(&mission.charter, &mission.packages, &mission.requests));
    let (charter, packages, requests) = serde_json::from_str(&stored).unwrap();
    Mission { charter, packages, requests }
}

/// What a reader makes of the log.
fn fold(log: &[(u64, String)]) -> Mission {
    let mut events = (1..).zip(log).map(|(seq, (at, line))| (seq, *at, serde_json::from_str(line).unwrap()));
    let (seq, at, first): (_, _, MissionEvent) = events.next().unwrap();
    let mut mission = Mission::start(seq, at, &first).unwrap();
    events.for_each(|(seq, at, event)| mission.apply(seq, at, &event).unwrap());
    mission
}

fn check(mission: &Mission, before: &Mission) {
    let meanings: BTreeSet<_> = mission
        .requests
        .iter()
        .map(|asked| json!([asked.source, asked.kind, asked.key, asked.plan]).to_string())
        .collect();
    let origins: BTreeSet<_> = mission.packages.iter().map(|package| &package.request).collect();
    assert_eq!((meanings.len(), origins.len()), (mission.requests.len(), mission.packages.len()));
    assert!(mission.packages.len() <= LIMITS.packages as usize);
    for package in &mission.packages {
        let open = mission.requests.iter().filter(|asked| asked.source == package.id && asked.is_open()).count();
        assert!(open <= if package.is_closed() { 0 } else { LIMITS.open_requests as usize });
        assert!(package.status != if open > 0 { PackageStatus::Working } else { PackageStatus::Waiting });
        assert!(package.lease_until.is_none() || package.status == PackageStatus::Working);
        if let Some(origin) = &package.request {
            assert_eq!(mission.request(origin).unwrap().is_open(), !package.is_closed());
        }
        if package.kind == Some(RequestKind::ReviewRequest) {
            assert!(!package.holders.contains(&package.requested_by.unwrap()));
        }
    }
    assert!(before.packages.iter().zip(&mission.packages).all(|(old, new)| !old.is_closed() || old == new));
    assert!(before.requests.iter().zip(&mission.requests).all(|(old, new)| old.is_open() || old == new));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_order_of_turns_moves_a_status_backwards_or_out_of_a_final_one(
        turns in prop::collection::vec((0..3u8, prop::sample::select(&TurnType::VARIANTS[1..]), prop::option::of(0..3u64)), 0..12),
    ) {
        let (mut flow, mut offered_by) = (Flow::start("id".into(), &turn(1, 0, TurnType::Propose, None)), 0);
        for (seq, (by, kind, due)) in (2..).zip(turns) {
            let before = flow.clone();
            flow.take(&turn(seq, by, kind, due));
            prop_assert!(flow.status >= before.status && flow.shown().count() <= 6);
            prop_assert_eq!(flow.ended.is_some(), flow.status >= FlowStatus::Completed);
            if before.ended.is_some() {
                prop_assert_eq!((flow.status, flow.ended, flow.due_at()), (before.status, before.ended, None));
            }
            if before.status == FlowStatus::Open && kind == TurnType::Counter {
                offered_by = by;
            } else if before.status == FlowStatus::Open {
                prop_assert_eq!(flow.status == FlowStatus::Open, by == offered_by && kind != TurnType::Cancel);
            }
            prop_assert_eq!(flow.due_at().is_some(), flow.time_out().is_some());
            prop_assert!(flow.time_out().is_none());
        }
    }

    #[test]
    fn a_mission_keeps_its_promises_through_repeats_and_restarts(
        acts in prop::collection::vec(((0..18u8, 0..12usize, any::<u8>(), any::<bool>()), 1..3usize, any::<bool>()), 20..70),
    ) {
        let room = Identity::from_seed([9; 32]);
        let context = |by: Option<Did>, seq, at| Context {
            by: by.map(By::Member), is_admin: true, seq, at, limits: LIMITS, room: &room, remembered: None, is_staffed: &|_| true,
        };
        let create = json::decode(&json!({"plan": {"objective": "Ship", "side_effects": false}})).unwrap();
        let Progress { mut mission, events, .. } = Progress::create(create, context(Some(did(0)), 1, 0)).unwrap().0;
        let mut log = vec![(0, json::text(&events[0]))];
        for (at, (act, repeats, restarts)) in (1000..).step_by(1000).zip(acts) {
            let holder = mission.packages[act.1 % mission.packages.len()].holder.filter(|_| !(6..=9).contains(&act.0));
            for by in [None].into_iter().chain(vec![Some(holder.unwrap_or(did(act.2 % 3))); repeats]) {
                let mut progress = Progress::of(&mission, context(by, log.len() as u64 + 1, at));
                if by.is_none() {
                    progress.lapse();
                } else if perform(&mut progress, act).is_err() {
                    continue;
                }
                check(&progress.mission, &mission);
                let is_approved = |event: &MissionEvent| matches!(event.step, Step::Reviewed { approved: true, .. });
                prop_assert!(progress.mission.charter.plan == mission.charter.plan || progress.events.iter().any(is_approved));
                log.extend(progress.events.iter().map(|event| (at, json::text(event))));
                mission = progress.mission;
            }
            if restarts && at % 5000 == 0 {
                prop_assert_eq!(&std::mem::replace(&mut mission, reload(&fold(&log))), &mission);
            }
        }
        prop_assert_eq!(fold(&log), mission);
    }
}

#[test]
fn sealed_terms_open_for_the_parties_alone_and_only_the_right_ones_are_signed() {
    let [seller, buyer, onlooker] = [1, 2, 3].map(|seed| Identity::from_seed([seed; 32]));
    let terms = Terms::new(json!({"price": 40}));
    let receipt = Receipt::offer(&seller, buyer.did(), "sale".into(), &terms, (None, None), 1_800_000_000).unwrap();
    let sealing = |terms: &Terms| Deal {
        kind: DealKind::Offer,
        receipt: receipt.clone(),
        terms: None,
        salt: None,
        sealed: terms.seal(&seller, buyer.did()).ok(),
    };
    for party in [&seller, &buyer] {
        assert_eq!(sealing(&terms).terms(party), Ok(terms.clone()));
    }
    assert_matches!(sealing(&terms).terms(&onlooker), Err(TermsError::Sealed(_)));

    let cheaper = Terms { terms: json!({"price": 4}), ..terms.clone() };
    assert_eq!(sealing(&cheaper).terms(&buyer), Err(TermsError::Mismatch));
    assert_eq!(receipt.clone().countersign(&buyer, &cheaper), Err(TermsError::Mismatch));
    assert_eq!(receipt.countersign(&buyer, &terms).unwrap().verify(DealKind::Receipt), Ok(()));
}

#[test]
fn a_digit_cannot_be_moved_from_the_terms_into_the_salt() {
    let terms = Terms::new(json!(400));
    let receipt = Receipt::offer(&Identity::generate(), did(1), "sale".into(), &terms, (None, None), 0).unwrap();
    let shifted = Terms { terms: json!(40), salt: format!("0{}", terms.salt) };
    assert_eq!((shifted.hash(), shifted.check(&receipt)), (terms.hash(), Err(TermsError::Mismatch)));
}
