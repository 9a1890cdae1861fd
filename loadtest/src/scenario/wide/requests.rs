//! The shapes in which somebody asks and waits: HTTP, a member's tools, a long catch-up, and the admin API.

use anyhow::Result;

use super::row;
use crate::generator::Cast;
use crate::report::rows::Row;
use crate::report::{Report, Subject};
use crate::scenario::floors::Floors;
use crate::scenario::{Suite, catch_up, joins, member_only, stored_rooms, tools, work};
use crate::system::hub::Hub;
use crate::workload::Workload;

const LONG_LOG: usize = 1_000_000;
const TOOLS_LOG: usize = 20_000;
const STORED_ROOMS: usize = 100_000;
const SECRET_MEMBERS: usize = 100;
/// About how many entries a full page has, and its size.
const PAGE: (usize, usize) = (440, 256_000);

const WORK: &str = "HTTP";
const JOINS: &str = "joins";
const CATCH_UP: &str = "catch-up";

fn secret_members(suite: &Suite) -> usize {
    suite.size(SECRET_MEMBERS).max(2)
}

pub(super) async fn run(suite: &Suite<'_>) -> Result<Vec<Subject>> {
    let Suite { launcher, repeat, progress, .. } = *suite;
    let (source, timed) = (&suite.source(), suite.size(500));
    let over_http = async |name: &&str| {
        let measure = async |hub: &Hub| match *name {
            WORK => work::measure(hub, 0, timed, progress).await,
            _ => joins::measure(hub, 2 * timed, timed, progress).await,
        };
        source.with_hub(progress, measure).await
    };
    let mut subjects = suite.interleave(&[WORK, JOINS], over_http).await?;
    subjects
        .extend(member_only::run(source, &[secret_members(suite)], suite.size(21), repeat, progress).await?.subjects);
    subjects.extend(tools::run(source, &launcher.binary, &[suite.size(TOOLS_LOG)], repeat, progress).await?.subjects);

    let read_long_log = async |hub: &Hub| {
        let cast = Cast::make(hub, Workload { members: 1, ..Workload::default() }, progress).await?;
        catch_up::fill(hub, &cast, suite.size(LONG_LOG), progress).await?;
        suite.interleave(&[CATCH_UP], async |_| catch_up::measure(hub, &cast, suite.size(LONG_LOG)).await).await
    };
    subjects.extend(source.with_hub(progress, read_long_log).await?);
    let awake = [suite.size(100), suite.size(100) + suite.size(2000)];
    subjects.extend(stored_rooms::run(launcher, suite.size(STORED_ROOMS), &awake, repeat, progress).await?.subjects);
    Ok(subjects)
}

pub(super) fn rows(report: &Report, floors: &Floors, suite: &Suite) -> Vec<Row> {
    let (secret, stored) =
        (format!("{} members", secret_members(suite)), format!("{} rooms", suite.size(STORED_ROOMS)));
    let signed = floors.exchange + floors.verify + floors.sign;
    let committed = ("exchange, check, commit, reply", signed + floors.commit);
    // The roster changes, and then the group.
    let regrouped = (
        "exchange, check, commit and reply twice; once of 64 KiB",
        2.0 * committed.1 - floors.verify + floors.check_large + floors.row_large,
    );
    let mut shapes = vec![
        ("A post over HTTP, alone: CPU, µs".into(), WORK, "cpu_per_post_us".into(), committed),
        ("Posts over HTTP, 64 at once: CPU each, µs".into(), WORK, "cpu_per_concurrent_post_us".into(), {
            ("check, row, reply, write", floors.verify + floors.row + floors.sign + floors.write(900))
        }),
        ("A turn of a flow: CPU, µs".into(), WORK, "cpu_per_turn_us".into(), committed),
        ("A mission's request: CPU, µs".into(), WORK, "cpu_per_request_us".into(), committed),
        ("A join: CPU, µs".into(), JOINS, "cpu_per_join_us".into(), committed),
        ("A member-only post: hub's CPU, µs".into(), &secret, "cpu_per_post_us".into(), {
            // A sender must first read whether the group has changed.
            ("exchange, check and reply twice; commit", signed + committed.1)
        }),
        ("A member-only join: hub's CPU, µs".into(), &secret, "cpu_per_join_us".into(), regrouped),
        ("A member-only removal: hub's CPU, µs".into(), &secret, "cpu_per_removal_us".into(), regrouped),
        ("Waking a room: CPU, µs".into(), &stored, "cpu_per_wake_us".into(), {
            ("check, query, reply, write", floors.verify + floors.query + floors.sign + floors.write(900))
        }),
        ("Catching up on a million: hub's CPU a post, µs".into(), CATCH_UP, "cpu_per_post_us".into(), {
            ("row read, page, write", floors.row_read + (floors.sign + floors.write(PAGE.1)) / PAGE.0 as f64)
        }),
    ];
    let log = format!("log_{}", suite.size(TOOLS_LOG));
    for tool in ["library", "command line", "MCP"] {
        let (read, send) = (format!("{log}_read_per_entry_us"), format!("{log}_send_ms"));
        shapes.push((format!("Reading, {tool}: an entry, µs"), tool, read, ("check", floors.verify)));
        let both_ends = ("both ends, wait for a commit", (2.0 * signed + floors.commit_wait) / 1e3);
        shapes.push((format!("Sending, {tool}: ms"), tool, send, both_ends));
    }
    let asking = |rows: f64| (floors.exchange + floors.query + rows) / 1e3;
    let page = ("exchange, query, 50 rows read", asking(50.0 * floors.row_read));
    let all = ("a row scanned for each room", asking(suite.size(STORED_ROOMS) as f64 * floors.row_scanned));
    for (call, floor) in [("list", page), ("search", all), ("overview", all), ("usage", all)] {
        shapes.push((format!("Admin {call} with 100,000 rooms: ms"), &stored, format!("{call}_ms"), floor));
    }
    let row = |(measure, subject, key, (made_of, floor)): (String, &str, String, (&str, f64))| {
        row(&measure, report.spread(subject, &key), made_of, Some(floor))
    };
    shapes.into_iter().map(row).collect()
}
