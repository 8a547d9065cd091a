//! Making such samples from today's code. With `HUSHSUM_FREEZE=DIR` they are kept, for a new format.

use std::path::PathBuf;

use hushsum::round::{Device, Round, Update};
use hushsum::service::LeaderLink;
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use hushsum_core::link::{Exchange, Upload};

use super::*;
use crate::site::{PATIENCE, keys_file, until, vector};

const OPTIONS: &str = "--devices 8 --max-devices 8 --metric loss=10 --max-rounds 5";

/// Dates in the year 3000 what a server would otherwise clear, when a sample is opened years later.
const NEVER_OLD: &str = "UPDATE partials SET touched = 32503680000000; \
                         UPDATE rounds SET ended = 32503680000000 WHERE ended IS NOT NULL";

/// Its model is long enough for a file of its own.
#[test]
fn a_plain_round_goes_on_from_a_copy() {
    let model = Tensors::from([("w".into(), Tensor::new(&[8200], &[0f64; 8200]).unwrap())]);
    freeze("plain", Site::with_model(model, &format!("{OPTIONS} --clip 1 --ring 16")));
}

#[test]
fn a_checked_round_goes_on_from_a_copy() {
    let site = Site::with_model(vector(vec![0.0; 40]), &format!("{OPTIONS} --norm-bound 1.5"));
    freeze(if site.database().is_some() { "replicas" } else { "checked" }, site);
}

#[test]
fn a_paillier_round_goes_on_from_a_copy() {
    freeze("paillier", Site::new(40, &format!("{OPTIONS} --scheme paillier --key-bits 2048")));
}

#[test]
fn a_round_whose_scales_follow_goes_on_from_a_copy() {
    freeze_format_2("following", "");
}

#[test]
fn a_round_with_turns_goes_on_from_a_copy() {
    let name = if std::env::var_os("HUSHSUM_DATABASE").is_some() { "replicas" } else { "turns" };
    freeze_format_2(name, "--norm-bound 1.5 --epsilon 1e6 --per-round 2");
}

fn freeze(name: &str, site: Site) {
    fs::create_dir(site.path("sent")).unwrap();
    stop_in_mid_round(&site);
    keep(&format!("v1/{name}"), &site, v1::goes_on);
}

/// Leaves things as [`v2::goes_on`] expects them.
fn freeze_format_2(name: &str, options: &str) {
    let options = format!("--devices 4 --min-devices 2 --metric loss=10 --max-rounds 6 {options}");
    let site = Site::with_model(vector(vec![0.0; 40]), &options);
    let (servers, training) =
        (site.servers(), site.train("--rounds 2 --close-at 2 --model-bits 4"));
    for device in 0..3 {
        until(|| (site.status("leader")["last_round"] == 1 + device / 2).then_some(()));
        site.take_part(device, site.one_hot(device), "--metric loss=0.5");
    }
    drop(training);
    for mut server in servers {
        server.signal("TERM");
        assert!(server.wait().success());
    }
    keep(&format!("v2/{name}"), &site, v2::goes_on);
}

fn keep(name: &str, site: &Site, goes_on: fn(&Path)) {
    site.aggregators().iter().for_each(|host| pack_store(site, host));
    move_ports(site, site.port, PORT);

    let scratch = tempfile::tempdir().unwrap();
    let kept = std::env::var_os("HUSHSUM_FREEZE").map_or(scratch.path().into(), PathBuf::from);
    copy(&site.path(""), &kept.join(name));
    goes_on(&kept.join(name));
}

/// Leaves things as [`v1::goes_on`] expects them.
fn stop_in_mid_round(site: &Site) {
    let mut servers = Vec::from_iter(site.aggregators().iter().map(|host| site.serve(host)));
    let _dealer = site.task.is_checked().then(|| site.serve("dealer"));
    let training =
        site.train("--rounds 2 --close-at 3 --rule sum --optimizer sgd --lr 1 --momentum 0.5");
    let open_round = || site.client(0).fetch(PATIENCE).unwrap().unwrap().round;

    let first = open_round();
    site.write("sent/round-1.bin", first.bytes());
    (0..3).for_each(|device| assert_eq!(site.post(&report(site, device, &first)), "stored"));
    let second = open_round();
    drop(training);

    let keep = |device| {
        let bytes = report(site, device, &second);
        site.write(&format!("sent/report-{device}.bin"), &bytes);
        bytes
    };
    let fates =
        [(3, "counted")].into_iter().chain(site.task.is_checked().then_some((0, "refused")));
    for (report, fate) in fates.map(|(device, fate)| (keep(device), fate)) {
        until(|| (site.post(&report) == fate).then_some(()));
    }
    let mut stop_last = || {
        let mut server = servers.pop().unwrap();
        server.signal("TERM");
        assert!(server.wait().success());
    };
    (1..site.aggregators().len()).for_each(|_| stop_last());

    assert_eq!(site.post(&report(site, 4, &second)), "stored");
    site.write("sent/last-frame-5.bin", all_frames_but_the_last(site, 5, &second));
    keep(6);
    site.json(&format!("fetch -o sent/base-7.safetensors --keys {}", keys_file(7)));
    TensorFile::from(site.one_hot(7)).write(site.path("sent/delta-7.safetensors")).unwrap();
    stop_last();
}

/// In about four segments. Device 0's is far too long in the second round.
fn report(site: &Site, device: usize, round: &Round) -> Vec<u8> {
    let is_hostile = (device, round.number()) == (0, 2);
    let tensors = if is_hostile { vector(vec![3.0; 40]) } else { site.one_hot(device) };
    let metrics = &[("loss", 0.5)];
    let mut update = Update { metrics, ..Update::new(round.model(), &tensors) };
    update.options.segment_size = (site.task.layout().values() / 2).next_multiple_of(64);
    let (device, rng) = (Device::new(site.keys(device)), &mut rand::rng());
    let make = if is_hostile { Device::hostile_report } else { Device::report };
    make(&device, &site.task, round, &update, &Default::default(), rng).unwrap().bytes
}

/// Sends those, and returns the last.
fn all_frames_but_the_last(site: &Site, device: usize, round: &Round) -> Vec<u8> {
    let (keys, leader) = (site.keys(device), LeaderLink::new(&site.url(), None).unwrap());
    let (window, packet) = (&mut vec![0; 1 << 16], &mut vec![0; 1 << 16]);
    let mut upload = Upload::new(&keys, window);
    upload.write(&report(site, device, round)).unwrap();
    upload.end();
    let len = upload.transmit(packet).unwrap().unwrap();
    upload.receive(&leader.exchange(&packet[..len]).unwrap()).unwrap();
    let next = || upload.transmit(packet).unwrap().map(|len| packet[..len].to_vec());
    let mut frames = Vec::from_iter(std::iter::from_fn(next));
    let last = frames.pop().unwrap();
    assert!(frames.len() > 1);
    frames.iter().for_each(|frame| _ = leader.exchange(frame).unwrap());
    last
}

/// Leaves the store of `host` in the site's folder, and nothing in its config that names another place.
fn pack_store(site: &Site, host: &str) {
    let Some(database) = site.database_of(host) else {
        let store = rusqlite::Connection::open(site.path(&format!("{host}-data/hushsum.sqlite")));
        return store.unwrap().execute_batch(&format!("{NEVER_OLD}; VACUUM")).unwrap();
    };
    let ask = |statement: &str| sql(&database, statement).unwrap();
    ask(&format!("SET search_path = hushsum; {NEVER_OLD}"));
    let dump = run(Command::new(backend("bin/pg_dump")).args([&database, "--no-owner"]));
    site.write(&format!("{host}.sql"), dump);

    let (bucket, kept) = (std::env::var("HUSHSUM_OBJECTS").unwrap(), format!("{host}-objects"));
    let (folder, ids) = (
        ask("SELECT folder FROM hushsum.server"),
        ask("SELECT id FROM hushsum.objects WHERE state = 1"),
    );
    let names = ids.lines().map(|id| format!("{:016x}", id.parse::<i64>().unwrap().reverse_bits()));
    fs::create_dir(site.path(&kept)).unwrap();
    for name in names.chain(["hushsum".into()]) {
        site.write(&format!("{kept}/{name}"), run(&mut s3(&format!("{bucket}/{folder}/{name}"))));
    }
    let config = format!("{host}.toml");
    site.write(&config, site.text(&config).splitn(4, '\n').last().unwrap());
}
