//! `roomhub workspace` on real checkouts: no change may pass for none.

use std::collections::HashSet;

use serde_json::Value;
use tempfile::TempDir;

use crate::checkout::{init, sh};
use crate::terminal::Terminal;

fn checkout() -> TempDir {
    let dir = TempDir::new().unwrap();
    init(dir.path());
    dir
}

async fn survey(terminal: &Terminal, dir: &TempDir, below: &str) -> Value {
    terminal.json(&["workspace", dir.path().join(below).to_str().unwrap()]).await
}

#[tokio::test]
#[ignore = "needs Git"]
async fn every_change_shows_whatever_git_is_told_to_overlook() {
    let (dir, other) = (checkout(), checkout());
    let terminal = Terminal::new().with("GIT_DIR", other.path().join(".git").display());
    let overlooking =
        "printf '[core]\\nexcludesFile=~/all\\n[status]\\nshowUntrackedFiles=no\\n' >.gitconfig; echo '*' >all";
    sh(terminal.state().parent().unwrap(), overlooking);
    sh(dir.path(), "git config core.fileMode false; git config core.ignoreCase true; git config core.autocrlf input");
    let add_submodule = format!("git submodule -q add {} sub", other.path().display());
    let changes = [
        "true",
        "echo two >src/a",
        "touch -r src/a .git/then; echo six >src/a; touch -r .git/then src/a",
        "git add src/a",
        "git update-index --assume-unchanged src/a; echo ten >src/a",
        "echo 111 >src/a",
        "printf '111\\r\\n' >src/a",
        "chmod +x src/a",
        "echo new >new",
        "echo newer >new",
        "mv new renamed",
        "echo shadow >src/A",
        "ln -s renamed link",
        "rm link; ln -s src link",
        "echo 1 >\"$(printf 'odd \\n\\377\"-')\"",
        "echo 2 >\"$(printf 'odd \\n\\377\"-')\"",
        "mkdir hidden; echo '*' >hidden/.gitignore",
        "echo private >>.git/info/exclude; echo 1 >private",
        &add_submodule,
        "echo two >sub/src/a",
        "echo six >sub/src/a",
        "echo 1 >sub/new",
        "git init -q nested",
        "echo 1 >nested/new",
        "git checkout -qb other",
        "git commit -q --allow-empty -m 2",
        "rm src/a",
    ];
    let (first, mut seen) = (survey(&terminal, &dir, "src").await, HashSet::new());
    for change in changes {
        sh(dir.path(), change);
        let now = survey(&terminal, &dir, "src").await;
        assert_eq!(now["fingerprint"], first["fingerprint"]);
        assert!(seen.insert(now.to_string()), "`{change}` went unnoticed");
    }
}

#[tokio::test]
#[ignore = "needs Git"]
async fn the_same_content_in_the_same_place_is_unchanged() {
    let (dir, terminal) = (checkout(), Terminal::new());
    let before = survey(&terminal, &dir, "").await;
    sh(dir.path(), &format!("test {} = $(git rev-parse HEAD)", before["head"]));
    sh(dir.path(), "echo two >src/a; git status; echo one >src/a; mkdir build; echo 1 >build/out; git gc -q");
    assert_eq!(survey(&terminal, &dir, "src/../").await, before);
    assert_ne!(survey(&terminal, &dir, "src").await["fingerprint"], before["fingerprint"]);

    sh(dir.path(), "cp -a .git build/copy; rm -rf .git; mv build/copy .git");
    let copy = survey(&terminal, &dir, "").await;
    assert!(copy["delta"] == before["delta"] && copy["fingerprint"] != before["fingerprint"]);
}

#[tokio::test]
#[ignore = "needs Git"]
async fn a_doubt_gives_no_values() {
    let doubts = [
        ("rm -rf .git; echo 'gitdir: nowhere' >.git", "", "git says"),
        ("rm -rf .git; git init -q", "", "no commit yet"),
        ("mkdir -p build/deep", "build/deep", "ignores the directory"),
        ("rm src/a; mkfifo src/a", "", "neither a file"),
        (
            "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; mkdir sub; echo 1 >sub/x",
            "",
            "neither",
        ),
        ("echo damaged >.git/index", "", "git says"),
        ("true", "absent", "cannot read"),
    ];
    for (script, below, complaint) in doubts {
        let dir = checkout();
        sh(dir.path(), script);
        Terminal::new().fails(&["workspace", dir.path().join(below).to_str().unwrap()], complaint).await;
    }
}
