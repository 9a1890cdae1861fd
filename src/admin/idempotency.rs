//! `Idempotency-Key` on calls that create something: however often one is repeated, and wherever it was cut off, it
//! makes one thing.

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

/// Makes a repeat wait for the call that it repeats. A key's lock is picked by its hash.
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

    // A call that was cut off may have left its write in the queue.
    store.settle().await;
    let (request, earlier) = (Hash::of(format!("{} {sent}", call.request.path())), store.attempt(key).await?);
    let is_retry = earlier.is_some();
    let attempt = earlier.unwrap_or(Attempt { request, seed, answer: None });
    if attempt.request != request {
        let detail = "this `Idempotency-Key` was used for another call or body; use a new key";
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", detail));
    }
    if let Some(answer) = attempt.answer {
        return Ok(HttpResponse::Created().insert_header(("idempotent-replayed", "true")).json(answer));
    }

    store.run(Chore::PutAttempt(key, tenant.clone(), attempt.clone())).await?;
    match make(attempt.seed, is_retry).await {
        Ok(made) => {
            let answer = json::value(&made);
            store.run(Chore::PutAttempt(key, tenant, Attempt { answer: Some(answer.clone()), ..attempt })).await?;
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
