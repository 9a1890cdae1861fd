//! The three values that prove a Git checkout unchanged, so that a run may be resumed without a person.
//!
//! Git is asked only for names, HEAD and the index. Whether a file has changed is never left to it, since its answer
//! depends on timestamps, filters, `assume-unchanged` and the user's configuration: every file is read and hashed here.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::UNIX_EPOCH;

use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::mission::Workspace;
use sha2::{Digest as _, Sha256};

const READ_BYTES: usize = 256 << 10;

/// Why nothing can be proven about a directory.
#[derive(Debug, thiserror::Error)]
pub enum Doubt {
    /// Git failed or warned, as it does outside a checkout and where it cannot read a directory.
    #[error("git says: {0}")]
    Git(String),
    /// Git is missing.
    #[error("cannot run git ({0})")]
    NoGit(io::Error),
    /// There is no HEAD.
    #[error("the checkout has no commit yet")]
    Unborn,
    /// Git would list none of what is done there.
    #[error("Git ignores the directory {0:?}")]
    Ignored(PathBuf),
    /// A file cannot be read.
    #[error("cannot read {0:?} ({1})")]
    Unreadable(PathBuf, io::Error),
    /// Something is there whose content Git does not list.
    #[error("{0:?} is neither a file, a link nor a checkout")]
    Opaque(PathBuf),
}

/// The workspace of whoever works in `dir`. It reads the whole checkout but for what its `.gitignore` files name, so
/// call it where blocking is allowed. The values are hashes, and show a room no path or content.
pub fn workspace_of(dir: &Path) -> Result<Workspace, Doubt> {
    let dir = at(dir, dir.canonicalize())?;
    let top = path_from_git(&dir, "--show-toplevel")?;
    if dir != top
        && (!dir.starts_with(&top) || run_git(&dir, &["check-ignore", "--quiet", "."])?.status.code() != Some(1))
    {
        return Err(Doubt::Ignored(dir));
    }
    let head = head_of(&top)?.ok_or(Doubt::Unborn)?;
    let [fingerprint, head, delta] =
        [fingerprint(&dir)?.to_string(), head, delta(&top)?.to_string()].map(|value| value.try_into().ok());
    Ok(Workspace { fingerprint, head, delta })
}

/// A digest of fields, each with its length, so that no two lists of fields run together alike.
#[derive(Default)]
struct Fields(Sha256);

impl Fields {
    fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        self.0.update((field.as_ref().len() as u64).to_be_bytes());
        self.0.update(field);
        self
    }

    fn hash(&mut self) -> Hash {
        Hash(self.0.finalize_reset().into())
    }
}

/// Another clone at the same path, here or on another machine, is another workspace.
fn fingerprint(dir: &Path) -> Result<Hash, Doubt> {
    let git_dir = path_from_git(dir, "--absolute-git-dir")?;
    let made = at(&git_dir, git_dir.metadata())?;
    let born = made.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let mut fields = Fields::default();
    fields.add(dir.as_os_str().as_bytes()).add(git_dir.as_os_str().as_bytes());
    Ok(fields.add(made.ino().to_be_bytes()).add(born.as_nanos().to_be_bytes()).hash())
}

fn head_of(top: &Path) -> Result<Option<String>, Doubt> {
    let ran = run_git(top, &["rev-parse", "--quiet", "--verify", "HEAD^{commit}"])?;
    if ran.status.code() == Some(1) && ran.stderr.is_empty() {
        return Ok(None);
    }
    Ok(Some(String::from_utf8_lossy(&printed(ran)?).trim().into()))
}

/// Covers the branch, the index, and every tracked or untracked file.
fn delta(top: &Path) -> Result<Hash, Doubt> {
    let mut fields = Fields::default();
    fields.add(git(top, &["branch", "--show-current"])?).add(git(top, &["ls-files", "-z", "--stage", "-v"])?);
    // A new `.gitignore` could otherwise hide itself along with everything beside it.
    let unignored = ["--exclude-per-directory=.gitignore", "--exclude=!.gitignore"];
    let names = git(top, &[&["ls-files", "-z", "--cached", "--others"], &unignored[..]].concat())?;
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).collect::<BTreeSet<_>>() {
        add_content(fields.add(name), &top.join(OsStr::from_bytes(name)))?;
    }
    Ok(fields.hash())
}

fn add_content(fields: &mut Fields, path: &Path) -> Result<(), Doubt> {
    let found = match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
        found => Some(at(path, found)?),
    };
    match found {
        None => fields.add("missing"),
        Some(link) if link.is_symlink() => fields.add("link").add(at(path, path.read_link())?.as_os_str().as_bytes()),
        Some(file) if file.is_file() => fields.add("file").add(file.mode().to_be_bytes()).add(at(path, digest(path))?),
        // A submodule that is not checked out.
        Some(dir) if dir.is_dir() && at(path, fs::read_dir(path))?.next().is_none() => fields.add("empty"),
        Some(dir) if dir.is_dir() && path_from_git(path, "--show-toplevel")? == path => {
            fields.add("checkout").add(head_of(path)?.unwrap_or_default()).add(delta(path)?.0)
        }
        Some(_) => return Err(Doubt::Opaque(path.into())),
    };
    Ok(())
}

fn digest(path: &Path) -> io::Result<[u8; 32]> {
    let (mut file, mut digest) = (BufReader::with_capacity(READ_BYTES, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(digest.finalize().into())
}

fn at<T>(path: &Path, result: io::Result<T>) -> Result<T, Doubt> {
    result.map_err(|error| Doubt::Unreadable(path.into(), error))
}

fn path_from_git(dir: &Path, which: &str) -> Result<PathBuf, Doubt> {
    let line = git(dir, &["rev-parse", which])?;
    let path = Path::new(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)));
    at(path, path.canonicalize())
}

fn git(dir: &Path, arguments: &[&str]) -> Result<Vec<u8>, Doubt> {
    printed(run_git(dir, arguments)?)
}

/// A directory that Git cannot open costs only a warning, so a warning is a doubt too.
fn printed(ran: Output) -> Result<Vec<u8>, Doubt> {
    if ran.status.success() && ran.stderr.is_empty() {
        return Ok(ran.stdout);
    }
    Err(Doubt::Git(String::from_utf8_lossy(&ran.stderr).lines().next().map_or(ran.status.to_string(), Into::into)))
}

fn run_git(dir: &Path, arguments: &[&str]) -> Result<Output, Doubt> {
    let mut command = Command::new("git");
    // Set inside a hook, for one, these would point Git at another repository or index.
    for (variable, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_")) {
        command.env_remove(variable);
    }
    for setting in ["core.fsmonitor=false", "core.untrackedCache=false", "core.ignoreCase=false"] {
        command.args(["-c", setting]);
    }
    command.args(arguments).current_dir(dir).stdin(Stdio::null()).output().map_err(Doubt::NoGit)
}
