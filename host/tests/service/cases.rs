//! Faults that users met in other systems, each against the real servers.

use std::io::Write;
use std::thread;

use hushsum::round::message::{MemberList, Message};
use hushsum::round::{Round, Update};
use hushsum::service::{Error, Phase};
use hushsum_core::link::Request;
use hushsum_core::report::Reply;

use crate::database::sql;
use crate::firmware::{Firmware, Posts};
use crate::raw::{self, part};
use crate::site::{PATIENCE, Site, code, ones, until};

#[test]
fn a_huge_length_or_one_more_byte_is_an_error() {
    let site = Site::new(40, "");
    let (_servers, round) = (site.servers(), site.open(1));
    let vet =
        |body: &[u8]| site.ask_as("leader", 1, "POST /v1/tasks/{task}/rounds/1/vet", body).unwrap();
    let nobody = [1, 1, 0, 0, 0, 0];
    assert_eq!(vet(&part(&nobody)).body, [1, 0]);
    for body in [
        part(&[1, 1, 0, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x10]),
        vec![0xff; 9],
        part(&[&nobody[..], &[0]].concat()),
    ] {
        assert_eq!(vet(&body).name(), "malformed");
    }

    let report = site.report(0, &round, 0).unwrap();
    for (route, start, name) in
        [("packets", &[1; 9][..], "too-large"), ("reports", &report, "begin-again")]
    {
        let mut stream = raw::connect(site.port + 2);
        stream
            .write_all(
                &[raw::head(&format!("POST /v1/{route}"), 1 << 32).as_bytes(), start].concat(),
            )
            .unwrap();
        assert_eq!(raw::answer(stream).unwrap().name(), name);
    }
    assert_eq!(site.post(&[&report[..], &[0]].concat()), "begin-again");
    let mut chunked = raw::connect(site.port + 2);
    let head = format!(
        "POST /v1/reports HTTP/1.1\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n",
        report.len() + 1
    );
    chunked.write_all(&[head.as_bytes(), &report, b"!\r\n0\r\n\r\n"].concat()).unwrap();
    assert_eq!(raw::answer(chunked).unwrap().name(), "begin-again");
    assert_eq!(site.post(&report), "stored");
}

#[test]
fn a_report_sent_three_times_at_once_or_after_a_lost_answer_counts_once() {
    let site = Site::new(40, "");
    let (_servers, round) = (site.servers(), site.open(1));
    let reports = [0, 1, 2].map(|device| site.report(device, &round, 0).unwrap());
    let is_good = |reply: String| assert!(["stored", "counted"].contains(&&*reply), "{reply}");
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| is_good(site.post(&reports[0])))));
    for report in [&reports[1], &reports[2], &reports[1], &site.report(2, &round, 0).unwrap()] {
        is_good(site.post(report));
    }
    assert_eq!(site.close(&round).unwrap(), [0, 1, 2]);
    assert_eq!(site.post(&reports[1]), "counted");
}

#[test]
fn a_report_that_another_aggregator_refuses_is_in_no_sum_and_no_minimum() {
    for (minimum, sum) in [(3, None), (2, Some(vec![0, 1]))] {
        let site = Site::new(40, &format!("--min-devices {minimum}"));
        site.shorten_roster("helper", 2);
        let (_servers, round) = (site.servers(), site.open(1));
        let receipts = [0, 1, 2].map(|device| site.submit(device, &round).ok());
        match sum {
            Some(sum) => assert_eq!(site.close(&round).unwrap(), sum),
            None => {
                assert_eq!(code(site.close(&round)), "below-minimum");
                assert!(
                    site.collector()
                        .aggregators()
                        .iter()
                        .all(|host| host.round(1).unwrap().phase == Phase::Open)
                );
            }
        }
        assert_eq!(site.client(0).fate(receipts[0].as_ref().unwrap()).unwrap(), Reply::Counted);
        assert!(matches!(site.submit(2, &round), Err(Error::Reply(Reply::Refused))));
    }
}

#[test]
fn a_collection_that_fails_does_not_spoil_the_next_and_a_round_has_one_list() {
    let site = Site::new(40, "--devices 4");
    let (_servers, round) = (site.servers(), site.open(1));
    assert_eq!(code(site.close(&round)), "below-minimum");
    (0..3).for_each(|device| _ = site.submit(device, &round).unwrap());
    let other = Round::new(1, site.model(2).digest(), 0, &[]).unwrap();
    assert!(matches!(site.close(&other), Err(Error::Round(hushsum::round::Error::BadShare(0)))));
    assert_eq!(site.close(&round).unwrap(), [0, 1, 2]);

    assert!(matches!(site.submit(3, &round), Err(Error::Reply(Reply::Late))));
    let list =
        site.ask_as("collector", 0, "POST /v1/tasks/{task}/rounds/1/close", &[]).unwrap().body;
    let release = |list: MemberList| {
        site.ask_as("leader", 1, "POST /v1/tasks/{task}/rounds/1/release", &part(&list.to_bytes()))
    };
    let list = MemberList::from_bytes(&list).unwrap();
    assert_eq!(release(list).unwrap().status, 200);
    assert_eq!(release(MemberList { count: 4, ..list }).unwrap().name(), "other-list");
}

#[test]
fn a_device_that_reboots_ten_times_in_mid_report_is_counted_once() {
    let site = Site::new(400, "--min-devices 1");
    let (_servers, round, line) = (site.servers(), site.open(1), &mut Posts::new(&site));
    for reboot in 0..10 {
        assert_eq!(
            Firmware::new(&site, 0, line).on_radio(reboot % 3 != 0).take_part(400 + 100 * reboot),
            None
        );
    }
    assert_eq!(Firmware::new(&site, 0, line).take_part(usize::MAX), Some(Ok(())));
    assert_eq!(site.close(&round).unwrap(), [0]);
}

#[test]
fn a_device_that_trained_from_the_previous_model_is_told_so_and_can_try_again() {
    let site = Site::new(40, "--min-devices 1");
    let (_servers, round) = (site.servers(), site.open(2));
    let stale = Round::new(2, site.model(1).digest(), 0, &[]).unwrap();
    assert_eq!(site.post(&site.report(0, &stale, 0).unwrap()), "wrong-model");
    assert!(matches!(site.submit(0, &stale), Err(Error::Reply(Reply::WrongModel))));
    site.refuses(
        "submit model.safetensors --base model.safetensors",
        "this is not the model of round 2",
    );
    site.submit(0, &site.client(0).fetch(PATIENCE).unwrap().unwrap().round).unwrap();
    assert_eq!(site.close(&round).unwrap(), [0]);
}

#[test]
fn devices_that_answer_a_round_late_count_in_the_round_that_they_trained_for() {
    let site = Site::new(40, "--devices 10");
    let (_servers, training) =
        (site.servers(), site.train("--rounds 3 --close-at 7 --open-rounds 2 --rule sum"));
    let report = |device, round: &Round| {
        let update = site.one_hot(10 * round.number() as usize + device);
        site.client(device)
            .submit(&site.task, round, &Update::new(round.model(), &update))
            .unwrap();
    };
    let mut previous = None;
    for number in 1..=3 {
        let round = until(|| {
            site.client(0).fetch(PATIENCE).unwrap().filter(|work| work.round.number() == number)
        })
        .round;
        previous.iter().for_each(|late| (7..10).for_each(|device| report(device, late)));
        (0..7).for_each(|device| report(device, &round));
        previous = Some(round);
    }
    assert_eq!(ones(&site.trained(training)), Vec::from_iter(10..37));
    let rows = site.text("run/rounds.csv");
    assert_eq!(Vec::from_iter(rows.lines().skip(1).map(|row| &row[..4])), ["1,10", "2,10", "3,7,"]);
}

#[test]
fn a_long_report_arrives_through_loss_and_a_small_window() {
    let site = Site::new(16_353, "--min-devices 1");
    let (_servers, round, line) = (site.servers(), site.open(1), &mut Posts::new(&site));
    let mut firmware = Firmware::new(&site, 1, line);
    firmware.loss = 0.1;
    assert_eq!(firmware.take_part(usize::MAX), Some(Ok(())));
    assert_eq!(site.close(&round).unwrap(), [1]);
}

#[test]
fn a_stranger_can_read_nothing_and_store_nothing() {
    let (site, strangers) = (Site::new(40, ""), Site::new(40, ""));
    let (_servers, round) = (site.servers(), site.open(1));
    let store = || match site.database() {
        None => std::fs::read(site.path("leader-data/hushsum.sqlite-wal")).unwrap(),
        Some(database) => {
            sql(&database, "SELECT schema_to_xml('hushsum', true, false, '')").unwrap().into()
        }
    };
    let (before, report) = (store(), site.report(0, &round, 0).unwrap());

    // A real device's name, but not its key.
    let (device, pair) = (site.keys(0).id(), hushsum_core::keys::PairKey::from_bytes([1; 32]));
    for request in [
        Request::Poll { device, layout: site.task.fields().layout.prefix(), nonce: [0; 16] },
        Request::Fetch { device, nonce: [0; 16], digest: round.model(), offset: 0, len: 100 },
        Request::Begin { header: report.first_chunk().unwrap(), asked: 0 },
    ] {
        let packet = &mut [0; 180];
        let len = request.write(&pair, packet).unwrap();
        assert_eq!(site.ask("POST /v1/packets", &packet[..len]).status, 403);
    }
    for at in [30, 70, 100, report.len() - 1] {
        let mut forged = report.clone();
        forged[at] ^= 1;
        assert_ne!(site.ask("POST /v1/reports", &forged).status, 200);
    }
    site.refuses(
        &format!("fetch --keys {}", strangers.path("devices/device-0001.keys").display()),
        "is not on its roster",
    );
    // A header with another device's id, known or not, gets the same answer.
    let named = |id: [u8; 16]| {
        site.ask("POST /v1/reports", &[&report[..9], &id, &report[25..]].concat()).body
    };
    assert_eq!(named(site.keys(1).id().0), named([0; 16]));
    assert_eq!(site.ask("GET /metrics", &[]).status, 404);
    assert_eq!(site.ask(&format!("GET /v1/tasks/{}", site.task.digest()), &[]).status, 404);

    std::fs::copy(
        strangers.path("keys/collector-identity.pem"),
        site.path("keys/stranger-identity.pem"),
    )
    .unwrap();
    for (caller, aggregator) in [("stranger", 0), ("stranger", 1), ("helper", 0)] {
        assert!(site.ask_as(caller, aggregator, "GET /v1/tasks/{task}", &[]).is_none());
    }
    // Nor can a host do another's work.
    for (caller, aggregator, request) in [
        ("leader", 1, "GET /v1/tasks/{task}"),
        ("leader", 1, "PUT /v1/tasks/{task}/rounds/2?seconds=1"),
        ("leader", 1, "GET /v1/tasks/{task}/rounds/1/share"),
        ("leader", 0, "POST /v1/tasks/{task}/rounds/1/close"),
        ("leader", 0, "POST /v1/tasks/{task}/rounds/1/release"),
        ("helper", 1, "POST /v1/tasks/{task}/rounds/1/abandon"),
        ("collector", 1, "POST /v1/tasks/{task}/rounds/1/vet"),
        ("collector", 1, "POST /v1/tasks/{task}/rounds/1/release"),
        ("collector", 1, "POST /v1/tasks/{task}/rounds/1/close"),
    ] {
        assert_eq!(
            site.ask_as(caller, aggregator, request, &[]).unwrap().status,
            403,
            "{caller}: {request}"
        );
    }
    assert!(store() == before);
}
