//! Batches for `/api/public/ingestion`, with only the event types that Langfuse 2 has too.

use anyhow::Result;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Encoder, Item, usage_details};
use crate::langfuse::trace::{Kind, Observation, Payload, SENDER};
use crate::model::Time;

/// The first version that takes `usageDetails`.
const USAGE_DETAILS: (u32, u32) = (3, 2);

#[derive(Serialize)]
struct Event<'a> {
    /// Starts with the observation's id. A repeat of an event overwrites it.
    id: String,
    r#type: &'static str,
    timestamp: &'a str,
    body: Body<'a>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Field<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Field<'a>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Field<'a> {
    Text(&'a str),
    Json(&'a RawValue),
}

fn field<'a>(payload: &'a Payload) -> Field<'a> {
    match payload {
        Payload::Json(json) => serde_json::from_str(json).map_or(Field::Text(json), Field::Json),
        Payload::Text(text) => Field::Text(text),
    }
}

/// One or two events, with a comma between them.
pub fn events(
    observation: &Observation,
    trace_start: Option<Time>,
    Encoder { labels, version, .. }: &Encoder,
) -> Result<Vec<u8>> {
    let Observation { id, trace, parent, usage, trouble, .. } = observation;
    let start = observation.start.to_string();
    let (input, output) = (observation.input.as_ref().map(field), observation.output.as_ref().map(field));
    let object = |pairs: &mut dyn Iterator<Item = (&str, Value)>| {
        pairs.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>()
    };
    let mut bytes = Vec::new();
    let mut write = |id: String, r#type, mut fields: Value, has_text: bool| {
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let body = Body { fields, input: input.filter(|_| has_text), output: output.filter(|_| has_text) };
        bytes.extend((!bytes.is_empty()).then_some(b','));
        serde_json::to_writer(&mut bytes, &Event { id, r#type, timestamp: &start, body })
    };

    // Without a record of the trace, what goes out before its root would be neither shown nor found again.
    let is_root = parent.is_none();
    if let Some(trace_start) = is_root.then_some(observation.start).or(trace_start) {
        let own = observation.metadata.iter().filter(|_| is_root).cloned();
        let fields = json!({
            "id": trace.id.to_string(),
            "timestamp": trace_start.to_string(),
            "name": trace.name,
            "sessionId": trace.session_id,
            "userId": labels.user,
            "environment": labels.environment,
            "tags": labels.tags(observation).collect::<Vec<_>>(),
            "metadata": object(&mut labels.trace_metadata(trace).chain(own)),
        });
        write(format!("{id}-trace"), "trace-create", fields, is_root)?;
    }

    let mut fields = json!({
        "id": id,
        "traceId": trace.id.to_string(),
        "parentObservationId": parent,
        "name": observation.name,
        "startTime": start,
        "endTime": observation.end.to_string(),
        "environment": labels.environment,
        "level": trouble.map(|(level, _)| level.name()),
        "statusMessage": trouble.map(|(_, message)| message),
        "metadata": object(&mut observation.metadata.iter().cloned().chain([(SENDER.0, SENDER.1.into())])),
    });
    if let Some(usage) = usage {
        let tokens = &usage.meter.tokens;
        fields["model"] = json!(usage.model);
        fields["modelParameters"] = json!(usage.meter.speed.as_ref().map(|speed| json!({ "speed": speed })));
        if version.is_none_or(|version| version >= USAGE_DETAILS) {
            fields["usageDetails"] = usage_details(tokens);
            fields["costDetails"] = json!(usage.cost_usd.map(|usd| json!({ "total": usd })));
        }
        // The old form has no cache counts, so they go into its input.
        if version.is_none_or(|version| version < USAGE_DETAILS) {
            let (input, output) = (tokens.prompt_size(), tokens.output_tokens);
            fields["usage"] = json!({ "input": input, "output": output, "total": input + output, "unit": "TOKENS", "totalCost": usage.cost_usd });
        }
    }
    write(
        id.to_string(),
        if observation.kind == Kind::Generation { "generation-create" } else { "span-create" },
        fields,
        true,
    )?;
    Ok(bytes)
}

pub fn body(items: &[Item]) -> Vec<u8> {
    let events: Vec<&[u8]> = items.iter().map(|item| &item.bytes[..]).collect();
    [br#"{"batch":["#, &events.join(&b',')[..], b"]}"].concat()
}
