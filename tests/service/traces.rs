//! OpenTelemetry traces, as a collector receives them.

use std::sync::Arc;

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use parking_lot::Mutex;
use prost::Message as _;
use serde_json::json;

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

type Received = Mutex<Vec<ResourceSpans>>;

/// An OTLP/HTTP receiver that wants a key, as hosted ones do.
struct Collector {
    url: String,
    received: Arc<Received>,
}

async fn receive(request: HttpRequest, body: web::Bytes, received: web::Data<Received>) -> HttpResponse {
    assert_eq!(request.headers().get("content-type").unwrap(), "application/x-protobuf");
    assert_eq!(request.headers().get("x-api-key").unwrap(), "sesame");
    received.lock().extend(ExportTraceServiceRequest::decode(body).unwrap().resource_spans);
    HttpResponse::Ok().content_type("application/x-protobuf").finish()
}

impl Collector {
    fn on(port: HeldPort) -> Self {
        let (url, received) = (format!("http://{}", port.address()), Arc::<Received>::default());
        let data = web::Data::from(received.clone());
        let app = move || App::new().app_data(data.clone()).route("/v1/traces", web::post().to(receive));
        let server = HttpServer::new(app).workers(1).disable_signals().listen(port.listen().into_std().unwrap());
        tokio::spawn(server.unwrap().run());
        Self { url, received }
    }

    fn spans(&self) -> Vec<Span> {
        let received = self.received.lock();
        received.iter().flat_map(|resource| &resource.scope_spans).flat_map(|scope| scope.spans.clone()).collect()
    }

    /// The span `name` whose parent has the id `parent`, once it has come.
    async fn child(&self, parent: &[u8], name: &str) -> Span {
        let find = || self.spans().into_iter().find(|span| span.name == name && span.parent_span_id == parent);
        eventually(&format!("the span `{name}`"), async || find().is_some()).await;
        find().unwrap()
    }

    fn service_name(&self) -> Attribute {
        attribute(&self.received.lock()[0].resource.as_ref().unwrap().attributes, "service.name")
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> Attribute {
    attributes.iter().find(|attribute| attribute.key == key).unwrap().value.clone().unwrap().value.unwrap()
}

fn string(text: impl ToString) -> Attribute {
    Attribute::StringValue(text.to_string())
}

async fn exporting_to(url: &str, variables: &[(&str, &str)]) -> Hub {
    run_exporting(Hub::stopped(&ALLOW_LOOPBACK).await, url, variables).await
}

async fn run_exporting(mut hub: Hub, url: &str, variables: &[(&str, &str)]) -> Hub {
    let usual = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", url),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=sesame"),
        ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ("NO_PROXY", "127.0.0.1"),
    ];
    usual.iter().chain(variables).for_each(|(name, value)| hub.set_env(name, value));
    hub.run().await;
    hub
}

async fn send_in_trace(room: &Room, message: &Message) -> Verdict {
    let request = client().post(&room.url).header("traceparent", format!("00-{TRACE}-{CALLER}-01"));
    verdict(fetch(request.json(&message.request())).await.json(200))
}

#[tokio::test]
async fn one_trace_runs_from_the_callers_span_through_room_and_commit_to_the_push() {
    let collector = Collector::on(HeldPort::any());
    let hub = exporting_to(&collector.url, &[]).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::join(&room).await;
    send_in_trace(&room, &room.owner.message(&room, "between us")).await.unwrap();
    let pushed = agent.endpoint.next().await;
    let onward = pushed.headers["traceparent"].clone();
    pushed.accept().await;

    let request = collector.child(&hex::decode(CALLER).unwrap(), "message").await;
    let in_room = collector.child(&request.span_id, "room").await;
    let commit = collector.child(&in_room.span_id, "commit").await;
    let push = collector.child(&in_room.span_id, "push").await;
    assert!([&request, &in_room, &commit, &push].iter().all(|span| hex::encode(&span.trace_id) == TRACE));
    assert_eq!((request.kind(), push.kind()), (SpanKind::Server, SpanKind::Client));
    assert_eq!(onward, format!("00-{TRACE}-{}-01", hex::encode(&push.span_id)));
    assert_eq!(attribute(&in_room.attributes, "roomhub.room"), string(room.did));
    assert_eq!(attribute(&push.attributes, "roomhub.member"), string(agent.member.did));
    assert_eq!(collector.service_name(), string("roomhub"));

    let all = format!("{:?}", collector.spans());
    assert!(!all.contains("between us") && !all.contains(&hub.admin.token));
}

#[tokio::test]
async fn a_websocket_post_and_an_admin_call_start_traces_and_a_refusal_is_an_error() {
    let collector = Collector::on(HeldPort::any());
    let hub = exporting_to(&collector.url, &[("OTEL_SERVICE_NAME", "rooms-eu")]).await;
    let room = hub.room(json!({})).await;
    let admin = collector.child(&[], "admin").await;
    assert_eq!(attribute(&admin.attributes, "http.route"), string("/v1/rooms"));
    assert_eq!(attribute(&admin.attributes, "http.response.status_code"), Attribute::IntValue(201));
    assert_eq!(collector.service_name(), string("rooms-eu"));

    Session::of(&hub, &room.owner).await.send(&room.owner.message(&room, "hello")).await.unwrap();
    let request = collector.child(&[], "message").await;
    collector.child(&collector.child(&request.span_id, "room").await.span_id, "commit").await;

    send_in_trace(&room, &Member::new().message(&room, "hello")).await.refused("not_a_member");
    let status = collector.child(&hex::decode(CALLER).unwrap(), "message").await.status.unwrap();
    assert_eq!((status.code(), status.message.as_str()), (StatusCode::Error, "not_a_member"));
}

#[tokio::test]
async fn the_sampler_decides_for_a_whole_trace() {
    let collector = Collector::on(HeldPort::any());
    let sampler = [("OTEL_TRACES_SAMPLER", "ParentBased_TraceIdRatio"), ("OTEL_TRACES_SAMPLER_ARG", "0")];
    let hub = exporting_to(&collector.url, &sampler).await;
    let room = hub.room(json!({})).await;
    room.owner.post(&room, "not sampled").await.unwrap();
    send_in_trace(&room, &room.owner.message(&room, "sampled by its caller")).await.unwrap();
    let request = collector.child(&hex::decode(CALLER).unwrap(), "message").await;
    collector.child(&collector.child(&request.span_id, "room").await.span_id, "commit").await;
    assert_eq!(collector.spans().len(), 3);
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_nothing_up() {
    let silent = HeldPort::any().listen();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let limits = [("OTEL_BSP_MAX_QUEUE_SIZE", "4"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")];
    let mut hub = exporting_to(&url, &limits).await;
    let room = hub.room(json!({})).await;
    let _stuck = within_deadline("an export", silent.accept()).await;
    for _ in 0..30 {
        room.owner.post(&room, "many times what the queue holds").await.unwrap();
    }
    assert!(hub.terminate().await.success());
}

#[tokio::test]
async fn a_collector_that_is_down_is_logged_once_and_used_when_it_comes_up() {
    let port = HeldPort::any();
    let hub = run_exporting(Hub::stopped_alone(&[]).await, &format!("http://{}", port.address()), &[]).await;
    let until_logged = async |hub: &Hub, line| {
        eventually(line, async || hub.admin.get("/v1/me").await.status == 200 && hub.log().contains(line)).await;
    };
    until_logged(&hub, "traces are being dropped").await;
    let collector = Collector::on(port);
    until_logged(&hub, "traces reach the collector again").await;
    assert!(!collector.spans().is_empty());
    assert_eq!(hub.log().matches("traces are being dropped").count(), 1);
}

#[tokio::test]
async fn a_setting_that_the_hub_cannot_follow_stops_start_up() {
    let port = HeldPort::any();
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_TRACES_SAMPLER", "ratio"),
        ("OTEL_TRACES_SAMPLER_ARG", "1%"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://me:sesame@not a host"),
    ] {
        let mut hub = Hub::stopped_on_sqlite(&[]);
        hub.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", port.address()));
        hub.set_env("OTEL_TRACES_SAMPLER", "traceidratio");
        hub.set_env(name, value);
        let said = hub.try_run().await.unwrap_err().stderr;
        assert!(said.contains(name.trim_end_matches("ENDPOINT")) && !said.contains("sesame"), "{said}");
        hub.set_env("OTEL_SDK_DISABLED", "TRUE");
        hub.run().await;
    }
}

#[tokio::test]
async fn an_export_is_repeated_only_after_a_status_that_otlp_calls_retryable() {
    let mut collector = Endpoint::new();
    let hub = exporting_to(&collector.url, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")]).await;
    let mut next = async || {
        let export = collector.next().await;
        let spans = ExportTraceServiceRequest::decode(&export.bytes[..]).unwrap().resource_spans;
        (export, spans)
    };
    hub.admin.get("/v1/me").await.json(200);
    let (mut export, first) = next().await;
    for status in [429, 502, 503] {
        export.respond(status, &[], "").await;
        let (again, spans) = next().await;
        assert_eq!(spans, first, "after {status}");
        export = again;
    }
    export.respond(200, &[], "").await;

    hub.admin.get("/v1/me").await.json(200);
    let (export, refused) = next().await;
    export.respond(500, &[], "").await;
    hub.admin.get("/v1/me").await.json(200);
    assert_ne!(next().await.1, refused);
}
