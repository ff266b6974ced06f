//! As much of S3 as a push uses, and of the services that hand out a role's keys.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use md5::Md5;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::http::{Request, receive};

pub const ROLE_KEY_ID: &str = "id-of-the-role";

/// What becomes of one upload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Stored,
    /// The connection is closed with no answer.
    StoredInSilence,
    Lost,
    Refused(u16),
    /// A gateway fails after the server has stored it.
    StoredAndRefused(u16),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Conditions {
    #[default]
    Honoured,
    NotImplemented,
    NeverMet,
}

#[derive(Default)]
pub struct State {
    /// By key, each with its ETag.
    objects: BTreeMap<String, (String, Vec<u8>)>,
    /// An ETag then says nothing of the content.
    pub is_encrypted: bool,
    /// How many more uploads are stored with a bit changed.
    pub damages: usize,
    pub requests: Vec<Request>,
    pub conditions: Conditions,
    /// The status and error code of every answer.
    pub refusal: Option<(u16, &'static str)>,
    /// How many uploads pass before one waits to be told its fate.
    trap: Option<(usize, Sender<Sender<Fate>>)>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

struct Reply(u16, Option<String>, Vec<u8>);

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for (stream, state) in listener.incoming().flatten().zip(std::iter::repeat(state)) {
                thread::spawn(move || serve(stream, &state));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn objects(&self) -> BTreeMap<String, Vec<u8>> {
        self.state().objects.iter().map(|(key, (_, bytes))| (key.clone(), bytes.clone())).collect()
    }

    /// The method and key of each request for an object since the last call.
    pub fn take_log(&self) -> Vec<String> {
        let requests = std::mem::take(&mut self.state().requests);
        requests.iter().filter_map(|request| Some(format!("{} {}", request.method, key_of(request)?))).collect()
    }

    /// Holds up the upload that comes after `passing` others.
    pub fn trap(&self, passing: usize) -> Receiver<Sender<Fate>> {
        let (sender, receiver) = channel();
        self.state().trap = Some((passing, sender));
        receiver
    }
}

fn key_of(request: &Request) -> Option<String> {
    Some(request.url.path().strip_prefix("/bucket/")?.replace("%20", " ")).filter(|key| !key.is_empty())
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    while let Some(request) = receive(&mut reader)? {
        let trap = state.lock().spring_trap(&request);
        let fate = trap.map_or(Fate::Stored, |fate| fate.recv().unwrap());
        let mut state = state.lock();
        let reply = match fate {
            Fate::Stored => Some(state.answer(&request)),
            Fate::StoredInSilence => Some(state.answer(&request)).filter(|_| false),
            Fate::Lost => None,
            Fate::Refused(status) => Some(refusal(status, "Refused", &request)),
            Fate::StoredAndRefused(status) => Some(Reply(status, state.answer(&request).1, Vec::new())),
        };
        state.requests.push(request);
        let Some(Reply(status, etag, body)) = reply else { break };
        let etag = etag.map_or(String::new(), |etag| format!("etag: \"{etag}\"\r\n"));
        let head = format!("HTTP/1.1 {status} X\r\n{etag}content-length: {}\r\n\r\n", body.len());
        drop(state);
        stream.write_all(&[head.into_bytes(), body].concat())?;
    }
    Ok(())
}

/// Like those of S3, it repeats what the request was signed with.
fn refusal(status: u16, code: &str, request: &Request) -> Reply {
    let (signature, token) = (request.header("authorization"), request.header("x-amz-security-token"));
    let fields = format!("<Code>{code}</Code><Message>Not with {token}.</Message><Signed>{signature}</Signed>");
    Reply(status, None, format!("<Error>{fields}</Error>").into_bytes())
}

impl State {
    pub fn put(&mut self, key: &str, bytes: &[u8]) -> String {
        let mut bytes = bytes.to_vec();
        bytes[0] ^= u8::from(self.damages > 0);
        self.damages = self.damages.saturating_sub(1);
        let etag =
            if self.is_encrypted { format!("{:032x}", fastrand::u128(..)) } else { hex::encode(Md5::digest(&bytes)) };
        self.objects.insert(key.to_owned(), (etag.clone(), bytes));
        etag
    }

    pub fn empty(&mut self) {
        self.objects.clear();
    }

    fn spring_trap(&mut self, request: &Request) -> Option<Receiver<Fate>> {
        let (passing, test) = self.trap.take_if(|_| request.method == "PUT")?;
        if passing > 0 {
            self.trap = Some((passing - 1, test));
            return None;
        }
        let (sender, fate) = channel();
        test.send(sender).unwrap();
        Some(fate)
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let text = |text: String| Reply(200, None, text.into_bytes());
        match (self.refusal, request.url.path(), key_of(request)) {
            (_, "/latest/api/token" | "/latest/meta-data/iam/security-credentials/", _) => text("role".to_owned()),
            (_, "/latest/meta-data/iam/security-credentials/role" | "/container", _) => {
                let expiry = "2100-01-01T00:00:00Z";
                let keys =
                    json!({ "AccessKeyId": ROLE_KEY_ID, "SecretAccessKey": "x", "Token": "y", "Expiration": expiry });
                text(keys.to_string())
            }
            (Some((status, code)), ..) => refusal(status, code, request),
            (_, _, Some(key)) => self.answer_for(&key, request),
            (_, "/bucket", _) => text(self.list(request)),
            _ => refusal(404, "NoSuchBucket", request),
        }
    }

    fn answer_for(&mut self, key: &str, request: &Request) -> Reply {
        let stored = self.objects.get(key);
        let is_met = match (request.header("if-match"), request.header("if-none-match")) {
            ("", "") => None,
            ("", _) => Some(stored.is_none()),
            (expected, _) => Some(stored.is_some_and(|(etag, _)| format!("\"{etag}\"") == expected)),
        };
        match (&*request.method, is_met, self.conditions) {
            (_, Some(_), Conditions::NotImplemented) => refusal(501, "NotImplemented", request),
            (_, Some(false), _) | (_, Some(_), Conditions::NeverMet) => refusal(412, "PreconditionFailed", request),
            ("PUT", ..) if request.header("x-amz-content-sha256") != hex::encode(Sha256::digest(&request.body)) => {
                refusal(400, "XAmzContentSHA256Mismatch", request)
            }
            ("PUT", ..) => Reply(200, Some(self.put(key, &request.body)), Vec::new()),
            ("DELETE", ..) => Reply(204, self.objects.remove(key).map(|(etag, _)| etag), Vec::new()),
            _ => stored.map_or(refusal(404, "NoSuchKey", request), |(etag, bytes)| {
                Reply(200, Some(etag.clone()), bytes.clone())
            }),
        }
    }

    /// One object a page, with no quotes around its ETag.
    fn list(&self, request: &Request) -> String {
        let [prefix, after] = ["prefix", "continuation-token"].map(|name| request.parameter(name).unwrap_or_default());
        let mut rest = self.objects.iter().filter(|(key, _)| key.starts_with(&prefix) && **key > after);
        let page = rest.next().map_or(String::new(), |(key, (etag, bytes))| {
            let more = rest.next().map(|_| format!("<NextContinuationToken>{key}</NextContinuationToken>"));
            format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><ETag>{etag}</ETag>\
                <LastModified>2026-03-02T10:00:00Z</LastModified></Contents>{}",
                bytes.len(),
                more.unwrap_or_default()
            )
        });
        format!("<ListBucketResult>{page}</ListBucketResult>")
    }
}
