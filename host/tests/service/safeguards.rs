//! The norm check with its dealer, and the budget.

use std::io::{Read, Write};

use hushsum::round::{Round, Update};
use hushsum::service::{Error, Receipt};
use hushsum_core::report::Reply;

use crate::raw::part;
use crate::site::{PATIENCE, Site, code, ones, until, vector};

fn checked(options: &str) -> Site {
    Site::with_model(vector(vec![0.0; 40]), &format!("--norm-bound 1.5 {options}"))
}

pub fn poison(site: &Site, device: usize, round: &Round) -> Receipt {
    let tensors = vector(vec![3.0; 40]);
    site.client(device)
        .submit_hostile(&site.task, round, &Update::new(round.model(), &tensors))
        .unwrap()
}

#[test]
fn a_hostile_report_is_rejected_and_everyone_can_see_that() {
    let site = checked("--devices 5");
    let (_servers, _dealer, training) =
        (site.servers(), site.serve("dealer"), site.train("--rounds 1 --rule sum"));
    let round = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    let receipts = [3, 4].map(|device| poison(&site, device, &round));
    (0..2).for_each(|device| _ = site.submit(device, &round).unwrap());
    let leader = || site.json("status leader.toml")["tasks"][0]["aggregators"][0].take();
    until(|| {
        (leader()["rounds"][0]["rejected"] == 2 && leader()["rounds"][0]["counted"] == 2)
            .then_some(())
    });
    assert_eq!(site.client(3).fate(&receipts[0]).unwrap(), Reply::Refused);
    assert!(matches!(site.submit(3, &round), Err(Error::Reply(Reply::Refused))));
    assert_eq!(code(site.close(&round)), "below-minimum");
    assert_eq!(leader()["absent"]["devices"].to_string().matches("rejected").count(), 2);
    assert!(site.monitor("GET /metrics").text().contains("hushsum_reports_rejected_total 2"));

    site.submit(2, &round).unwrap();
    assert_eq!(ones(&site.trained(training)), [0, 1, 2]);
    assert!(site.text("train.log").contains("3 of 5 devices, 2 rejected"));
}

#[test]
fn a_dealer_that_is_down_delays_a_round_and_loses_nothing() {
    let site = checked("--devices 4");
    let ([leader, _helper], training) = (site.servers(), site.train("--rounds 1 --rule sum"));
    let round = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    let receipts = [0, 1, 2].map(|device| site.submit(device, &round).unwrap());
    poison(&site, 3, &round);
    until(|| site.text("train.log").contains("the dealer at 127.0.0.1").then_some(()));
    drop(leader);
    let _leader = site.serve("leader");
    assert_eq!(site.client(0).fate(&receipts[0]).unwrap(), Reply::Stored);

    let _dealer = site.serve("dealer");
    assert_eq!(ones(&site.trained(training)), [0, 1, 2]);
}

#[test]
fn the_dealer_deals_only_to_its_aggregators_and_each_its_own_share() {
    let site = checked("");
    let _dealer = site.serve("dealer");
    let config = site.text("dealer.toml");
    let keys = Vec::from_iter(config.split('"').filter_map(|text| hex::decode(text).ok()));
    let order = |first: &[u8]| [&[1, 1, 0, 0, 0, 2], first, &[0; 16], &keys[1], &[0; 16]].concat();
    let ask = |caller, order: &[u8]| site.ask_as(caller, 5, "POST /v1/deals", order);
    let [seed, correction] =
        ["leader", "helper"].map(|caller| ask(caller, &order(&keys[0])).unwrap().body);
    assert!(
        seed.len() == 66 && correction.len() == 35 + 806 * 16 && seed[..33] == correction[..33]
    );
    assert!(ask("collector", &order(&keys[0])).is_none());
    assert_eq!(ask("leader", &order(&[0; 32])).unwrap().name(), "malformed");
    assert_eq!(ask("leader", &[1; 2000]).unwrap().status, 413);
}

#[test]
fn only_the_leader_can_propose_a_check() {
    let site = checked("");
    let _servers = site.servers();
    let proposal = [&[1][..], &site.task.digest().0, &[0; 32], &[1, 0, 0, 0, 0]].concat();
    for (caller, aggregator, refusal) in [
        ("leader", 1, "unknown-round"),
        ("collector", 1, "forbidden"),
        ("helper", 1, "forbidden"),
        ("leader", 0, "forbidden"),
    ] {
        let (mut link, mut answer) =
            (site.connect_as(caller, aggregator, "hushsum/1 check"), Vec::new());
        link.write_all(&part(&proposal)).unwrap();
        _ = link.read_to_end(&mut answer);
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&answer[4..]).unwrap()["error"],
            refusal
        );
    }
}

#[test]
fn a_checked_task_needs_a_dealer_with_a_key_of_its_own() {
    let site = checked("");
    let config = site.text("helper.toml");
    let line = config.lines().find(|line| line.starts_with("dealer")).unwrap();
    let first_aggregator =
        config.lines().find(|line| line.starts_with("  {")).unwrap().trim_end_matches(',');
    for (instead, cause) in [
        (String::new(), "needs a `dealer`"),
        (format!("dealer = {first_aggregator}"), "an operator of its own"),
    ] {
        site.write("helper.toml", config.replace(line, &instead));
        site.refuses("serve helper.toml", cause);
    }
    site.refuses("status dealer.toml", "a dealer's config");
}

#[test]
fn the_budget_outlasts_restarts_and_retirement_and_stops_the_task() {
    let site = checked("--unchecked --epsilon 4 --max-rounds 3");
    assert!(!site.path("dealer.toml").exists());
    ["leader.toml", "helper.toml"].iter().for_each(|config| site.edit(config, "\"1d\"", "\"1s\""));
    let budgets = || {
        let status = site.json("status collector.toml");
        [0, 1].map(|index| status["tasks"][0]["aggregators"][index]["budget"].clone())
    };
    let (servers, round) = (site.servers(), site.open(1));
    assert_eq!(budgets()[0]["epsilon"], 0.0);
    (0..3).for_each(|device| _ = site.submit(device, &round).unwrap());
    site.collector().close(&round).unwrap();
    let spent = budgets();
    assert!(
        spent[0] == spent[1]
            && spent[0]["rounds"] == 1
            && (2.1..2.2).contains(&spent[0]["epsilon"].as_f64().unwrap()),
        "{spent:?}"
    );

    let config = site.text("helper.toml");
    site.write("helper.toml", config.split("[[task]]").next().unwrap());
    until(|| site.text("helper.log").contains("retired\",").then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(1500));
    drop(servers);
    site.write("helper.toml", config);
    let _servers = site.servers();
    assert_eq!(budgets(), spent);

    let training = site.train("--rounds 10 --open-rounds 3");
    for _ in 0..2 {
        let round = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
        (0..3).for_each(|device| _ = site.submit(device, &round).unwrap());
    }
    site.trained(training);
    assert!(site.text("train.log").contains("cap of 3 rounds is spent"));
    assert!(
        budgets()
            .iter()
            .all(|budget| budget["rounds"] == 3 && budget["epsilon"] == budget["max_epsilon"])
    );
    let round = Round::new(100, site.model(1).digest(), 0, &[]).unwrap();
    assert_eq!(code(site.collector().open(&round, site.model(1), 60)), "budget-spent");
    let text = site.command("status helper.toml").output().unwrap().stdout;
    assert!(
        String::from_utf8_lossy(&text)
            .contains("spent: 3 of 3 rounds, and epsilon 4 of 4 at delta 1e-5")
    );
}
