//! The OpenAPI document, made from the handlers, and its viewer. What they all share is added here, once.

use std::sync::LazyLock;

use actix_web::dev::ServiceRequest;
use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse, get, web};
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::call::Reply;
use super::{access, audit, delivery, health, log, members, nodes, overview, rooms, tenants, tokens, work};
use crate::http::{self, Problem};
use crate::spelling;

#[derive(OpenApi)]
#[openapi(
    info(title = "roomhub admin API"),
    paths(health::live, health::ready, health::metrics),
    nest(
        (path = "/v1", api = rooms::Api, tags = ["rooms"]),
        (path = "/v1", api = members::Api, tags = ["members"]),
        (path = "/v1", api = access::Api, tags = ["access"]),
        (path = "/v1", api = log::Api, tags = ["log"]),
        (path = "/v1", api = delivery::Api, tags = ["delivery"]),
        (path = "/v1", api = work::Api, tags = ["work"]),
        (path = "/v1", api = tenants::Api, tags = ["tenants"]),
        (path = "/v1", api = tokens::Api, tags = ["tokens"]),
        (path = "/v1", api = audit::Api, tags = ["audit"]),
        (path = "/v1", api = overview::Api, tags = ["hub"]),
        (path = "/v1", api = nodes::Api, tags = ["hub"]),
    ),
    components(schemas(Problem))
)]
struct Api;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut api = roomhub_protocol::json::value(&Api::openapi());
    api["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let components = json!({"components": api["components"]});
    for (path, item) in api["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            complete(path, operation, &components);
        }
    }
    correct(&mut api);
    api
});

/// Mends what utoipa says wrongly of our types, anywhere in `schema`.
fn correct(schema: &mut Value) {
    // Ours are `u32`, and a generated client's `int32` would hold only half of their values.
    if schema["format"] == "int32" {
        (schema["format"], schema["maximum"]) = ("int64".into(), u32::MAX.into());
    }
    // An optional value that may itself be `null` would match both choices, which `oneOf` forbids.
    if schema["oneOf"].as_array().is_some_and(|choices| choices.iter().any(|choice| choice["type"] == "null")) {
        schema["anyOf"] = schema.as_object_mut().and_then(|fields| fields.remove("oneOf")).unwrap_or_default();
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(correct),
        Value::Object(fields) => fields.values_mut().for_each(correct),
        _ => {}
    }
}

fn complete(path: &str, operation: &mut Value, components: &Value) {
    if let Some(body) = operation.get_mut("requestBody") {
        // No body is an empty object, which will do unless a field is required.
        let reference = body["content"]["application/json"]["schema"]["$ref"].as_str().unwrap_or_default();
        let schema = components.pointer(reference.trim_start_matches('#'));
        body["required"] = schema.is_some_and(|schema| schema["required"].is_array()).into();
    }
    let problem = json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
    operation["responses"]["default"] = json!({"description": "Why not, and what to do", "content": problem});
    if path.starts_with("/v1/") {
        operation["security"] = json!([{"token": []}]);
    }

    let in_path = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let (description, schema) = match name {
            "id" => ("The room's id or DID.", json!({"type": "string"})),
            "did" => ("The member.", json!({"$ref": "#/components/schemas/Did"})),
            "seq" => ("The post's place in the log.", json!({"type": "integer", "minimum": 1})),
            "tenant" => ("The tenant.", json!({"$ref": "#/components/schemas/TenantId"})),
            _ => ("Its id.", json!({"type": "string"})),
        };
        json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema})
    });
    let in_query =
        operation["parameters"].as_array().into_iter().flatten().filter(|parameter| parameter["in"] == "query");
    let idempotency_key = operation["responses"].get("201").map(|_| {
        let description = "Repeating the call with the same token, key and body within a day gives the first answer.";
        let schema = json!({"type": "string", "minLength": 1, "maxLength": 255});
        json!({"name": "Idempotency-Key", "in": "header", "description": description, "schema": schema})
    });
    operation["parameters"] = in_path.chain(in_query.cloned()).chain(idempotency_key).collect();
}

/// The methods that a route takes, as an `Allow` header lists them.
pub(super) fn methods(route: &str) -> Option<String> {
    Some(
        DOCUMENT["paths"][route].as_object()?.keys().map(|method| method.to_uppercase()).collect::<Vec<_>>().join(", "),
    )
}

/// Refuses a query parameter that the call does not take, as a mistyped filter must not be answered as no filter. It also
/// names one whose value has the wrong type, which the handlers' parser does not.
pub(super) fn check_query(request: &ServiceRequest) -> Result<(), Problem> {
    let (route, method) = (request.match_pattern().unwrap_or_default(), request.method().as_str().to_lowercase());
    let Some(parameters) = DOCUMENT["paths"][route][method]["parameters"].as_array() else { return Ok(()) };
    let in_query = parameters.iter().filter(|parameter| parameter["in"] == "query");
    for (name, value) in url::form_urlencoded::parse(request.query_string().as_bytes()) {
        let Some(parameter) = in_query.clone().find(|parameter| parameter["name"] == *name) else {
            let known: Vec<_> = in_query.filter_map(|parameter| parameter["name"].as_str()).collect();
            return Err(Problem::bad_request(format_args!("in the query, {}", spelling::unknown(&name, &known))));
        };
        let least = parameter["schema"]["minimum"].as_u64().unwrap_or_default();
        let expected = match parameter["schema"]["type"].as_str() {
            Some("integer") if !value.parse().is_ok_and(|number: u64| number >= least) => {
                format!("a whole number, {least} or more")
            }
            Some("boolean") if value.parse::<bool>().is_err() => "true or false".into(),
            _ => continue,
        };
        return Err(Problem::bad_request(format_args!("`{name}`: expected {expected}")));
    }
    Ok(())
}

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((document, viewer, web::redirect("/docs", "/docs/index.html")));
}

#[get("/v1/openapi.json")]
async fn document() -> HttpResponse {
    http::json(DOCUMENT.to_string())
}

#[get("/docs/{file}")]
async fn viewer(request: HttpRequest) -> Reply {
    // Swagger UI would otherwise send the document's address to its makers' validator.
    let config = utoipa_swagger_ui::Config::from("/v1/openapi.json").validator_url("none").use_base_layout();
    let found = utoipa_swagger_ui::serve(request.match_info().query("file"), config.into()).ok().flatten();
    let file = found.ok_or_else(super::nothing_here)?;
    let policy = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'";
    let mut response = HttpResponse::Ok();
    Ok(response
        .content_type(file.content_type)
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .body(file.bytes.into_owned()))
}
