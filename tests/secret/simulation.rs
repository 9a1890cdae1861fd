//! Twenty members join, leave, post, crash and race on a real hub. The seed fixes what they do, and not who wins.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;
use std::{fs, thread};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom as _;
use rand::{RngExt as _, SeedableRng as _};
use roomhub_client::{Error, NewPost};
use roomhub_protocol::Reason;
use roomhub_protocol::room::policy::Role;

use crate::people::{Circle, Person, UNREADABLE, words_of};

const PEOPLE: usize = 20;
const ROUNDS: usize = 60;
/// So that nothing which a crash left on its way is still there at the end.
const CALM_ROUNDS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Act {
    Join,
    Post,
    Read,
    Leave,
    Kick,
    LoseKeys,
}

struct Move {
    who: usize,
    act: Act,
    words: String,
    crash_after: Option<Duration>,
}

/// On a runtime of its own, whose end stops all that the client has started. `None` is a crash.
fn play(step: &Move, person: &Person, founder: &Person, link: &str) -> Option<Result<(), Error>> {
    let act = async {
        match step.act {
            Act::Join => person.join(link).await.map(drop),
            Act::Post => person.room().post(&NewPost::new(&step.words)).await.map(drop),
            Act::Read => person.try_entries().await.map(drop),
            Act::Leave => person.room().leave().await.map(drop),
            Act::Kick => founder.room().kick(person.raw.did).await.map(drop),
            Act::LoseKeys => {
                fs::remove_file(person.keys_file()).ok();
                person.join(link).await.map(drop)
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(step.crash_after.unwrap_or(Duration::MAX), act).await.ok() })
}

/// A few moves at once. A member may post or read twice at once, or be kicked in the middle of it.
fn plan(random: &mut StdRng, round: usize, is_in: &mut [bool]) -> Vec<Move> {
    let mut moves: Vec<Move> = Vec::new();
    for number in 0..random.random_range(2..=5) {
        let who = random.random_range(0..PEOPLE);
        let acts =
            [Act::Post, Act::Post, Act::Post, Act::Post, Act::Read, Act::Read, Act::Leave, Act::Kick, Act::LoseKeys];
        let act = match *acts.choose(random).unwrap() {
            _ if !is_in[who] => Act::Join,
            _ if who == 0 => Act::Post,
            act => act,
        };
        let stands_alone = |act| matches!(act, Act::Join | Act::Leave | Act::LoseKeys);
        if moves.iter().any(|other| other.who == who && (stands_alone(act) || stands_alone(other.act))) {
            continue;
        }
        let crashes = round < ROUNDS - CALM_ROUNDS && random.random_ratio(1, 4);
        let crash_after = crashes.then_some(Duration::from_millis(random.random_range(0..150)));
        is_in[who] = !matches!(act, Act::Leave | Act::Kick);
        moves.push(Move { who, act, words: format!("post {round}.{number}"), crash_after });
    }
    moves
}

async fn transcript(person: &Person) -> BTreeMap<u64, String> {
    let entries = person.try_entries().await.unwrap();
    entries.iter().filter_map(|entry| Some((entry.seq, words_of(entry)?))).collect()
}

#[tokio::test]
async fn twenty_members_end_on_one_epoch_and_one_transcript() {
    let seed = std::env::var("ROOMHUB_TEST_SEED").map_or(2027, |seed| seed.parse().unwrap());
    let (circle, mut random) = (Circle::new().await, StdRng::seed_from_u64(seed));
    let others: Vec<_> = (1..PEOPLE).map(|_| circle.stranger()).collect();
    let people: Vec<_> = [&circle.owner].into_iter().chain(&others).collect();
    let (founder, link) = (&circle.owner, &circle.owner.link(Role::Member, 10_000).await);
    let mut is_in: Vec<_> = (0..PEOPLE).map(|who| who == 0).collect();
    // From which entry on each has held keys without a break.
    let (mut keyed_since, mut confirmed) = ([None; PEOPLE], Vec::new());

    for round in 0..ROUNDS {
        let moves = plan(&mut random, round, &mut is_in);
        let results: Vec<_> = thread::scope(|scope| {
            let players: Vec<_> =
                moves.iter().map(|step| scope.spawn(|| play(step, people[step.who], founder, link))).collect();
            players.into_iter().map(|player| player.join().unwrap()).collect()
        });
        let end = founder.room().end().await.unwrap();
        for (Move { who, act, words, .. }, result) in moves.into_iter().zip(results) {
            match (act, &result) {
                (Act::Post, Some(Ok(()))) => confirmed.push(words),
                (Act::Join | Act::LoseKeys, Some(Ok(()))) => keyed_since[who] = Some(end),
                (Act::Join | Act::LoseKeys | Act::Leave | Act::Kick, _) => keyed_since[who] = None,
                _ => {}
            }
            // After a crashed join, or in a race with a kick, a member is not where the plan has them.
            let is_expected = |error: &Error| matches!(error.reason(), Some(Reason::NotAMember | Reason::NotFound));
            if let Some(Err(error)) = result {
                assert!(is_expected(&error), "seed {seed}, round {round}: {act:?} by {who}: {error:?}");
            }
        }
        if round % 20 == 10 {
            let vandal = circle.plant("member").await;
            circle.force_commit(&vandal.raw, b"rubbish").await;
            circle.room.admin.delete(&format!("/members/{}", vandal.raw.did)).await;
            founder.say(&format!("mended {round}")).await;
        }
    }

    for (person, since) in people.iter().zip(&mut keyed_since) {
        person.join(link).await.unwrap();
        since.get_or_insert(founder.room().end().await.unwrap());
    }
    for (who, person) in people.iter().enumerate() {
        confirmed.push(format!("last of {who}"));
        person.say(&confirmed[confirmed.len() - 1]).await;
    }
    let (whole, status) = (transcript(founder).await, founder.status().await);
    let texts: HashSet<_> = whole.values().collect();
    assert!(texts.len() == whole.len() && !texts.contains(&UNREADABLE.to_owned()), "seed {seed}: {whole:?}");
    assert!(confirmed.len() > 2 * PEOPLE && confirmed.iter().all(|words| texts.contains(words)), "seed {seed}");
    assert_eq!((status.members, circle.room.roster().await.as_array().unwrap().len()), (PEOPLE, PEOPLE));
    for (person, since) in people.iter().zip(keyed_since) {
        assert_eq!(person.status().await, status, "seed {seed}");
        let (mut own, since) = (transcript(person).await, since.unwrap() + 1);
        assert!(own.iter().all(|(seq, words)| words == UNREADABLE || *words == whole[seq]), "seed {seed}: {own:?}");
        assert_eq!(own.split_off(&since), whole.clone().split_off(&since), "seed {seed}");
    }
}
