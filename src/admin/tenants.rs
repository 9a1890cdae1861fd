//! Tenants, their quotas and their usage.

use std::num::NonZeroU32;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, delete, get, patch, post, web};
use roomhub_protocol::json::nullable;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::List;
use serde::Deserialize;
use utoipa::{OpenApi, ToSchema};

use super::call::{Call, ListQuery, Reply, body, decode, json_body};
use super::{audit, idempotency};
use crate::clock;
use crate::http::Problem;
use crate::store::{Chore, Quotas, Tenant, TenantId, Usage};

#[derive(OpenApi)]
#[openapi(paths(create_tenant, list_tenants, show_tenant, change_tenant, delete_tenant, show_usage))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((create_tenant, list_tenants, show_tenant, change_tenant, delete_tenant, show_usage));
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CreateTenant {
    id: TenantId,
    /// At most 128 bytes; its id unless set.
    #[schema(value_type = Option<String>)]
    name: Option<Name>,
    quotas: Option<QuotaChanges>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChangeTenant {
    #[schema(value_type = Option<String>)]
    name: Option<Name>,
    quotas: Option<QuotaChanges>,
}

/// An absent quota stays as it is, and `null` removes one.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct QuotaChanges {
    #[serde(deserialize_with = "nullable")]
    max_rooms: Option<Option<u64>>,
    #[serde(deserialize_with = "nullable")]
    max_members: Option<Option<u64>>,
    #[serde(deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    post_rate: Option<Option<NonZeroU32>>,
    #[serde(deserialize_with = "nullable")]
    max_bytes: Option<Option<u64>>,
}

impl QuotaChanges {
    fn made_to(self, quotas: Quotas) -> Quotas {
        Quotas {
            max_rooms: self.max_rooms.unwrap_or(quotas.max_rooms),
            max_members: self.max_members.unwrap_or(quotas.max_members),
            post_rate: self.post_rate.map_or(quotas.post_rate, |rate| rate.map(NonZeroU32::get)),
            max_bytes: self.max_bytes.unwrap_or(quotas.max_bytes),
        }
    }
}

/// A tenant must not be able to raise its own quotas.
fn require_hub_wide(call: &Call) -> Result<(), Problem> {
    call.reaches(None)
        .then_some(())
        .ok_or_else(|| Problem::forbidden("only a token of the whole hub may change tenants"))
}

async fn named(call: &Call) -> Result<Tenant, Problem> {
    call.tenant(call.segment("tenant").parse().ok()).await
}

/// Stores a change to a tenant and makes it take effect, also when it is unknown whether it was stored.
async fn apply(call: &Call, id: &TenantId, change: Chore) -> Result<(), Problem> {
    let stored = call.store().run(change).await;
    call.supervisor.services.accounts.refresh_everywhere(id).await?;
    Ok(stored?)
}

fn conflict(detail: &str) -> Problem {
    Problem::new(StatusCode::CONFLICT, "conflict", detail)
}

/// Make a tenant
#[utoipa::path(request_body = CreateTenant, responses((status = 201, description = "The new tenant", body = Tenant)))]
#[post("/tenants")]
async fn create_tenant(call: Call, payload: web::Payload) -> Reply {
    require_hub_wide(&call)?;
    let sent = json_body(payload).await?;
    let CreateTenant { id, name, quotas } = decode(&sent)?;
    idempotency::create(&call, &sent, Some(id.clone()), async |_, is_retry| {
        match call.store().tenant(&id).await? {
            Some(earlier) if is_retry => return Ok(earlier),
            Some(Tenant { deleting: true, .. }) => return Err(conflict("a tenant of this id is still being deleted")),
            Some(_) => return Err(conflict("a tenant of this id exists")),
            None => {}
        }
        let name = name.or(id.to_string().parse().ok()).unwrap_or_default();
        let quotas = quotas.unwrap_or_default().made_to(Quotas::default());
        let tenant = Tenant { id: id.clone(), name, quotas, created_at: clock::now_ms(), deleting: false };
        apply(&call, &id, Chore::AddTenant(tenant.clone())).await?;
        audit::concerns(&call, Some(&id), None);
        Ok(tenant)
    })
    .await
}

/// List the tenants that the token reaches
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the tenants", body = List<Tenant>)))]
#[get("/tenants")]
async fn list_tenants(call: Call, query: web::Query<ListQuery>) -> Reply {
    let paging = query.paging();
    Ok(HttpResponse::Ok().json(match call.token.tenant.clone() {
        None => call.store().tenants(false, paging.after()?, paging.size()).await?,
        own => List { items: vec![call.tenant(own).await?], next: None },
    }))
}

/// Show a tenant
#[utoipa::path(responses((status = 200, description = "The tenant", body = Tenant)))]
#[get("/tenants/{tenant}")]
async fn show_tenant(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(named(&call).await?))
}

/// Change a tenant's name or quotas
#[utoipa::path(request_body = ChangeTenant, responses((status = 200, description = "The tenant as it now is", body = Tenant)))]
#[patch("/tenants/{tenant}")]
async fn change_tenant(call: Call, payload: web::Payload) -> Reply {
    let mut tenant = named(&call).await?;
    require_hub_wide(&call)?;
    audit::concerns(&call, Some(&tenant.id), None);
    let ChangeTenant { name, quotas } = body(payload).await?;
    (tenant.name, tenant.quotas) = (name.unwrap_or(tenant.name), quotas.unwrap_or_default().made_to(tenant.quotas));
    apply(&call, &tenant.id, Chore::UpdateTenant(tenant.clone())).await?;
    Ok(HttpResponse::Ok().json(tenant))
}

/// Delete a tenant with its rooms, tokens and audit entries
#[utoipa::path(responses((status = 204, description = "Its tokens and rooms no longer work, and its rows follow")))]
#[delete("/tenants/{tenant}")]
async fn delete_tenant(call: Call) -> Reply {
    let Tenant { id, .. } = named(&call).await?;
    require_hub_wide(&call)?;
    if id == TenantId::default() {
        return Err(conflict("the default tenant cannot be deleted; delete its rooms"));
    }
    apply(&call, &id, Chore::BeginTenantDeletion(id.clone())).await?;
    // What this leaves, for a large tenant or through a fault, the deletion job finishes.
    call.supervisor.clear_tenant(&id).await.ok();
    Ok(HttpResponse::NoContent().finish())
}

/// Show what a tenant uses, for billing
#[utoipa::path(responses((status = 200, description = "Exact, as of now", body = Usage)))]
#[get("/tenants/{tenant}/usage")]
async fn show_usage(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(call.store().usage(&named(&call).await?.id).await?))
}
