//! Connects to NATS.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use crate::telemetry::METRICS;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct NatsSettings {
    /// Joins the other nodes of this database: nats://[USER:PASSWORD@]HOST or tls://…, several with commas
    #[arg(long, env = "ROOMHUB_NATS_URL", hide_env_values = true, value_name = "URL", value_delimiter = ',')]
    nats_url: Vec<String>,
    /// A NATS .creds file to log in with
    #[arg(long, env = "ROOMHUB_NATS_CREDS", value_name = "FILE")]
    nats_creds: Option<PathBuf>,
    /// The PEM certificates to trust for NATS, in place of the system's; requires TLS
    #[arg(long, env = "ROOMHUB_NATS_CA", value_name = "FILE")]
    nats_ca: Option<PathBuf>,
    /// A PEM certificate to show NATS; requires TLS
    #[arg(long, env = "ROOMHUB_NATS_CERT", value_name = "FILE")]
    nats_cert: Option<PathBuf>,
    /// Its private key [default: in the certificate's file]
    #[arg(long, env = "ROOMHUB_NATS_KEY", value_name = "FILE")]
    nats_key: Option<PathBuf>,
}

impl NatsSettings {
    pub(crate) fn is_set(&self) -> bool {
        self.urls().next().is_some()
    }

    fn urls(&self) -> impl Iterator<Item = &str> {
        self.nats_url.iter().map(|url| url.trim()).filter(|url| !url.is_empty())
    }

    /// The client reconnects by itself from then on. A URL may hold a password, so errors name only hosts.
    pub(super) async fn connect(&self, name: &str) -> anyhow::Result<Client> {
        let (servers, login) = servers_and_login(self.urls())?;
        let options = self.secure(&servers, login).await?;
        let hosts: Vec<_> = servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect();
        let connected = options
            .name(format!("roomhub {name}"))
            .connection_timeout(Duration::from_secs(2))
            .ping_interval(Duration::from_secs(2))
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.min(5) as u64))
            // In messages of up to a megabyte. Past these, a peer's outbox fills, or a gap is seen.
            .client_capacity(64)
            .subscription_capacity(4096)
            .event_callback(async |event| report(event))
            .connect(servers);
        let client = connected.await.map_err(|error| {
            let advice = match error.kind() {
                ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
                    "the user and password or the token in --nats-url, --nats-creds, or whom --nats-cert names"
                }
                ConnectErrorKind::Tls => "that it offers TLS, that --nats-ca signed its certificate for that host, and --nats-cert and --nats-key",
                _ => "that it runs, --nats-url, and for TLS --nats-ca and --nats-cert",
            };
            anyhow!("cannot connect to NATS at {} ({error}); check {advice}", hosts.join(", "))
        })?;
        METRICS.nats_connected.set(1);
        Ok(client)
    }

    async fn secure(&self, servers: &[ServerAddr], login: Option<Login>) -> anyhow::Result<ConnectOptions> {
        let mut options = match login {
            Some(Login::Password { user, password }) => ConnectOptions::with_user_and_password(user, password),
            Some(Login::Token(token)) => ConnectOptions::with_token(token),
            None => ConnectOptions::new(),
        };
        if let Some(file) = &self.nats_creds {
            let text = std::fs::read_to_string(file).with_context(|| format!("cannot read --nats-creds {file:?}"))?;
            // The library wants the last line ended, and a file made from a variable often lacks that.
            options = options.credentials(&format!("{text}\n")).map_err(|_| {
                anyhow!("--nats-creds {file:?} must hold a user's JWT and seed, as `nsc generate creds` writes them")
            })?;
        }
        ensure!(self.nats_cert.is_some() || self.nats_key.is_none(), "--nats-key needs its certificate as --nats-cert");
        for (flag, file) in [("ca", &self.nats_ca), ("cert", &self.nats_cert), ("key", &self.nats_key)] {
            if let Some(file) = file {
                std::fs::File::open(file).with_context(|| format!("cannot read --nats-{flag} {file:?}"))?;
                options = options.require_tls(true);
            }
        }
        if let Some(file) = &self.nats_ca {
            options = options.add_root_certificates(file.clone());
        }
        if let Some(file) = &self.nats_cert {
            options = options.add_client_certificate(file.clone(), self.nats_key.as_ref().unwrap_or(file).clone());
        }
        // Otherwise a server that the first one announces could be reached, with the password, in the clear.
        Ok(if servers.iter().any(ServerAddr::tls_required) { options.require_tls(true) } else { options })
    }
}

#[derive(PartialEq, Eq)]
enum Login {
    Password { user: String, password: String },
    Token(String),
}

/// Takes the login out of the URLs: the library would not use it, and would put it in its debug log.
///
/// A secret with a bare `/`, `?`, `#` or `,` often still parses, with its start as the host. That must be neither dialled
/// nor shown, so whatever is left over is refused.
fn servers_and_login<'a>(urls: impl Iterator<Item = &'a str>) -> anyhow::Result<(Vec<ServerAddr>, Option<Login>)> {
    let (servers, logins): (Vec<_>, Vec<_>) = urls.map(server_and_login).collect::<Option<_>>().context(
        "--nats-url is nats://[USER:PASSWORD@]HOST[:PORT] or tls://…; percent-encode a password's special characters",
    )?;
    let mut logins = logins.into_iter();
    let first = logins.next().flatten();
    ensure!(
        logins.flatten().all(|other| Some(other) == first),
        "the first URL in --nats-url gives the login for all, and no other may differ; write a password's comma as %2C"
    );
    Ok((servers, first))
}

fn server_and_login(text: &str) -> Option<(ServerAddr, Option<Login>)> {
    let mut url = text.parse::<ServerAddr>().ok().filter(|server| !server.is_websocket())?.into_inner();
    if !matches!(url.path(), "" | "/") || url.query().or(url.fragment()).is_some() {
        return None;
    }
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match (url.username(), url.password()) {
        ("", None) => None,
        (token, None) => Some(Login::Token(decoded(token))),
        (user, Some(password)) => Some(Login::Password { user: decoded(user), password: decoded(password) }),
    };
    // These fail when there is no host.
    url.set_password(None).and(url.set_username("")).ok()?;
    Some((ServerAddr::from_url(url).ok()?, login))
}

fn report(event: Event) {
    /// What has been told since the last connection was made. Each trouble can come several times a second, for ever.
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_news = TOLD.lock().insert(event.to_string());
    match event {
        Event::Connected => {
            TOLD.lock().clear();
            METRICS.nats_connected.set(1);
            tracing::info!("connected to NATS");
        }
        Event::Disconnected => {
            METRICS.nats_connected.set(0);
            tracing::warn!("the connection to NATS is lost; other nodes' rooms are unavailable here until it is back");
        }
        Event::ServerError(error) if is_news => {
            tracing::warn!(%error, "NATS refused something; allow `roomhub.>` there, and restart this node");
        }
        Event::SlowConsumer(_) if is_news => tracing::warn!("this node is behind with NATS's messages, and loses some"),
        Event::LameDuckMode => tracing::info!("the NATS server is about to stop"),
        Event::ClientError(error) if is_news => {
            tracing::warn!(%error, "cannot connect to NATS again");
        }
        event => tracing::debug!(%event, "NATS"),
    }
}
