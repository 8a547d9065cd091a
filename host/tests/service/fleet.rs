//! A fleet's life: devices that the leader does not know, nonces that repeat, and keys that are replaced.

use hushsum::round::{Device, SecretKey, Update};
use hushsum::service::{DeviceClient, LeaderLink, read_task};
use hushsum_core::Error;
use hushsum_core::client::{Event, Outcome};
use hushsum_core::keys::Credentials;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::chip::{Chip, config};
use crate::site::{Site, ones, until, vector};

/// It reports a 1 in this `place`.
fn chip(site: &Site, keys: Credentials, place: usize) -> Chip {
    let mut chip = Chip::new(&site.task, keys, config(&site.task, 51));
    chip.step = Box::new(move |at| f32::from(at == place));
    chip
}

/// The first outcome that is not idle.
fn outcome(site: &Site, chip: &mut Chip, saved: &mut Vec<u8>) -> Outcome {
    let leader = LeaderLink::new(&site.url(), None).unwrap();
    let mut turn = || {
        chip.turn_with(
            &mut |packet| leader.exchange(packet).unwrap_or_default(),
            &mut |event, _, _| {
                let Event::Keys(keys) = event else { return None };
                *saved = keys.into();
                None
            },
        )
    };
    until(|| turn().filter(|&outcome| outcome != Outcome::Idle))
}

#[test]
fn a_device_that_the_leader_does_not_know_gets_its_own_code_and_shows_in_the_status() {
    let site = Site::new(8, "--devices 4");
    let _servers = site.servers();
    site.shorten_roster("leader", 3);
    until(|| (site.status("leader")["roster"] == 3).then_some(()));
    site.open(1);
    let (keys, other) = (site.task.fields().aggregators, SecretKey::from_bytes([7; 32]));
    let cases = [
        (site.keys(3), Error::NotOnRoster, "taken off the roster"),
        (other.credentials(keys).unwrap(), Error::NotOnRoster, "not on the roster"),
        (other.credentials(&[other.public(), keys[1]]).unwrap(), Error::OldKeys, "old keys"),
    ];
    for (keys, error, reason) in cases {
        let id = keys.id().to_string();
        assert_eq!(
            outcome(&site, &mut chip(&site, keys, 0), &mut Vec::new()),
            Outcome::Failed(error)
        );
        let latest = &site.status("leader")["unknown"][0];
        assert!(
            latest["device"] == id && latest["reason"].as_str().unwrap().contains(reason),
            "{latest}"
        );
    }
}

#[test]
fn a_body_that_repeats_the_nonce_of_one_that_was_cut_off_is_refused_and_the_operator_is_told() {
    let site = Site::new(400, "");
    let (_servers, round) = (site.servers(), site.open(1));
    let report = |place| {
        let (tensors, nonces) = (site.one_hot(place), &mut ChaCha8Rng::seed_from_u64(1));
        let mut update = Update::new(round.model(), &tensors);
        update.options.segment_size = 128;
        Device::new(site.keys(0))
            .report(&site.task, &round, &update, &Default::default(), nonces)
            .unwrap()
            .bytes
    };
    let post = |bytes: Vec<u8>| {
        let request = reqwest::blocking::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .post(format!("{}/v1/reports", site.url()));
        request
            .body(reqwest::blocking::Body::new(std::io::Cursor::new(bytes)))
            .send()
            .unwrap()
            .status()
            .is_success()
    };
    assert!(!post(report(0)[..500].into()) && !post(report(1)));
    assert!(site.status("leader")["refusals"].to_string().contains("repeats a nonce"));
    site.wait_for("leader", "a device has repeated a nonce");
    assert!(post(report(0)), "the same report may come again");
}

#[test]
fn both_keys_are_replaced_in_turn_and_devices_and_the_budget_go_on() {
    let mut site = Site::with_model(vector(vec![0.0; 8]), "--clip 1 --devices 4 --max-rounds 3");
    // The last is away until both keys have changed.
    let (mut chips, mut saved) =
        ([0, 3].map(|place| chip(&site, site.keys(place), place)), Vec::new());
    std::fs::copy(site.path("task.bin"), site.path("first.bin")).unwrap();
    for (number, replaced) in
        [(1, None), (2, Some(["helper", "leader"])), (3, Some(["leader", "helper"]))]
    {
        if let Some([host, other]) = replaced {
            let roster = "--roster devices/roster.txt";
            std::fs::rename(site.path(&format!("keys/{host}.pem")), site.path("old.pem")).unwrap();
            site.json(&format!("keygen --x25519 -o keys/{host}.pem"));
            site.json(&format!(
                "task renew task.bin --replace old.pem --with keys/{host}.pem -o next.bin"
            ));
            site.refuses(
                &format!("handover consent next.bin --key old.pem {roster} -o no"),
                "whose key stays",
            );
            site.json(&format!(
                "handover consent next.bin --key keys/{other}.pem {roster} -o {other}.consent"
            ));
            let finish = format!(
                "handover finish next.bin --old-key old.pem --key keys/{host}.pem {roster}"
            );
            site.refuses(
                &format!("{finish} --consent task.bin -o no"),
                "task.bin: this is no consent",
            );
            assert_eq!(
                site.json(&format!("{finish} --consent {other}.consent -o {number}.tickets"))["devices"],
                4
            );
            std::fs::rename(site.path("next.bin"), site.path("task.bin")).unwrap();
            site.task = read_task(&site.path("task.bin")).unwrap();
            let (old, new) = [
                ("[[task]]", "[[task]]\ntickets = [\"2.tickets\"]"),
                ("\"2.tickets\"", "\"2.tickets\", \"3.tickets\""),
            ][number as usize - 2];
            site.edit("leader.toml", old, new);

            // It starts on an empty store, and at first without the old key's marks.
            site.empty_store(host);
            let marks = site.path(&format!("{host}-marks"));
            std::fs::rename(&marks, site.path("away")).unwrap();
            site.refuses(&format!("serve {host}.toml"), "set `marks` to the old key's folder");
            std::fs::remove_dir_all(&marks).unwrap();
            std::fs::rename(site.path("away"), &marks).unwrap();
        }
        let (_servers, round) = (site.servers(), site.open(number));
        let awake = if number == 3 { 2 } else { 1 };
        for chip in &mut chips[..awake] {
            assert_eq!(outcome(&site, chip, &mut saved), Outcome::Reported);
        }
        for device in [1, 2] {
            let files = format!("--keys {} --task first.bin", crate::site::keys_file(device));
            site.json(&format!("fetch --wait {files}"));
            site.write_tensors("delta.safetensors", site.one_hot(device));
            site.json(&format!(
                "submit delta.safetensors --is-delta --base base.safetensors {files}"
            ));
        }
        assert_eq!(
            ones(&site.collector().close(&round).unwrap().sum().unwrap()),
            Vec::from_iter(0..2 + awake)
        );
        assert!(
            ["leader", "helper"].iter().all(|host| site.status(host)["budget"]["rounds"] == number)
        );
        // In a later run, a PC takes no task for a key that was replaced.
        let (keys, first) = (site.path(&crate::site::keys_file(1)), site.path("first.bin"));
        let client =
            DeviceClient::open(LeaderLink::new(&site.url(), None).unwrap(), &keys, &first).unwrap();
        let outcome = client.submit(
            &read_task(&first).unwrap(),
            &round,
            &Update::new(round.model(), &site.one_hot(1)),
        );
        let is_refused = matches!(
            outcome,
            Err(hushsum::service::Error::Round(hushsum::round::Error::Protocol(
                Error::WrongAggregators
            )))
        );
        assert_eq!(is_refused, number > 1, "{outcome:?}");
    }
    assert!(Credentials::from_bytes(&saved).unwrap().check_task(site.task.core()).is_ok());
}
