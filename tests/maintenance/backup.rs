//! What a backup holds, and how its file is written.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt as _;

use crate::fixture::*;
use crate::support::*;
use crate::terminal::{Ran, Terminal};

fn header(backup: &[u8]) -> Value {
    let (length, rest) = backup.strip_prefix(b"roomhub backup 1\n").unwrap().split_first_chunk().unwrap();
    serde_json::from_slice(&rest[..u32::from_be_bytes(*length) as usize]).unwrap()
}

fn files_in(dir: &std::path::Path) -> Vec<String> {
    fs::read_dir(dir).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn it_carries_every_column_in_the_stores_own_catalogue() {
    let hub = Hub::start().await;
    let header = header(&fs::read(back_up(&hub).await).unwrap());
    let mut carried = Vec::new();
    for table in header["tables"].as_array().unwrap() {
        let columns = table["columns"].as_array().unwrap().iter();
        carried.extend(columns.map(|column| format!("'{}.{}'", text(&table["name"]), text(&column["name"]))));
    }
    let catalogue = match *hub.store {
        Store::Sqlite { .. } => {
            "SELECT t.name AS t, c.name AS c FROM sqlite_schema t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'"
        }
        Store::Postgres { .. } => {
            "SELECT table_name AS t, column_name AS c FROM information_schema.columns WHERE table_schema = current_schema()"
        }
    };
    let all =
        format!("SELECT count(*) FROM ({catalogue}) AS columns WHERE t NOT IN ('_sqlx_migrations', 'nodes', 'owners')");
    assert_eq!(hub.store.count(&all).await, carried.len() as i64);
    assert_eq!(hub.store.count(&format!("{all} AND t || '.' || c NOT IN ({})", carried.join(", "))).await, 0);
}

#[tokio::test]
async fn it_is_one_moment_of_a_hub_that_goes_on_serving() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    // More than a pipe holds, so the backup waits in `entries` until it is read, with `members` still to come.
    for _ in 0..40 {
        room.owner.post(&room, &"x".repeat(60_000)).await.unwrap();
    }
    let before = room.log().await;
    let mut running = operator(&hub).start(&["backup", "-"]);
    let (mut stdout, mut bytes) = (running.stdout.take().unwrap(), vec![0; 100]);
    stdout.read_exact(&mut bytes).await.unwrap();
    room.add("member").await.post(&room, "too late").await.unwrap();
    stdout.read_to_end(&mut bytes).await.unwrap();
    let ran = Ran::of(running).await;
    assert!(ran.code == Some(0) && ran.stderr.contains("1 room and 42 entries"), "{ran:?}");

    let mut copy = Hub::stopped(&[]).await;
    let file = copy.dir().join("piped").display().to_string();
    fs::write(&file, bytes).unwrap();
    restore(&mut copy, &file, &key_of(&hub)).await;
    copy.run().await;
    let described = copy.admin.get(&format!("/v1/rooms/{}", room.id)).await.json(200);
    let room = Room::described_by(&described, &copy.admin, room.owner);
    assert_eq!(room.log().await, before);
    assert_eq!(each(&room.roster().await, "did"), json!([room.owner.did]));
}

#[tokio::test]
async fn it_needs_no_key_holds_no_secret_and_is_private() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let _furnished = Furnished::on(&hub).await;
    let url = hub
        .store
        .url()
        .map_or(format!("sqlite:{}", hub.data_dir().join("roomhub.db").display()), |url| url.to_string());
    let (config, file) = (hub.dir().join("hub.toml"), hub.dir().join("hub.backup"));
    fs::write(&config, format!("database-url = '{url}'\npost-rate = 5\n")).unwrap();
    let args = ["backup", file.to_str().unwrap(), "--config", config.to_str().unwrap()];
    assert_has(&Terminal::new().json(&args).await["rows"], json!({"rooms": 1, "routes": 1, "requests": 2}));

    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let contents = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    assert!(contents.contains("without a route"));
    for secret in [ROUTE_TOKEN, &key_of(&hub), &hub.admin.token, "regretted"] {
        assert!(!contents.contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn a_file_is_replaced_only_on_request_and_only_by_a_whole_backup() {
    let hub = Hub::start().await;
    let dir = tempfile::TempDir::new().unwrap();
    let file = dir.path().join("nightly").display().to_string();
    fs::write(&file, "yesterday's").unwrap();
    operator(&hub).fails(&["backup", &file], "add --force").await;
    operator(&hub).fails(&["backup", dir.path().to_str().unwrap(), "--force"], "not a plain file").await;

    hub.store.execute("ALTER TABLE keystates RENAME TO mislaid").await;
    operator(&hub).fails(&["backup", &file, "--force"], "keystates").await;
    assert_eq!(fs::read_to_string(&file).unwrap(), "yesterday's");
    assert_eq!(files_in(dir.path()), ["nightly"]);

    hub.store.execute("ALTER TABLE mislaid RENAME TO keystates").await;
    operator(&hub).ok(&["backup", &file, "--force"]).await;
    assert_eq!(header(&fs::read(&file).unwrap())["roomhub"], env!("CARGO_PKG_VERSION"));
}

#[tokio::test]
async fn a_store_that_no_hub_has_used_is_refused_and_left_alone() {
    let hub = Hub::stopped(&[]).await;
    operator(&hub).fails(&["backup", "hub.backup"], "no hub has run").await;
    assert_eq!(files_in(hub.dir()), [""; 0]);
    if hub.store.url().is_some() {
        assert_eq!(hub.store.rows().await.len(), 0);
    }
}

#[tokio::test]
async fn a_closed_pipe_is_a_failure() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for _ in 0..20 {
        room.owner.post(&room, &"x".repeat(60_000)).await.unwrap();
    }
    let mut running = operator(&hub).start(&["backup", "-"]);
    drop(running.stdout.take());
    let ran = Ran::of(running).await;
    assert!(ran.code == Some(1) && ran.stderr.contains("cannot write the backup"), "{ran:?}");
}
