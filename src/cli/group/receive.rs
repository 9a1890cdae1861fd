//! The receiving side of a group: an endpoint that prints what it has verified, and the same check for one message.

use std::net::SocketAddr;

use actix_web::http::header::ContentType;
use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::{Context as _, Result};
use roomhub_client::{Group, Inbox, Receipt};
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::room::group::GroupPost;
use roomhub_protocol::{Did, json};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::cli::compose::read_stdin;
use crate::cli::member::Member;
use crate::cli::output::Output;
use crate::cli::render::Transcript;

/// A request's body, and where its answer goes.
type Knock = (web::Bytes, oneshot::Sender<String>);

/// Takes requests and deposits at any path, so the address also serves as this member's relay.
pub(super) async fn listen(me: &Member<'_>, address: SocketAddr, output: Output) -> Result<()> {
    let client = me.client()?;
    let (did, mut inbox) = (client.did(), Inbox::new(client));
    let (door, mut knocks) = mpsc::channel::<Knock>(16);
    let app = move || {
        let app = App::new().app_data(web::Data::new(door.clone())).app_data(web::PayloadConfig::new(MAX_BODY_BYTES));
        app.route("/{path:.*}", web::post().to(knock))
    };
    let server = HttpServer::new(app).workers(1).max_connections(256).disable_signals().bind(address);
    let server = server.with_context(|| format!("cannot listen on {address}; give another address"))?;
    let url = format!("http://{}", server.addrs().first().unwrap_or(&address));
    match output.json {
        true => output.show(&json!({"listening": url}), [""])?,
        false => output.hint(format_args!("Listening at {url} as {did}.")),
    }

    let print = async {
        while let Some((body, answer_to)) = knocks.recv().await {
            // Read each time, so that a change to a group counts at once.
            let groups = me.home.groups()?;
            let Receipt { post, answer } = inbox.receive(&body, &groups);
            match post {
                Ok(Some(post)) => show(&post, &groups, did, output)?,
                Ok(None) => {}
                Err(refusal) => output.hint(format_args!("Refused a message: {refusal}")),
            }
            // Only a post that was printed is confirmed. A sender who has hung up needs no answer.
            let _ = answer_to.send(answer);
        }
        Ok(())
    };
    tokio::select! {
        served = server.run() => served.context("the listener stopped"),
        printed = print => printed,
    }
}

async fn knock(door: web::Data<mpsc::Sender<Knock>>, body: web::Bytes) -> HttpResponse {
    let (answer_to, answer) = oneshot::channel();
    let _ = door.send((body, answer_to)).await;
    match answer.await {
        Ok(answer) => HttpResponse::Ok().content_type(ContentType::json()).body(answer),
        Err(_) => HttpResponse::ServiceUnavailable().finish(),
    }
}

pub(super) fn verify(me: &Member<'_>, output: Output) -> Result<()> {
    let (client, groups) = (me.client()?, me.home.groups()?);
    show(&client.verify_group_post(&read_stdin(MAX_BODY_BYTES)?, &groups)?, &groups, client.did(), output)
}

fn show(post: &GroupPost, groups: &[Group], me: Did, output: Output) -> Result<()> {
    let group = groups.iter().find(|group| group.room_id == post.room_id).context("the post's group is unknown")?;
    let mut fields = json::value(post);
    fields["mentions_me"] = post.meta.mentions().contains(&me.to_string()).into();
    output.show(&fields, Transcript::of(group.roster()).for_reader(me).group_lines(&group.name, post))
}
