//! No mix of repeats, races and crashes makes two children for one request.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt as _, SeedableRng as _};
use serde_json::{Value, json};

use crate::crew::{Crew, workspace};
use crate::support::*;

/// The request with this number, in one of its many spellings. Two of them differ in meaning only by their workspace.
fn request(crew: &Crew, number: usize, random: &mut StdRng) -> Message {
    let (kind, delta) = match number {
        0 | 1 => ("DELEGATE", number.to_string()),
        _ => ("NEED_INFO", random.random::<u32>().to_string()),
    };
    let detail = if random.random() { json!({"n": 1, "m": 2}) } else { json!({"m": 2.0, "n": 1.0}) };
    let arguments = json!({
        "mission": crew.mission, "source": "p1", "kind": kind, "key": number.max(1).to_string(), "detail": detail,
        "prefer": random.random::<u32>().to_string(), "workspace": workspace(&delta),
    });
    crew.lead.operation(&crew.room, "mission.request", arguments)
}

#[tokio::test]
async fn a_request_has_one_child_whatever_is_repeated_and_whenever_the_hub_dies() {
    let mut hub = Hub::unlimited().await;
    for seed in 0..3 {
        let (crew, mut random) = (Crew::at_work(&hub).await, StdRng::seed_from_u64(seed));
        let (mut sent, mut children) = (Vec::new(), BTreeMap::<usize, Value>::new());
        for _ in 0..6 {
            sent.extend(
                (0..4)
                    .map(|_| random.random_range(0..6))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .map(|number| (number, request(&crew, number, &mut random))),
            );
            let burst: Vec<_> = (0..10).map(|_| &sent[random.random_range(0..sent.len())]).collect();
            let (dies, after) = (random.random_bool(0.5), random.random_range(0..30));
            let crash = async {
                tokio::time::sleep(std::time::Duration::from_millis(after)).await;
                if dies {
                    hub.restart().await;
                }
            };
            let (answers, ()) =
                tokio::join!(join_all(burst.iter().map(|(_, message)| crew.room.try_send(message))), crash);
            for ((number, _), answer) in burst.iter().zip(answers) {
                let Some(answer) = answer else { continue };
                let outcome = answer.clone().unwrap_or_else(|_| answer.refused("duplicate")["outcome"].take());
                assert_eq!(children.entry(*number).or_insert(outcome["package"].clone()), &outcome["package"]);
            }
        }
        for number in 0..6 {
            let child = crew.room.send(&request(&crew, number, &mut random)).await.unwrap()["package"].take();
            assert_eq!(children.entry(number).or_insert(child.clone()), &child, "seed {seed}");
        }
        let tree = crew.tree().await;
        assert_eq!([&tree["requests"], &tree["packages"]].map(|list| list.as_array().unwrap().len()), [6, 7]);
    }
}
