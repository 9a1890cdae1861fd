//! A member's verbs.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use roomhub_client::{Client, Origin, Room};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::op::{Join, MAX_WAIT_SECONDS, Op, Profile};
use roomhub_protocol::room::outcome::{Joined, Routed};
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Identity, json};
use serde_json::json;

use super::args::{Configure, InRoom, OnNamed, RoomRef, RouteArgs, keyword};
use super::compose::Typed;
use super::home::{Home, JoinedRoom, Persona};
use super::log::{Range, Reader};
use super::moderation::{self, Moderated as _, log};
use super::output::{Output, Screen};
use super::{Options, chat, group, member_only, render, resync, work};

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {
    /// Print this identity's DID, making its key if there is none yet
    Id,
    /// Join a room, or ask to
    Join(JoinArgs),
    /// Post to a room
    Send {
        #[command(flatten)]
        within: InRoom,
        #[command(flatten)]
        typed: Typed,
    },
    /// Print a room's unread entries
    Read {
        #[command(flatten)]
        range: Range,
        /// If there is nothing yet, wait this long for an entry
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(..=MAX_WAIT_SECONDS as i64))]
        wait: Option<u32>,
    },
    /// Print a room's unread entries, then each new one as it comes
    Tail(Range),
    /// Follow a room, and post each line that you type
    Chat(InRoom),
    /// List the rooms that this identity has joined
    Rooms,
    /// List a hub's public rooms
    Discover {
        /// The hub's address, such as https://hub.example
        #[allow(rustdoc::bare_urls, reason = "this is help text")]
        hub: Origin,
        /// Only rooms that match this
        search: Option<String>,
    },
    /// Show who founded a member-only room's group, and the fingerprint that all its members share
    Keys(InRoom),
    /// Leave a room
    Leave(InRoom),
    /// Drop a room, its cursor and any keys from this identity's list, without telling the hub
    Forget(InRoom),
    /// Accept a log that has changed, as after its hub was restored from a backup
    Resync(InRoom),
    /// Change how you appear in a room
    Profile(ProfileArgs),
    /// Show, set or clear where a room's posts are pushed for you
    Route {
        #[command(flatten)]
        within: InRoom,
        #[command(flatten)]
        route: RouteArgs,
        /// Stop pushing
        #[arg(long, conflicts_with_all = ["url", "relay"])]
        clear: bool,
    },
    #[command(flatten)]
    Moderate(moderation::Verb),
    /// Change a member's role
    Role {
        #[command(flatten)]
        on: OnNamed,
        /// The new role
        #[arg(ignore_case = true, value_parser = keyword::<Role>())]
        role: Role,
    },
    /// Change a room's settings
    Configure(Configure),
    /// End a room for good
    Close(InRoom),
    #[command(flatten)]
    Work(work::Verb),
    /// Talk in groups that have no hub
    #[command(subcommand)]
    Group(group::Verb),
}

#[derive(Args)]
pub(super) struct JoinArgs {
    /// An invite link, or the URL of a room that takes strangers
    link: String,
    /// How to appear in the roster [default: the name given to --as]
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    route: RouteArgs,
}

#[derive(Args)]
pub(super) struct ProfileArgs {
    /// The room's id, DID, URL or name
    room: RoomRef,
    /// How to appear in the roster
    #[arg(long)]
    name: Option<Name>,
    /// The kinds of work that you can do, separated by commas; empty for none
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = work::values::capability)]
    capabilities: Option<Vec<Name>>,
}

/// The identity that a command acts as.
pub(super) struct Member<'a> {
    pub(super) home: Home,
    options: &'a Options,
    output: Output,
}

pub(super) async fn run(verb: Verb, options: &Options, output: Output) -> Result<()> {
    let me = Member::new(options, output)?;
    match verb {
        Verb::Id => me.show_id(),
        Verb::Join(args) => me.join(args).await,
        Verb::Send { within, typed } => me.send(&within.room, &typed).await,
        Verb::Chat(within) => chat::run(&me.room(&within.room)?, &me.home, output).await,
        Verb::Work(verb) => verb.run(&me, output).await,
        Verb::Group(verb) => group::run(verb, &me, output).await,
        Verb::Read { range, wait } => {
            Reader::of_range(&me.room(&range.room)?, &me.home, &range, Screen::Standard(output)).await?.read(wait).await
        }
        Verb::Tail(range) => {
            Reader::of_range(&me.room(&range.room)?, &me.home, &range, Screen::Standard(output)).await?.tail().await
        }
        Verb::Rooms => {
            output.list(&me.home.rooms()?, ["URL", "NAME"], |room| [room.url.to_string(), room.name.clone()])
        }
        Verb::Discover { hub, search } => me.discover(&hub, search.as_deref()).await,
        Verb::Keys(within) => member_only::show_keys(&me.room(&within.room)?, output).await,
        Verb::Leave(within) => me.leave(&within.room).await,
        Verb::Forget(within) => {
            let room = me.room(&within.room)?;
            room.forget_keys().await?;
            me.home.forget(room.address().did)?;
            output.show(&json!({}), ["Forgotten."])
        }
        Verb::Resync(within) => resync::run(&me.room(&within.room)?, &me.home, output).await,
        Verb::Profile(args) => me.profile(args).await,
        Verb::Route { within, route, clear } => me.route(&within.room, route, clear).await,
        Verb::Moderate(verb) => {
            let room = me.room(verb.room())?;
            verb.run(&room, output).await
        }
        Verb::Role { on, role } => {
            let room = me.room(&on.room)?;
            log(&room, Op::Role { did: room.member(&on.member).await?, role }, "Role set", output).await
        }
        Verb::Configure(args) => me.configure(&args).await,
        Verb::Close(within) => log(&me.room(&within.room)?, Op::Close {}, "Closed", output).await,
    }
}

impl<'a> Member<'a> {
    pub(super) fn new(options: &'a Options, output: Output) -> Result<Self> {
        Ok(Self { home: Home::locate(options.home.as_deref(), options.persona.as_ref())?, options, output })
    }

    pub(super) fn client(&self) -> Result<Client> {
        let client =
            Client::with_timing(self.home.identity()?, self.options.timing()).keeping_keys_in(self.home.secrets());
        // A damaged list is reported by the commands that need it.
        for room in self.home.rooms().unwrap_or_default() {
            client.remember(room.url.did, room.member_only);
        }
        Ok(client)
    }

    /// The room is found first, so that a mistyped `--as` makes no key.
    pub(super) fn room(&self, room: &RoomRef) -> Result<Room> {
        let (address, client) = (self.home.find(room)?, self.client()?);
        if let RoomRef::Url(_, member_only @ Some(_)) = room {
            client.remember(address.did, *member_only);
        }
        Ok(client.room(address)?)
    }

    /// What to be called when nothing else is said: the persona's name.
    pub(super) fn default_name(&self) -> Option<Name> {
        self.options.persona.as_ref().and_then(|Persona(name)| name.parse().ok())
    }

    fn show_id(&self) -> Result<()> {
        let identity = self.home.identity()?;
        self.output.show(&json!({"did": identity.did(), "enc_pub": identity.enc_pub()}), [identity.did().as_str()])
    }

    /// Joins by `link`, or asks to, and adds the room to this identity's list. The name defaults to the persona's.
    pub(super) async fn enter(
        &self,
        link: &str,
        name: Option<Name>,
        route: Option<Route>,
    ) -> Result<(JoinedRoom, Joined)> {
        let name = name.or_else(|| self.default_name());
        let client = self.client()?;
        let door = client.look_up(link).await?;
        let (room, joined) = client.enter(&door, Join { invite: None, name, route }).await?;
        let room = JoinedRoom { name: door.name, url: door.address, member_only: room.member_only() };
        self.home.remember(&room)?;
        Ok((room, joined))
    }

    async fn join(&self, JoinArgs { link, name, route }: JoinArgs) -> Result<()> {
        let is_nameless = name.is_none() && self.default_name().is_none();
        let (room, joined) = self.enter(&link, name, route.route(self.home.identity()?.enc_pub())?).await?;
        let sentence = match joined {
            Joined::Joined { role, .. } => format!("Joined {} as {role}.", room.name),
            Joined::Pending => format!("Asked to join {}. One of its admins has yet to approve.", room.name),
        };
        let sentence = sentence + &member_only::assurance(&room, &link, self.home.identity()?.did());
        let mut outcome = json::value(&joined);
        outcome["room"] = json::value(&room);
        self.output.show(&outcome, [sentence])?;
        if is_nameless {
            self.output.hint("To give the others a name to call you by, use `roomhub profile <room> --name NAME`.");
        }
        Ok(())
    }

    async fn send(&self, named: &RoomRef, typed: &Typed) -> Result<()> {
        let room = self.room(named)?;
        let post = typed.for_room(&room, self.output).await?;
        let posted = room.post(&post).await?;
        if matches!(named, RoomRef::Url(..)) {
            // The post is stored, so nothing may now make the command look failed.
            if let Err(error) = self.adopt(&room).await {
                self.output.hint(format_args!("The room could not be added to your list: {error:#}"));
            }
        }
        let outcome = json!({"seq": posted.seq, "hash": posted.hash, "messageId": post.message_id});
        self.output.show(&outcome, [format!("Posted (entry {}).", posted.seq)])
    }

    /// Lists a room that a post has shown this identity to be in: an open room is joined by posting.
    async fn adopt(&self, room: &Room) -> Result<()> {
        if self.home.room(room.address().did)?.is_some() {
            return Ok(());
        }
        let door = self.client()?.look_up(&room.address().to_string()).await?;
        self.home.remember(&JoinedRoom { name: door.name, url: door.address, member_only: room.member_only() })
    }

    async fn discover(&self, hub: &Origin, search: Option<&str>) -> Result<()> {
        // The list is not asked for in anyone's name, so no key is made for it.
        let rooms = Client::with_timing(Identity::generate(), self.options.timing()).public_rooms(hub, search).await?;
        self.output.list(&rooms, ["URL", "NAME", "TOPIC"], |room| {
            [room.url.to_string(), room.name.clone(), room.topic.clone().unwrap_or_default()]
        })
    }

    async fn leave(&self, room: &RoomRef) -> Result<()> {
        let room = self.room(room)?;
        let left = room.leave().await?;
        self.home.forget(room.address().did)?;
        self.output.show(&left, [format!("Left (entry {}).", left.seq)])
    }

    async fn profile(&self, ProfileArgs { room, name, capabilities }: ProfileArgs) -> Result<()> {
        ensure!(name.is_some() || capabilities.is_some(), "give --name, --capabilities or both");
        let logged = work::set_profile(&self.home, &self.room(&room)?, Profile { name, capabilities }).await?;
        self.output.show(&logged, [format!("Profile changed (entry {}).", logged.seq)])
    }

    async fn route(&self, room: &RoomRef, route: RouteArgs, clear: bool) -> Result<()> {
        let room = self.room(room)?;
        let route = route.route(self.home.identity()?.enc_pub())?;
        if clear || route.is_some() {
            room.set_route(route).await?;
        }
        render::show_route(&Routed { route: room.route_status().await? }, self.output)
    }

    async fn configure(&self, args: &Configure) -> Result<()> {
        let (changes, room) = (args.changes()?, self.room(&args.room)?);
        // The list is rewritten below, and must not come to say that a member-only room is an ordinary one.
        room.is_member_only().await?;
        let configured = room.configure(changes.clone()).await?;
        if let Some(name) = changes.name {
            self.home.remember(&JoinedRoom {
                name: name.to_string(),
                url: room.address().clone(),
                member_only: room.member_only(),
            })?;
        }
        self.output.show(&configured, [format!("Configured (entry {}).", configured.seq)])
    }
}
