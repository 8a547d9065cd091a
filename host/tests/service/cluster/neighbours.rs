//! PostgreSQL's URLs, and object stores that differ.

use std::net::TcpListener;
use std::sync::mpsc;

use super::rig::Rig;
use crate::database::sql;
use crate::neighbours::{certify_plainly, proxy, response};
use crate::site::{PATIENCE, Site};

/// Puts a proxy between the leader and its object store.
fn before_objects(site: &Site, answer: impl FnMut(&str) -> Option<String> + Send + 'static) {
    let config = site.text("leader.toml");
    let port = config.split("http://127.0.0.1:").nth(1).unwrap().split('/').next().unwrap();
    site.edit(
        "leader.toml",
        &format!(":{port}/"),
        &format!(":{}/", proxy(port.parse().unwrap(), answer)),
    );
}

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn a_silent_first_host_is_passed_over_and_the_object_store_may_be_a_simple_one() {
    let site = Site::new(40, "");
    let mut rig = Rig::without_replicas(&site);
    let (database, silent) = (site.database().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let both = database.replace('@', &format!("@{},", silent.local_addr().unwrap()));
    site.edit(
        "leader.toml",
        &database,
        &format!("{both}?connect_timeout=1&target_session_attrs=primary"),
    );
    let (deleted, deletions) = mpsc::channel();
    before_objects(&site, move |head| {
        head.starts_with("DELETE ").then(|| deleted.send(()));
        response("501 Not Implemented", "").filter(|_| head.contains("?delete"))
    });
    rig.serve([0, 3]);
    site.collector().abandon(site.open(1).number()).unwrap();
    sql(&database, "UPDATE hushsum.objects SET due = now() WHERE state = 2").unwrap();
    deletions.recv_timeout(PATIENCE).unwrap();
    assert!(!rig.log(0).contains("the store has failed"));
}

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn the_object_stores_own_reason_is_given() {
    let site = Site::new(40, "");
    let _rig = Rig::without_replicas(&site);
    before_objects(&site, |_| {
        response("403 Forbidden", "<Error><Code>RequestTimeTooSkewed</Code></Error>")
    });
    site.refuses("serve leader.toml", "its clock and this machine's differ");
}

#[test]
#[ignore = "needs PostgreSQL, S3, nginx and openssl: .ci/run cluster"]
fn tls_to_the_database_is_as_in_libpq() {
    let site = Site::new(40, "");
    let mut rig = Rig::without_replicas(&site);
    certify_plainly(&site, "ca", "-subj /CN=ca");
    certify_plainly(&site, "own", "-subj /CN=hushsum");
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:elsewhere";
    certify_plainly(&site, "tls", &format!("-subj /CN=database {signed}"));
    let database = site.database().unwrap();
    for (setting, file) in [("cert", "tls.pem"), ("key", "tls.key"), ("ca", "own.pem")] {
        sql(&database, &format!("ALTER SYSTEM SET ssl_{setting}_file = '../../{file}'")).unwrap();
    }
    sql(&database, "ALTER SYSTEM SET ssl = on").unwrap();
    let name = database.rsplit('/').next().unwrap();
    site.write(
        "postgres/data/pg_hba.conf",
        format!("hostssl {name} all all cert\nhost postgres all all scram-sha-256\n"),
    );
    rig.restart_postgres();

    site.edit(
        "leader.toml",
        &database,
        &format!("{database}?sslrootcert=ca.pem&sslmode=verify-full"),
    );
    site.refuses("serve leader.toml", "elsewhere");
    site.edit("leader.toml", "verify-full", "verify-ca");
    site.refuses("serve leader.toml", "client certificate");
    site.edit("leader.toml", "verify-ca", "verify-ca&sslcert=own.pem&sslkey=own.key");
    rig.serve([0]);
}
