//! Proxies, brokers, certificates and the system, as their own docs describe them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use crate::raw;
use crate::site::{Site, until};

/// An HTTP server that passes each request on to port `behind`, unless `answer` has a response for its head.
pub fn proxy(behind: u16, mut answer: impl FnMut(&str) -> Option<String> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut serve = move |mut stream: &TcpStream| {
        let (mut reader, mut head, mut body) = (BufReader::new(stream), String::new(), Vec::new());
        while reader.read_line(&mut head)? > 2 {}
        let len = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        reader.take(len.unwrap_or(0)).read_to_end(&mut body)?;
        if let Some(response) = answer(&head) {
            return stream.write_all(response.as_bytes());
        }
        let (mut server, head) = (
            TcpStream::connect(("127.0.0.1", behind))?,
            head.replacen("\r\n", "\r\nconnection: close\r\n", 1),
        );
        server.write_all(&[head.as_bytes(), &body].concat())?;
        std::io::copy(&mut server, &mut stream).map(drop)
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(&stream)));
    port
}

pub fn response(status_and_headers: &str, body: &str) -> Option<String> {
    Some(format!(
        "HTTP/1.1 {status_and_headers}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    ))
}

fn fetch_through(port: u16) -> String {
    format!("fetch --leader http://127.0.0.1:{port}")
}

#[test]
fn a_proxys_408_is_tried_again() {
    let site = Site::new(1, "");
    let (_servers, _round, mut first) =
        (site.servers(), site.open(1), response("408 Request Timeout", "<html>"));
    assert_eq!(site.json(&fetch_through(proxy(site.port + 2, move |_| first.take())))["round"], 1);
}

#[test]
fn a_redirect_names_the_new_address() {
    let site = Site::new(1, "");
    let moved = proxy(site.spare_ports()[0], |_| {
        response("308 Permanent Redirect\r\nlocation: https://leader.example/v1/packets", "")
    });
    site.refuses(&fetch_through(moved), "has moved to https://leader.example");
}

#[test]
fn a_date_in_retry_after_is_obeyed() {
    let site = Site::new(1, "");
    let (_servers, _round, (times, asked), mut date) =
        (site.servers(), site.open(1), mpsc::channel(), None);
    let port = proxy(site.port + 2, move |_| {
        let now = SystemTime::now();
        if let Some(date) = &date {
            return times
                .send((now, httpdate::parse_http_date(date as &String).unwrap()))
                .err()
                .and(None);
        }
        let date = date.insert(httpdate::fmt_http_date(now + Duration::from_secs(3)));
        response(&format!("503 Service Unavailable\r\nretry-after: {date}"), "")
    });
    site.json(&fetch_through(port));
    let (again, not_before) = asked.recv().unwrap();
    assert!(again >= not_before);
}

#[test]
fn patience_ends_before_a_stalled_leader_answers() {
    let site = Site::new(1, "");
    let (_servers, _round, mut stall) =
        (site.servers(), site.open(1), Some(Duration::from_secs(20)));
    let port = proxy(site.port + 2, move |_| stall.take().map(std::thread::sleep).and(None));
    site.refuses(&format!("{} --patience 2s", fetch_through(port)), "unavailable");
}

#[test]
fn a_broker_that_is_down_shows_in_the_status_and_the_metrics() {
    let site = Site::new(1, "");
    site.configure(&format!("[mqtt]\nbroker = '127.0.0.1:{}'", site.spare_ports()[0]));
    let _leader = site.serve("leader");
    until(|| {
        site.status("leader")["trouble"].to_string().contains("broker is unavailable").then_some(())
    });
    assert!(site.monitor("GET /metrics").text().contains("hushsum_mqtt_connected 0"));
}

#[test]
fn idle_connections_cannot_use_up_the_file_descriptors() {
    let site = Site::new(40, "--min-devices 1");
    site.configure("[limits]\nidle = 600");
    let line = format!("ulimit -n 200; exec {} serve leader.toml", env!("CARGO_BIN_EXE_hushsum"));
    let _leader =
        site.spawn("leader", Command::new("sh").args(["-c", &line]).current_dir(site.path("")));
    until(|| TcpStream::connect(("127.0.0.1", site.port + 3)).ok());
    let (_helper, round) = (site.serve("helper"), site.open(1));
    let _idle = Vec::from_iter((0..300).map(|_| raw::connect(site.port + 2)));
    site.submit(0, &round).unwrap();
    assert_eq!(site.close(&round).unwrap(), [0]);
}

/// As a plain `openssl req -x509` makes it: its own authority, and without a subjectAltName.
pub fn certify_plainly(site: &Site, name: &str, options: &str) {
    let request =
        format!("req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem {options}");
    let mut openssl = Command::new("openssl");
    assert!(
        site.spawn("openssl", openssl.args(request.split_whitespace()).current_dir(site.path("")))
            .wait()
            .success()
    );
}

#[test]
#[ignore = "needs openssl: .ci/run service"]
fn a_plain_certificate_works_once_it_is_trusted_and_another_is_refused_at_once() {
    let site = Site::new(1, "");
    ["tls", "other"].iter().for_each(|name| certify_plainly(&site, name, "-subj /CN=leader"));
    site.edit(
        "leader.toml",
        "[http]",
        "[http]\ncertificate = 'tls.pem'\ncertificate_key = 'tls.key'",
    );
    let (_servers, _round, leader) =
        (site.servers(), site.open(1), site.url().replace("http", "https"));
    site.json(&format!("fetch --leader {leader} --ca tls.pem"));
    site.refuses(
        &format!("fetch --leader {leader} --ca other.pem --patience 1h"),
        "its certificate is not trusted here",
    );
}

#[test]
#[ignore = "needs strace: .ci/run service"]
fn ctrl_c_leaves_no_hidden_file() {
    let site = Site::new(1, "");
    std::fs::create_dir(site.path("out")).unwrap();
    // The signal comes just as the whole file gets a hidden name.
    let mut strace = Command::new("strace");
    strace.args(["-f", "-e", "trace=linkat", "-e", "inject=linkat:signal=INT"]);
    strace.arg(env!("CARGO_BIN_EXE_hushsum")).current_dir(site.path(""));
    strace.args("simulate model.safetensors model.safetensors -o out/mean".split(' '));
    site.spawn("strace", &mut strace).wait();
    assert!(site.text("strace.log").contains("SIGINT"), "{}", site.text("strace.log"));
    for file in site.path("out").read_dir().unwrap() {
        assert_eq!(file.unwrap().file_name(), "mean");
    }
}
