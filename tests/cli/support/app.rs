use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use super::get_checkout_path;

/// A Node server on a free port, which prints its origin once it listens. It is killed on drop.
pub struct App {
    pub origin: String,
    process: Child,
}

impl App {
    /// Starts the app on which the recording fixtures were captured.
    pub fn start_recorded() -> Self {
        Self::start("tests/fixtures/recordings/server.mjs")
    }

    pub fn start_shop() -> Self {
        Self::start("examples/shop/app/server.mjs")
    }

    /// `script` is a path in the checkout.
    pub fn start(script: &str) -> Self {
        let mut process = Command::new("node")
            .arg(get_checkout_path(script))
            .env("PORT", "0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut origin = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut origin).unwrap();
        Self { origin: origin.trim().to_owned(), process }
    }

    /// Returns the response body of a GET request for `path`.
    pub fn get(&self, path: &str) -> String {
        let mut connection =
            std::net::TcpStream::connect(self.origin.trim_start_matches("http://")).unwrap();
        write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).unwrap();
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    }
}

impl Drop for App {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
