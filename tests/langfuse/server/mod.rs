//! A stand-in for Langfuse 2, 3 and 4, with their ways of losing and doubling data, and faults on demand.

mod ingest;
mod read;

use std::collections::{BTreeMap, VecDeque};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::http::{self, Request, Response};

pub const PUBLIC_KEY: &str = "made-up-public";
pub const SECRET_KEY: &str = "made-up-private";

/// What happens to the next request that carries observations.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// With `Retry-After`, in seconds.
    RateLimit(u64),
    Status {
        code: u16,
        stores: bool,
    },
    Hang {
        stores: bool,
    },
    Drop {
        stores: bool,
    },
    /// Answers 200 and stores nothing.
    Lose,
}

#[derive(Default)]
pub struct State {
    pub version: &'static str,
    /// Version 4 in its default mode: OTLP alone, the new read API, and a new row for every send.
    pub is_events_only: bool,
    /// Observations as the read API gives them, each with when it shows.
    pub observations: Vec<(Value, Instant)>,
    pub traces: BTreeMap<String, Value>,
    pub faults: VecDeque<Fault>,
    /// How many of the next reads get 429 or 503.
    pub failing_reads: usize,
    /// Every request gets a 503.
    pub is_down: bool,
    pub lag: Duration,
    pub visible_days: Option<i64>,
    pub retention_days: Option<i64>,
    pub max_body: Option<usize>,
    pub page_size: Option<usize>,
    /// An observation with this in it draws this status.
    pub poison: Option<(&'static str, u16)>,
    pub project_id: &'static str,
    /// The method and target of each request, and when it came.
    pub log: Vec<(String, Instant)>,
    /// Each observation that came when it was already there, with the trace that had it.
    pub repeats: Vec<Value>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start(version: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            version,
            is_events_only: version.starts_with('4'),
            project_id: "p1",
            ..State::default()
        }));
        let shared = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || http::serve(stream, |request| state.lock().unwrap().answer(request)));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// In order of start, parents first.
    pub fn observations(&self) -> Vec<Value> {
        let mut rows: Vec<Value> = self.state().observations.iter().map(|(row, _)| row.clone()).collect();
        rows.sort_by_key(|row| (row["startTime"].to_string(), row["type"] == "GENERATION", row["name"].to_string()));
        rows
    }

    pub fn requests(&self, method: &str) -> usize {
        self.state().log.iter().filter(|(line, _)| line.starts_with(method)).count()
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        self.log.push((format!("{} {}", request.method, request.target), Instant::now()));
        let keys = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{PUBLIC_KEY}:{SECRET_KEY}"));
        let route = request.url.path().strip_prefix("/api/public/").unwrap_or_default();
        match (request.method.as_str(), route) {
            _ if self.is_down => Response::json(503, json!({})),
            _ if request.target.len() > 16_000 => Response::json(431, json!({})),
            ("GET", "health") => Response::json(200, json!({ "status": "OK", "version": self.version })),
            _ if request.header("authorization") != format!("Basic {keys}") => {
                Response::json(401, json!({ "message": "Invalid credentials" }))
            }
            ("GET", "projects") => Response::json(
                200,
                json!({ "data": [{ "id": self.project_id, "name": "Atlas", "retentionDays": self.retention_days }] }),
            ),
            ("GET", _) if self.failing_reads > 0 => {
                self.failing_reads -= 1;
                if self.failing_reads.is_multiple_of(2) {
                    Response::RateLimit(0)
                } else {
                    Response::json(503, json!({}))
                }
            }
            ("GET", "v2/observations") if self.is_events_only => self.read_v2(request),
            ("GET", "observations" | "traces") if !self.is_events_only => self.read_v1(route, request),
            ("POST", "ingestion") => self.post(request, Self::ingest_events),
            ("POST", "otel/v1/traces") if !self.version.starts_with('2') => self.post(request, Self::ingest_otlp),
            _ => Response::json(404, json!({ "message": "Not found" })),
        }
    }

    fn post(&mut self, request: &Request, ingest: fn(&mut Self, &Request) -> Response) -> Response {
        if request.body.len() > self.max_body.unwrap_or(4_500_000) {
            return Response::json(413, json!({}));
        }
        let (stores, response) = match self.faults.pop_front().unwrap_or(Fault::None) {
            Fault::None => return ingest(self, request),
            Fault::RateLimit(seconds) => (false, Response::RateLimit(seconds)),
            Fault::Status { code, stores } => (stores, Response::json(code, json!({ "message": "Scripted" }))),
            Fault::Hang { stores } => (stores, Response::Hang),
            Fault::Drop { stores } => (stores, Response::Drop),
            Fault::Lose => (false, Response::json(200, json!({}))),
        };
        if stores {
            ingest(self, request);
        }
        response
    }

    pub fn store(&mut self, row: Value) {
        let known = self.observations.iter().position(|(known, _)| known["id"] == row["id"]);
        self.repeats
            .extend(known.map(|known| json!([row["name"], row["traceId"], self.observations[known].0["traceId"]])));
        if let Some(known) = known.filter(|_| !self.is_events_only) {
            self.observations.remove(known);
        }
        self.observations.push((row, Instant::now() + self.lag));
    }
}
