//! An invite link is a key. What people do with links must not hand it to the hub.

use crate::commands::{SECRET, posts};
use crate::support::text;
use crate::terminal::{Terminal, Workshop};

#[tokio::test]
async fn a_link_works_however_it_is_pasted() {
    let room = Workshop::open(&SECRET).await;
    let made = room.owner.ok(&["invite", "workshop", "--uses", "9"]).await;
    let (link, founder) = (made.trim(), room.owner.did().await);
    for pasted in [format!("<{link}>"), link.replace('#', "%23"), format!("{}\n{}", &link[..100], &link[100..])] {
        let said = Terminal::new().ok(&["join", &pasted]).await;
        assert!(said.starts_with("Joined") && said.contains(&format!("its founder is {founder}")), "{said}");
    }
    Terminal::new().exits(2, &["join", &link.replace('#', " ")], "copy the whole link").await;

    let (without_fragment, _) = link.split_once('#').unwrap();
    assert!(Terminal::new().ok(&["join", without_fragment]).await.contains("the link names no founder"));
    assert!(room.owner.ok(&["join", &room.url]).await.contains("you founded its group"));
}

#[tokio::test]
async fn a_link_is_not_posted_where_a_hub_reads() {
    let room = Workshop::open(&SECRET).await;
    let lobby = room.operator.json(&["admin", "rooms", "create", "lobby"]).await;
    room.owner.ok(&["join", text(&lobby["owner_invite"])]).await;
    let link = room.owner.ok(&["invite", "workshop"]).await;
    let words = format!("Come along ({}).", link.trim());
    room.owner.fails(&["send", "lobby", &words], "holds an invite to a member-only room").await;
    assert!(!room.hub.store.holds(link.trim().rsplit('.').next().unwrap()).await);

    let without_secret = room.owner.json(&["keys", "workshop"]).await;
    room.owner.ok(&["send", "lobby", text(&without_secret["link"])]).await;
    room.owner.ok(&["send", "workshop", &words]).await;
    assert_eq!(posts(&room.owner).await[0]["text"], words);
}
