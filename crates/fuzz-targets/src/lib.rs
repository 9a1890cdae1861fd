//! What must hold of each of roomhub's parsers, whatever it is given. `fuzz/` runs these under libFuzzer, and this
//! crate's test runs them on their seeds.
//!
//! The hub is a program and has no library to link, and some of the client's parsers are private. Their files are
//! compiled in here by `#[path]`, in modules that are named as their own are.
#![allow(clippy::unwrap_used, reason = "a panic is how a target fails")]

mod cli;
mod cluster;
mod gateway;
mod json;
mod log;
mod message;
mod names;
mod operation;
mod records;
mod secret;
mod store;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use roomhub_protocol::Identity;

/// One parser's properties.
pub struct Target {
    /// As `cargo fuzz run` takes it.
    pub name: &'static str,
    /// Panics if a property fails, and says whether the parser accepted the input.
    pub check: fn(&[u8]) -> bool,
    /// Inputs that the parser accepts, made by the code that writes them where there is any.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// All of them.
pub static TARGETS: [Target; 16] = [
    Target { name: "json", check: json::check, seeds: json::seeds },
    Target { name: "message", check: message::check, seeds: message::seeds },
    Target { name: "operation", check: operation::check, seeds: operation::seeds },
    Target { name: "entry", check: log::entry, seeds: log::entry_seeds },
    Target { name: "export", check: log::export, seeds: log::export_seeds },
    Target { name: "record", check: records::record, seeds: records::record_seeds },
    Target { name: "answer", check: cli::answer, seeds: cli::answer_seeds },
    Target { name: "typed", check: cli::typed, seeds: cli::typed_seeds },
    Target { name: "link", check: names::link, seeds: names::link_seeds },
    Target { name: "name", check: names::name, seeds: names::name_seeds },
    Target { name: "frame", check: gateway::frame, seeds: gateway::frame_seeds },
    Target { name: "forwarded", check: gateway::forwarded, seeds: gateway::forwarded_seeds },
    Target { name: "backup", check: store::backup::check, seeds: store::backup::seeds },
    Target { name: "column", check: store::column, seeds: store::column_seeds },
    Target { name: "packet", check: cluster::check, seeds: cluster::seeds },
    Target { name: "mls", check: secret::check, seeds: secret::seeds },
];

/// The target `name`, after putting its seeds into its directory below `corpus`.
pub fn sow(name: &str, corpus: &Path) -> &'static Target {
    let (target, dir) = (TARGETS.iter().find(|target| target.name == name).unwrap(), corpus.join(name));
    fs::create_dir_all(&dir).unwrap();
    for (number, seed) in (target.seeds)().iter().enumerate() {
        fs::write(dir.join(format!("seed-{number}")), seed).unwrap();
    }
    target
}

// Fixed, so that an input means the same in every run.
const NOW: i64 = 1_800_000_000;
static ROOM: LazyLock<Identity> = LazyLock::new(|| Identity::from_seed([1; 32]));
static ANN: LazyLock<Identity> = LazyLock::new(|| Identity::from_seed([2; 32]));
static BOB: LazyLock<Identity> = LazyLock::new(|| Identity::from_seed([3; 32]));

mod client {
    pub(crate) fn now() -> i64 {
        crate::NOW
    }
}

fn texts(seeds: impl IntoIterator<Item = impl ToString>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| seed.to_string().into()).collect()
}
