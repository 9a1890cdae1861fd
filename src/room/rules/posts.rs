//! Posting, and the loop guard that stops programs from answering each other for ever.

use roomhub_protocol::room::entry::Draft;
use roomhub_protocol::room::op::Join;

use roomhub_protocol::{Did, Reason, Refusal};

use super::{Ask, Asker, admission, flows, mls, rights};
use crate::room::NewPost;
use crate::room::limits::Charges;
use crate::room::state::Effects;
use crate::store::LoopCount;

/// How long a tripped loop guard holds when nobody steps in.
const LOOP_PAUSE_MS: u64 = 5 * 60 * 1000;

/// What goes with a post that is allowed.
pub(super) struct Plan {
    pub draft: Draft,
    /// The author's join, when this is a stranger's first post, and what it does to a flow.
    pub effects: Effects,
    pub loop_count: Option<LoopCount>,
    pub charges: Charges,
}

pub(super) fn plan(ask: &Ask, author: Did, post: Result<NewPost, Refusal>) -> Result<Plan, Refusal> {
    let (state, now) = (ask.state, ask.now);
    // Readers judge the delegation at the entry's time, which is a moment later than the gateway did.
    if post.as_ref().ok().and_then(|post| post.delegated_until).is_some_and(|until| (now / 1000) as i64 > until) {
        return Err(Refusal::new(Reason::BadSignature, "the signing key's `keystate` has run out; renew it"));
    }
    rights::check_not_muted(ask, author)?;
    let is_stranger = matches!(ask.asker, Asker::Stranger(_));
    let mut effects = if is_stranger { admission::join(ask, Join::default())?.effects } else { Effects::default() };
    let post = post?;
    mls::check_post(state, post.sealed_after)?;

    if let Some(turn) = post.turn {
        let seq = state.next_seq() + effects.events.len() as u64;
        effects.changes.extend(flows::take(state, *turn, seq, now)?);
    }

    let open_post = rights::shares_open_rate(ask);
    let loop_count = match post.auto {
        true => count_turn(state.tip.loop_count, state.limits().loop_limit, author, now)?,
        false => None,
    };
    Ok(Plan {
        draft: post.draft,
        effects,
        loop_count,
        charges: Charges { post: true, op: false, open_post, join: is_stranger },
    })
}

/// The count after an `auto` post by `author`.
fn count_turn(count: Option<LoopCount>, limit: u32, author: Did, now: u64) -> Result<Option<LoopCount>, Refusal> {
    if limit == 0 {
        return Ok(None);
    }
    let speaker = *author.as_str().as_bytes().last_chunk().expect("a DID is longer than its tail");
    let turns = match count {
        Some(count) if count.turns >= limit && now < count.at + LOOP_PAUSE_MS => {
            let detail = format!(
                "programs have answered each other {limit} times in a row; do not retry. \
                 Automatic posts resume after a post without `auto`, or in five minutes"
            );
            return Err(Refusal::new(Reason::LoopGuard, detail));
        }
        Some(count) if count.turns >= limit => 1,
        Some(count) if count.speaker == speaker => return Ok(Some(count)),
        Some(count) => count.turns + 1,
        None => 1,
    };
    Ok(Some(LoopCount { turns, at: now, speaker }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3_600_000;

    /// Which of these `auto` posts, each a speaker and a time, get through a limit of 3.
    fn accepted(posts: &[(u8, u64)]) -> Vec<bool> {
        let mut count = None;
        let mut post = |&(speaker, now): &(u8, u64)| {
            count_turn(count, 3, Did::from_public_key(&[speaker; 32]), now).map(|next| count = next).is_ok()
        };
        posts.iter().map(&mut post).collect()
    }

    #[test]
    fn a_slow_loop_trips_too() {
        assert_eq!(accepted(&[(1, 0), (2, HOUR), (1, 2 * HOUR), (2, 2 * HOUR + 1)]), [true, true, true, false]);
    }

    #[test]
    fn one_speakers_run_neither_counts_nor_resets() {
        let posts = [(1, 0), (1, 0), (1, 0), (2, 0), (2, 0), (1, 0), (1, 0)];
        assert_eq!(accepted(&posts), [true, true, true, true, true, true, false]);
    }

    #[test]
    fn after_five_minutes_the_count_starts_again() {
        let later = LOOP_PAUSE_MS;
        let posts = [(1, 0), (2, 0), (1, 0), (2, later - 1), (2, later), (1, later), (2, later), (1, later)];
        assert_eq!(accepted(&posts), [true, true, true, false, true, true, true, false]);
    }
}
