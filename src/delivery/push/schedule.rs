//! What a worker does after each attempt: a plain function of the answer, the route's health and the time.

use std::time::Duration;

use roomhub_protocol::message::REPLAY_WINDOW_SECONDS;

use super::verdict::{Judgement, Verdict};
use crate::store::Health;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);
/// muretai's agents take 60 messages a minute. This is 50.
const PACED_GAP: Duration = Duration::from_millis(1200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// On to the next message, after this long.
    Advance(Duration),
    /// The same message again, after this long.
    Retry(Duration),
    Pause,
}

/// What a worker remembers between attempts.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// Whether the endpoint may have taken the current message without our learning of it.
    pub may_have_arrived: bool,
    failures: u32,
    tried_other_dialect: bool,
    /// The least time between two attempts.
    gap: Duration,
}

impl Schedule {
    /// Records how the attempt at entry `seq` went. `jitter` is between 0 and 1.
    pub(super) fn after(&mut self, judgement: Judgement, seq: u64, health: &mut Health, now: u64, jitter: f64) -> Step {
        let Judgement { verdict, is_from_agent, retry_after, summary } = judgement;
        health.proven |= is_from_agent;
        let mut least_wait = retry_after.unwrap_or_default();
        match verdict {
            Verdict::Delivered => return self.advance(health),
            Verdict::Duplicate if self.may_have_arrived => return self.advance(health),
            // Skipping on the word of just any web server would send it every message in turn.
            Verdict::Unfit if health.proven => {
                (health.skipped, health.last_skipped, health.last_error) =
                    (health.skipped + 1, Some(seq), Some(summary));
                return self.advance(health);
            }
            Verdict::OtherDialect => {
                health.speaks_only_v1 ^= true;
                self.tried_other_dialect ^= true;
                if self.tried_other_dialect {
                    return Step::Retry(Duration::ZERO);
                }
            }
            // muretai's agents spend an id even on a message that they refuse, and forget it after this long.
            Verdict::Duplicate => least_wait = least_wait.max(Duration::from_secs(REPLAY_WINDOW_SECONDS + 1)),
            Verdict::RateLimited => self.gap = PACED_GAP,
            Verdict::Unknown => self.may_have_arrived = true,
            Verdict::Unfit | Verdict::WrongRecipient | Verdict::Refused => {}
        }
        // An agent that had taken the message would have said "duplicate" before finding any other fault.
        self.may_have_arrived &= !is_from_agent;
        if is_from_agent {
            health.refused_seq = Some(seq);
        }

        health.last_error = Some(summary);
        let failing_for = Duration::from_millis(now.saturating_sub(*health.failing_since.get_or_insert(now)));
        if verdict == Verdict::WrongRecipient || failing_for >= GIVE_UP_AFTER {
            health.paused = true;
            return Step::Pause;
        }
        let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_BACKOFF);
        self.failures += 1;
        Step::Retry(backoff.mul_f64(0.5 + jitter / 2.0).max(least_wait.min(GIVE_UP_AFTER)).max(self.gap))
    }

    fn advance(&mut self, health: &mut Health) -> Step {
        health.failing_since = None;
        *self = Self { gap: self.gap, ..Self::default() };
        Step::Advance(self.gap)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::Verdict::*;
    use super::*;

    const NEXT: Step = Step::Advance(Duration::ZERO);

    fn judgement(verdict: Verdict) -> Judgement {
        let is_from_agent = matches!(verdict, Delivered | Duplicate | RateLimited);
        Judgement { verdict, is_from_agent, retry_after: None, summary: format!("{verdict:?}") }
    }

    /// The last step after these verdicts, which come `every` so often.
    fn run(verdicts: &[Verdict], every: Duration) -> (Step, Health) {
        let (mut schedule, mut health) = (Schedule::default(), Health::default());
        let times = (0..).step_by(every.as_millis().max(1) as usize);
        let steps = verdicts
            .iter()
            .zip(times)
            .map(|(verdict, now)| schedule.after(judgement(*verdict), 7, &mut health, now, 1.0));
        (steps.fold(Step::Pause, |_, step| step), health)
    }

    fn last(verdicts: &[Verdict]) -> Step {
        run(verdicts, Duration::ZERO).0
    }

    #[test]
    fn a_duplicate_delivers_only_after_a_lost_answer() {
        let after_the_window = Step::Retry(Duration::from_secs(601));
        assert_eq!(last(&[Unknown, Refused, Duplicate]), NEXT);
        assert_eq!(last(&[Duplicate]), after_the_window);
        assert_eq!(last(&[Unknown, RateLimited, Duplicate]), after_the_window);
        assert_eq!(last(&[Unknown, Delivered, Duplicate]), after_the_window);
    }

    #[test]
    fn retries_back_off_to_a_ceiling_and_honour_the_endpoint() {
        assert_eq!(
            [1, 4, 40].map(|failures| last(&vec![Refused; failures])),
            [500, 4000, 300_000].map(|ms| Step::Retry(Duration::from_millis(ms)))
        );
        let asked = Judgement { retry_after: Some(Duration::from_secs(900)), ..judgement(Refused) };
        assert_eq!(
            Schedule::default().after(asked, 7, &mut Health::default(), 0, 0.0),
            Step::Retry(Duration::from_secs(900))
        );
        assert_eq!(last(&[RateLimited, Delivered, Delivered]), Step::Advance(PACED_GAP));
    }

    #[test]
    fn three_days_of_failure_pause_a_route() {
        let day = Duration::from_secs(24 * 3600);
        assert_matches!(run(&[Refused; 3], day).0, Step::Retry(_));
        assert_matches!(run(&[Refused, Refused, Delivered, Refused, Refused], day).0, Step::Retry(_));
        assert_matches!(run(&[Refused; 4], day), (Step::Pause, Health { paused: true, .. }));
        assert_eq!(last(&[WrongRecipient]), Step::Pause);
    }

    #[test]
    fn only_a_proven_route_skips() {
        assert_matches!(last(&[Unfit]), Step::Retry(_));
        let (step, health) = run(&[Delivered, Unfit], Duration::ZERO);
        assert_eq!((step, health.skipped, health.last_skipped), (NEXT, 1, Some(7)));
    }

    #[test]
    fn an_endpoint_that_knows_neither_dialect_is_not_hammered() {
        assert!(run(&[OtherDialect, Delivered], Duration::ZERO).1.speaks_only_v1);
        assert_eq!(last(&[OtherDialect]), Step::Retry(Duration::ZERO));
        assert_eq!(last(&[OtherDialect, OtherDialect]), Step::Retry(FIRST_BACKOFF));
    }
}
