//! The spans of a run, as OpenTelemetry gets them.

use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use opweave::{Context, Error, Workflow, op};
use tracing::instrument::WithSubscriber;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::allow_scoped_subscribers;

#[op(retries = 1)]
async fn probe(#[context] cx: &Context) -> Result<(), &'static str> {
    if cx.attempt() == 1 { Err("no echo") } else { Ok(()) }
}

#[op]
async fn survey(#[context] cx: &Context) -> Result<(), Error> {
    cx.run("north", &Workflow::of::<probe>()).await.map(drop)
}

#[op(deps = [survey])]
async fn chart() -> Result<(), &'static str> {
    Err("no ink")
}

/// `run > attempt survey`
fn path(span: &SpanData, all: &[SpanData]) -> String {
    let node = span.attributes.iter().find(|pair| pair.key.as_str() == "node");
    let own = node.map_or(span.name.to_string(), |node| format!("{} {}", span.name, node.value));
    let parent = all.iter().find(|other| other.span_context.span_id() == span.parent_span_id);
    parent.map_or(own.clone(), |parent| format!("{} > {own}", path(parent, all)))
}

#[tokio::test(start_paused = true)]
async fn attempts_lie_beneath_their_run_and_failures_are_errors() {
    allow_scoped_subscribers();
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let run =
        Workflow::of::<chart>().run().with_subscriber(tracing_subscriber::registry().with(layer));
    drop(run.await.unwrap_err());
    tokio::task::yield_now().await;

    let spans = exporter.get_finished_spans().unwrap();
    let mut seen = Vec::from_iter(spans.iter().map(|span| match &span.status {
        Status::Error { description } => format!("{}: {description}", path(span, &spans)),
        _ => path(span, &spans),
    }));
    seen.sort();
    let expected = [
        "run > attempt chart: no ink",
        "run > attempt survey",
        "run > attempt survey > run",
        "run > attempt survey > run > attempt probe",
        "run > attempt survey > run > attempt probe: no echo",
        "run: the run did not succeed",
    ];
    assert_eq!(seen, expected);
}
