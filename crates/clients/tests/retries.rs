use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use e2e_clients::http::{HttpClient, Response, RetryPolicy, TransportError};

/// Responds to each request with the next head in `script` (an empty one closes the connection), and counts requests.
fn send_to_mock_server(
    policy: RetryPolicy,
    script: &'static [&str],
    is_final: fn(&Response) -> bool,
) -> (Result<u16, TransportError>, usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/?token=hunter2", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for (head, stream) in script.iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            sender.send(()).unwrap();
            if !head.is_empty() {
                write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                    .unwrap();
            }
        }
    });
    let outcome = HttpClient::new(Duration::from_secs(30)).unwrap().send_request(
        policy,
        |client| client.post(&url),
        is_final,
    );
    (outcome.map(|response| response.status.as_u16()), requests.try_iter().count())
}

#[test]
fn temporary_errors_are_retried_twice() {
    let busy =
        &["503 Busy\r\nretry-after: 0", "429 Slow\r\nretry-after-ms: 1", "500 Broken", "200 OK"];
    assert!(matches!(send_to_mock_server(RetryPolicy::Always, busy, |_| false), (Ok(500), 3)));
    assert!(matches!(
        send_to_mock_server(RetryPolicy::Always, &["", "200 OK"], |_| false),
        (Ok(200), 2)
    ));
}

#[test]
fn final_errors_redirects_and_long_delays_are_not_retried() {
    assert!(matches!(
        send_to_mock_server(RetryPolicy::Always, &["401 No", "200 OK"], |_| false),
        (Ok(401), 1)
    ));
    assert!(matches!(
        send_to_mock_server(RetryPolicy::Always, &["429 Quota", "200 OK"], |_| true),
        (Ok(429), 1)
    ));
    assert!(matches!(
        send_to_mock_server(RetryPolicy::Always, &["302 Moved\r\nlocation: /", "200 OK"], |_| {
            false
        }),
        (Ok(302), 1)
    ));
    let later = &["429 Slow\r\nretry-after: Fri, 01 Jan 2100 00:00:00 GMT", "200 OK"];
    assert!(matches!(send_to_mock_server(RetryPolicy::Always, later, |_| false), (Ok(429), 1)));
}

#[test]
fn possibly_delivered_write_request_is_not_retried() {
    let (outcome, requests) =
        send_to_mock_server(RetryPolicy::OnlyIfUndelivered, &["", "200 OK"], |_| false);
    let failure = outcome.unwrap_err();
    assert!(failure.may_be_delivered && requests == 1);
    assert!(!failure.to_string().contains("hunter2"));
    assert!(matches!(
        send_to_mock_server(RetryPolicy::OnlyIfUndelivered, &["502 Gateway", "200 OK"], |_| false),
        (Ok(502), 1)
    ));
    let throttled = &["429 Slow\r\nretry-after: 0", "200 OK"];
    assert!(matches!(
        send_to_mock_server(RetryPolicy::OnlyIfUndelivered, throttled, |_| false),
        (Ok(200), 2)
    ));
}
