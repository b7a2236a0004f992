//! The connection to code that runs in Playwright: one JSON document on each line. `npm/src/driver/rpc.ts` is the
//! other side.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use e2e_core::{Error, Result, STACK_BYTES};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_MESSAGE_BYTES: u64 = 256 << 20;
const MAX_TOKEN_BYTES: u64 = 100;
const READ_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Connection<R = BufReader<TcpStream>, W = TcpStream> {
    input: R,
    output: W,
    /// A longer message is skipped, and is an error of kind [`ErrorKind::FileTooLarge`].
    pub max_message_bytes: u64,
}

impl<R: BufRead, W: Write> Connection<R, W> {
    pub fn new(input: R, output: W) -> Self {
        Self { input, output, max_message_bytes: MAX_MESSAGE_BYTES }
    }

    pub fn send_message(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.output.write_all(&line)?;
        self.output.flush()
    }

    /// The error's kind is [`ErrorKind::UnexpectedEof`] after a disconnect, and [`ErrorKind::InvalidData`] if the
    /// message is not a `T`.
    pub fn receive_message<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        let length = (&mut self.input).take(self.max_message_bytes).read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") {
            Ok(serde_json::from_slice(&line)?)
        } else if length as u64 == self.max_message_bytes {
            self.input.skip_until(b'\n')?;
            Err(ErrorKind::FileTooLarge.into())
        } else {
            Err(ErrorKind::UnexpectedEof.into())
        }
    }

    pub fn send_request<T: DeserializeOwned>(&mut self, message: &impl Serialize) -> io::Result<T> {
        self.send_message(message)?;
        self.receive_message()
    }
}

/// The argument of `RpcConnection.open`.
#[derive(Serialize)]
pub struct Address {
    port: u16,
    token: String,
}

impl Address {
    /// `None` unless the first message on `stream` is the token.
    fn authenticate_client(&self, stream: TcpStream) -> Option<Connection> {
        stream.set_nodelay(true).ok()?;
        stream.set_read_timeout(Some(READ_TIMEOUT)).ok()?;
        let mut connection = Connection::new(BufReader::new(stream.try_clone().ok()?), stream);
        connection.max_message_bytes = MAX_TOKEN_BYTES;
        let token: String = connection.receive_message().ok()?;
        connection.max_message_bytes = MAX_MESSAGE_BYTES;
        (token == self.token).then_some(connection)
    }
}

/// Listens on a loopback port while `run` runs, and calls `handle_connection` on a new thread for each connection.
pub fn serve_connections<T>(
    handle_connection: impl Fn(Connection) + Sync,
    run: impl FnOnce(&Address) -> T,
) -> Result<T> {
    let to_error =
        |error| Error::environment(format!("cannot listen on the loopback interface: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(to_error)?;
    let port = listener.local_addr().map_err(to_error)?.port();
    let address = Address { port, token: format!("{:x}", RandomState::new().hash_one(port)) };
    let is_finished = AtomicBool::new(false);
    Ok(std::thread::scope(|scope| {
        scope.spawn(|| {
            let streams = listener.incoming().take_while(|_| !is_finished.load(Ordering::SeqCst));
            for stream in streams.flatten() {
                let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                let serve = || address.authenticate_client(stream).map(&handle_connection);
                // The peer reports the closed connection if no thread starts.
                let _ = thread.spawn_scoped(scope, serve);
            }
        });
        // The scope joins the listener's thread, also after a panic.
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(&address)));
        is_finished.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_message_does_not_affect_the_next() {
        let mut connection = Connection::new(&b"123456789012\n\"text\"\n7\n8"[..], io::sink());
        connection.max_message_bytes = 8;
        let results = [(); 4].map(|()| connection.receive_message::<u32>().map_err(|it| it.kind()));
        let expected = [
            Err(ErrorKind::FileTooLarge),
            Err(ErrorKind::InvalidData),
            Ok(7),
            Err(ErrorKind::UnexpectedEof),
        ];
        assert_eq!(results, expected);
    }

    #[test]
    fn only_a_connection_with_the_token_is_served() {
        let send_token = |address: &Address, token: &str| {
            let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, address.port)).unwrap();
            let input = BufReader::new(stream.try_clone().unwrap());
            Connection::new(input, stream).send_request::<u32>(&token).ok()
        };
        let replies = serve_connections(
            |mut connection| connection.send_message(&7).unwrap(),
            |address| [send_token(address, "wrong"), send_token(address, &address.token)],
        );
        assert_eq!(replies.unwrap(), [None, Some(7)]);
    }
}
