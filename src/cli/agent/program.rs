//! An agent that is a program: run once for each answer, with the question on stdin and the answer on stdout.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use roomhub_protocol::message::MAX_TEXT_BYTES;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use super::Failure;
use crate::cli::output;

/// More than a post holds, so that an answer which reaches it is seen to be too long.
pub(super) const MAX_OUTPUT_BYTES: usize = 2 * MAX_TEXT_BYTES;
/// A longer line of the program's stderr is passed on in pieces.
const MAX_LOG_LINE_BYTES: u64 = 4096;

pub(super) struct Program {
    name: OsString,
    arguments: Vec<OsString>,
    time_limit: Duration,
}

/// The program and all that it started. Dropping it kills them.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // An error means that they have all ended by themselves.
        let _ = self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

/// Nothing is dropped when this process is killed outright, and the program would work on beside its next run. So a
/// shell leads its group, waits on a pipe that closes with this process, and then kills the group. It starts first, so
/// that the program never runs without it.
fn tether() -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "read -r line; kill -s KILL 0"]).env_clear().process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

impl Program {
    /// Fails now for a mistyped name, rather than when somebody is waiting for an answer.
    pub(super) fn find(command: &[OsString], time_limit: Duration) -> Result<Self> {
        let (name, arguments) = command.split_first().context("name a program after --")?;
        ensure!(
            is_runnable(Path::new(name)),
            "`{}` is not a program that can be run; check its name and PATH, or use `-- sh -c '…'` for a shell command",
            name.display()
        );
        Ok(Self { name: name.clone(), arguments: arguments.into(), time_limit })
    }

    pub(super) async fn answer(&self, question: &str) -> Result<String, Failure> {
        let mut command = Command::new(&self.name);
        // These say where the member's key is, and may hold a hub's secrets.
        for (variable, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ROOMHUB_")) {
            command.env_remove(variable);
        }
        let tether = tether();
        let leader = tether.as_ref().and_then(pid_of);
        command.args(&self.arguments).process_group(Pid::as_raw(leader));
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot run `{}`", self.name.display())).map_err(Failure::Lasting)?;
        let group = ProcessGroup(leader.or_else(|| pid_of(&child)));
        let (mut stdin, stdout, stderr) = (
            child.stdin.take().expect("stdin is piped"),
            child.stdout.take().expect("stdout is piped"),
            child.stderr.take().expect("stderr is piped"),
        );

        // A program need not read its input, so neither a broken pipe nor a full one is a fault.
        let question = format!("{}\n", question.trim_end_matches('\n'));
        tokio::spawn(async move { stdin.write_all(question.as_bytes()).await });
        let logging = tokio::spawn(pass_on(stderr));
        let mut printed = Vec::new();
        let reading = async {
            let length = stdout.take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut printed).await;
            if length.is_ok_and(|length| length == MAX_OUTPUT_BYTES) { Err(Overflow) } else { Ok(()) }
        };
        let ending = async {
            let status = child.wait().await;
            // What it left running would hold its stdout open.
            drop(group);
            let _ = logging.await;
            Ok(status)
        };

        let seconds = self.time_limit.as_secs();
        let ran = timeout(self.time_limit, async { tokio::try_join!(reading, ending) }).await;
        match ran.map_err(|_| anyhow!("the program was stopped after {seconds} s; --timeout gives it longer"))? {
            Ok(((), Ok(status))) if !status.success() => Err(anyhow!("the program failed ({status})").into()),
            Ok(((), Err(error))) => Err(anyhow!("lost track of the program: {error}").into()),
            Ok(_) | Err(Overflow) => Ok(String::from_utf8_lossy(&printed).into()),
        }
    }
}

/// The program has printed all that will be used, and is not waited for.
struct Overflow;

fn is_runnable(name: &Path) -> bool {
    let is_executable =
        |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if name.as_os_str().as_encoded_bytes().contains(&b'/') {
        return is_executable(name);
    }
    env::var_os("PATH").is_none_or(|dirs| env::split_paths(&dirs).any(|dir| is_executable(&dir.join(name))))
}

/// The program may repeat what members wrote, so its stderr is escaped like their words.
async fn pass_on(stderr: ChildStderr) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while (&mut stderr).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        output::warn(format_args!("  | {}", String::from_utf8_lossy(&line).trim_end()));
        line.clear();
    }
}
