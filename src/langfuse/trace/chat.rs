//! Input and output in the shape that Langfuse draws as a conversation, which is OpenAI's.

use serde::Serialize;

use super::Payload;
use super::text::{Excerpt, prefix};
use crate::model::Tool;

/// How many characters the texts of one input or output share. Each is whole on its own tool's span.
const MAX_TOTAL_CHARS: usize = 200_000;

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<[Thinking<'a>; 1]>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: &'a str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "thinking")]
struct Thinking<'a> {
    content: &'a str,
}

fn json(value: &impl Serialize) -> Option<Payload<'static>> {
    serde_json::to_string(value).ok().map(|json| Payload::Json(json.into()))
}

fn share(text: &Excerpt, count: usize) -> Option<&str> {
    text.as_str().map(|text| if count > 1 { prefix(text, MAX_TOTAL_CHARS / count) } else { text })
}

pub fn prompts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<Payload<'static>> {
    let messages: Vec<_> =
        texts.into_iter().map(|content| Message { role: "user", content, ..Message::default() }).collect();
    json(&messages).filter(|_| !messages.is_empty())
}

pub fn results(tools: &[(Tool, [Excerpt; 2])]) -> Option<Payload<'static>> {
    let messages = tools.iter().filter_map(|(tool, [_, output])| {
        Some(Message {
            role: "tool",
            tool_call_id: Some(&tool.tool_id),
            content: share(output, tools.len())?,
            ..Message::default()
        })
    });
    let messages: Vec<_> = messages.collect();
    json(&messages).filter(|_| !messages.is_empty())
}

pub fn answer(text: Option<&str>, thinking: Option<&str>, tools: &[(Tool, [Excerpt; 2])]) -> Option<Payload<'static>> {
    let calls = tools.iter().filter_map(|(tool, [input, _])| {
        Some(ToolCall {
            id: &tool.tool_id,
            function: Function { name: &tool.name, arguments: share(input, tools.len())? },
        })
    });
    let message = Message {
        role: "assistant",
        content: text.unwrap_or_default(),
        tool_calls: calls.collect(),
        thinking: thinking.map(|content| [Thinking { content }]),
        ..Message::default()
    };
    json(&message).filter(|_| text.is_some() || thinking.is_some() || !message.tool_calls.is_empty())
}
