//! Connects to NATS.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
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
        let servers: Vec<ServerAddr> = self.urls().map(str::parse).collect::<Result<_, _>>().map_err(|_| {
            anyhow!("--nats-url is nats://HOST:PORT or tls://HOST:PORT; percent-encode a password's special characters")
        })?;
        let options = self.secure(&servers).await?;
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
                    "the user and password in --nats-url, or --nats-creds"
                }
                _ => "that it runs, --nats-url, and for TLS --nats-ca and --nats-cert",
            };
            anyhow!("cannot connect to NATS at {} ({error}); check {advice}", hosts.join(", "))
        })?;
        METRICS.nats_connected.set(1);
        Ok(client)
    }

    async fn secure(&self, servers: &[ServerAddr]) -> anyhow::Result<ConnectOptions> {
        let mut options = ConnectOptions::new();
        // The library reads no login from a URL.
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        options = match servers.iter().find_map(|server| Some((server.username()?, server.password()))) {
            Some((user, Some(password))) => options.user_and_password(decoded(user), decoded(password)),
            Some((token, None)) => options.token(decoded(token)),
            None => options,
        };
        if let Some(file) = &self.nats_creds {
            options =
                options.credentials_file(file).await.with_context(|| format!("cannot use --nats-creds {file:?}"))?;
        }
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

fn report(event: Event) {
    match event {
        Event::Connected => {
            METRICS.nats_connected.set(1);
            tracing::info!("connected to NATS");
        }
        Event::Disconnected => {
            METRICS.nats_connected.set(0);
            tracing::warn!("the connection to NATS is lost; other nodes' rooms are unavailable here until it is back");
        }
        Event::ServerError(error) => tracing::warn!(%error, "NATS refused something; it must allow `roomhub.>`"),
        event => tracing::debug!(%event, "NATS"),
    }
}
