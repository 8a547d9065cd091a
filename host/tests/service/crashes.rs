//! Hosts that are killed, stopped or out of disk.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use hushsum::round::Update;
use hushsum::service::Error;
use hushsum_core::report::Reply;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::site::{PATIENCE, Site, ones, until, vector};

pub const DEVICES: usize = 5;

/// Runs `work` while the devices take part in every round that they can. Each round and device has a
/// place of its own; returns the places whose reports were acknowledged.
pub fn with_devices(site: &Site, work: impl FnOnce()) -> BTreeSet<usize> {
    let (is_over, acknowledged) = (AtomicBool::new(false), Mutex::new(BTreeSet::new()));
    let take_part = |device| {
        let client = site.client(device);
        while !is_over.load(Ordering::Relaxed) {
            let Some(work) = client.fetch(Duration::from_millis(100)).unwrap() else { continue };
            let place = work.round.number() as usize * DEVICES + device;
            match client.submit(
                &work.task,
                &work.round,
                &Update::new(work.round.model(), &site.one_hot(place)),
            ) {
                Ok(_) => assert!(acknowledged.lock().unwrap().insert(place), "a report was lost"),
                Err(error) => assert!(matches!(error, Error::Reply(Reply::Late)), "{error}"),
            }
        }
    };
    thread::scope(|scope| {
        (0..DEVICES).for_each(|device| _ = scope.spawn(move || take_part(device)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    acknowledged.into_inner().unwrap()
}

/// Bodies, sums and shares are long enough to be files.
fn kill_each_host(times: usize, is_checked: bool) {
    let bound = if is_checked { "--norm-bound 1.5" } else { "--clip 1" };
    let site = Site::with_model(vector(vec![0.0; 40_000]), &format!("--devices {DEVICES} {bound}"));
    let names = &["leader", "helper", "train", "dealer"][..3 + usize::from(is_checked)];
    let start = |host| match host {
        2 => site.train("--rule sum --close-at 3 --rounds 7900"),
        _ => site.launch(names[host]),
    };
    let (mut hosts, mut model) =
        (Vec::from_iter((0..names.len()).map(|host| Some(start(host)))), None);
    let acknowledged = with_devices(&site, || {
        let (rng, mut left) = (&mut ChaCha8Rng::seed_from_u64(0), vec![times; names.len()]);
        while left.iter().any(|&left| left != 0) {
            let Some(host) = Some(rng.random_range(0..names.len())).filter(|&host| left[host] != 0)
            else {
                continue;
            };
            sleep(Duration::from_millis(rng.random_range(0..300)));
            let mut victim = hosts[host].take().unwrap();
            assert_eq!(
                victim.0.try_wait().unwrap(),
                None,
                "{}",
                site.text(&format!("{}.log", names[host]))
            );
            drop(victim);
            (hosts[host], left[host]) = (Some(start(host)), left[host] - 1);
            // However slow the machine, the kills then fall among rounds that are under way.
            if left.iter().sum::<usize>().is_multiple_of(6) {
                let opened =
                    || until(|| site.collector().aggregators()[1].status().ok()).last_round;
                let before = opened();
                until(|| (opened() > before).then_some(()));
            }
        }

        hosts[2] = None;
        // One round more than any that was opened, so that all are applied.
        let last = until(|| site.collector().aggregators()[1].status().ok()).last_round.unwrap();
        model = Some((
            last,
            site.trained(site.train(&format!("--rule sum --close-at 3 --rounds {}", last + 1))),
        ));
    });
    let (rounds, model) = model.unwrap();
    println!("{rounds} rounds and {} reports", acknowledged.len());

    assert_eq!(ones(&model), Vec::from_iter(acknowledged));
    assert!(!site.text("train.log").contains("left out"));
}

#[test]
fn no_report_is_lost_or_repeated_when_each_host_is_killed_10_times() {
    kill_each_host(10, false);
}

#[test]
fn no_verdict_is_lost_when_each_host_and_the_dealer_are_killed_15_times() {
    kill_each_host(15, true);
}

#[test]
#[ignore = "takes minutes: .ci/run service"]
fn no_report_is_lost_or_repeated_when_each_host_is_killed_200_times() {
    kill_each_host(200, false);
}

#[test]
fn reports_wait_for_an_aggregator_that_is_down() {
    let site = Site::new(40, "");
    let ([_leader, helper], training) = (site.servers(), site.train("--rounds 1 --rule sum"));
    let round = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    drop(helper);
    let receipts = [0, 1, 2].map(|device| site.submit(device, &round).unwrap());
    until(|| site.text("train.log").contains("aggregator 1 at 127.0.0.1").then_some(()));
    let status = site.json("status collector.toml");
    let [leader, helper] = [0, 1].map(|index| &status["tasks"][0]["aggregators"][index]);
    assert!(leader["rounds"][0]["waiting"] == 3 && helper["error"].is_string(), "{status}");
    assert_eq!(site.client(0).fate(&receipts[0]).unwrap(), Reply::Stored);

    let _helper = site.serve("helper");
    assert_eq!(ones(&site.trained(training)), [0, 1, 2]);
    assert_eq!(site.client(0).fate(&receipts[0]).unwrap(), Reply::Counted);
}

#[test]
#[ignore = "needs a small file system in HUSHSUM_SMALL_DISK: .ci/run service"]
fn a_full_disk_loses_nothing_and_needs_no_restart() {
    let disk = PathBuf::from(std::env::var_os("HUSHSUM_SMALL_DISK").unwrap());
    // The first keeps its reports in rows, and the second in files.
    for (values, host) in [(1000, "leader"), (50_000, "leader"), (50_000, "helper")] {
        let (site, data) = (Site::new(values, "--devices 4"), tempfile::tempdir_in(&disk).unwrap());
        site.edit(&format!("{host}.toml"), &format!("{host}-data"), data.path().to_str().unwrap());
        let (_servers, round) = (site.servers(), site.open(1));
        (0..3).for_each(|device| _ = site.submit(device, &round).unwrap());

        until(|| (site.collector().aggregators()[0].round(1).unwrap().waiting == 0).then_some(()));
        let mut filler = tempfile::tempfile_in(&disk).unwrap();
        for written in 0.. {
            assert!(written < 1 << 17, "the disk is not small");
            if filler.write_all(&[1; 4096]).is_err() {
                break;
            }
        }
        if host == "leader" {
            let answer = site.ask("POST /v1/reports", &site.report(3, &round, 0).unwrap());
            assert!(
                answer.status == 503
                    && answer.head.contains("retry-after")
                    && answer.text().contains("disk"),
                "{answer:?}"
            );
            assert_eq!(site.monitor("GET /healthz").status, 503);
        }
        assert!(
            matches!(site.close(&round), Err(Error::Unavailable { cause, .. }) if cause.contains("the disk is full"))
        );

        drop(filler);
        until(|| (site.monitor("GET /healthz").status == 200).then_some(()));
        // The helper fails before the round is frozen if it has no room for the leader's mark.
        let is_open = site.status("leader")["rounds"][0]["phase"] == "open";
        let is_in = site.submit(3, &round).is_ok();
        assert!(is_in == is_open && (is_open || host == "helper"));
        assert_eq!(site.close(&round).unwrap(), Vec::from_iter(0..3 + usize::from(is_in)));
    }
}

#[test]
#[ignore = "needs a small file system in HUSHSUM_SMALL_DISK: .ci/run service"]
fn a_disk_that_reports_fill_while_an_aggregator_is_down_keeps_room_to_sum_them() {
    let site = Site::new(2_000_000, "--devices 40");
    let data = tempfile::tempdir_in(std::env::var_os("HUSHSUM_SMALL_DISK").unwrap()).unwrap();
    site.edit("leader.toml", "leader-data", data.path().to_str().unwrap());
    let ([_leader, helper], round) = (site.servers(), site.open(1));
    drop(helper);
    let is_stored = |device| {
        let mut client = site.client(device);
        client.patience = Duration::ZERO;
        client
            .submit(&site.task, &round, &Update::new(round.model(), &site.one_hot(device)))
            .is_ok()
    };
    let stored = (0..40).take_while(|&device| is_stored(device)).count();
    assert!((3..40).contains(&stored) && site.monitor("GET /healthz").status == 503);
    let _helper = site.serve("helper");
    until(|| is_stored(stored).then_some(()));
    assert_eq!(site.close(&round).unwrap(), Vec::from_iter(0..=stored));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "takes a minute: .ci/run service"]
fn memory_and_disk_stay_flat_over_many_rounds() {
    fn disk(path: &Path) -> u64 {
        let Ok(entries) = path.read_dir() else {
            return path.metadata().map_or(0, |file| file.len());
        };
        // The log of the database has a fixed limit, and is emptied at a stop.
        entries
            .flatten()
            .filter(|entry| !entry.path().to_string_lossy().ends_with("-wal"))
            .map(|entry| disk(&entry.path()))
            .sum()
    }
    let is_long = std::env::var("LONG").is_ok_and(|long| !long.is_empty());
    let site = Site::new(100_000, &format!("--devices {DEVICES}"));
    ["leader.toml", "helper.toml"].iter().for_each(|config| site.edit(config, "\"1d\"", "\"3s\""));
    let (servers, mut readings) = (site.servers(), Vec::new());
    with_devices(&site, || {
        for rounds in if is_long { [50, 200] } else { [25, 75] } {
            (25..=rounds)
                .step_by(25)
                .for_each(|rounds| _ = site.trained(site.train(&format!("--rounds {rounds}"))));
            let collector = site.collector();
            until(|| {
                collector
                    .aggregators()
                    .iter()
                    .all(|host| host.status().unwrap().rounds.is_empty())
                    .then_some(())
            });
            readings.push([0, 1].map(|index| {
                let status =
                    std::fs::read_to_string(format!("/proc/{}/status", servers[index].0.id()))
                        .unwrap();
                let memory: u64 = status
                    .split("RssAnon:")
                    .nth(1)
                    .unwrap()
                    .split_whitespace()
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap();
                (memory << 10, disk(&site.path(["leader-data", "helper-data"][index])))
            }));
        }
    });
    println!("memory and disk of each server, early and late: {readings:?}");
    // Had each round left one vector behind, that would be 20 MB or more.
    for (before, after) in readings[0].iter().zip(readings[1]) {
        assert!(after.0 < before.0 + (10 << 20) && after.1 < before.1 + (256 << 10));
    }
}
