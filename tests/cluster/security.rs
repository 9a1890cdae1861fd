//! Each way of logging in to NATS, and TLS: the right settings carry a post, and wrong ones stop the start.

use std::fs;
use std::process::Command;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::nats::Nats;
use crate::nodes::*;
use crate::support::*;

/// Every password and token here holds it.
const SECRET: &str = "hunter2";

const MAKE_CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2'
    for authority in ours theirs; do
        $new -subj /CN=$authority -keyout $authority.key -out $authority.pem
        for holder in server client; do
            $new -subj /CN=$holder -keyout $authority-$holder.key -out $authority-$holder.pem \
                -CA $authority.pem -CAkey $authority.key \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        done
    done
    cat ours-client.pem ours-client.key >both.pem";

/// Two nodes of one hub, whose NATS settings are named as `ROOMHUB_NATS_…` is.
struct Pair {
    nodes: [Hub; 2],
    /// What no log may hold.
    secrets: Vec<String>,
}

impl Pair {
    async fn on(nats: &Nats) -> Self {
        let mut nodes = stopped(nats, &[]).await;
        nodes.iter_mut().for_each(|node| node.set_env("RUST_LOG", "info,async_nats=debug"));
        Self { nodes, secrets: vec![SECRET.into()] }
    }

    fn set(&mut self, place: usize, settings: &[(&str, &str)]) {
        let node = &mut self.nodes[place];
        ["URL", "CREDS", "CA", "CERT", "KEY"].iter().for_each(|name| node.unset_env(&format!("ROOMHUB_NATS_{name}")));
        settings.iter().for_each(|(name, value)| node.set_env(&format!("ROOMHUB_NATS_{name}"), value));
    }

    fn assert_discreet(&self) {
        for log in self.nodes.iter().map(Hub::log) {
            assert!(!self.secrets.iter().any(|secret| log.contains(secret)), "{log}");
        }
    }

    /// Asserts that a node does not start with `settings`, and that its last line has `advice`.
    async fn refuses(&mut self, settings: &[(&str, &str)], advice: &str) {
        self.set(0, settings);
        let Failure { status, stderr } = self.nodes[0].try_run().await.expect_err(advice);
        let said = stderr.lines().last().unwrap_or_default();
        assert!(!status.success() && said.contains(advice), "{settings:?}: {stderr}");
        self.assert_discreet();
    }

    /// Starts each node with its settings. A post then crosses NATS to its room's owner, and back to a reader.
    async fn talks(mut self, settings: [&[(&str, &str)]; 2]) {
        settings.iter().enumerate().for_each(|(place, settings)| self.set(place, settings));
        start_all(&mut self.nodes).await;
        let room = at(&self.nodes[1], &room_on(&self.nodes, 0).await);
        let mut reader = reader(&self.nodes[1], &room.owner, &room).await;
        let seq = say(&room, "across").await;
        assert_eq!(reader.log_until(&room, seq).await.texts(), ["across"]);
        assert_eq!(self.nodes[0].metric("roomhub_posts_total").await, 1.0);
        self.assert_discreet();
    }
}

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn of_two_authorities() -> Self {
        let files = Self::new();
        let made = Command::new("sh").args(["-ec", MAKE_CERTIFICATES]).current_dir(&files.0).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        files
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, text: &str) -> String {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// A server with a certificate from our authority, and `more` in its `tls` block.
    async fn server(&self, more: &str) -> Nats {
        let [cert, key, ca] = ["ours-server.pem", "ours-server.key", "ours.pem"].map(|name| self.path(name));
        Nats::start(&format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, timeout: 60, {more} }}"))
            .await
    }
}

/// What `issuer` says of `subject`, as NATS writes it.
fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let nats = merged(json!({"version": 2}), &claims);
    let body = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "name": "test", "nats": nats});
    let parts =
        [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let signed = parts.join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

/// A `.creds` file that allows only the hub's subjects, and has `holder`'s seed.
fn creds(account: &KeyPair, user: &KeyPair, holder: &KeyPair) -> String {
    let ours = json!({"allow": ["roomhub.>"]});
    let jwt =
        jwt(account, user, json!({"type": "user", "pub": ours, "sub": ours, "subs": -1, "data": -1, "payload": -1}));
    format!(
        "-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        holder.seed().unwrap()
    )
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_user_and_password_are_percent_decoded() {
    let config = format!("authorization {{ user: 'hub@acme', password: '{SECRET} @:/?#,%é', timeout: 60 }}");
    let nats = Nats::start(&config).await;
    let (mut pair, host) = (Pair::on(&nats).await, nats.address);
    for (url, advice) in [
        (nats.url(), "check the user and password"),
        (format!("nats://hub%40acme:{SECRET}@{host}"), "check the user and password"),
        (format!("nats://hub:{SECRET}/x@{host}"), "percent-encode"),
        (format!("nats://hub:{SECRET},x@{host}"), "percent-encode"),
        (format!("nats://hub:{SECRET}@{host},nats://hub:other@{host}"), "no other may differ"),
        (format!("https://hub:{SECRET}@{host}"), "nats://"),
        ("nats://".into(), "nats://"),
    ] {
        pair.refuses(&[("URL", &url)], advice).await;
    }
    let (login, closed) = (format!("hub%40acme:{SECRET}%20%40%3A%2F%3F%23%2C%25%C3%A9"), HeldPort::any());
    pair.refuses(&[("URL", &format!("nats://{login}@{}", closed.address()))], "check that it runs").await;

    let as_typed = format!(" NATS://{login}@{}/, {host},", closed.address());
    pair.talks([&[("URL", &format!("nats://{login}@{host}"))], &[("URL", &as_typed)]]).await;
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_token_stands_in_the_users_place() {
    let nats = Nats::start(&format!("authorization {{ token: '{SECRET}/+=', timeout: 60 }}")).await;
    let (mut pair, host) = (Pair::on(&nats).await, nats.address);
    pair.refuses(&[("URL", &format!("nats://{SECRET}@{host}"))], "the token in --nats-url").await;
    // Each of these is a URL in which the token's start is the host.
    for (mark, advice) in [('/', "percent-encode"), ('?', "percent-encode"), ('#', "percent-encode"), (',', "%2C")] {
        pair.refuses(&[("URL", &format!("nats://{host}{mark}{SECRET}@{host}"))], advice).await;
    }
    let url = format!("nats://{SECRET}%2F+=@{host}");
    pair.talks([&[("URL", &url)]; 2]).await;
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_creds_file_logs_in_to_an_operators_server() {
    let (operator, account, user) = (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1});
    let config = format!(
        "operator: {:?}\nresolver: MEMORY\nresolver_preload: {{ {}: {:?} }}\nauthorization {{ timeout: 60 }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
    );
    let nats = Nats::start(&config).await;
    let (mut pair, files, url) = (Pair::on(&nats).await, Files::new(), nats.url());
    let (good, seed) = (creds(&account, &user, &user), user.seed().unwrap());
    pair.secrets.push(seed[..20].into());

    pair.refuses(&[("URL", &url)], "--nats-creds").await;
    pair.refuses(&[("URL", &url), ("CREDS", &files.path("absent"))], "cannot read --nats-creds").await;
    for (wrong, advice) in [
        (creds(&KeyPair::new_account(), &user, &user), "authorization violation"),
        (creds(&account, &KeyPair::new_user(), &user), "authorization violation"),
        (good.replace(&seed, &seed[..40]), "must hold a user's JWT and seed"),
        (seed.clone(), "must hold a user's JWT and seed"),
    ] {
        pair.refuses(&[("URL", &url), ("CREDS", &files.write("wrong", &wrong))], advice).await;
    }
    let (good, pasted) = (files.write("good", &good), files.write("pasted", good.replace('\n', "\r\n").trim_end()));
    pair.talks([&[("URL", &url), ("CREDS", &good)], &[("URL", &url), ("CREDS", &pasted)]]).await;
}

#[tokio::test]
#[ignore = "needs Postgres, nats-server and openssl"]
async fn tls_trusts_only_the_given_authority_and_never_falls_back() {
    let files = Files::of_two_authorities();
    let (nats, plain) = (files.server("").await, Nats::start("").await);
    let (mut pair, url, ca) = (Pair::on(&nats).await, format!("tls://{}", nats.address), files.path("ours.pem"));

    pair.refuses(&[("URL", &url)], "--nats-ca").await;
    pair.refuses(&[("URL", &url), ("CA", &files.path("theirs.pem"))], "UnknownIssuer").await;
    pair.refuses(&[("URL", &url), ("CA", &files.path("ours.key"))], "--nats-ca").await;
    pair.refuses(&[("URL", &url), ("CA", &files.path("absent"))], "cannot read --nats-ca").await;
    pair.refuses(&[("URL", &url.replace("127.0.0.1", "localhost")), ("CA", &ca)], "is not valid for").await;
    pair.refuses(&[("URL", &format!("tls://{}", plain.address))], "TLS").await;
    pair.refuses(&[("URL", &plain.url()), ("CA", &ca)], "TLS").await;
    pair.talks([&[("URL", &url), ("CA", &ca)], &[("URL", &nats.url()), ("CA", &ca)]]).await;
}

#[tokio::test]
#[ignore = "needs Postgres, nats-server and openssl"]
async fn a_client_certificate_is_shown_to_a_server_that_asks() {
    let files = Files::of_two_authorities();
    let nats = files.server("verify: true").await;
    let (mut pair, url) = (Pair::on(&nats).await, format!("tls://{}", nats.address));
    let [ca, cert, key, both, foreign_cert, foreign_key] =
        ["ours.pem", "ours-client.pem", "ours-client.key", "both.pem", "theirs-client.pem", "theirs-client.key"]
            .map(|name| files.path(name));
    pair.secrets.extend(fs::read_to_string(&key).unwrap().lines().nth(2).map(String::from));
    let (url, ca) = (("URL", url.as_str()), ("CA", ca.as_str()));

    pair.refuses(&[url, ca], "--nats-cert").await;
    pair.refuses(&[url, ca, ("CERT", &foreign_cert), ("KEY", &foreign_key)], "--nats-cert").await;
    pair.refuses(&[url, ca, ("CERT", &cert), ("KEY", &foreign_key)], "--nats-key").await;
    pair.refuses(&[url, ca, ("CERT", &cert)], "--nats-key").await;
    pair.refuses(&[url, ca, ("KEY", &key)], "--nats-key needs its certificate").await;
    pair.talks([&[url, ca, ("CERT", &cert), ("KEY", &key)], &[url, ca, ("CERT", &both)]]).await;
}
