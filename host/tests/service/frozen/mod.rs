//! Deployments that were stopped in mid-round and kept in `frozen/`, and how to bring one back.

mod freezing;
mod v1;
mod v2;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hushsum::service::read_task;

use crate::database::{backend, sql};
use crate::site::Site;

/// The first port in a frozen config.
const PORT: u16 = 7400;

const HOSTS: [&str; 4] = ["leader", "helper", "collector", "dealer"];

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../frozen").join(name)
}

/// A copy of `sample` on free ports. Its dumps go into new databases, and its objects to a new place.
fn thaw(sample: &Path) -> Site {
    let mut site = Site::init("");
    copy(sample, &site.path(""));
    site.task = read_task(&site.path("task.bin")).unwrap();
    move_ports(&site, PORT, site.port);
    if site.path("leader.sql").exists() {
        let server = std::env::var("HUSHSUM_DATABASE").unwrap();
        let objects = std::env::var("HUSHSUM_OBJECTS").unwrap();
        let objects = format!("{objects}/{}", rand::random::<u64>());
        site.use_databases(&server, &objects);
        for host in site.aggregators() {
            let (database, dump) =
                (site.database_of(host).unwrap(), site.path(&format!("{host}.sql")));
            run(Command::new(backend("bin/psql"))
                .args([&database, "-Xqv", "ON_ERROR_STOP=1", "-f"])
                .arg(dump));
            let folder = sql(&database, "SELECT folder FROM hushsum.server").unwrap();
            for object in
                site.path(&format!("{host}-objects")).read_dir().unwrap().map(Result::unwrap)
            {
                let url = format!("{objects}/{folder}/{}", object.file_name().display());
                run(s3(&url).arg("-T").arg(object.path()));
            }
        }
    }
    site
}

fn move_ports(site: &Site, from: u16, to: u16) {
    let configs = HOSTS.map(|host| format!("{host}.toml"));
    for config in configs.iter().filter(|config| site.path(config).exists()) {
        let address = |port| format!("\"127.0.0.1:{port}\"");
        let moved = |text: String, i| text.replace(&address(from + i), &address(to + i));
        site.write(config, (0..6).fold(site.text(config), moved));
    }
}

/// Without logs and locks.
fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else if !from.ends_with("lock") && from.extension().is_none_or(|kind| kind != "log") {
            fs::copy(from, to).unwrap();
        }
    }
}

/// A request with the credentials of `.ci/backend`.
fn s3(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-sSf", "--noproxy", "*", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "hushsum:secret", url]);
    curl
}

#[track_caller]
fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
