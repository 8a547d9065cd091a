//! Stores that go back in time or are damaged, and budgets that stay spent.

use crate::database::{BACK_UP, RESTORE};
use crate::site::{Site, ones, until, vector};

const NOISY: &str = "--norm-bound 1.5 --unchecked --epsilon 8 --max-rounds 2";

fn report(site: &Site, devices: std::ops::Range<usize>) {
    devices.for_each(|device| _ = site.take_part(device, site.one_hot(device), ""));
}

fn copy_stores(site: &Site, way: [&str; 2]) {
    site.aggregators().iter().for_each(|host| site.copy_store(host, way));
}

fn spend_the_budget(site: &Site) {
    let (_servers, training) = (site.servers(), site.train("--rounds 2"));
    (0..2).for_each(|_| report(site, 0..3));
    site.trained(training);
}

#[track_caller]
fn assert_is_spent(site: &Site) {
    let _servers = site.servers();
    assert!(site.aggregators().iter().all(|host| site.status(host)["budget"]["rounds"] == 2));
    site.refuses(
        "train collector.toml --model model.safetensors --out again",
        "cap of rounds is spent already",
    );
}

#[test]
fn a_budget_stays_spent_when_both_stores_are_restored_or_emptied() {
    let site = Site::with_model(vector(vec![0.0; 40]), NOISY);
    drop(site.servers());
    copy_stores(&site, BACK_UP);
    spend_the_budget(&site);
    copy_stores(&site, RESTORE);
    assert_is_spent(&site);
    site.aggregators().iter().for_each(|host| site.empty_store(host));
    assert_is_spent(&site);
}

#[test]
fn the_collector_tells_servers_that_have_lost_even_their_marks() {
    let site = Site::with_model(vector(vec![0.0; 40]), NOISY);
    drop(site.servers());
    copy_stores(&site, BACK_UP);
    let copy_marks = |way| ["leader-marks", "helper-marks"].map(|name| site.copy_folder(name, way));
    copy_marks(BACK_UP);
    spend_the_budget(&site);
    copy_stores(&site, RESTORE);
    copy_marks(RESTORE);
    let _servers = site.servers();
    site.trained(site.train("--rounds 4"));
    assert!(site.aggregators().iter().all(|host| site.status(host)["budget"]["rounds"] == 2));
}

#[test]
fn a_renewed_task_inherits_what_was_spent() {
    let site = Site::with_model(vector(vec![0.0; 40]), NOISY);
    spend_the_budget(&site);
    site.json("task renew task.bin -o renewed.bin");
    for host in ["leader", "helper", "collector"] {
        site.edit(&format!("{host}.toml"), "task.bin", "renewed.bin");
    }
    assert_is_spent(&site);
}

#[test]
fn a_round_is_not_repeated_with_one_device_fewer_after_everything_is_restored() {
    let site = Site::new(40, "--devices 4 --min-devices 3");
    let (servers, training) = (site.servers(), site.train("--rounds 1 --rule sum"));
    report(&site, 0..3);
    drop((servers, training));
    copy_stores(&site, BACK_UP);
    site.copy_folder("run", BACK_UP);

    let (servers, training) = (site.servers(), site.train("--rounds 1 --rule sum"));
    report(&site, 3..4);
    assert_eq!(ones(&site.trained(training)), [0, 1, 2, 3]);
    drop(servers);
    copy_stores(&site, RESTORE);
    site.copy_folder("run", RESTORE);

    let (_servers, mut training) =
        (site.servers(), site.train("--rounds 1 --rule sum --close-at 3"));
    until(|| {
        assert_eq!(training.0.try_wait().unwrap(), None, "{}", site.text("train.log"));
        site.text("train.log").contains("round 1 is left out").then_some(())
    });
    report(&site, 0..3);
    site.wait_for("train", "released before a backup was restored");
    report(&site, 3..4);
    assert_eq!(ones(&site.trained(training)), [0, 1, 2, 3]);
}

#[test]
fn nor_is_it_after_only_the_training_is_restored_or_lost() {
    let site = Site::new(40, "--devices 4 --min-devices 3");
    let (_servers, train) =
        (site.servers(), |options: &str| site.train(&format!("--rule sum {options}")));
    for rounds in ["--rounds 1", "--rounds 2"] {
        let training = train(rounds);
        report(&site, 0..4);
        site.trained(training);
        if rounds.ends_with('1') {
            site.copy_folder("run", BACK_UP);
        }
    }
    site.copy_folder("run", RESTORE);
    for out in ["run", "empty"] {
        site.write("train.log", "");
        let mut training = train(&format!("--rounds 2 --deadline 0 --out {out}"));
        report(&site, 0..3);
        assert!(
            !training.wait().success()
                && site.text("train.log").contains("was released before a backup")
        );
    }
}

#[test]
fn a_flipped_bit_in_the_stored_sum_costs_the_round_and_not_the_model() {
    let site = Site::new(1, "--devices 3 --min-devices 2");
    let ([leader, _helper], training) = (site.servers(), site.train("--rounds 1"));
    let send = |device, options| site.take_part(device, vector(vec![0.5]), options);
    (0..2).for_each(|device| _ = send(device, "--wait"));
    drop(leader);
    if site.database().is_some() {
        site.change_store("leader", "UPDATE blobs SET checksum = checksum # 1 WHERE kind = 1");
    } else {
        let store = site.sqlite("leader");
        let mut sum: Vec<u8> = store
            .query_row("SELECT bytes FROM blobs WHERE kind = 1", [], |row| row.get(0))
            .unwrap();
        // So low a bit leaves a sum that devices could have sent.
        sum[2] ^= 1;
        store.execute("UPDATE blobs SET bytes = ? WHERE kind = 1", [sum]).unwrap();
    }
    let _leader = site.serve("leader");
    send(2, "");
    until(|| {
        (site.text("train.log").contains("left out")
            || site.text("run/rounds.csv").lines().count() > 1)
            .then_some(())
    });
    assert!(site.text("train.log").contains("a stored sum is damaged"));
    (0..3).for_each(|device| _ = send(device, ""));
    assert_eq!(site.trained(training), vector(vec![0.5]));
}
