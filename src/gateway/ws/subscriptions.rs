//! A connection's subscriptions, as one stream of frames.
//!
//! In a large room each delivery finds its connection out of the processor's cache, and pays for every pointer that it
//! follows. So one subscription, which is all that most connections have, is polled directly, and only the others go
//! through a set that tracks which of them are ready.

use std::collections::HashMap;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::{self, AbortHandle, LocalBoxStream, SelectAll};
use futures_util::{Stream, StreamExt as _};
use roomhub_protocol::Did;

type Frames = LocalBoxStream<'static, Bytes>;

#[derive(Default)]
pub(super) struct Subscriptions {
    direct: Option<(Did, Frames)>,
    others: Option<Box<Others>>,
    /// The two take turns, so that neither starves the other.
    others_go_first: bool,
}

#[derive(Default)]
struct Others {
    frames: SelectAll<Frames>,
    handles: HashMap<Did, AbortHandle>,
}

impl Subscriptions {
    /// Subscribes to `room`, in place of any earlier subscription to it.
    pub(super) fn insert(&mut self, room: Did, frames: Frames) {
        self.remove(room);
        if self.direct.is_none() {
            self.direct = Some((room, frames));
            return;
        }
        let (others, (frames, handle)) = (self.others.get_or_insert_default(), stream::abortable(frames));
        others.handles.insert(room, handle.clone());
        // A subscription that ends by itself frees its place too.
        let free_place = stream::poll_fn(move |_| {
            handle.abort();
            Poll::Ready(None)
        });
        others.frames.push(frames.chain(free_place).boxed_local());
    }

    pub(super) fn remove(&mut self, room: Did) {
        self.direct.take_if(|(direct, _)| *direct == room);
        if let Some(handle) = self.others.as_mut().and_then(|others| others.handles.remove(&room)) {
            handle.abort();
        }
    }

    /// Whether subscribing to `room` would leave at most `most`.
    pub(super) fn has_place_for(&mut self, room: Did, most: usize) -> bool {
        let beside = usize::from(self.direct.as_ref().is_some_and(|(direct, _)| *direct != room));
        let Some(Others { handles, .. }) = self.others.as_deref_mut() else { return beside < most };
        if beside + handles.len() >= most {
            handles.retain(|_, handle| !handle.is_aborted());
        }
        beside + handles.len() - usize::from(handles.contains_key(&room)) < most
    }

    /// How many hold memory. One that was replaced or removed may linger until it is polled.
    pub(super) fn len(&self) -> usize {
        usize::from(self.direct.is_some()) + self.others.as_ref().map_or(0, |others| others.frames.len())
    }

    fn poll_direct(&mut self, context: &mut Context) -> Option<Bytes> {
        let Poll::Ready(frames) = self.direct.as_mut()?.1.poll_next_unpin(context) else { return None };
        self.direct.take_if(|_| frames.is_none());
        frames
    }

    fn poll_others(&mut self, context: &mut Context) -> Option<Bytes> {
        let Poll::Ready(frames) = self.others.as_mut()?.frames.poll_next_unpin(context) else { return None };
        self.others.take_if(|_| frames.is_none());
        frames
    }
}

/// It never ends, and must be polled again after an [`insert`](Subscriptions::insert).
impl Stream for Subscriptions {
    type Item = Bytes;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Bytes>> {
        let frames = match self.others_go_first {
            true => self.poll_others(context).or_else(|| self.poll_direct(context)),
            false => self.poll_direct(context).or_else(|| self.poll_others(context)),
        };
        self.others_go_first ^= frames.is_some();
        frames.map_or(Poll::Pending, |frames| Poll::Ready(Some(frames)))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt as _;

    use super::*;

    fn room(number: u8) -> Did {
        Did::from_public_key(&[number; 32])
    }

    fn endless(byte: u8) -> Frames {
        stream::repeat(Bytes::from(vec![byte])).boxed_local()
    }

    fn take(subscriptions: &mut Subscriptions, count: usize) -> Vec<u8> {
        let mut bytes: Vec<_> = (0..count).map_while(|_| Some(subscriptions.next().now_or_never()??[0])).collect();
        bytes.sort_unstable();
        bytes
    }

    #[test]
    fn busy_rooms_all_get_turns_and_a_replaced_or_removed_one_gets_none() {
        let mut subscriptions = Subscriptions::default();
        (1..=3).for_each(|number| subscriptions.insert(room(number), endless(number)));
        assert_eq!(take(&mut subscriptions, 4), [1, 1, 2, 3]);
        subscriptions.remove(room(1));
        subscriptions.insert(room(2), endless(4));
        assert_eq!(take(&mut subscriptions, 4), [3, 3, 4, 4]);
    }

    #[test]
    fn a_place_is_freed_by_an_end_and_not_needed_by_a_repeat() {
        for ending in [1, 2] {
            let mut subscriptions = Subscriptions::default();
            for number in [1, 2] {
                let frames =
                    if number == ending { stream::empty().boxed_local() } else { stream::pending().boxed_local() };
                subscriptions.insert(room(number), frames);
            }
            assert_eq!([1, 2, 3].map(|number| subscriptions.has_place_for(room(number), 2)), [true, true, false]);
            assert!(take(&mut subscriptions, 1).is_empty());
            assert!(subscriptions.has_place_for(room(3), 2));
        }
    }
}
