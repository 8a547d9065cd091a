//! What only replicas meet. A lease lasts long here, and a test ends one by hand.

use hushsum_core::keys::DeviceId;

use super::*;
use crate::store::tests::{abandon, receive, sum, task};
use crate::store::{Blob, Damage, Progress};

const LEASE: Duration = Duration::from_secs(600);

/// A new database on the server `HUSHSUM_DATABASE`, with its objects in `HUSHSUM_OBJECTS`.
pub struct Place {
    database: String,
    objects: String,
}

impl Place {
    pub fn new() -> Self {
        let [server, objects] =
            ["HUSHSUM_DATABASE", "HUSHSUM_OBJECTS"].map(|name| std::env::var(name).unwrap());
        let name = format!("test_{}", rand::random::<u64>());
        let first = Database::new(&format!("{server}/postgres"), LEASE, Path::new("")).unwrap();
        first.query(&format!("CREATE DATABASE {name}"), &[]).unwrap();
        Self { database: format!("{server}/{name}"), objects }
    }

    pub fn open(&self) -> Result<Postgres> {
        Postgres::open(&self.database, &self.objects, LEASE, Path::new(""))
    }
}

fn rows(store: &Postgres, sql: &str) -> usize {
    store.database.query(sql, &[]).unwrap().len()
}

fn end_leases(store: &Postgres) {
    rows(store, "UPDATE jobs SET until = now()");
}

#[test]
#[ignore = "needs PostgreSQL and S3: .ci/run cluster"]
fn an_older_schema_is_migrated_whole_and_a_newer_one_is_left_untouched() {
    let place = Place::new();
    let older = place.open().unwrap();
    let task = task(&older);
    let later = |migration| {
        let migrations = [&schema::MIGRATIONS[..], &[migration]].concat();
        Postgres::open_with(&place.database, &place.objects, LEASE, Path::new(""), &migrations)
    };
    assert!(later("DELETE FROM tasks; SELECT nonsense").is_err());
    let newer = later("ALTER TABLE tasks ADD COLUMN more bigint").unwrap();
    assert_eq!(newer.read().unwrap().tasks().unwrap(), [task]);

    // Whatever wrote to a row would change its `xmin`.
    let state = || {
        let sql =
            "SELECT server::text || server.xmin || tasks::text || tasks.xmin FROM server, tasks";
        newer.database.query(sql, &[]).unwrap()[0].get::<_, String>(0)
    };
    let before = state();
    assert!(matches!(place.open(), Err(Error::Newer(version)) if version as i32 == newer.version));
    assert!(matches!(older.write(0, Scope::All), Err(Error::Newer(_))));
    assert!(matches!(older.sweep(), Err(Error::Newer(_))));
    assert_eq!(state(), before);
}

#[test]
#[ignore = "needs PostgreSQL and S3: .ci/run cluster"]
fn replicas_can_start_together_but_only_on_one_bucket() {
    let place = Place::new();
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| place.open().unwrap())));
    let elsewhere = Place { objects: format!("{}/elsewhere", place.objects), ..place };
    assert!(elsewhere.open().err().unwrap().to_string().contains("first used with"));
}

#[test]
#[ignore = "needs PostgreSQL and S3: .ci/run cluster"]
fn a_holder_whose_lease_has_passed_on_can_write_nothing() {
    let place = Place::new();
    let [first, second] = [(); 2].map(|()| place.open().unwrap());
    let task = task(&first);
    let ids = receive(&first, task, &[vec![1], vec![2]]);
    let paused = first.lease(task, Work::Sum(1)).unwrap().unwrap();
    assert!(second.lease(task, Work::Sum(1)).unwrap().is_none());

    end_leases(&first);
    let lane = second.lease(task, Work::Sum(1)).unwrap().unwrap();
    sum(&second, task, &*lane, ids[0], b"second").unwrap();
    assert!(matches!(sum(&first, task, &*paused, ids[0], b"first"), Err(Error::LeaseLost)));
    assert!(matches!(paused.confirm(), Err(Error::LeaseLost)));
    drop(paused);
    assert!(lane.confirm().is_ok() && first.lease(task, Work::Sum(1)).unwrap().is_none());
    let kept = first.read().unwrap().blob(task, 1, Blob::Sum(lane.job())).unwrap().unwrap();
    assert_eq!(kept.into_bytes(Damage::Sum).unwrap(), b"second");
}

#[test]
#[ignore = "needs PostgreSQL and S3: .ci/run cluster"]
fn a_part_is_posted_once_and_done_by_whoever_holds_it() {
    let place = Place::new();
    let [first, second] = [(); 2].map(|()| place.open().unwrap());
    let task = task(&first);
    let [a, b] = [b"a", b"b"].map(|input| first.post(task, 1, input, 2).unwrap().unwrap());
    assert_eq!(second.post(task, 1, b"a", 2).unwrap(), Some(a));
    assert_eq!(second.post(task, 1, b"c", 2).unwrap(), None);

    let [(paused, one), (held, other)] =
        [&first, &second].map(|store| store.take(task).unwrap().unwrap());
    assert_eq!([one, other], [b"a", b"b"]);
    assert!(first.take(task).unwrap().is_none());
    second.finish(&*held, Err(DeviceId([5; 16]))).unwrap();
    end_leases(&first);
    let (held, _) = second.take(task).unwrap().unwrap();
    assert!(matches!(first.finish(&*paused, Ok(b"stale")), Err(Error::LeaseLost)));
    assert_eq!(first.progress(a).unwrap(), Progress::Pending);
    second.finish(&*held, Ok(b"masks")).unwrap();
    assert_eq!(
        [a, b].map(|job| first.progress(job).unwrap()),
        [Progress::Done(Ok(b"masks".into())), Progress::Done(Err(DeviceId([5; 16])))]
    );

    abandon(&first, task);
    assert_eq!(
        (first.progress(a).unwrap(), first.post(task, 1, b"c", 2).unwrap()),
        (Progress::Gone, None)
    );
}

#[test]
#[ignore = "needs PostgreSQL and S3: .ci/run cluster"]
fn an_object_is_deleted_once_nothing_names_it_and_no_sooner() {
    let store = &Place::new().open().unwrap();
    let task = task(store);
    let ids = receive(store, task, &[vec![1], vec![2], vec![3; 100_000]]);
    let sweep = || {
        for _ in 0..2 {
            rows(store, "UPDATE objects SET due = now()");
            store.sweep().unwrap();
        }
        rows(store, "SELECT FROM objects")
    };
    let spans = store.database.query("SELECT * FROM bodies ORDER BY device", &[]).unwrap();
    let are_there =
        || {
            Vec::from_iter(spans.iter().map(|row| {
                store.objects.read(&[rows::span(row).unwrap()], |_| Damage::Sum).is_ok()
            }))
        };

    let forgotten = store.stage(&[4; 100_000]).unwrap();
    assert_eq!(sweep(), 2);
    let mut transaction = store.write(0, Scope::All).unwrap();
    transaction.attach(task, 1, Blob::Model, forgotten).unwrap();
    assert!(transaction.commit().is_err());

    let lane = store.lease(task, Work::Sum(1)).unwrap().unwrap();
    [0, 2].iter().for_each(|&i| sum(store, task, &*lane, ids[i], b"sum").unwrap());
    assert_eq!((sweep(), are_there()), (2, vec![true, true, false]));
    abandon(store, task);
    assert_eq!((sweep(), are_there()), (0, vec![false; 3]));
    assert_eq!(rows(store, "SELECT FROM litter UNION ALL SELECT FROM bodies"), 0);
}
