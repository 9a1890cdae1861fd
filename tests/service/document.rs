//! The operations that the hub's OpenAPI document lists. Tests that walk them cover a new route without being told.

use reqwest::Method;
use serde_json::Value;

use crate::customer::Customer;
use crate::support::*;

pub(crate) struct Operation {
    pub(crate) method: Method,
    pub(crate) route: String,
    description: Value,
}

/// All that need a token.
pub(crate) async fn operations(hub: &Hub) -> Vec<Operation> {
    let document = get(&format!("{}/v1/openapi.json", hub.admin.url)).await.json(200);
    let mut all = Vec::new();
    for (route, item) in document["paths"].as_object().unwrap().iter().filter(|(route, _)| route.starts_with("/v1/")) {
        for (method, description) in item.as_object().unwrap() {
            let method = method.to_uppercase().parse().unwrap();
            all.push(Operation { method, route: route.clone(), description: description.clone() });
        }
    }
    assert!(all.len() >= 35, "the document lists {} operations", all.len());
    all
}

impl Operation {
    /// As the audit log names it.
    pub(crate) fn name(&self) -> String {
        format!("{} {}", self.method, self.route)
    }

    /// The scope that the document says it needs.
    pub(crate) fn scope(&self) -> Option<&'static str> {
        match text(&self.description["summary"]) {
            summary if summary.contains("needs no scope") => None,
            summary if summary.contains("needs the scope `messages`") => Some("messages"),
            summary if summary.contains("needs the scope `admit`") => Some("admit"),
            _ if self.method == Method::GET => Some("read"),
            _ => Some("write"),
        }
    }

    pub(crate) fn takes(&self, parameter: &str) -> bool {
        self.in_query().any(|described| described["name"] == parameter)
    }

    fn in_query(&self) -> impl Iterator<Item = &Value> {
        self.description["parameters"].as_array().into_iter().flatten().filter(|parameter| parameter["in"] == "query")
    }

    /// Its path about the things of `customer`, with a query that more can be added to.
    pub(crate) fn path(&self, customer: &Customer) -> String {
        let segments = self.route.split('/').map(|segment| match segment {
            "{id}" => &customer.room.id,
            "{did}" => customer.room.owner.did.as_str(),
            "{invite}" => &customer.invite_id,
            "{tenant}" => &customer.id,
            "{token}" => &customer.token_id,
            _ if segment.starts_with('{') => "3",
            _ => segment,
        });
        let required = self.in_query().filter(|parameter| parameter["required"] == true);
        let query: String = required.map(|parameter| format!("{}=1&", text(&parameter["name"]))).collect();
        format!("{}?{query}", segments.collect::<Vec<_>>().join("/"))
    }

    /// Makes the call as `caller`, about the things of `customer` and without a body.
    pub(crate) async fn call(&self, caller: &Admin, customer: &Customer) -> Reply {
        caller.call(self.method.clone(), &self.path(customer), Value::Null).await
    }
}
