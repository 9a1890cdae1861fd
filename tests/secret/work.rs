//! Flows and deals travel inside the ciphertext. Missions and memory do not travel at all.

use roomhub_client::NewPost;
use roomhub_client::work::{FlowFilter, NewOffer, deal_in};
use roomhub_protocol::Reason;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::work::flow::FlowStatus;
use serde_json::{from_value, json};

use crate::people::Circle;

#[tokio::test]
async fn each_member_folds_the_flows_and_checks_the_deals_themselves() {
    let circle = Circle::new().await;
    let guest = circle.guest(Role::Member).await;
    let (buyer, seller) = (circle.owner.room(), guest.room());
    let proposal = from_value(json!({"type": "propose", "goal": "canary"})).unwrap();
    buyer.propose(proposal, NewPost::new("shall we?")).await.unwrap();
    let flow = seller.flows(&FlowFilter::default()).await.unwrap().remove(0);
    seller.take_turn(&flow, &from_value(json!({"type": "accept"})).unwrap(), NewPost::new("yes")).await.unwrap();
    let flow = buyer.flow(&flow.id).await.unwrap();
    assert_eq!((flow.status, flow.goal.as_deref()), (FlowStatus::Agreed, Some("canary")));

    let offer = NewOffer { to: guest.raw.did, terms: json!("canary"), kind: None, completes: None };
    let offered = buyer.post_deal(&buyer.sign_offer(offer).unwrap(), true, NewPost::new("terms")).await.unwrap();
    let deal = deal_in(&seller.post_at(offered.seq).await.unwrap().unwrap().meta).unwrap().unwrap();
    assert_eq!(seller.open_deal(&deal).unwrap().terms.terms, "canary");
    assert!(!circle.hub.store.holds("canary").await && !circle.hub.store.holds("termsHash").await);
}

#[tokio::test]
async fn memory_is_refused_before_it_is_sent_even_if_the_hub_would_take_it() {
    let mut circle = Circle::new().await;
    circle.tamper("UPDATE rooms SET confidentiality = 'hub-trusted'").await;
    let put = from_value(json!({"key": "place", "value": "canary"})).unwrap();
    let refused = circle.owner.room().remember(put).await.unwrap_err();
    assert_eq!(refused.reason(), Some(Reason::PlaintextRefused));
    assert!(refused.to_string().contains("need a hub that reads") && !circle.hub.store.holds("canary").await);
}
