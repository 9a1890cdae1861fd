//! SQLite on a file system that really has no space left, which it tells apart from other failures to write.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use rustix::thread::{UnshareFlags, unshare_unsafe};
use serde_json::json;

use crate::support::*;

/// A small file system that only this thread, and what it starts, can see.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn at(directory: PathBuf) -> Self {
        #[allow(unsafe_code, reason = "a mount must not outlive the test")]
        // SAFETY: the table of descriptors stays shared with the other threads.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.expect("the test runs as root");
        fs::create_dir_all(&directory).unwrap();
        let run = |mount: &mut Command| assert!(mount.status().unwrap().success());
        run(Command::new("mount").args(["--make-rprivate", "/"]));
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs"]).arg(&directory));
        Self(directory)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

#[tokio::test]
#[ignore = "needs root, to mount a small file system"]
async fn a_full_disk_refuses_posts_loses_none_and_needs_no_restart() {
    let mut hub = Hub::stopped_on_sqlite(&["--post-rate", "0"]);
    let disk = SmallDisk::at(hub.data_dir());
    hub.run().await;
    let room = hub.room(json!({})).await;
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    let ballast = disk.0.join("ballast");
    let filled = io::copy(&mut io::repeat(0), &mut File::create(&ballast).unwrap());
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);

    // The write-ahead log may still have room for a few.
    let mut texts = Vec::new();
    let refused = loop {
        texts.push(format!("{:>30000}", texts.len()));
        let message = room.owner.message(&room, &texts[texts.len() - 1]);
        match room.send(&message).await {
            Ok(_) => assert!(texts.len() < 200, "the disk is not full"),
            verdict => {
                verdict.refused("unavailable");
                break message;
            }
        }
    };
    assert!(hub.log().contains("database or disk is full"), "{}", hub.log());
    assert_eq!(hub.admin.get("/healthz").await.status, 200);

    fs::remove_file(ballast).unwrap();
    let last = room.insist(&refused).await;
    assert_eq!(session.log_until(&room, last).await.texts(), texts);
    hub.restart().await;
    assert_eq!(room.log().await.texts(), texts);
}
