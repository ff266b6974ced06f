//! The two ways in. Both end in rows as the read API gives them.

use std::io::Read;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Map, Value, json};

use super::State;
use crate::support::generate::thread::patch;
use crate::support::http::{Request, Response};

/// Text that looks like JSON comes back parsed.
fn plain(value: &AnyValue) -> Value {
    match value.value.as_ref().expect("an attribute with no value loses the whole request") {
        any_value::Value::StringValue(text) => serde_json::from_str(text).unwrap_or(json!(text)),
        any_value::Value::IntValue(number) => json!(number),
        any_value::Value::BoolValue(flag) => json!(flag),
        any_value::Value::ArrayValue(items) => items.values.iter().map(plain).collect(),
        other => panic!("Langfuse does not read {other:?}"),
    }
}

fn row_of(span: &Span) -> Value {
    let attributes: Map<_, _> =
        span.attributes.iter().map(|pair| (pair.key.clone(), plain(pair.value.as_ref().unwrap()))).collect();
    let metadata =
        attributes.iter().filter_map(|(key, value)| Some((key.split_once(".metadata.")?.1.to_owned(), value.clone())));
    let time = |nanos: u64| format!("{:.3}", jiff::Timestamp::from_nanosecond(nanos.into()).unwrap());
    let own = |key: &str| attributes.get(&format!("langfuse.observation.{key}"));
    json!({
        "id": hex::encode(&span.span_id),
        "traceId": hex::encode(&span.trace_id),
        "parentObservationId": Some(hex::encode(&span.parent_span_id)).filter(|id| !id.is_empty()),
        "isRootObservation": span.parent_span_id.is_empty(),
        "name": span.name,
        "type": own("type").unwrap().as_str().unwrap().to_uppercase(),
        "startTime": time(span.start_time_unix_nano),
        "endTime": time(span.end_time_unix_nano),
        "sessionId": attributes.get("session.id"),
        "userId": attributes.get("user.id"),
        "environment": attributes.get("langfuse.environment"),
        "traceName": attributes.get("langfuse.trace.name"),
        "tags": attributes.get("langfuse.trace.tags"),
        "metadata": metadata.collect::<Map<_, _>>(),
        "input": own("input"),
        "output": own("output"),
        "level": own("level"),
        "statusMessage": own("status_message"),
        "model": own("model.name"),
        "usageDetails": own("usage_details"),
        "costDetails": own("cost_details"),
    })
}

impl State {
    fn is_poisoned(&self, row: &Value) -> bool {
        self.poison.is_some_and(|(poison, _)| row.to_string().contains(poison))
    }

    pub(super) fn ingest_otlp(&mut self, request: &Request) -> Response {
        let headers =
            ["content-type", "content-encoding", "x-langfuse-ingestion-version"].map(|name| request.header(name));
        let mut body = Vec::new();
        if headers != ["application/x-protobuf", "gzip", "4"]
            || flate2::read::GzDecoder::new(&request.body[..]).read_to_end(&mut body).is_err()
        {
            return Response::json(400, json!({ "error": "Invalid content type" }));
        }
        let scopes: Vec<_> = ExportTraceServiceRequest::decode(&body[..])
            .unwrap()
            .resource_spans
            .into_iter()
            .flat_map(|resource| resource.scope_spans)
            .collect();
        let rows: Vec<_> = scopes.iter().flat_map(|scope| &scope.spans).map(row_of).collect();
        if rows.iter().any(|row| self.is_poisoned(row))
            || scopes.iter().any(|scope| scope.scope.as_ref().unwrap().name.contains("langfuse"))
        {
            return Response::json(
                self.poison.map_or(400, |(_, status)| status),
                json!({ "error": "Unparsable span" }),
            );
        }
        for row in rows {
            let trace = json!({ "id": row["traceId"], "timestamp": row["startTime"], "sessionId": row["sessionId"], "metadata": row["metadata"] });
            self.merge_trace(&trace);
            self.store(row);
        }
        Response::json(200, json!({ "name": "otel-ingestion-job" }))
    }

    pub(super) fn ingest_events(&mut self, request: &Request) -> Response {
        let batch: Value = serde_json::from_slice(&request.body).unwrap();
        let (mut successes, mut errors) = (Vec::new(), Vec::new());
        for event in batch["batch"].as_array().unwrap() {
            let mut body = event["body"].clone();
            let refusal = match event["type"].as_str().unwrap() {
                _ if self.is_events_only => Some("Event type not accepted"),
                _ if self.is_poisoned(&body) => Some("Invalid request data"),
                "trace-create" => {
                    self.merge_trace(&body);
                    None
                }
                kind @ ("span-create" | "generation-create") => {
                    let is_old = self.version.starts_with('2');
                    patch(
                        &mut body,
                        &if is_old { json!({ "usageDetails": null, "costDetails": null }) } else { json!({}) },
                    );
                    body["type"] = kind.trim_end_matches("-create").to_uppercase().into();
                    self.store(body);
                    None
                }
                _ => Some("Invalid event type"),
            };
            match refusal {
                Some(message) => errors.push(json!({ "id": event["id"], "status": 400, "message": message })),
                None => successes.push(json!({ "id": event["id"], "status": 201 })),
            }
        }
        Response::json(207, json!({ "successes": successes, "errors": errors }))
    }

    /// A trace keeps its first timestamp.
    pub fn merge_trace(&mut self, body: &Value) {
        let trace = self.traces.entry(body["id"].as_str().unwrap().to_owned()).or_insert_with(|| body.clone());
        let timestamp = trace["timestamp"].take();
        patch(trace, body);
        trace["timestamp"] = timestamp;
    }
}
