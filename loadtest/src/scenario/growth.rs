//! Whether time and memory grow in line with an input: awkward shapes near their limits, against a tenth of each.

use std::fmt;
use std::hint::black_box;

use anyhow::Result;
use roomhub_client::Roster;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Identity, json};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{KB, interleave, microseconds_each};
use crate::process::usage::cpu_clock;
use crate::progress::Progress;
use crate::report::{Report, Run};
use crate::system::System as _;
use crate::system::hub::{Hub, Source, sign_op, sign_post};

/// Out of 100, of each shape's full size.
struct Percent(usize);

impl fmt::Display for Percent {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}% of the size", self.0)
    }
}

/// A kind of request that grows with a count of something.
#[derive(Clone, Copy)]
enum Shape {
    Escapes,
    Parts,
    UnknownFields,
    MetaKeys,
    DeepMeta,
    Mentions,
    Options,
    MemoryKeys,
}

/// Each with its key, its label, and about the highest count that a hub takes.
const SHAPES: [(Shape, &str, &str, usize); 8] = [
    (Shape::Escapes, "escapes", "Text of 65,000 control characters", 65_000),
    (Shape::Parts, "parts", "30,000 text parts", 30_000),
    (Shape::UnknownFields, "fields", "80,000 unknown fields", 80_000),
    (Shape::MetaKeys, "meta_keys", "6,000 keys of bound meta", 6_000),
    (Shape::DeepMeta, "deep_meta", "30,000 numbers, 55 levels down", 30_000),
    (Shape::Mentions, "mentions", "1,000 mentions", 1_000),
    (Shape::Options, "options", "2,000 options of a turn", 2_000),
    (Shape::MemoryKeys, "memory_keys", "1,700 keys in a remembered value", 1_700),
];

pub(crate) async fn run(
    source: &Source,
    percent: usize,
    requests: usize,
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let measure = async |&Percent(percent): &Percent| {
        let mut run = Run::default();
        for (shape, key, label, most) in SHAPES {
            // A hub of its own, since an allocator keeps what an earlier shape has made it take.
            let sending = async |hub: &Hub| cost(hub, shape, most * percent / 100, requests).await;
            let (cpu, memory) = source.with_hub(progress, sending).await?.unzip();
            run.figures.add(&format!("{key}_cpu_us"), &format!("{label}: hub's CPU, µs"), cpu);
            run.figures.add(&format!("{key}_memory_kb"), "  its growth in memory, KB", memory);
        }
        add_names(&mut run, percent)?;
        Ok(run)
    };
    let subjects = interleave(&[Percent(percent), Percent(percent / 10)], repeat, progress, measure).await?;
    let title = "One request or text of each shape, at its full size and at a tenth".into();
    Ok(Report::new(title, json!({"percent": percent, "requests": requests}), subjects))
}

/// The hub's CPU time for one request, and what all of them have added to its memory.
async fn cost(hub: &Hub, shape: Shape, count: usize, requests: usize) -> Result<Option<(f64, f64)>> {
    let (member, Some(processes)) = (Identity::generate(), hub.processes()) else { return Ok(None) };
    let room = hub.make_room(member.did()).await?;
    hub.send(room, &shape.request(&member, room, 1, 0)?).await?;
    let signed: Result<Vec<_>> = (1..=requests).map(|id| shape.request(&member, room, count, id)).collect();
    let (cpu, memory) = (processes.cpu()?, processes.memory()?);
    let mut most_memory = memory;
    for request in signed? {
        hub.send(room, &request).await?;
        most_memory = most_memory.max(processes.memory()?);
    }
    Ok(Some((microseconds_each(processes.cpu()?.since(cpu).total, requests as u64), (most_memory - memory) / KB)))
}

impl Shape {
    fn request(self, member: &Identity, room: Did, count: usize, id: usize) -> Result<Box<RawValue>> {
        let post = |text: &str, meta| sign_post(member, room, &id.to_string(), text, &meta);
        let with = |key, value: Value| post("", Meta::default().with(key, value));
        let keys = || (0..count).map(|number| (format!("{number:x}"), json!(0))).collect::<Value>();
        let edited = |text: &str, fields: Value| {
            let mut params = json::value(&post(text, Meta::default()));
            for (key, value) in fields.as_object().into_iter().flatten() {
                params["message"][key] = value.clone();
            }
            json::raw(&params)
        };
        Ok(match self {
            Self::Escapes => post(&"\u{1}".repeat(count), Meta::default()),
            Self::Parts => {
                edited(&"\n".repeat(count - 1), json!({"parts": vec![json!({"kind": "text", "text": ""}); count]}))
            }
            Self::UnknownFields => edited("", keys()),
            Self::MetaKeys => with("keys", keys()),
            Self::DeepMeta => with("deep", (0..55).fold(json!(vec![0; count]), |inner, _| json!({"a": inner}))),
            Self::Mentions => with("mentions", (0..count).map(|number| json!(numbered(number))).collect()),
            Self::Options => {
                let options: Value = (0..count).map(|number| json!({"id": number.to_string(), "title": ""})).collect();
                with("coordination", json!({"type": "propose", "options": options}))
            }
            Self::MemoryKeys => {
                sign_op(member, room, &Op::MemoryPut(json::decode(&json!({"key": "k", "value": keys()}))?))
            }
        })
    }
}

fn numbered(number: usize) -> Did {
    Did::from_public_key(&Hash::of(number.to_string()).0)
}

/// What a client does with a room of namesakes, and a text that mentions some of them in every way.
fn add_names(run: &mut Run, percent: usize) -> Result<()> {
    let name = "sam".parse().map_err(anyhow::Error::msg)?;
    let member = |number| MemberInfo { did: numbered(number), name: Clone::clone(&name), role: Role::Member };
    let members: Vec<_> = (0..1000 * percent).map(member).collect();
    let labels = members.iter().take(30 * percent).map(|member| format!("@sam @#{} ", &member.did.as_str()[48..]));
    let (text, now) = (labels.collect::<String>(), || cpu_clock(std::process::id()));

    let start = now()?;
    let roster = Roster::new(members);
    let listed = now()?;
    black_box(roster.mentions_in(&text));
    run.figures.add(
        "roster_cpu_us",
        "Roster of 100,000 namesakes: client's CPU, µs",
        microseconds_each(listed - start, 1),
    );
    run.figures.add("names_cpu_us", "6,000 @names among them: client's CPU, µs", microseconds_each(now()? - listed, 1));
    Ok(())
}
