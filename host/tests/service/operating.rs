//! What operators do: configs, changes while it runs, status, logs and stopping.

use std::time::Duration;

use hushsum::config::Config;
use hushsum::service::Error;
use hushsum_core::report::Reply;
use serde_json::{Value, json};

use crate::site::{Site, code, until};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

#[test]
fn files_work_as_people_save_them() {
    let site = Site::new(40, "");
    let roster = site.text("devices/roster.txt").to_uppercase().replace('\n', "\r\n\r\n\t ");
    site.write("devices/roster.txt", format!("\u{feff}{roster}{roster}# the end"));
    let config = site
        .text("leader.toml")
        .replace("listen", "Listen")
        .replace("[[task]]", "[[TASK]]")
        .replace("\"1d\"", "\"2 H\"");
    let utf16 = format!("\u{feff}{}", config.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    site.write("leader.toml", utf16);
    assert_eq!(site.json("inspect leader.toml")["tasks"][0]["file"], "task.bin");
    let _leader = site.serve("leader");
    assert_eq!(site.json("status leader.toml")["tasks"][0]["aggregators"][0]["roster"], 3);
}

#[test]
fn a_fault_in_a_file_is_named_with_its_line() {
    let site = Site::new(40, "");
    let good = site.text("leader.toml");
    let of_database = if site.database().is_some() { 3 } else { 0 };
    let at =
        |line: usize, cause: &str| format!("leader.toml: line {}: {cause}", line + of_database);
    for (old, new, cause) in [
        ("keep =", "kepe =", at(7, "unknown field `kepe`").as_str()),
        ("\"1d\"", "\"soon\"", &at(7, "this is a time")),
        ("monitor =", "Listen =", &at(6, "duplicate key")),
        ("{ identity = \"", "{ identity = \"x", &at(19, "a public key is 64 hexadecimal digits")),
        ("address = \"", "address = \"https://", &at(21, "an address is HOST:PORT")),
        ("[[task]]", "[limits]\nrate = 0\n[[task]]", &at(17, "invalid value")),
        ("[http]", "[http]\ncertificate_key = 'a.pem'", "`certificate_key` needs a `certificate`"),
        ("roster = ", "lease = 5\nroster = ", "`lease` must come before the first table"),
        ("roster = ", "# ", "it needs a `roster`"),
        ("devices/roster.txt", "keys/leader.pem", "keys/leader.pem: line 1: a device's public key"),
        ("leader-identity", "helper-identity", "this server is its aggregator 0"),
        ("keys/leader.pem", "keys/helper.pem", "this server is its aggregator 1"),
        ("keys/leader.pem", "keys/leader-identity.pem", "no unencrypted X25519 key"),
    ] {
        site.write("leader.toml", good.replacen(old, new, 1));
        site.refuses("serve leader.toml", cause);
    }
    let identity = good.split("collector = { identity = \"").nth(1).unwrap();
    site.write(
        "leader.toml",
        good.replace(&identity[..64], &hex::encode(site.task.fields().collector.0)),
    );
    site.refuses("serve leader.toml", "one is the task's X25519 key");
    site.write("leader.toml", good);
    let _leader = site.serve("leader");
    // A database may be shared, and then only the ports are in the way.
    let cause = if of_database > 0 { "already in use" } else { "another server is using it" };
    site.refuses("serve leader.toml", cause);
}

#[test]
fn the_guides_config_is_valid() {
    let guide = std::fs::read_to_string(format!("{DOCS}/operating.md")).unwrap();
    let text = guide.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(Config::parse(text, "".as_ref()).unwrap().tasks.len(), 1);
    let least =
        Config::parse("key = 'a'\nidentity = 'b'\n[http]\nlisten = 7402", "".as_ref()).unwrap();
    assert!(least.listen.ip().is_loopback() && least.http.unwrap().listen.ip().is_loopback());
}

#[test]
fn devices_and_tasks_come_and_go_while_it_runs() {
    let site = Site::new(40, "--devices 4 --min-devices 2");
    site.shorten_roster("leader", 2);
    let (_servers, first, collector) = (site.servers(), site.open(1), site.collector());
    let status = || collector.aggregators()[0].status();
    let roster = site.text("devices/roster.txt");
    let lines = Vec::from_iter(roster.lines());
    site.write("leader.txt", [lines[1], "oops"].join("\n"));
    until(|| {
        status().unwrap().trouble.pop().filter(|trouble| trouble.contains("leader.txt: line 2"))
    });
    assert_eq!(status().unwrap().roster, 2);

    // Device 0 leaves, and two join, but the open round keeps its roster.
    site.write("leader.txt", lines[2..].join("\n"));
    until(|| status().ok().filter(|status| status.roster == 3 && status.trouble.is_empty()));
    let second = site.open(2);
    let replies =
        |round| [0, 1, 2].map(|device| site.post(&site.report(device, round, 0).unwrap()));
    assert_eq!(
        [replies(&first), replies(&second)],
        [["stored", "stored", "refused"], ["refused", "stored", "stored"]]
    );
    assert!(matches!(site.client(0).fetch(Duration::ZERO), Err(Error::Reply(Reply::Refused))));

    site.json(
        "task new --model model.safetensors --clip 2 --min-devices 2 -o next.bin \
        --aggregator keys/leader.pem --aggregator keys/helper.pem --collector keys/collector.pem",
    );
    for config in ["leader.toml", "helper.toml", "collector.toml"] {
        let text = site.text(config);
        site.write(
            config,
            [&*text, &text[text.find("[[task]]").unwrap()..].replace("task.bin", "next.bin")]
                .concat(),
        );
    }
    until(|| {
        site.json("status collector.toml")["warnings"].as_array().unwrap().is_empty().then_some(())
    });
    site.refuses("train collector.toml", "pick one with --task");
    let training = site.train("--task next.bin --rounds 1 --close-at 2");
    for device in [2, 3] {
        site.json(&format!("fetch --wait --keys devices/device-000{device}.keys"));
        site.json(&format!("submit base.safetensors --base base.safetensors --wait --keys devices/device-000{device}.keys"));
    }
    site.trained(training);
    assert_eq!([site.close(&first).unwrap(), site.close(&second).unwrap()], [[0, 1], [1, 2]]);

    // Without a task, the collector is known only on a connection that it already has.
    status().unwrap();
    let text = site.text("leader.toml");
    site.write("leader.toml", text[..text.find("[[task]]").unwrap()].trim());
    until(|| {
        matches!(site.client(1).fetch(Duration::ZERO), Err(Error::Reply(Reply::UnknownTask)))
            .then_some(())
    });
    assert_eq!(code(status()), "unknown-task");
}

#[test]
fn status_says_who_is_missing_and_why_reports_were_refused() {
    let site = Site::new(40, "");
    site.shorten_roster("helper", 2);
    let (_servers, round) = (site.servers(), site.open(1));
    assert_eq!(
        [0, 2].map(|device| site.post(&site.report(device, &round, 0).unwrap())),
        ["stored"; 2]
    );
    let leader = until(|| {
        let leader = site.json("status leader.toml")["tasks"][0]["aggregators"][0].take();
        (leader["rounds"][0]["waiting"] == 0 && leader["refusals"] != json!([])).then_some(leader)
    });
    let [missing, refused] = [1, 2].map(|device| site.keys(device).id().to_string());
    assert_eq!([&leader["rounds"][0]["counted"], &leader["rounds"][0]["refused"]], [1, 1]);
    let absent = leader["absent"]["devices"].as_array().unwrap();
    assert!(
        absent.len() == 2 && absent.contains(&json!({ "device": missing, "reason": "missing" }))
    );
    assert!(absent.contains(&json!({ "device": refused, "reason": "refused" })));
    let text =
        String::from_utf8(site.command("status collector.toml --all").output().unwrap().stdout)
            .unwrap();
    assert!(
        text.lines()
            .any(|line| line.contains(&refused) && line.contains("aggregator 1 does not have")),
        "{text}"
    );
    let metrics = site.monitor("GET /metrics");
    assert!(
        metrics.text().contains("hushsum_reports_counted_total 1\n")
            && metrics.text().ends_with("# EOF\n")
    );
}

#[test]
fn sigterm_lets_an_upload_finish_and_the_log_is_json_without_secrets() {
    use std::io::Write;
    let site = Site::new(400, "--min-devices 1");
    let ([mut leader, _helper], round) = (site.servers(), site.open(1));
    let (report, mut stream) =
        (site.report(0, &round, 0).unwrap(), crate::raw::connect(site.port + 2));
    let head = crate::raw::head("POST /v1/reports", report.len() as u64)
        .replace("host:", "expect: 100-continue\r\nhost:");
    stream.write_all(head.as_bytes()).unwrap();
    std::io::Read::read_exact(&mut stream, &mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();
    leader.signal("TERM");
    until(|| site.text("leader.log").contains("stopping").then_some(()));
    stream.write_all(&report).unwrap();
    assert_eq!(crate::raw::answer(stream).unwrap().name(), "stored");
    assert!(leader.wait().success());

    let _leader = site.serve("leader");
    assert_eq!(site.close(&round).unwrap(), [0]);
    let log = site.text("leader.log");
    let entries =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(
        entries.iter().any(|entry| entry["message"] == "released" && entry["counted"] == 1),
        "{log}"
    );
    let longest_hex = log.split(|c: char| !c.is_ascii_hexdigit()).map(str::len).max();
    assert!(
        longest_hex <= Some(16) && !log.contains("PRIVATE") && !log.contains("secret"),
        "{log}"
    );
    let store =
        ["leader-data/hushsum.sqlite", "leader-data/hushsum.sqlite-wal", "leader-data/blobs"];
    for file in store.iter().filter(|_| site.database().is_none()).chain(&["keys/leader.pem"]) {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&site.path(file).metadata().unwrap()) & 0o077,
            0,
            "{file}"
        );
    }
}

#[test]
fn the_routes_are_those_of_the_openapi_description() {
    let site = Site::init("--norm-bound 1");
    let (_servers, _dealer, description) = (
        site.servers(),
        site.serve("dealer"),
        std::fs::read_to_string(format!("{DOCS}/openapi.yaml")).unwrap(),
    );
    let (mut path, mut method, mut paths) = ("", String::new(), Vec::new());
    for line in description.lines() {
        match line.trim().trim_end_matches(':') {
            route if route.starts_with('/') => path = *paths.push_mut(route),
            word @ ("get" | "put" | "post") => method = word.to_uppercase(),
            tags if tags.starts_with("tags: [") => {
                let request = format!("{method} {}", path.replace("{round}", "1"));
                let caller = if ["vet", "reveal", "release"].iter().any(|end| path.ends_with(end)) {
                    ("leader", 1)
                } else {
                    ("collector", 0)
                };
                let answers = [
                    tags.contains("devices").then(|| site.ask(&request, &[])),
                    tags.contains("monitor").then(|| site.monitor(&request)),
                    tags.contains("dealer")
                        .then(|| site.ask_as("leader", 5, &request, &[]).unwrap()),
                    tags.contains("hosts")
                        .then(|| site.ask_as(caller.0, caller.1, &request, &[]).unwrap()),
                ];
                for answer in answers.into_iter().flatten() {
                    assert!(
                        answer.status == 200
                            || ["malformed", "begin-again", "unknown-round"]
                                .contains(&&*answer.name()),
                        "{request}: {answer:?}"
                    );
                }
            }
            _ => (),
        }
    }
    for request in ["GET /v1/reports", "GET /v2/reports"] {
        assert_eq!(site.ask(request, &[]).name(), "unknown-route");
    }
    let sources = [
        include_str!("../../server/src/server/dealer.rs"),
        include_str!("../../server/src/server/devices.rs"),
        include_str!("../../server/src/server/hosts.rs"),
        include_str!("../../server/src/server/monitor.rs"),
    ];
    for route in sources.iter().flat_map(|source| source.split(".route(\"").skip(1)) {
        assert!(paths.contains(&route.split('"').next().unwrap()), "{route}");
    }
}
