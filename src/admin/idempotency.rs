//! `Idempotency-Key` on calls that create something: however often one is repeated, and wherever it was cut off, it
//! makes one thing.

use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, ResponseError as _, web};
use roomhub_protocol::json;
use roomhub_protocol::room::page::Hash;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::auth;
use super::call::{Call, Reply};
use crate::http::Problem;
use crate::store::{Attempt, AttemptKey, Chore, TenantId};

const MAX_KEY_BYTES: usize = 255;
/// How long a repeat waits for a call that another node may still be working on, and how often it looks.
const OTHER_NODES_PATIENCE: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Makes a repeat wait for the call that it repeats on this node. A key's lock is picked by its hash.
#[derive(Default)]
pub(super) struct Locks([Mutex<()>; 32]);

/// Answers 201 with what `make` gives for the body `sent`.
///
/// `make` takes all its randomness from the seed that it is given. When it is told that this is a retry, the thing may
/// already be there, and it must then give that.
pub(super) async fn create<T: Serialize>(
    call: &Call,
    sent: &Value,
    tenant: Option<TenantId>,
    make: impl AsyncFnOnce(Hash, bool) -> Result<T, Problem>,
) -> Reply {
    let (headers, store, seed) = (call.request.headers(), call.store(), Hash(rand::random()));
    let Some(key) = headers.get("idempotency-key") else {
        return Ok(HttpResponse::Created().json(make(seed, false).await?));
    };
    if key.is_empty() || key.len() > MAX_KEY_BYTES {
        return Err(Problem::bad_request(format_args!("`Idempotency-Key`: expected 1 to {MAX_KEY_BYTES} bytes")));
    }
    let key = AttemptKey::new(auth::bearer(headers).unwrap_or_default(), key.as_bytes());
    let Locks(locks) = call.request.app_data::<web::Data<Locks>>().expect("the app has them").get_ref();
    let _turn = locks[usize::from(key.id().0[0]) % locks.len()].lock().await;

    let request = Hash::of(format!("{} {sent}", call.request.path()));
    let attempt = begin(call, key, tenant, Attempt { request, seed, answer: None }).await?;
    let is_retry = attempt.seed != seed;
    if attempt.request != request {
        let detail = "this `Idempotency-Key` was used for another call or body; use a new key";
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", detail));
    }
    if let Some(answer) = attempt.answer {
        return Ok(HttpResponse::Created().insert_header(("idempotent-replayed", "true")).json(answer));
    }

    match make(attempt.seed, is_retry).await {
        Ok(made) => {
            let answer = json::value(&made);
            store.run(Chore::FinishAttempt(key, Attempt { answer: Some(answer.clone()), ..attempt })).await?;
            Ok(HttpResponse::Created().json(answer))
        }
        Err(problem) => {
            // Nothing was made, so the key is free for a corrected call.
            if problem.status_code().is_client_error() && !is_retry {
                store.run(Chore::RemoveAttempt(key)).await?;
            }
            Err(problem)
        }
    }
}

/// The first attempt under `key`, which is `ours` unless there has been another.
async fn begin(call: &Call, key: AttemptKey, tenant: Option<TenantId>, ours: Attempt) -> Result<Attempt, Problem> {
    let (store, started) = (call.store(), Instant::now());
    loop {
        // This also waits for a write that a call which was cut off has left in the queue.
        store.run(Chore::BeginAttempt(key, tenant.clone(), ours.clone())).await?;
        let Some(first) = store.attempt(key).await? else { continue };
        let may_be_running =
            first.seed != ours.seed && first.answer.is_none() && call.supervisor.services.cluster.is_shared();
        if !may_be_running || started.elapsed() > OTHER_NODES_PATIENCE {
            return Ok(first);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
