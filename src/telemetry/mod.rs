//! Logs and metrics. Neither ever holds a secret or a message's text, and no label holds a room, a member or any other
//! unbounded value.

mod metrics;

use std::io::IsTerminal as _;

use tracing_subscriber::EnvFilter;

pub(crate) use self::metrics::{METRICS, count_refusal, install_metrics};

/// Logs to standard error, at the level that `RUST_LOG` names.
pub(crate) fn install_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,roomhub=info,sqlx=error"));
    let is_terminal = std::io::stderr().is_terminal();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(is_terminal).init();
}
