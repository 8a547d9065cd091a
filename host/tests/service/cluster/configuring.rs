//! From one machine to replicas, as the manual has it, and what else their files can say.

use hushsum::round::Update;
use hushsum::tensor::Tensors;

use super::rig::Rig;
use crate::database::sql;
use crate::neighbours::certify_plainly;
use crate::site::{PATIENCE, Site, until, vector};

/// Trains with Adam, whose steps depend on all earlier rounds. The device knows no task beforehand.
fn train(site: &Site, rounds: u32, steps: [f32; 2]) -> Tensors {
    let (training, client) =
        (site.train(&format!("--rounds {rounds} --optimizer adam --lr 0.1")), site.client(0));
    for step in steps {
        let (work, update) =
            (client.fetch(PATIENCE).unwrap().unwrap(), vector(vec![step, 0.5, -step]));
        client.submit(&work.task, &work.round, &Update::new(work.round.model(), &update)).unwrap();
    }
    site.trained(training)
}

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn a_training_that_moves_over_ends_where_it_would_have_ended() {
    let (early, late) = ([1.0, 0.5], [-0.25, 0.125]);
    let [stays, moves] = [(); 2].map(|()| Site::new(3, "--devices 1 --min-devices 1"));
    let servers = [&stays, &moves].map(Site::servers);
    [&stays, &moves].iter().for_each(|site| _ = train(site, 2, early));
    let expected = train(&stays, 4, late);
    drop(servers);

    let mut rig = Rig::without_replicas(&moves);
    rig.serve([]);
    moves.refuses("serve leader.toml", "hushsum task renew");
    moves.json("task renew task.bin -o task-2.bin");
    for host in ["leader", "helper", "collector"] {
        moves.edit(&format!("{host}.toml"), "task.bin", "task-2.bin");
    }
    rig.serve(0..5);
    assert_eq!(train(&moves, 4, late), expected);
}

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn a_task_is_cleared_only_once_its_last_replica_has_gone() {
    let site = Site::new(40, "");
    site.edit("leader.toml", "\"1d\"", "\"2s\"");
    let mut rig = Rig::without_replicas(&site);
    rig.serve([0]);
    site.write("leader.toml", site.text("leader.toml").split("[[task]]").next().unwrap());
    rig.serve([1]);
    let devices =
        || sql(&site.database().unwrap(), "SELECT count(*) FROM hushsum.devices").unwrap();
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(devices(), "3");
    rig.replicas[0] = None;
    until(|| (devices() == "0").then_some(()));
}

#[test]
#[ignore = "needs PostgreSQL, S3, nginx and openssl: .ci/run cluster"]
fn tls_to_the_database_checks_its_certificate() {
    let site = Site::new(40, "");
    let mut rig = Rig::without_replicas(&site);
    let database = site.database().unwrap();
    site.edit("leader.toml", &database, &format!("{database}?sslmode=require"));
    site.refuses("serve leader.toml", "TLS");

    certify_plainly(&site, "tls", "-subj /CN=database");
    for (setting, value) in
        [("ssl_cert_file", "../../tls.pem"), ("ssl_key_file", "../../tls.key"), ("ssl", "on")]
    {
        sql(&database, &format!("ALTER SYSTEM SET {setting} = '{value}'")).unwrap();
    }
    rig.restart_postgres();
    site.refuses("serve leader.toml", "certificate");
    site.edit("leader.toml", "sslmode=require", "sslrootcert=tls.pem");
    rig.serve([0]);
    let are_encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'hushsum'";
    assert_eq!(sql(&database, are_encrypted).unwrap(), "t");
}
