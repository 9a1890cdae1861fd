//! A real Git checkout.

use std::path::Path;
use std::process::Command;

/// Runs `script` in `dir`, with Git set up to commit and none of the user's configuration.
pub(crate) fn sh(dir: &Path, script: &str) {
    let git = "git() { command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always \"$@\"; }";
    let mut shell = Command::new("sh");
    shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(dir);
    let ran = shell.args(["-ec", &format!("{git}\n{script}")]).output().unwrap();
    assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
}

/// Makes `dir` a checkout with one commit, in which a member's own files are ignored.
pub(crate) fn init(dir: &Path) {
    sh(
        dir,
        "git init -q; printf '.roomhub\\nbuild\\n' >.gitignore; mkdir src; echo one >src/a; git add .; git commit -qm 1",
    );
}
