//! What is served without a token, and with which headers.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Hub, get};

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn every_file_is_served_under_a_strict_policy() {
    let hub = Hub::start().await;
    let assets = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/admin/console/assets"));
    let files = files_below(assets);
    assert!(files.contains(&assets.join("views/room/log.js")));

    for file in files.iter().filter(|file| !file.ends_with("types.js")) {
        let name = file.strip_prefix(assets).unwrap().to_str().unwrap();
        let reply = get(&format!("{}/console/{}", hub.admin.url, name.trim_end_matches("index.html"))).await;
        assert_eq!(reply.body, fs::read_to_string(file).unwrap(), "{name} is in the binary");
        let extension = file.extension().unwrap().to_str().unwrap().replace("js", "javascript");
        assert!(reply.header("content-type").contains(&extension), "{name}");
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none';") && policy.contains("frame-ancestors 'none'"), "{policy}");
        assert!(!policy.contains("unsafe") && !policy.contains([':', '*']), "{policy}");
    }
}

#[tokio::test]
async fn only_the_admin_listener_has_the_console_and_its_root_leads_there() {
    let hub = Hub::start().await;
    let root = get(&hub.admin.url).await;
    assert_eq!((root.status, root.header("location")), (302, "/console"));
    assert_eq!(get(&format!("{}/console/missing.js", hub.admin.url)).await.json(404)["reason"], "not_found");
    assert_eq!(get(&format!("{}/console", hub.url)).await.status, 404);
}
