//! Stores that earlier versions wrote, which this one must open whole. `docs/upgrades.md` says how to add one.

mod check;
mod write;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use roomhub_client::Client;
use roomhub_protocol::Identity;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::fixture::KEY;
use crate::support::*;

/// It seals nothing but these stores.
const MASTER_KEY: &str = "00000000000000000000000000000000000000000000000000000000000000f1";
const SQLITE_FILE: &str = "roomhub.db";
const BACKUP_FILE: &str = "hub.backup";
const NOTES_FILE: &str = "notes.json";
/// The keys of the member-only room's members.
const KEYS_DIR: &str = "keys";
/// Stands for the hub's address in the notes.
const ORIGIN: &str = "<origin>";

/// What is known about a store from outside it.
#[derive(Serialize, Deserialize)]
struct Notes {
    /// The ids of rooms and missions, and the secrets that the store holds only as hashes, by name.
    names: Value,
    /// The hash of each file of `migrations/`. A database that has had one refuses any other under its number.
    migrations: BTreeMap<String, String>,
    /// The admin API's answers, by path.
    answers: serde_json::Map<String, Value>,
}

/// The same key in every version.
fn person(name: &str) -> Member {
    let key = Identity::from_seed(hex::decode_to_array(sha256(name)).unwrap());
    Member { did: key.did(), key: key.into() }
}

fn client_of(name: &str, dir: &Path) -> Client {
    Client::new(Identity::from_seed(*person(name).key.seed())).keeping_keys_in(dir.join(KEYS_DIR).join(name))
}

/// Every push goes to `proxy`, so the routes in a store are never dialled.
fn prepare(hub: &mut Hub, proxy: &Endpoint) {
    let flags = [&ALLOW_LOOPBACK[..], &["--push-proxy", &proxy.url, "--audit-retention-days", "0", "--post-rate", "0"]];
    hub.flags = flags.concat().into_iter().map(String::from).collect();
    hub.set_env(KEY, MASTER_KEY);
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    fs::read_dir(from).unwrap().map(Result::unwrap).for_each(|file| copy(&file.path(), &to.join(file.file_name())));
}

/// Opens the SQLite file as it is, and restores the backup into whichever store the tests use.
async fn check_both_forms(dir: &Path) {
    let in_place = Hub::stopped_on_sqlite(&[]);
    fs::create_dir(in_place.data_dir()).unwrap();
    copy(&dir.join(SQLITE_FILE), &in_place.data_dir().join(SQLITE_FILE));
    let mut restored = Hub::stopped(&[]).await;
    crate::fixture::restore(&mut restored, &dir.join(BACKUP_FILE).display().to_string(), MASTER_KEY).await;
    tokio::join!(check::all(in_place, dir), check::all(restored, dir));
}

fn migrations() -> BTreeMap<String, String> {
    let dirs = ["migrations", "migrations/postgres"].map(|dir| Path::new(env!("CARGO_MANIFEST_DIR")).join(dir));
    let files = dirs.iter().flat_map(|dir| fs::read_dir(dir).unwrap()).map(Result::unwrap);
    files.filter_map(|file| Some((file.file_name().into_string().ok()?, sha256(fs::read(file.path()).ok()?)))).collect()
}

fn kept() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/maintenance/versions/stores")
}

#[tokio::test]
async fn every_kept_store_opens_whole() {
    let stores: Vec<_> = fs::read_dir(kept()).unwrap().map(|dir| dir.unwrap().path()).collect();
    assert!(!stores.is_empty());
    for store in stores {
        check_both_forms(&store).await;
    }
}

#[tokio::test]
#[ignore = "checks the writer of the next kept store"]
async fn this_versions_store_can_be_kept() {
    let dir = TempDir::new().unwrap();
    write::everything(dir.path()).await;
    check_both_forms(dir.path()).await;
    if std::env::var_os("ROOMHUB_TEST_KEEP_STORE").is_some() {
        let place = kept().join(env!("CARGO_PKG_VERSION"));
        fs::remove_dir_all(&place).ok();
        copy(dir.path(), &place);
    }
}
