//! OpenTelemetry traces: one from a request through its room and commit to each push.
//!
//! A request crosses tasks and shares its commit with others, so its [`Trace`] is handed on as a value and not kept in
//! a thread's context. One that is not sampled is `None`, and costs nothing further down.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_http::StatusCode;
use actix_http::header::HeaderMap;
use anyhow::{Context as _, bail};
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::{
    Span as _, SpanContext, SpanKind, Status, TraceContextExt as _, Tracer as _, TracerProvider as _,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, SpanData};

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Exports spans from a thread of its own through a bounded queue, so a dead collector holds nothing up.
pub(crate) struct Exporter(SdkTracerProvider);

/// The specification has these read in any letter case, and an empty one as unset.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// The SDK would take whatever it cannot read as a wish to trace every request, and say nothing.
fn sampler() -> anyhow::Result<Sampler> {
    let name = variable("OTEL_TRACES_SAMPLER").unwrap_or("parentbased_always_on".into());
    let of_roots = name.strip_prefix("parentbased_");
    let sampler = match of_roots.unwrap_or(&name) {
        "always_on" => Sampler::AlwaysOn,
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => {
            let ratio = variable("OTEL_TRACES_SAMPLER_ARG").map_or(Some(1.0), |ratio| ratio.parse().ok());
            let ratio = ratio.filter(|ratio| (0.0..=1.0).contains(ratio));
            Sampler::TraceIdRatioBased(ratio.context("OTEL_TRACES_SAMPLER_ARG is a share from 0 to 1, such as 0.01")?)
        }
        _ => bail!(
            "OTEL_TRACES_SAMPLER is always_on, always_off or traceidratio, each also with `parentbased_` in front"
        ),
    };
    Ok(if of_roots.is_some() { Sampler::ParentBased(Box::new(sampler)) } else { sampler })
}

/// Starts exporting if the standard variables ask for it. It must run outside the async runtime.
pub(crate) fn install_traces() -> anyhow::Result<Option<Exporter>> {
    let otlp = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") => return Ok(None),
        None if otlp("ENDPOINT").is_none() => return Ok(None),
        Some("none") => return Ok(None),
        None | Some("otlp") => {}
        Some(_) => bail!("traces go out only by OTLP; set OTEL_TRACES_EXPORTER to otlp or none"),
    }
    if otlp("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
        bail!(
            "traces go out only as http/protobuf; set OTEL_EXPORTER_OTLP_PROTOCOL to that, and use the collector's HTTP port"
        );
    }

    // The error itself may quote the endpoint, with its password.
    let exporter = SpanExporter::builder().with_http().build().ok();
    let exporter =
        exporter.context("cannot export traces; check OTEL_EXPORTER_OTLP_*, whose endpoint must be a URL")?;
    let exporter = Watched { exporter, is_failing: AtomicBool::new(false) };
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("roomhub") };
    let provider = SdkTracerProvider::builder().with_sampler(sampler()?).with_resource(resource.build());
    let provider = provider.with_batch_exporter(exporter).build();
    TRACER.get_or_init(|| provider.tracer("roomhub"));
    Ok(Some(Exporter(provider)))
}

impl Exporter {
    /// Sends what is left, unless the collector is slow.
    pub(crate) fn stop(self) {
        self.0.shutdown_with_timeout(Duration::from_secs(1)).ok();
    }
}

/// Logs when exports begin to fail and when they work again, of which the SDK says nothing.
#[derive(Debug)]
struct Watched {
    exporter: SpanExporter,
    is_failing: AtomicBool,
}

impl opentelemetry_sdk::trace::SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        // The error itself may quote the endpoint, with its password.
        match (self.is_failing.swap(result.is_err(), Ordering::Relaxed), &result) {
            (false, Err(_)) => {
                tracing::warn!("traces are being dropped; check the collector, and OTEL_EXPORTER_OTLP_*")
            }
            (true, Ok(())) => tracing::info!("traces reach the collector again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

/// A stretch of work, which ends when this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Span(Option<Box<opentelemetry_sdk::trace::Span>>);

/// What further spans hang from.
#[derive(Debug, Clone, Default)]
pub(crate) struct Trace(Option<Arc<SpanContext>>);

fn named_by(traceparent: &str) -> Context {
    TraceContextPropagator::new().extract(&HashMap::from([("traceparent".into(), traceparent.into())]))
}

impl Span {
    /// The span of an incoming request, which continues the `traceparent` in its `headers`.
    pub(crate) fn request(name: &'static str, headers: Option<&HeaderMap>) -> Self {
        let Some(tracer) = TRACER.get() else { return Self::default() };
        // Not `tracestate`, with which a stranger could put 16 KB into each span.
        let parent = headers.and_then(|headers| headers.get("traceparent")?.to_str().ok()).map(named_by);
        Self::start(tracer, name, SpanKind::Server, &parent.unwrap_or_default())
    }

    fn start(tracer: &SdkTracer, name: &'static str, kind: SpanKind, parent: &Context) -> Self {
        let span = tracer.span_builder(name).with_kind(kind).start_with_context(tracer, parent);
        Self(span.is_recording().then(|| Box::new(span)))
    }

    pub(crate) fn trace(&self) -> Trace {
        Trace(self.0.as_ref().map(|span| Arc::new(span.span_context().clone())))
    }

    /// Never give it a member's words or a secret.
    pub(crate) fn set(&mut self, key: &'static str, value: impl std::fmt::Display) {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new(key, value.to_string()));
        }
    }

    pub(crate) fn set_status_code(&mut self, status: StatusCode) {
        if let Some(span) = &mut self.0 {
            span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status.as_u16())));
        }
        if status.is_server_error() {
            self.fail(status);
        }
    }

    pub(crate) fn fail(&mut self, why: impl std::fmt::Display) {
        if let Some(span) = &mut self.0 {
            span.set_status(Status::error(why.to_string()));
        }
    }
}

impl Trace {
    /// The trace that another node's [`Trace::traceparent`] names.
    pub(crate) fn continuing(traceparent: &str) -> Self {
        Self(Some(Arc::new(named_by(traceparent).span().span_context().clone())))
    }

    pub(crate) fn is_sampled(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn span(&self, name: &'static str) -> Span {
        self.child(name, SpanKind::Internal)
    }

    /// The span of a request that the hub makes.
    pub(crate) fn call(&self, name: &'static str) -> Span {
        self.child(name, SpanKind::Client)
    }

    fn child(&self, name: &'static str, kind: SpanKind) -> Span {
        self.context()
            .zip(TRACER.get())
            .map(|(parent, tracer)| Span::start(tracer, name, kind, &parent))
            .unwrap_or_default()
    }

    /// The header that lets the receiver of a request continue the trace.
    pub(crate) fn traceparent(&self) -> Option<String> {
        let (context, mut fields) = (self.context()?, HashMap::new());
        TraceContextPropagator::new().inject_context(&context, &mut fields);
        fields.remove("traceparent")
    }

    fn context(&self) -> Option<Context> {
        self.0.as_deref().map(|span| Context::new().with_remote_span_context(span.clone()))
    }
}
