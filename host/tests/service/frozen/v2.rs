//! Format 2. Every later release must pass these tests as they stand, on samples that never change.

use std::path::Path;
use std::time::Duration;

use super::{sample, thaw};

#[test]
fn a_round_whose_scales_follow_goes_on() {
    goes_on(&sample("v2/following"));
}

#[test]
fn a_round_with_turns_on_sqlite_goes_on() {
    goes_on(&sample("v2/turns"));
}

#[test]
#[ignore = "needs PostgreSQL and S3"]
fn a_round_with_turns_on_postgres_goes_on() {
    goes_on(&sample("v2/replicas"));
}

/// Devices 0 and 1 made round 1, which is in the checkpoint. In round 2, device 2 has reported.
pub fn goes_on(sample: &Path) {
    let site = thaw(sample);
    let _servers = site.servers();
    let first = site.client(0);
    let has_turns = site.task.turns().is_some();
    assert_eq!(first.fetch(Duration::ZERO).unwrap().is_none(), has_turns);
    assert_eq!(first.rests_until(), has_turns.then_some(3));
    site.take_part(3, site.one_hot(3), "--metric loss=0.5");

    let model = Vec::from_iter(site.trained(site.train(""))["w"].values());
    let is_right =
        |(at, value): (usize, &f64)| (value - if at < 4 { 0.5 } else { 0.0 }).abs() < 0.05;
    assert!(model.iter().enumerate().all(is_right), "{model:?}");
    for host in ["leader", "helper"] {
        assert_eq!(site.status(host)["budget"]["rounds"], 2);
        let log = site.text(&format!("{host}.log"));
        assert!(!log.contains("lost") && !log.contains("damaged"), "{log}");
    }
}
