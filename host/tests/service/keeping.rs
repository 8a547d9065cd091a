//! What a server keeps, what it lets go, and for how long.

use std::thread::sleep;
use std::time::Duration;

use crate::database::sql;
use crate::site::{Site, ones, until};

#[test]
fn a_key_that_is_pasted_into_a_config_is_not_shown() {
    let site = Site::new(1, "");
    let (key, config) = (site.text("keys/leader.pem"), site.text("leader.toml"));
    let secret = key.lines().nth(1).unwrap();
    for pasted in [
        format!("\"\"\"{key}\"\"\""),
        format!("{key:?}"),
        format!("\"{key}\""),
        format!("'{secret}'"),
    ] {
        site.write("leader.toml", config.replace("\"keys/leader.pem\"", &pasted));
        for line in ["serve leader.toml", "serve leader.toml --json", "status leader.toml"] {
            let output = site.command(line).output().unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(
                !output.status.success()
                    && text.contains("leader.toml")
                    && !text.contains(&secret[24..]),
                "{text}"
            );
        }
    }
}

#[test]
fn the_pair_keys_of_a_retired_task_leave_the_store() {
    let site = Site::new(1, "");
    site.edit("leader.toml", "\"1d\"", "0");
    let leader = site.serve("leader");
    let keys = Vec::from_iter((0..3).map(|device| site.keys(device).expose()[50..82].to_vec()));
    let count = || match site.database() {
        Some(database) => {
            sql(&database, "SELECT count(*) FROM hushsum.devices").unwrap().parse().unwrap()
        }
        None => {
            let files = ["", "-wal"].map(|end| {
                std::fs::read(site.path(&format!("leader-data/hushsum.sqlite{end}")))
                    .unwrap_or_default()
            });
            keys.iter()
                .filter(|key| files.iter().any(|file| file.windows(32).any(|bytes| bytes == *key)))
                .count()
        }
    };
    assert_eq!(count(), 3);
    site.write("leader.toml", site.text("leader.toml").split("[[task]]").next().unwrap());
    leader.signal("HUP");
    until(|| (count() == 0).then_some(()));
}

#[test]
fn a_released_sum_waits_for_its_collector() {
    let site = Site::new(40, "");
    ["leader.toml", "helper.toml"].iter().for_each(|config| site.edit(config, "\"1d\"", "0"));
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --rule sum"));
    site.json("fetch --wait");
    drop(training);
    (0..3).for_each(|device| _ = site.take_part(device, site.one_hot(device), ""));
    assert_eq!(
        site.ask_as("collector", 0, "POST /v1/tasks/{task}/rounds/1/close", &[]).unwrap().status,
        200
    );

    // Once a later round has been cleared, the servers have been past the first.
    let (collector, _later) = (site.collector(), site.open(2));
    collector.abandon(2).unwrap();
    until(|| collector.aggregators().iter().all(|host| host.round(2).is_err()).then_some(()));
    assert!(collector.aggregators().iter().all(|host| host.round(1).is_ok()));
    assert_eq!(ones(&site.trained(site.train("--rounds 1 --rule sum"))), [0, 1, 2]);
    until(|| collector.aggregators().iter().all(|host| host.round(1).is_err()).then_some(()));
}

#[test]
fn a_roster_that_is_saved_slowly_retires_nobody() {
    let site = Site::new(40, "");
    let (_servers, roster) = (site.servers(), site.text("devices/roster.txt"));
    site.write("devices/roster.txt", "");
    sleep(Duration::from_secs(2));
    let round = site.open(1);
    site.write("devices/roster.txt", roster);
    (0..3).for_each(|device| _ = site.submit(device, &round).unwrap());
    assert_eq!(site.close(&round).unwrap(), [0, 1, 2]);
}

#[test]
fn a_round_closes_although_the_leaders_clock_has_gone_back_a_day() {
    let site = Site::new(40, "--min-devices 2");
    let ([leader, _helper], training) =
        (site.servers(), site.train("--rounds 1 --rule sum --deadline 2"));
    site.take_part(0, site.one_hot(0), "");
    drop((leader, training));
    // As its store would have it then.
    site.change_store("leader", "UPDATE rounds SET deadline = deadline + 86400000");
    let _leader = site.serve("leader");
    assert!(site.status("leader")["rounds"][0]["seconds_left"].as_u64().unwrap() <= 2);
    site.take_part(1, site.one_hot(1), "");
    assert_eq!(ones(&site.trained(site.train("--rounds 1 --rule sum --deadline 2"))), [0, 1]);
}
