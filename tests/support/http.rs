//! Just enough HTTP/1.1 to be able to misbehave.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::Url;
use serde_json::Value;

pub struct Request {
    pub method: String,
    /// As sent: a whole URL if the client takes this server for a proxy.
    pub target: String,
    pub url: Url,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(known, _)| known == name).map(|(_, value)| value.into_owned())
    }
}

pub enum Response {
    Json(u16, Value),
    RateLimit(u64),
    /// Says nothing until the client gives up.
    Hang,
    Drop,
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self::Json(status, body)
    }
}

/// `None` once the client has hung up.
pub fn receive(reader: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Ok(None);
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).unwrap();
    let target = parsed.path.unwrap().to_owned();
    let mut request = Request {
        method: parsed.method.unwrap().to_owned(),
        url: Url::parse("http://server").unwrap().join(&target).unwrap(),
        headers: parsed
            .headers
            .iter()
            .map(|header| (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned()))
            .collect(),
        body: Vec::new(),
        target,
    };
    request.body.resize(request.header("content-length").parse().unwrap_or(0), 0);
    reader.read_exact(&mut request.body)?;
    Ok(Some(request))
}

pub fn serve(mut stream: TcpStream, answer: impl Fn(&Request) -> Response) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    while let Some(request) = receive(&mut reader)? {
        let (status, extra, body) = match answer(&request) {
            Response::Json(status, body) => (status, String::new(), body.to_string()),
            Response::RateLimit(seconds) => {
                (429, format!("retry-after: {seconds}\r\n"), r#"{"code":"rate_limited"}"#.to_owned())
            }
            Response::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
            Response::Drop => return Ok(()),
        };
        stream.write_all(
            format!("HTTP/1.1 {status} X\r\n{extra}content-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
    }
    Ok(())
}
