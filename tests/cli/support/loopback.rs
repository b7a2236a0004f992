//! A small HTTP server on loopback, for mocks of hosted services.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub target: String,
    headers: BTreeMap<String, String>,
    pub body: Value,
    pub received_at: Instant,
}

impl Request {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

#[derive(Debug, Clone)]
pub enum Response {
    Http {
        status: u16,
        headers: String,
        body: String,
    },
    /// Sends no response until the client disconnects.
    Hang,
    /// Closes the connection with no response.
    Drop,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self::Http { status, headers: String::new(), body: body.to_string() }
    }

    pub fn with_header(mut self, header: &str) -> Self {
        if let Self::Http { headers, .. } = &mut self {
            *headers += &format!("{header}\r\n");
        }
        self
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, handler) = (server.requests.clone(), Arc::new(handler));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (requests, handler) = (requests.clone(), handler.clone());
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    match handler(&request) {
                        Response::Http { status, headers, body } => {
                            let head = format!(
                                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}",
                                body.len()
                            );
                            stream
                                .write_all(format!("{head}\r\n{headers}\r\n{body}").as_bytes())
                                .ok()
                        }
                        Response::Hang => stream.read_exact(&mut [0]).ok(),
                        Response::Drop => None,
                    }
                });
            }
        });
        server
    }

    /// Returns the requests received since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut request_line = head.first()?.split(' ').map(str::to_owned);
    let fields = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(Request {
        method: request_line.next()?,
        target: request_line.next()?,
        headers,
        body,
        received_at: Instant::now(),
    })
}
