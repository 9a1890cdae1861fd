//! The OpenAPI document, made from the handlers. What they all share is added here, once.

use std::sync::LazyLock;

use actix_web::{HttpResponse, get};
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{access, health, members, rooms};
use crate::http::{self, Problem};

#[derive(OpenApi)]
#[openapi(
    info(title = "roomhub admin API"),
    paths(health::live, health::ready, health::metrics),
    nest(
        (path = "/v1", api = rooms::Api, tags = ["rooms"]),
        (path = "/v1", api = members::Api, tags = ["members"]),
        (path = "/v1", api = access::Api, tags = ["access"]),
    ),
    components(schemas(Problem))
)]
struct Api;

static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let mut api = roomhub_protocol::json::value(&Api::openapi());
    api["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    for (path, item) in api["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            complete(path, operation);
        }
    }
    api.to_string()
});

fn complete(path: &str, operation: &mut Value) {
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
            _ => ("Its id.", json!({"type": "string"})),
        };
        json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema})
    });
    let in_query =
        operation["parameters"].as_array().into_iter().flatten().filter(|parameter| parameter["in"] == "query");
    operation["parameters"] = in_path.chain(in_query.cloned()).collect();
}

#[get("/v1/openapi.json")]
pub(super) async fn document() -> HttpResponse {
    http::json(DOCUMENT.as_str())
}
