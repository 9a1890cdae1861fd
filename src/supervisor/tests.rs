//! Failures that cannot be provoked from outside a hub.

use actix::{Arbiter, Context, Handler, Message, System};
use futures_util::FutureExt as _;
use serde_json::Value;

use super::*;
use crate::cluster::Cluster;
use crate::delivery::push::Push;
use crate::fixtures::{NO_LIMITS, TestStore, did, new_room, post, sender};
use crate::tenants::Accounts;

fn supervisor(store: &TestStore) -> Arc<Supervisor> {
    let cluster = Cluster::new((*store).clone(), "test".into(), None, Duration::MAX, None);
    let services = Services {
        store: (*store).clone(),
        accounts: Accounts::new((*store).clone(), cluster.clone()),
        push: Arc::new(Push::new(Vec::new(), None, cluster.clone())),
        cluster,
        idle: Duration::from_secs(60),
    };
    let supervisor = Supervisor::new(services, NO_LIMITS, String::new(), vec![Arbiter::current()]);
    let kept = supervisor.clone();
    actix::spawn(async move { kept.keep_up().await });
    supervisor
}

/// Queues a post at once, and gives its number.
fn post_to(supervisor: &Arc<Supervisor>, room: Did, id: u64) -> impl Future<Output = Result<u64, Reason>> + use<> {
    let outcome = supervisor.ask(room, Asker::Member(sender(did(0), id), None), post(did(0)), &Trace::default());
    async move {
        let outcome = async { outcome?.await }.await.map_err(|refusal| refusal.reason)?;
        Ok(serde_json::from_str::<Value>(outcome.get()).unwrap()["seq"].as_u64().unwrap())
    }
}

async fn until_stopped(supervisor: &Supervisor, room: Did) {
    while supervisor.rooms.contains_key(&room) {
        tokio::task::yield_now().await;
    }
}

struct Panic;

impl Message for Panic {
    type Result = ();
}

impl Handler<Panic> for RoomActor {
    type Result = ();

    fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
        panic!("as the test asked");
    }
}

#[test]
fn a_room_that_panics_is_loaded_afresh_and_keeps_its_readers() {
    System::new().block_on(async {
        let store = TestStore::open().await;
        let supervisor = supervisor(&store);
        let room = supervisor.create(new_room(did(0))).await.unwrap().did;
        let (mut reader, _) = supervisor.subscribe(room, did(0), None, Arc::new(Semaphore::new(1))).await.unwrap();

        let decided_but_never_written = post_to(&supervisor, room, 1);
        supervisor.rooms.get(&room).unwrap().mailbox.do_send(Panic);
        assert_eq!(decided_but_never_written.await, Err(Reason::Unavailable));
        until_stopped(&supervisor, room).await;

        assert_eq!(post_to(&supervisor, room, 1).await, Ok(3));
        let run = reader.next(u64::MAX).await.unwrap();
        assert_eq!((run.page(reader.room()).after(), run.page(reader.room()).head.seq), (2, 3));
    });
}

#[test]
fn the_log_fences_a_second_owner_without_failing_its_other_rooms() {
    System::new().block_on(async {
        let store = TestStore::open().await;
        let (ours, theirs) = (supervisor(&store), supervisor(&store));
        let contested = ours.create(new_room(did(0))).await.unwrap().did;
        let bystander = ours.create(new_room(did(0))).await.unwrap().did;
        post_to(&ours, bystander, 1).await.unwrap();
        let (mut reader, _) = ours.subscribe(contested, did(0), None, Arc::new(Semaphore::new(1))).await.unwrap();
        assert_eq!(post_to(&theirs, contested, 2).await, Ok(3));

        let in_one_batch = tokio::join!(post_to(&ours, contested, 3), post_to(&ours, bystander, 4));
        assert_eq!(in_one_batch, (Err(Reason::Unavailable), Ok(4)));
        // Nobody asks for the room again, and its reader still gets what the other owner wrote.
        assert_eq!(reader.next(u64::MAX).await.unwrap().page(reader.room()).head.seq, 3);
        assert_eq!(post_to(&ours, contested, 2).await, Err(Reason::Duplicate));
    });
}

#[test]
fn a_full_room_refuses_at_once_and_others_go_on() {
    System::new().block_on(async {
        let store = TestStore::open().await;
        let supervisor = supervisor(&store);
        let flooded = supervisor.create(new_room(did(0))).await.unwrap().did;
        let quiet = supervisor.create(new_room(did(0))).await.unwrap().did;

        // The room shares this thread, so it answers nothing until the test awaits.
        let refusal = (0..ROOM_BYTES).find_map(|_| {
            let answer = supervisor.send(flooded, Command::Operator(Action::RouteOf(did(0))), &Trace::default());
            answer.unwrap().now_or_never()?.err()
        });
        assert!(refusal.is_some_and(|refusal| refusal.reason == Reason::Overloaded && refusal.retry_after().is_some()));
        assert_eq!(post_to(&supervisor, quiet, 1).await, Ok(3));
    });
}
