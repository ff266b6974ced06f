//! Posts one request, and says what became of it.

use anyhow::anyhow;
use reqwest::Method;

use super::http::{Failure, Reply};
use super::{Server, explain};
use crate::langfuse::ids::SpanId;
use crate::langfuse::wire::Protocol;

pub enum Posted {
    /// Queued, but for these observations: each with whether it was certainly refused, and why.
    Taken(Vec<(SpanId, bool, String)>),
    /// Too large, or with something wrong in it. Smaller parts may pass.
    Refused(String),
    /// It may have been queued. The flag is set if the server wants no more requests for now.
    Unclear(String, bool),
    /// Not queued, and no other request would be.
    Hopeless(anyhow::Error),
}

impl Server<'_> {
    pub fn post(&self, protocol: Protocol, body: Vec<u8>) -> Posted {
        let request = self.http.request(Method::POST, protocol.path()).body(body);
        let request = protocol.headers().iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut backoff = self.backoff();
        let reply = match self.http.send(&request, || backoff.wait()) {
            Ok(reply) => reply,
            Err(Failure::NotSent(error)) => return Posted::Hopeless(error),
            Err(Failure::Unclear(error)) => return Posted::Unclear(format!("{error:#}"), false),
        };
        match reply.status.as_u16() {
            200..300 if protocol == Protocol::Ingestion => event_results(&reply),
            200..300 => Posted::Taken(Vec::new()),
            400 | 413 | 422 => Posted::Refused(reply.describe()),
            // Langfuse explains its own refusals in JSON; this is a firewall that dislikes some text.
            403 if reply.body.is_null() => Posted::Refused(reply.describe()),
            408 | 500.. => Posted::Unclear(reply.describe(), reply.sends_away),
            _ => Posted::Hopeless(anyhow!("the server answers {} ({})", reply.describe(), explain(reply.status))),
        }
    }
}

/// The ingestion API answers 207 even if it took nothing.
fn event_results(reply: &Reply) -> Posted {
    let Some(errors) = reply.body["errors"].as_array() else {
        return Posted::Unclear(format!("{} with no list of errors", reply.status), false);
    };
    let mut failed = Vec::new();
    for error in errors {
        let message = error["message"].as_str().unwrap_or("no reason given");
        if message.contains("Event type not accepted") {
            return Posted::Hopeless(anyhow!(
                "this server no longer takes traces through the ingestion API; use --protocol otlp"
            ));
        }
        let Some(id) = error["id"].as_str().and_then(|id| SpanId::from_hex(id.get(..16)?)) else {
            return Posted::Unclear(message.to_owned(), false);
        };
        failed.push((
            id,
            error["status"].as_u64().is_some_and(|status| status < 500),
            message.chars().take(200).collect(),
        ));
    }
    Posted::Taken(failed)
}
