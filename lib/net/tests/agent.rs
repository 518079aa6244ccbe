use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use ureq::http::Request;

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/path", listener.local_addr().unwrap());
    (listener, url)
}

fn read_head(stream: &TcpStream) {
    BufReader::new(stream).lines().map(Result::unwrap).find(String::is_empty).unwrap();
}

#[test]
fn redirects_and_failures_are_responses_on_one_connection() {
    let (listener, url) = listen();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        for status in [307, 500] {
            read_head(&stream);
            let reply = format!("HTTP/1.1 {status} X\r\nLocation: /x\r\nContent-Length: 0\r\n\r\n");
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    let agent = net::agent();
    assert_eq!(agent.get(&url).call().unwrap().status(), 307);
    assert_eq!(agent.get(&url).call().unwrap().status(), 500);
    server.join().unwrap();
}

#[test]
fn abort_ends_a_blocked_request_and_closes_its_connection() {
    let (listener, url) = listen();
    let abort = net::Abort::default();
    thread::scope(|scope| {
        let request = scope.spawn(|| abort.watch(|| net::agent().get(&url).call()));
        let (mut stream, _) = listener.accept().unwrap();
        read_head(&stream);
        abort.abort();
        let error = request.join().unwrap().unwrap_err();
        assert_eq!(net::describe(&url, &error), format!("{url}: the request was cancelled"));
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn a_silent_server_meets_the_deadline() {
    let (_listener, url) = listen();
    let error = net::fetch(&net::agent(), Request::get(&url), (), Duration::from_millis(50));
    assert!(error.unwrap_err().starts_with(&format!("{url}: timed out")));
}

#[test]
fn a_failure_is_worded_without_the_secrets_in_the_url() {
    let (listener, url) = listen();
    let secret = url.replace("//", "//me:hunter2@") + "?key=hunter2";
    let server = thread::spawn(move || read_head(&listener.accept().unwrap().0));
    let error = net::agent().get(&secret).call().unwrap_err();
    server.join().unwrap();
    assert_eq!(
        net::describe(&secret, &error),
        format!("{url}: the connection closed before the reply was complete")
    );
}
