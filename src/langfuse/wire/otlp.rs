//! OTLP in protobuf. Langfuse 4 has no record of a trace, so every span repeats what the trace has.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use serde_json::{Value, json};

use super::{Item, Labels, usage_details};
use crate::langfuse::trace::{Kind, Level, Observation, Payload};
use crate::model::Time;

/// Langfuse drops the whole request over an attribute with no value, and does not read maps.
fn any(value: Value) -> AnyValue {
    let value = match value {
        Value::String(text) => any_value::Value::StringValue(text),
        Value::Bool(flag) => any_value::Value::BoolValue(flag),
        Value::Array(items) => {
            any_value::Value::ArrayValue(ArrayValue { values: items.into_iter().map(any).collect() })
        }
        other => {
            other.as_i64().map_or_else(|| any_value::Value::StringValue(other.to_string()), any_value::Value::IntValue)
        }
    };
    AnyValue { value: Some(value) }
}

fn attribute(key: String, value: Value) -> KeyValue {
    KeyValue { key, value: Some(any(value)), ..KeyValue::default() }
}

/// A `ScopeSpans` with just this span. Protobuf messages merge by being joined.
pub fn span(observation: &Observation, labels: &Labels) -> Vec<u8> {
    let Observation { trace, usage, trouble, .. } = observation;
    let mut attributes = Vec::with_capacity(24);
    let mut set = |prefix: &str, key: &str, value: Value| {
        attributes.extend((!value.is_null()).then(|| attribute([prefix, key].concat(), value)))
    };
    let (of_trace, of_span) = ("langfuse.trace.", "langfuse.observation.");
    set(of_trace, "name", (*trace.name).into());
    set(of_trace, "tags", labels.tags(observation).collect());
    set("session.", "id", (*trace.session_id).into());
    set("user.", "id", labels.user.as_deref().into());
    set("langfuse.", "environment", labels.environment.as_deref().into());
    labels.trace_metadata(trace).for_each(|(key, value)| set("langfuse.trace.metadata.", key, value));
    let own_metadata =
        if observation.parent.is_none() { "langfuse.trace.metadata." } else { "langfuse.observation.metadata." };
    observation.metadata.iter().for_each(|(key, value)| set(own_metadata, key, value.clone()));

    let kind = match observation.kind {
        Kind::Turn => "span",
        Kind::Agent => "agent",
        Kind::Generation => "generation",
        Kind::Tool => "tool",
    };
    set(of_span, "type", kind.into());
    for (key, payload) in [("input", &observation.input), ("output", &observation.output)] {
        set(of_span, key, payload.as_ref().map(Payload::as_str).into());
    }
    if let Some((level, message)) = trouble {
        set(of_span, "level", level.name().into());
        set(of_span, "status_message", (*message).into());
    }
    if let Some(usage) = usage {
        set(of_span, "model.name", usage.model.as_deref().into());
        set(of_span, "model.parameters", usage.meter.speed.as_ref().map(|speed| json!({ "speed": speed })).into());
        set(of_span, "usage_details", usage_details(&usage.meter.tokens));
        set(of_span, "cost_details", usage.cost_usd.map(|usd| json!({ "total": usd })).into());
    }

    let nanos = |time: Time| time.0.saturating_mul(1000).max(0) as u64;
    let error = trouble.filter(|(level, _)| *level == Level::Error);
    let span = Span {
        trace_id: trace.id.to_bytes().to_vec(),
        span_id: observation.id.0.to_be_bytes().to_vec(),
        parent_span_id: observation.parent.map(|parent| parent.0.to_be_bytes().to_vec()).unwrap_or_default(),
        name: observation.name.clone(),
        kind: SpanKind::Internal.into(),
        start_time_unix_nano: nanos(observation.start),
        end_time_unix_nano: nanos(observation.end),
        attributes,
        status: error.map(|(_, message)| Status { message: message.to_owned(), code: StatusCode::Error.into() }),
        ..Span::default()
    };
    ScopeSpans { spans: vec![span], ..ScopeSpans::default() }.encode_to_vec()
}

pub fn body(items: &[Item]) -> Result<Vec<u8>> {
    const RESOURCE_SPANS_FIELD: u32 = 1;
    const SCOPE_SPANS_FIELD: u32 = 2;
    // `head` followed by `more` bytes, as the value of a field.
    let wrap = |field: u32, head: Vec<u8>, more: usize| {
        let mut bytes = Vec::new();
        encode_key(field, WireType::LengthDelimited, &mut bytes);
        encode_varint((head.len() + more) as u64, &mut bytes);
        [bytes, head].concat()
    };
    // A scope with "langfuse" in its name would be taken for an outdated SDK.
    let scope = InstrumentationScope {
        name: "turnlake".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        ..Default::default()
    };
    let resource = Resource {
        attributes: vec![attribute("service.name".to_owned(), "claude-code".into())],
        ..Resource::default()
    };
    let spans_length = items.iter().map(|item| item.bytes.len()).sum();
    let scope = wrap(
        SCOPE_SPANS_FIELD,
        ScopeSpans { scope: Some(scope), ..ScopeSpans::default() }.encode_to_vec(),
        spans_length,
    );
    let resource = ResourceSpans { resource: Some(resource), ..ResourceSpans::default() }.encode_to_vec();

    let mut request = wrap(RESOURCE_SPANS_FIELD, [resource, scope].concat(), spans_length);
    request.reserve(spans_length);
    items.iter().for_each(|item| request.extend_from_slice(&item.bytes));
    let mut gzip = GzEncoder::new(Vec::with_capacity(spans_length / 4), Compression::fast());
    gzip.write_all(&request)?;
    Ok(gzip.finish()?)
}
