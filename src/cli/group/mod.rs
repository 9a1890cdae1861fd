//! `roomhub group`: groups without a hub, which each member keeps in a file of their own.

mod receive;

use std::net::SocketAddr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use roomhub_client::{Group, Peer, Report};
use roomhub_protocol::keys::sealed::EncPub;
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::room::route::{Fields, Route};
use roomhub_protocol::room::{Bounded, Name};
use roomhub_protocol::{Did, json};
use serde_json::json;

use super::args;
use super::compose::{Typed, read_stdin};
use super::failure::NotAllReached;
use super::home::Home;
use super::member::Member;
use super::output::{self, Output};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {
    /// Start a group with yourself in it
    Create {
        /// The group's name
        group: Name,
        #[command(flatten)]
        me: Details,
    },
    /// Put someone in your copy of a group, or change their name or route
    Add {
        #[command(flatten)]
        within: InGroup,
        /// Their DID, which `roomhub id` shows them
        #[arg(value_parser = args::did)]
        did: Did,
        #[command(flatten)]
        details: Details,
    },
    /// Take someone out of your copy of a group
    Remove {
        #[command(flatten)]
        within: InGroup,
        /// The member's name or DID
        member: String,
    },
    /// List this identity's groups
    List,
    /// List a group's members and where their copies go
    Members(InGroup),
    /// Print a group as JSON, for the other members to import
    Export(InGroup),
    /// Take an exported group from standard input, in place of any earlier copy of it
    Import,
    /// Drop a group from this identity's list
    Forget(InGroup),
    /// Send each other member a signed copy of a post, and report who was not reached
    Send {
        #[command(flatten)]
        within: InGroup,
        #[command(flatten)]
        typed: Typed,
    },
    /// Be your endpoint: verify and print the posts that reach you, in all your groups
    Listen {
        /// Where to listen
        #[arg(default_value = "127.0.0.1:8480")]
        address: SocketAddr,
    },
    /// Verify and print one request or sealed deposit from standard input, such as one collected from a relay
    Verify,
}

#[derive(Args)]
pub(super) struct InGroup {
    /// The group's name or id
    group: String,
}

#[derive(Args)]
pub(super) struct Details {
    /// What the member is called
    #[arg(long)]
    name: Option<Name>,
    /// The endpoint that takes their copies
    #[arg(long, conflicts_with = "relay")]
    url: Option<Bounded<2048>>,
    /// The bearer token that the endpoint wants. It is exported with the group
    #[arg(long, requires = "url")]
    token: Option<Bounded<8192>>,
    /// The relay that takes their copies, sealed
    #[arg(long, value_name = "URL")]
    relay: Option<Bounded<2048>>,
    /// The key to seal them to, which `roomhub id --json` shows them
    #[arg(long, value_name = "HEX", requires = "relay")]
    enc_pub: Option<EncPub>,
}

pub(super) async fn run(verb: Verb, me: &Member<'_>, output: Output) -> Result<()> {
    let home = &me.home;
    let keep = |group: &Group, done: &str| {
        home.save_group(group)?;
        output.show(group, [done])
    };
    match verb {
        Verb::Create { group: name, me: details } => {
            ensure!(named(home, &name)?.is_empty(), "you have a group `{name}` already; choose another name");
            let mut group = Group::new(name, Vec::new());
            let details = Details { name: details.name.or_else(|| me.default_name()), ..details };
            details.apply(&mut group, home.identity()?.did(), home)?;
            keep(&group, &format!("Made {}. Put others in it with `roomhub group add`.", group.name))
        }
        Verb::Add { within, did, details } => {
            let mut group = within.find(home)?;
            details.apply(&mut group, did, home)?;
            keep(&group, "Added. The others learn of it when they import your `roomhub group export`.")
        }
        Verb::Remove { within, member } => {
            let mut group = within.find(home)?;
            let did = group.roster().resolve(&member)?;
            ensure!(group.roster().get(did).is_some(), "{did} is not in the group; see `roomhub group members`");
            group.members.retain(|peer| peer.did != did);
            keep(&group, "Removed from your copy.")
        }
        Verb::List => output.list(&home.groups()?, ["ID", "MEMBERS", "NAME"], |group| {
            [group.room_id.clone(), group.members.len().to_string(), group.name.to_string()]
        }),
        Verb::Members(within) => output.list(&within.find(home)?.members, ["DID", "ROUTE", "NAME"], |peer| {
            [peer.did.to_string(), peer.route.as_ref().map_or("-".into(), describe), peer.name.to_string()]
        }),
        Verb::Export(within) => output::print([json::text(&within.find(home)?)]),
        Verb::Import => {
            let group = import(home.identity()?.did())?;
            keep(&group, &format!("Imported {}. Members: {}.", group.name, group.members.len()))
        }
        Verb::Forget(within) => {
            home.forget_group(&within.find(home)?)?;
            output.show(&json!({}), ["Forgotten."])
        }
        Verb::Send { within, typed } => send(me, &within.find(home)?, &typed, output).await,
        Verb::Listen { address } => receive::listen(me, address, output).await,
        Verb::Verify => receive::verify(me, output),
    }
}

impl InGroup {
    fn find(&self, home: &Home) -> Result<Group> {
        let (wanted, mut groups) = (self.group.trim(), named(home, &self.group)?);
        if groups.len() > 1 {
            bail!("{} groups are named `{wanted}`; give the id of one from `roomhub group list`", groups.len());
        }
        groups
            .pop()
            .with_context(|| format!("this identity has no group `{wanted}`; see `roomhub group list`, or check --as"))
    }
}

fn named(home: &Home, text: &str) -> Result<Vec<Group>> {
    let (mut groups, text) = (home.groups()?, text.trim());
    groups.retain(|group| group.room_id == text || group.name.trim().to_lowercase() == text.to_lowercase());
    Ok(groups)
}

impl Details {
    /// What is not given stays as it was.
    fn apply(self, group: &mut Group, did: Did, home: &Home) -> Result<()> {
        let Self { name, url, token, relay, mut enc_pub } = self;
        if relay.is_some() && enc_pub.is_none() {
            let identity = home.identity()?;
            ensure!(did == identity.did(), "give --enc-pub too; `roomhub id --json` shows it to that member");
            enc_pub = Some(identity.enc_pub());
        }
        let has_route = url.is_some() || relay.is_some();
        let route = has_route.then(|| Route::try_from(Fields { url, token, relay, enc_pub }));
        let route = route.transpose().map_err(|problem| anyhow!(problem))?;
        match group.members.iter_mut().find(|peer| peer.did == did) {
            Some(peer) => {
                *peer = Peer { did, name: name.unwrap_or(peer.name.clone()), route: route.or(peer.route.take()) }
            }
            None => group.members.push(Peer { did, name: name.unwrap_or_default(), route }),
        }
        Ok(())
    }
}

fn describe(route: &Route) -> String {
    match route {
        Route::Direct { url, .. } => url.to_string(),
        Route::Relay { relay, .. } => format!("relay {relay}"),
    }
}

fn import(me: Did) -> Result<Group> {
    let group: Group = serde_json::from_slice(&read_stdin(MAX_BODY_BYTES)?)
        .context("standard input is not what `roomhub group export` prints")?;
    let is_in = group.roster().get(me).is_some();
    ensure!(is_in, "this identity ({me}) is not in that group; check --as, or have a member add it and export again");
    Ok(group)
}

async fn send(me: &Member<'_>, group: &Group, typed: &Typed, output: Output) -> Result<()> {
    let roster = group.roster();
    let post = typed.for_group(&roster, output)?;
    let Report { reached, missed } = me.client()?.post_to_group(group, &post).await?;
    let members = reached.len() + missed.len();
    ensure!(members > 0, "nobody else is in the group; put someone in it with `roomhub group add`");

    let misses: Vec<_> = missed.iter().map(|(did, miss)| json!({"did": did, "why": miss.to_string()})).collect();
    let outcome = json!({"messageId": post.message_id, "reached": reached, "missed": misses});
    let lines = missed.iter().map(|(did, miss)| format!("Not reached: {}: {miss}", roster.label(*did)));
    output.show(&outcome, [format!("Reached {} of {members}.", reached.len())].into_iter().chain(lines))?;
    ensure!(missed.is_empty(), NotAllReached { missed: missed.len(), members, message_id: post.message_id });
    Ok(())
}
