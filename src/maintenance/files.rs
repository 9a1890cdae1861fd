//! Where backups and exports go and come from: a file, or a pipe for `-`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, IsTerminal as _, Write};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

/// Whether `path` stands for stdin or stdout.
pub(crate) fn is_pipe(path: &Path) -> bool {
    path == Path::new("-")
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    if is_pipe(path) {
        ensure!(!io::stdin().is_terminal(), "`-` reads from a pipe, and there is none; name a file");
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::new(File::open(path).with_context(|| format!("cannot read {path:?}"))?)))
}

/// Has `fill` write to `path`. A file is private, and appears whole and durable or not at all.
pub(crate) async fn create<T>(
    path: &Path,
    replace: bool,
    fill: impl AsyncFnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    if is_pipe(path) {
        ensure!(!io::stdout().is_terminal(), "this is not for a terminal; name a file, or pipe it to a program");
        return write_through(io::stdout().lock(), fill).await;
    }
    let cannot_write = || format!("cannot write {path:?}");
    match path.symlink_metadata() {
        Ok(found) if !found.is_file() => bail!("{path:?} is not a plain file; name one, or `-` for stdout"),
        Ok(_) => ensure!(replace, "{path:?} exists; add --force to replace it"),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error).with_context(cannot_write),
    }

    // Caught so that the draft is removed, which the signals' default action would not do.
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().prefix(".roomhub-draft-").tempfile_in(dir).with_context(cannot_write)?;
    let filled = tokio::select! {
        filled = write_through(draft.as_file(), fill) => Some(filled?),
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
    };
    let filled = filled.with_context(|| format!("interrupted, so {path:?} was not written"))?;
    let publish = || {
        draft.as_file().sync_all()?;
        if replace { draft.persist(path) } else { draft.persist_noclobber(path) }?;
        File::open(dir)?.sync_all()
    };
    publish().with_context(cannot_write)?;
    Ok(filled)
}

async fn write_through<T>(sink: impl Write, fill: impl AsyncFnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut sink = BufWriter::new(sink);
    let filled = fill(&mut sink).await?;
    sink.flush().context("cannot write the last bytes")?;
    Ok(filled)
}
