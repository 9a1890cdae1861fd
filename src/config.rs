//! The hub's settings. Each is declared once, as a flag; the environment and the TOML file feed the same parser.

use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs as _};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, CommandFactory as _, FromArgMatches, Parser, value_parser};
use ipnet::IpNet;
use roomhub_protocol::room::Name;
use roomhub_protocol::work::mission;
use url::Url;

use crate::cluster::NatsSettings;
use crate::room::Limits;
use crate::spelling;
use crate::telemetry::LogFormat;

pub(crate) const DEFAULT_DATA_DIR: &str = "roomhub-data";
/// Files in the data directory by which `roomhub admin` finds a hub on the same machine.
pub(crate) const ADMIN_TOKEN_FILE: &str = "admin-token";
pub(crate) const ADMIN_URL_FILE: &str = "admin-url";

#[derive(Clone, Parser)]
#[command(no_binary_name = true)]
pub(crate) struct Config {
    /// A TOML file whose keys are these flags' names; flags and variables override it
    #[arg(long, env = "ROOMHUB_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where members connect
    #[arg(long, env = "ROOMHUB_LISTEN", default_value = "127.0.0.1:8470", value_name = "ADDRESS", value_parser = socket)]
    pub listen: SocketAddr,
    /// Where the admin API, health checks and metrics are served
    #[arg(long, env = "ROOMHUB_ADMIN_LISTEN", default_value = "127.0.0.1:8471", value_name = "ADDRESS", value_parser = socket)]
    pub admin_listen: SocketAddr,
    /// Serves health checks and metrics here, and not on --admin-listen
    #[arg(long, env = "ROOMHUB_METRICS_LISTEN", value_name = "ADDRESS", value_parser = socket)]
    pub metrics_listen: Option<SocketAddr>,
    /// How logs are written to standard error
    #[arg(long, env = "ROOMHUB_LOG_FORMAT", default_value = "text", ignore_case = true, value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// The origin that members dial, such as https://rooms.example.com
    #[arg(long, env = "ROOMHUB_PUBLIC_URL", value_name = "URL", value_parser = origin)]
    pub public_url: Option<String>,
    /// Holds the SQLite database and generated secrets
    #[arg(long, env = "ROOMHUB_DATA_DIR", default_value = DEFAULT_DATA_DIR, value_name = "DIRECTORY")]
    pub data_dir: PathBuf,
    /// postgres://… or sqlite:FILE [default: SQLite in the data directory]
    #[arg(long, env = "ROOMHUB_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Database connections, of which one writes; on Postgres one more keeps the lease
    #[arg(long, env = "ROOMHUB_DATABASE_POOL", default_value_t = 8, value_name = "N", value_parser = value_parser!(u32).range(2..=1000))]
    pub database_pool: u32,
    /// Seconds without a request after which a room sleeps
    #[arg(long, env = "ROOMHUB_ROOM_IDLE_SECONDS", default_value_t = 60, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub room_idle_seconds: u32,
    /// Days for which the audit log keeps an entry; 0 for ever
    #[arg(long, env = "ROOMHUB_AUDIT_RETENTION_DAYS", default_value_t = 400, value_name = "N")]
    pub audit_retention_days: u32,
    /// A range that routes may point into although it is not public
    #[arg(long, env = "ROOMHUB_ALLOW_ROUTE_NET", value_name = "CIDR", value_delimiter = ',', value_parser = range)]
    pub allow_route_net: Vec<IpNet>,
    /// An HTTP proxy for pushes; proxy variables are ignored
    #[arg(long, env = "ROOMHUB_PUSH_PROXY", hide_env_values = true, value_name = "URL", value_parser = web_url)]
    pub push_proxy: Option<Url>,
    /// Reverse proxies whose X-Forwarded-For is believed
    #[arg(long, env = "ROOMHUB_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',', value_parser = range)]
    pub trusted_proxy: Vec<IpNet>,

    /// Posts a second for each member; 0 turns off every rate limit and the loop guard
    #[arg(long, env = "ROOMHUB_POST_RATE", default_value_t = 10, value_name = "N", help_heading = "Limits")]
    pub post_rate: u32,
    /// Posts that a member may send at once
    #[arg(long, env = "ROOMHUB_POST_BURST", default_value_t = 100, value_name = "N", help_heading = "Limits")]
    post_burst: u32,
    /// Operations a second for each member
    #[arg(long, env = "ROOMHUB_OP_RATE", default_value_t = 20, value_name = "N", help_heading = "Limits")]
    op_rate: u32,
    /// Posts a second in all, in a room that is open to join
    #[arg(long, env = "ROOMHUB_OPEN_POST_RATE", default_value_t = 200, value_name = "N", help_heading = "Limits")]
    open_post_rate: u32,
    /// Joins and requests a second without an invite, for each room
    #[arg(long, env = "ROOMHUB_JOIN_RATE", default_value_t = 10, value_name = "N", help_heading = "Limits")]
    join_rate: u32,
    /// Automatic posts that may answer each other in a row
    #[arg(long, env = "ROOMHUB_LOOP_LIMIT", default_value_t = 50, value_name = "N", help_heading = "Limits")]
    loop_limit: u32,
    /// Members of a room
    #[arg(long, env = "ROOMHUB_MAX_MEMBERS", default_value_t = 100_000, value_name = "N", help_heading = "Limits")]
    max_members: u32,
    /// Requests waiting for approval in a room
    #[arg(long, env = "ROOMHUB_MAX_REQUESTS", default_value_t = 1000, value_name = "N", help_heading = "Limits")]
    max_requests: u32,
    /// A package's requests that wait at once
    #[arg(long, env = "ROOMHUB_MAX_OPEN_REQUESTS", default_value_t = mission::Limits::DEFAULT.open_requests, value_name = "N", help_heading = "Limits")]
    max_open_requests: u32,
    /// Steps from a mission's root to a package
    #[arg(long, env = "ROOMHUB_MAX_MISSION_DEPTH", default_value_t = mission::Limits::DEFAULT.depth, value_name = "N", help_heading = "Limits")]
    max_mission_depth: u32,
    /// Packages in a mission
    #[arg(long, env = "ROOMHUB_MAX_PACKAGES", default_value_t = mission::Limits::DEFAULT.packages, value_name = "N", help_heading = "Limits")]
    max_packages: u32,
    /// Bytes of a plan, detail, result or value in memory
    #[arg(long, env = "ROOMHUB_MAX_PAYLOAD_BYTES", default_value_t = mission::Limits::DEFAULT.payload_bytes, value_name = "N", help_heading = "Limits")]
    max_payload_bytes: u32,
    /// Requests a second from one client address that prove no membership
    #[arg(long, env = "ROOMHUB_ADDRESS_RATE", default_value_t = 100, value_name = "N", help_heading = "Limits")]
    pub address_rate: u32,
    /// WebSocket connections from one client address that have not logged in
    #[arg(long, env = "ROOMHUB_MAX_PENDING_LOGINS", default_value_t = 256, value_name = "N", help_heading = "Limits")]
    pub max_pending_logins: u32,
    /// Seconds that a WebSocket connection has to log in
    #[arg(long, env = "ROOMHUB_LOGIN_TIMEOUT_SECONDS", default_value_t = 10, value_name = "N", help_heading = "Limits", value_parser = value_parser!(u32).range(1..))]
    pub login_timeout_seconds: u32,
    /// Subscriptions of one connection
    #[arg(long, env = "ROOMHUB_MAX_SUBSCRIPTIONS", default_value_t = 1024, value_name = "N", help_heading = "Limits")]
    pub max_subscriptions: usize,
    /// Messages of the last 10 minutes that all rooms together remember, at about 130 bytes each
    #[arg(
        long,
        env = "ROOMHUB_MAX_RECENT_MESSAGES",
        default_value_t = 4_000_000,
        value_name = "N",
        help_heading = "Limits"
    )]
    max_recent_messages: usize,
    /// Seconds between pings on a WebSocket; keep it under a proxy's idle timeout
    #[arg(long, env = "ROOMHUB_PING_SECONDS", default_value_t = 25, value_name = "N", help_heading = "Limits", value_parser = value_parser!(u32).range(1..))]
    pub ping_seconds: u32,
    /// Seconds that a client may take nothing of what it is sent, or leave a WebSocket message unfinished
    #[arg(long, env = "ROOMHUB_STALL_SECONDS", default_value_t = 90, value_name = "N", help_heading = "Limits", value_parser = value_parser!(u32).range(1..=86_400))]
    pub stall_seconds: u32,

    // Hidden as flags, which every user of the machine can read. Checked where they are used, as clap would print them.
    #[arg(long, env = "ROOMHUB_ADMIN_TOKEN", hide = true)]
    pub admin_token: Option<String>,
    #[arg(long, env = "ROOMHUB_MASTER_KEY", hide = true)]
    pub master_key: Option<String>,

    /// What this process is called among the nodes [default: its host's name and its port]
    #[arg(long, env = "ROOMHUB_NODE_NAME", value_name = "NAME", help_heading = "Cluster")]
    pub node_name: Option<Name>,
    /// Seconds without a sign of life after which a node's rooms are taken over
    #[arg(long, env = "ROOMHUB_LEASE_SECONDS", default_value_t = 3, value_name = "N", help_heading = "Cluster", value_parser = value_parser!(u32).range(2..=3600))]
    pub lease_seconds: u32,
    #[command(flatten)]
    pub nats: NatsSettings,
}

/// The flags and variables of `roomhub serve`, before the file that they may name is read.
#[derive(Debug)]
pub(crate) struct ServeArgs(ArgMatches);

impl Args for ServeArgs {
    fn augment_args(command: Command) -> Command {
        command.args(Config::command().get_arguments())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ServeArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

impl Config {
    pub(crate) fn load(ServeArgs(given): ServeArgs) -> anyhow::Result<Self> {
        Self::check_variables()?;
        let mut config = Self::from_arg_matches(&given)?;
        if let Some(file) = &config.config {
            config = Self::with_file(&given, file).with_context(|| format!("in {file:?}"))?;
        }

        Ok(config)
    }

    /// Refuses a variable that is a slip away from a setting's. Other commands, and Kubernetes, use the prefix too.
    fn check_variables() -> anyhow::Result<()> {
        let command = Self::command();
        let known: Vec<_> = command.get_arguments().filter_map(|argument| argument.get_env()?.to_str()).collect();
        let mut names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        match names.find(|name| spelling::is_slip(name, &known)) {
            Some(name) => bail!("the variable {}", spelling::unknown(&name, &known)),
            None => Ok(()),
        }
    }

    fn with_file(given: &ArgMatches, path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path)?;
        // toml's own message would quote the line, which may hold a secret.
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let line = error.span().map_or(0, |span| text[..span.start].split('\n').count());
            anyhow!("line {line} is not valid TOML: {}", error.message().replace('\n', "; "))
        })?;
        let flag = |name: &str, value: &std::ffi::OsStr| {
            OsString::from_iter([format!("--{}=", name.replace('_', "-")).as_ref(), value])
        };

        let command = Self::command();
        let names: Vec<_> = command.get_arguments().map(|argument| argument.get_id().as_str()).collect();
        let overriding: Vec<_> =
            names.iter().copied().filter(|name| given.value_source(name) > Some(ValueSource::DefaultValue)).collect();
        let mut flags: Vec<_> = overriding
            .iter()
            .flat_map(|name| given.get_raw(name).into_iter().flatten().map(|value| flag(name, value)))
            .collect();
        for (key, value) in table {
            let name = key.to_lowercase().replace('-', "_");
            if !names.contains(&name.as_str()) {
                bail!("{}", spelling::unknown(&key, &names));
            }
            if overriding.contains(&name.as_str()) {
                continue;
            }
            for value in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                flags.push(flag(&name, value.as_str().map_or_else(|| value.to_string(), String::from).as_ref()));
            }
        }
        Self::try_parse_from(flags).map_err(|error| {
            let message = error.to_string();
            let lines = message
                .lines()
                .map(str::trim)
                .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            anyhow!(
                "{}",
                lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ").trim_start_matches("error: ")
            )
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        let Self {
            post_rate,
            post_burst,
            op_rate,
            open_post_rate,
            join_rate,
            loop_limit,
            max_members,
            max_requests,
            ..
        } = *self;
        let missions = mission::Limits {
            open_requests: self.max_open_requests,
            depth: self.max_mission_depth,
            packages: self.max_packages,
            payload_bytes: self.max_payload_bytes,
        };
        Limits {
            post_rate,
            post_burst,
            op_rate,
            open_post_rate,
            join_rate,
            loop_limit,
            max_members,
            max_requests,
            max_recent_messages: self.max_recent_messages,
            missions,
        }
    }
}

fn socket(text: &str) -> Result<SocketAddr, &'static str> {
    // `localhost` is often both, and more clients try IPv4.
    let addresses = text.trim().to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("expected a host and a port, such as 127.0.0.1:8470")
}

fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that starts with http:// or https://")
}

fn origin(text: &str) -> Result<String, &'static str> {
    let url = web_url(text)?;
    let origin = url.origin().ascii_serialization();
    let is_bare = url.as_str().trim_end_matches('/') == origin;
    is_bare.then_some(origin).ok_or("expected only a scheme, a host and a port: the hub cannot be served under a path")
}

fn range(text: &str) -> Result<IpNet, &'static str> {
    let single = || text.trim().parse::<IpAddr>().map(IpNet::from);
    text.trim().parse().or_else(|_| single()).map_err(|_| "expected an address or a range, such as 10.0.0.0/8")
}
