//! Logs, metrics and traces. None of them ever holds a secret or a message's text, and no metric's label holds a room, a
//! member or any other unbounded value.

mod metrics;
mod refusals;
mod tasks;
mod traces;

use std::io::IsTerminal as _;

use tracing_subscriber::EnvFilter;

pub(crate) use self::metrics::{
    METRICS, Scraper, count_admin_request, count_mission_request, count_refusals, install_metrics,
};
pub(crate) use self::refusals::{Refusals, Refused, Subject, latest_refusals};
pub(crate) use self::tasks::spawn;
pub(crate) use self::traces::{Span, Trace, install_traces};

/// actix logs each request or frame that it cannot parse, which would let any stranger fill the log. NATS's client logs
/// each attempt to connect, whose cause the hub tells once.
const USUAL_LEVELS: &str =
    "warn,roomhub=info,sqlx=error,actix_http::h1::dispatcher=off,actix_http::ws=off,async_nats::connector=off";

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

/// Logs to standard error, at the level that `RUST_LOG` names.
pub(crate) fn install_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(USUAL_LEVELS));
    // A failed write would be reported with `eprintln!`, which panics where the log is on a full disk or a closed pipe.
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
