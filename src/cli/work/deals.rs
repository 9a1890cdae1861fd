//! `roomhub deal`.

use std::fs::File;
use std::io::Read as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use roomhub_client::work::{NewOffer, Proof, excerpt};
use roomhub_client::{NewPost, Roster};
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::work::deal::{DealKind, Receipt, Terms};
use roomhub_protocol::{Did, json};
use serde_json::{Value, json};

use super::ledger::{self, Manner, Struck};
use super::values::{shown, value};
use crate::cli::args::{OnNamed, RoomRef};
use crate::cli::compose::{entry_number, read_stdin};
use crate::cli::member::Member;
use crate::cli::moderation::Moderated as _;
use crate::cli::output::Output;
use crate::cli::render::{facts, time};

#[derive(Subcommand)]
pub(in crate::cli) enum Verb {
    /// Sign an offer to a member. The room sees a hash, and only the two of you the terms
    Offer {
        #[command(flatten)]
        on: OnNamed,
        /// A text, or JSON without fractions; - for standard input
        #[arg(value_parser = value)]
        terms: Value,
        /// What sort of agreement it is [default: agreement, or completion]
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        /// The agreement that this says is carried out, by the start of its hash
        #[arg(long, value_name = "HASH")]
        completes: Option<String>,
        /// Show the terms to the whole room
        #[arg(long)]
        open: bool,
        /// Mark the post as sent by a program on its own
        #[arg(long)]
        auto: bool,
    },
    /// Verify a deal in a room, and show its terms if you may see them
    Show(AtEntry),
    /// Countersign an offer that is made to you, once its terms match its hash
    Sign {
        #[command(flatten)]
        at: AtEntry,
        /// Mark the post as sent by a program on its own
        #[arg(long)]
        auto: bool,
    },
    /// List the deals that this identity keeps
    List,
    /// Print a kept deal with its terms and salt, as proof for anyone
    Reveal {
        /// The start of its hash
        hash: String,
        /// Post it to this room instead
        #[arg(long = "in", value_name = "ROOM")]
        room: Option<RoomRef>,
    },
    /// Check what `reveal` printed, with no hub and no key. Fails unless both parties signed those terms
    Verify {
        /// The file; without it, or with -, standard input
        file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(in crate::cli) struct AtEntry {
    /// The room's id, DID, URL or name
    room: RoomRef,
    /// The post's number, as `read` shows it
    #[arg(value_parser = |text: &str| entry_number(text).ok_or("expected an entry's number"))]
    seq: u64,
    /// The terms, if you were given them outside the room
    #[arg(long, value_name = "VALUE", value_parser = value, requires = "salt")]
    terms: Option<Value>,
    /// Their salt
    #[arg(long, value_name = "HEX", requires = "terms")]
    salt: Option<String>,
}

impl AtEntry {
    fn given(&self) -> Option<Terms> {
        Some(Terms { terms: self.terms.clone()?, salt: self.salt.as_ref()?.trim().into() })
    }
}

impl Verb {
    pub(super) async fn run(self, me: &Member<'_>, output: Output) -> Result<()> {
        let report = |done: &str, struck: Struck| {
            output.show(&struck, [format!("{done} deal {} (entry {}).", struck.proof.receipt.short_hash(), struck.seq)])
        };
        match self {
            Self::Offer { on, terms, kind, completes, open, auto } => {
                let room = me.room(&on.room)?;
                let completes =
                    completes.map(|hash| ledger::find(&me.home, &hash)).transpose()?.map(|kept| kept.receipt);
                let offer = NewOffer { to: room.member(&on.member).await?, terms, kind, completes };
                report("Offered", ledger::offer(&me.home, &room, offer, Manner { open, auto }).await?)
            }
            Self::Sign { at, auto } => {
                let room = me.room(&at.room)?;
                let found = ledger::look_up(&me.home, &room, at.seq, at.given()).await?;
                report("Signed", ledger::sign(&me.home, &room, found, auto).await?)
            }
            Self::Show(at) => show(me, &at, output).await,
            Self::List => output.list(&me.home.deals()?, ["DEAL", "SIGNED BY", "OFFERED", "TYPE", "TERMS"], row),
            Self::Reveal { hash, room: None } => {
                let proof = ledger::find(&me.home, &hash)?;
                output.show(&proof, [json::text(&proof)])
            }
            Self::Reveal { hash, room: Some(room) } => {
                let (proof, post) = (ledger::find(&me.home, &hash)?, NewPost::new("I reveal the terms of a deal."));
                let manner = Manner { open: true, auto: false };
                report("Revealed", ledger::post(&me.home, &me.room(&room)?, proof, post, manner).await?)
            }
            Self::Verify { file } => verify(file.as_deref().filter(|file| *file != Path::new("-")), output),
        }
    }
}

async fn show(me: &Member<'_>, at: &AtEntry, output: Output) -> Result<()> {
    let room = me.room(&at.room)?;
    let found = ledger::look_up(&me.home, &room, at.seq, at.given()).await?;
    let (receipt, roster) = (&found.deal.receipt, if output.json { Roster::default() } else { room.roster().await? });
    let party = |did| format!("{} ({did})", roster.label(did));
    match found.proof {
        Ok(proof) => output.show(&proof, lines(receipt, shown(&proof.terms.terms), party)),
        Err(problem) if at.terms.is_some() => Err(problem.into()),
        Err(problem) => {
            let hidden = json!({"receipt": receipt, "hidden": problem.to_string()});
            output.show(&hidden, lines(receipt, format!("[{problem}]"), party))
        }
    }
}

fn verify(file: Option<&Path>, output: Output) -> Result<()> {
    let mut bytes = Vec::new();
    match file {
        Some(file) => {
            let read = File::open(file).and_then(|file| file.take(MAX_BODY_BYTES as u64).read_to_end(&mut bytes));
            read.with_context(|| format!("cannot read {}", file.display()))?;
        }
        None => bytes = read_stdin(MAX_BODY_BYTES)?,
    }
    let proof: Proof = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
        .context("expected what `roomhub deal reveal` prints")?;
    proof.verify()?;
    ensure!(
        proof.kind() == DealKind::Receipt,
        "this is only an offer: `partyA` signed these terms, and `partyB` has not"
    );
    let lines = lines(&proof.receipt, shown(&proof.terms.terms), |did| did.to_string());
    output.show(&proof, [vec!["Both parties signed these terms.".into()], lines].concat())
}

fn signers(receipt: &Receipt) -> String {
    if receipt.sig_b.is_some() { "both" } else { "party A" }.into()
}

fn row(Proof { receipt, terms }: &Proof) -> [String; 5] {
    let offered = time(receipt.ts.max(0) as u64);
    [receipt.short_hash().into(), signers(receipt), offered, receipt.kind.clone(), excerpt(&terms.terms)]
}

fn lines(receipt: &Receipt, terms: String, party: impl Fn(Did) -> String) -> Vec<String> {
    facts([
        ("Deal", Some(receipt.terms_hash.clone())),
        ("Type", Some(receipt.kind.clone())),
        ("Party A", Some(party(receipt.party_a))),
        ("Party B", Some(party(receipt.party_b))),
        ("Signed by", Some(signers(receipt))),
        ("Offered", Some(time(receipt.ts.max(0) as u64))),
        ("Context", receipt.context_id.clone()),
        ("Ref", receipt.reference.clone()),
        ("Terms", Some(terms)),
    ])
}
