//! The shapes in which posts are fanned out.

use anyhow::Result;
use roomhub_protocol::message::MAX_TEXT_BYTES;

use super::row;
use crate::process::cores;
use crate::report::rows::Row;
use crate::report::{Report, Subject};
use crate::scenario::Suite;
use crate::scenario::delivery::{Case, Plan, Server};
use crate::scenario::floors::Floors;
use crate::system::hub::Source;
use crate::system::hub::launch::{Database, Launcher};
use crate::system::hub::nodes::Placement;
use crate::workload::{Form, Pace, Workload};

/// About what a page takes beside its entries, an entry beside its text, and an envelope and its roster's members.
const PAGE_BYTES: usize = 330;
const ENTRY_BYTES: usize = 320;
const ENVELOPE_BYTES: usize = 1600;
const LISTED_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Host {
    Postgres,
    Sqlite,
    AllCores,
    ThreeNodes,
}

struct Shape {
    name: &'static str,
    /// How many rooms of how many members.
    rooms: &'static [(usize, usize)],
    in_flight: usize,
    text_bytes: usize,
    form: Form,
    host: Host,
}

const BUSY: Shape =
    Shape { name: "", rooms: &[(200, 10)], in_flight: 4, text_bytes: 256, form: Form::Log, host: Host::Postgres };

const SHAPES: [Shape; 10] = [
    Shape { name: "Rooms of 2", rooms: &[(1000, 2)], in_flight: 1, ..BUSY },
    Shape { name: "A room of 10,000", rooms: &[(1, 10_000)], ..BUSY },
    Shape { name: "Rooms of 2 to 1,000", rooms: &[(1, 1000), (10, 100), (100, 10), (500, 2)], ..BUSY },
    Shape { name: "Texts of 64 KiB", rooms: &[(20, 10)], text_bytes: MAX_TEXT_BYTES, ..BUSY },
    Shape { name: "Envelopes in rooms of 50", rooms: &[(20, 50)], form: Form::Envelope, ..BUSY },
    Shape { name: "Push", rooms: &[(1, 1000)], form: Form::Push, ..BUSY },
    Shape { name: "Sealed push", rooms: &[(1, 1000)], form: Form::Sealed, ..BUSY },
    Shape { name: "W2 on SQLite", host: Host::Sqlite, ..BUSY },
    Shape { name: "W2 on all cores", host: Host::AllCores, ..BUSY },
    Shape { name: "W2 on three nodes", host: Host::ThreeNodes, ..BUSY },
];

pub(super) async fn run(suite: &Suite<'_>) -> Result<Vec<Subject>> {
    let launcher = suite.launcher;
    let postgres = suite.source();
    let sqlite = Source::Started(Launcher { database: Database::Sqlite, ..launcher.clone() });
    let all_cores =
        Source::Started(Launcher { cores: launcher.cores.map(cores::with_ours).transpose()?, ..launcher.clone() });
    let case = |&Shape { name, rooms, in_flight, text_bytes, form, host }: &Shape| {
        let base =
            Workload { pace: Pace::InFlight(in_flight), text_bytes, form, verified_readers: 1, ..Workload::default() };
        let loads = rooms.iter().map(|&(rooms, members)| suite.load(Workload { rooms, members, ..base })).collect();
        let server = match host {
            Host::Postgres => Server::Hub(&postgres),
            Host::Sqlite => Server::Hub(&sqlite),
            Host::AllCores => Server::Hub(&all_cores),
            Host::ThreeNodes => Server::Nodes { launcher, nats: suite.nats, count: 3, placement: Placement::Spread },
        };
        Case { name: name.into(), server, plan: Plan::new(loads, Vec::new()) }
    };
    suite.run_cases(&SHAPES.each_ref().map(case)).await
}

pub(super) fn rows(report: &Report, floors: &Floors) -> Vec<Row> {
    let row = |shape: &Shape| {
        let figure = |key| report.spread(shape.name, key);
        let readers = figure("deliveries_per_second").zip(figure("posts_per_second"));
        let readers = readers.map(|(deliveries, posts)| deliveries.median / posts.median);
        let floor = readers.map(|readers| shape.floor_of_post(readers, floors));
        match shape.form {
            Form::Log => {
                let made_of =
                    if shape.host == Host::Sqlite { "check, page, writes" } else { "check, row, page, writes" };
                row(&format!("{}: CPU a post, µs", shape.name), figure("cpu_per_post_us"), made_of, floor)
            }
            form => {
                let made_of = if form == Form::Sealed { "signature, deposit, write" } else { "signature, write" };
                let floor = floor.zip(readers).map(|(floor, readers)| floor / readers);
                row(&format!("{}: CPU a delivery, µs", shape.name), figure("cpu_per_delivery_us"), made_of, floor)
            }
        }
    };
    SHAPES.iter().map(row).collect()
}

impl Shape {
    /// With all of a room's posts in flight sharing one page, and one write to each reader.
    fn floor_of_post(&self, readers: f64, floors: &Floors) -> f64 {
        let (check, row) = match self.text_bytes {
            MAX_TEXT_BYTES => (floors.check_large, floors.row_large),
            _ => (floors.verify, floors.row),
        };
        let batch = self.in_flight;
        let delivering = match self.form {
            Form::Log => {
                let page = PAGE_BYTES + batch * (ENTRY_BYTES + self.text_bytes);
                (floors.sign + readers * floors.write(page)) / batch as f64
            }
            Form::Envelope => {
                let envelope = ENVELOPE_BYTES + LISTED_BYTES * self.rooms[0].1;
                readers * (floors.sign + floors.write(batch * envelope) / batch as f64)
            }
            Form::Push => readers * (floors.sign + floors.write(ENVELOPE_BYTES)),
            Form::Sealed => readers * (floors.sign + floors.deposit + floors.write(ENVELOPE_BYTES * 4 / 3)),
        };
        check + if self.host == Host::Sqlite { 0.0 } else { row } + delivering
    }
}
