//! Admin tokens: making, listing and revoking them.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use actix_web::{HttpResponse, delete, get, post, web};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use super::auth::ConfiguredToken;
use super::call::{Call, ListQuery, Reply, decode, json_body};
use super::{audit, idempotency};
use crate::clock;
use crate::http::Problem;
use crate::store::{Chore, Scope, TenantId, Token};

#[derive(OpenApi)]
#[openapi(paths(show_me, create_token, list_tokens, revoke_token))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((show_me, create_token, list_tokens, revoke_token));
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CreateToken {
    /// What it is for, at most 128 bytes. The audit log shows it.
    #[schema(value_type = String)]
    name: Name,
    /// Unless set, it reaches what the caller's own token does.
    tenant: Option<TenantId>,
    #[schema(value_type = Vec<Scope>, min_items = 1)]
    scopes: BTreeSet<Scope>,
    /// Unless set, it lasts as long as the caller's own token, and it never lasts longer.
    #[schema(value_type = Option<u32>, minimum = 1)]
    ttl_seconds: Option<NonZeroU32>,
}

#[derive(Serialize, ToSchema)]
struct NewToken {
    #[serde(flatten)]
    details: Token,
    /// The secret. The hub keeps only its hash.
    token: String,
}

/// Show the token that makes this call; needs no scope
#[utoipa::path(responses((status = 200, description = "The token, without its secret", body = Token)))]
#[get("/me")]
async fn show_me(token: web::ReqData<Token>) -> HttpResponse {
    HttpResponse::Ok().json(token.into_inner())
}

/// Make a token, which can do no more than the caller's
#[utoipa::path(request_body = CreateToken, responses((status = 201, description = "The token with its secret", body = NewToken)))]
#[post("/tokens")]
async fn create_token(call: Call, payload: web::Payload) -> Reply {
    let sent = json_body(payload).await?;
    let CreateToken { name, tenant, scopes, ttl_seconds } = decode(&sent)?;
    if scopes.is_empty() {
        return Err(Problem::bad_request("`scopes`: expected at least one of read, write, messages"));
    }
    if let Some(scope) = scopes.iter().find(|scope| !call.token.scopes.contains(scope)) {
        return Err(Problem::forbidden(format!("only a token with the scope `{scope}` may grant it")));
    }
    let (tenant, now) = (call.confined_to(tenant).await?, clock::now_ms());
    audit::concerns(&call, tenant.as_ref(), None);
    let asked_end = ttl_seconds.map(|ttl| now + u64::from(ttl.get()) * 1000);
    let expires_at = asked_end.into_iter().chain(call.token.expires_at).min();

    let made_by = Some(call.token.id.clone()).filter(|id| id != ConfiguredToken::ID);

    idempotency::create(&call, &sent, tenant.clone(), async |seed, _| {
        // The prefix lets secret scanners, and people, tell what it is.
        let token = format!("rht_{seed}");
        let hash = Hash::of(&token);
        let (id, scopes) = (hex::encode(&hash.0[..8]), scopes.into_iter().collect());
        let details = Token { id, name, tenant, scopes, created_at: Some(now), expires_at, made_by };
        call.store().run(Chore::AddToken(details.clone(), hash)).await?;
        Ok(NewToken { details: call.store().token(&details.id).await?.unwrap_or(details), token })
    })
    .await
}

/// List the tokens that the caller's reaches, expired ones included
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the tokens", body = List<Token>)))]
#[get("/tokens")]
async fn list_tokens(call: Call, query: web::Query<ListQuery>) -> Reply {
    let paging = query.paging();
    Ok(HttpResponse::Ok().json(call.store().tokens(call.token.tenant.as_ref(), paging.after()?, paging.size()).await?))
}

/// Revoke a token, and those that it made
#[utoipa::path(responses((status = 204, description = "It no longer works")))]
#[delete("/tokens/{token}")]
async fn revoke_token(call: Call) -> Reply {
    let found = call.store().token(call.segment("token")).await?.filter(|token| call.reaches(token.tenant.as_ref()));
    let token =
        found.ok_or_else(|| Problem::not_found("this hub has no token of this id; the list of tokens has the ids"))?;
    audit::concerns(&call, token.tenant.as_ref(), None);
    call.store().run(Chore::RemoveToken(token.id)).await?;
    Ok(HttpResponse::NoContent().finish())
}
