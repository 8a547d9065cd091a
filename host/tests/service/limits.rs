//! What happens past each limit.

use std::io::{Read, Write};

use hushsum::service::{Error, LeaderLink};
use hushsum_core::link::{Exchange, Upload};

use crate::raw::{self, Answer};
use crate::site::{Site, until};

#[track_caller]
fn assert_says_when_to_retry(answer: &Answer, status: u16) {
    assert!(
        answer.status == status && answer.name() == "busy" && answer.head.contains("retry-after: "),
        "{answer:?}"
    );
}

#[test]
fn slow_senders_make_way() {
    for limit in ["connections", "connections_per_address"] {
        let site = Site::new(40, "");
        site.configure(&format!("[limits]\n{limit} = 4\nidle = 600"));
        let (_servers, round) = (site.servers(), site.open(1));
        // If this machine stalls, they are old enough to make way at once.
        let (mut slow, answer) = until(|| {
            let mut slow = [(); 4].map(|()| raw::connect(site.port + 2));
            slow.iter_mut().for_each(|stream| {
                _ = stream.write(raw::head("POST /v1/packets", 60_000).as_bytes())
            });
            Some((slow, site.ask("GET /healthz", &[]))).filter(|(_, answer)| answer.status != 200)
        });
        assert_says_when_to_retry(&answer, 503);

        // Their trickle is no progress.
        let report = site.report(0, &round, 0).unwrap();
        until(|| {
            slow.iter_mut().for_each(|stream| _ = stream.write(&[1]));
            (site.post(&report) == "stored").then_some(())
        });
        assert!(
            site.monitor("GET /metrics")
                .text()
                .contains("hushsum_turned_away_total{limit=\"connections\"}")
        );
    }
}

#[test]
fn an_idle_connection_is_closed() {
    let site = Site::new(40, "");
    site.configure("[limits]\nidle = 2");
    let _leader = site.serve("leader");
    assert_eq!(raw::connect(site.port + 2).read(&mut [0]).unwrap(), 0);
}

#[test]
fn an_address_that_asks_too_often_is_told_to_wait_and_a_client_does() {
    let site = Site::new(40, "");
    site.configure("[limits]\nrate = 1");
    let (_servers, round) = (site.servers(), site.open(1));
    assert_says_when_to_retry(
        &until(|| Some(site.ask("GET /healthz", &[])).filter(|answer| answer.status != 200)),
        429,
    );
    site.submit(0, &round).unwrap();
}

#[test]
fn partial_reports_and_one_devices_uploads_are_limited() {
    let site = Site::new(400, "");
    site.configure("[limits]\npartial_reports = 1");
    let (_servers, round) = (site.servers(), site.open(1));
    let begin = |device, clock| {
        let (keys, window, packet) = (site.keys(device), &mut [0; 1024], &mut [0; 180]);
        let mut upload = Upload::new(&keys, window);
        upload.write(&site.report(device, &round, clock).unwrap()).unwrap();
        let len = upload.transmit(packet).unwrap().unwrap();
        LeaderLink::new(&site.url(), None).unwrap().exchange(&packet[..len])
    };
    // A device may displace its own.
    assert!(begin(0, 1).is_ok() && begin(0, 2).is_ok());
    assert!(matches!(begin(1, 1), Err(Error::Unavailable { retry_after: Some(_), .. })));
    site.submit(0, &round).unwrap();
    assert!(begin(1, 1).is_ok());

    let report = site.report(2, &round, 0).unwrap();
    let unfinished = [(); 5].map(|()| {
        let mut stream = raw::connect(site.port + 2);
        stream
            .write_all(
                &[raw::head("POST /v1/reports", report.len() as u64).as_bytes(), &report[..200]]
                    .concat(),
            )
            .unwrap();
        stream
    });
    unfinished.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    let refused = until(|| unfinished.iter().find(|stream| stream.peek(&mut [0]).is_ok()));
    refused.set_nonblocking(false).unwrap();
    assert_says_when_to_retry(&raw::answer(refused).unwrap(), 503);
    drop(unfinished);
    until(|| (site.post(&report) == "stored").then_some(()));
    assert_eq!(site.ask("POST /v1/packets", &[1; 65_566]).status, 413);
}
