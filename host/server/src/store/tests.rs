//! What both stores promise. These tests and the service's run on PostgreSQL if `HUSHSUM_DATABASE` names a
//! server, as in `.ci/run cluster`, and else on SQLite.

use std::io::SeekFrom;

use hushsum_engine::round::Round;
use hushsum_engine::round::record::Phase;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

/// Where one aggregator's store is, across its restarts.
pub enum Place {
    Folder(tempfile::TempDir),
    #[cfg(feature = "replicas")]
    Database(postgres::tests::Place),
}

impl Place {
    pub fn new() -> Self {
        #[cfg(feature = "replicas")]
        if std::env::var_os("HUSHSUM_DATABASE").is_some() {
            return Self::Database(postgres::tests::Place::new());
        }
        Self::Folder(tempfile::tempdir().unwrap())
    }

    pub fn open(&self) -> Box<dyn Store> {
        match self {
            Self::Folder(folder) => Box::new(Sqlite::open(folder.path()).unwrap()),
            #[cfg(feature = "replicas")]
            Self::Database(place) => Box::new(place.open().unwrap()),
        }
    }
}

pub fn commit<T>(
    store: &dyn Store,
    scope: Scope<'_>,
    work: impl FnOnce(&mut dyn Transaction) -> Result<T>,
) -> Result<T> {
    let mut transaction = store.write(0, scope)?;
    let output = work(&mut *transaction)?;
    transaction.commit().map(|()| output)
}

fn round(phase: Phase) -> Write {
    let round = Round::new(1, Digest([0; 32]), 0, &[]).unwrap();
    Write::Round(RoundRecord { round, roster_version: 0, phase })
}

/// A task whose round 1 is open.
pub fn task(store: &dyn Store) -> TaskId {
    let open = |transaction: &mut dyn Transaction| {
        let task = transaction.serve(&Digest([1; 32]), &Digest([1; 32]))?;
        transaction.apply(task, vec![round(Phase::Open)]).map(|()| task)
    };
    commit(store, Scope::All, open).unwrap()
}

pub fn abandon(store: &dyn Store, task: TaskId) {
    let writes = vec![round(Phase::Abandoned), Write::DropVectors(1)];
    commit(store, Scope::All, |transaction| transaction.apply(task, writes)).unwrap();
}

fn report(device: DeviceId, stage: Stage) -> Write {
    Write::Report(ReportRecord { round: 1, device, nonce: [7; 16], tags: Vec::new(), stage })
}

/// Stores a report with each of these bodies, from the devices 0, 1 and so on.
pub fn receive(store: &dyn Store, task: TaskId, bodies: &[Vec<u8>]) -> Vec<DeviceId> {
    let ids = Vec::from_iter((0..bodies.len()).map(|index| DeviceId([index as u8; 16])));
    let senders = Vec::from_iter(ids.iter().copied().map(Sender::Device));
    let staged = Vec::from_iter(bodies.iter().map(|body| store.stage(body).unwrap()));
    let keep = |transaction: &mut dyn Transaction| {
        ids.iter().zip(staged).try_for_each(|(&id, body)| {
            transaction.apply(task, vec![report(id, Stage::Stored)])?;
            transaction.attach_body(task, 1, id, body)
        })
    };
    commit(store, Scope::Senders(&senders), keep).unwrap();
    ids
}

/// Records that the holder of a lane has added a device to its sum.
pub fn sum(
    store: &dyn Store,
    task: TaskId,
    lane: &dyn Lease,
    id: DeviceId,
    sum: &[u8],
) -> Result<()> {
    let sum = store.stage(sum)?;
    commit(store, Scope::Job(lane), |transaction| {
        transaction.apply(task, vec![report(id, Stage::Summed), Write::DropBody(1, id)])?;
        transaction.attach(task, 1, Blob::Sum(lane.job()), sum)
    })
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    ChaCha8Rng::seed_from_u64(len as u64).fill(&mut bytes[..]);
    bytes
}

#[test]
fn a_store_keeps_to_its_first_key() {
    let place = Place::new();
    let claim = |key, old| {
        commit(&*place.open(), Scope::All, |open| {
            open.claim(&PublicKey([key; 32]), &[PublicKey([old; 32])])
        })
    };
    assert!(matches!(
        [claim(1, 0), claim(1, 0), claim(2, 0)],
        [Ok(()), Ok(()), Err(Error::OtherKey)]
    ));
    assert!(matches!(
        [claim(2, 1), claim(2, 0), claim(1, 0)],
        [Ok(()), Ok(()), Err(Error::OtherKey)]
    ));
}

#[test]
fn long_bytes_come_back_whole_after_a_restart_but_only_with_a_commit() {
    let place = Place::new();
    let task = task(&*place.open());
    for len in [1, 65_536, 65_537, (17 << 20) + 5] {
        let (store, bytes) = (place.open(), noise(len));
        for (bytes, commits) in [(&bytes[..], true), (&[9; 70_000], false)] {
            let mut spool = store.spool();
            bytes.chunks(40_000).for_each(|piece| spool.push(piece).unwrap());
            let (staged, mut transaction) =
                (spool.finish().unwrap(), store.write(0, Scope::All).unwrap());
            transaction.attach(task, 1, Blob::Model, staged).unwrap();
            commits.then(|| transaction.commit().unwrap());
        }
        drop(store);

        let store = place.open();
        let model = || store.read().unwrap().blob(task, 1, Blob::Model).unwrap().unwrap();
        assert!(model().into_bytes(Damage::Sum).unwrap() == bytes);
        let (mut source, mut end) = (model().source, Vec::new());
        source
            .seek(SeekFrom::Start(len as u64 / 2))
            .and_then(|_| source.read_to_end(&mut end))
            .unwrap();
        assert!(end == bytes[len / 2..]);
    }
}

#[test]
fn a_body_waits_in_a_lane_until_it_is_summed_or_its_round_ends() {
    let place = Place::new();
    let store = &*place.open();
    let (task, bodies) = (task(store), [30, 31, 100_000, 32].map(noise));
    assert!(store.lease(task, Work::Sum(1)).unwrap().is_none());
    let ids = receive(store, task, &bodies);
    let load =
        |which: [usize; 3]| store.read().unwrap().bodies(task, 1, &which.map(|i| ids[i])).unwrap();
    assert!(load([3, 0, 2]).unwrap() == [3, 0, 2].map(|i| bodies[i].clone()));

    let lane = store.lease(task, Work::Sum(1)).unwrap().unwrap();
    sum(store, task, &*lane, ids[0], b"sum").unwrap();
    let records = store.read().unwrap();
    assert_eq!(records.waiting(task, 1, lane.job(), 10).unwrap().len(), 3);
    assert_eq!(records.lanes(task, 1).unwrap(), [(lane.job(), 1)]);
    assert_eq!(records.round(task, 1).unwrap().unwrap().waiting(), 3);
    assert!(load([3, 0, 2]).is_none() && load([1, 2, 3]).is_some());
    drop(records);

    abandon(store, task);
    store.sweep().unwrap();
    assert!(load([1, 2, 3]).is_none());
    assert_eq!(store.read().unwrap().blob_len(task, 1, Blob::Sum(lane.job())).unwrap(), None);
}

#[test]
fn work_has_one_holder_at_a_time() {
    let place = Place::new();
    let store = &*place.open();
    let task = task(store);
    receive(store, task, &[noise(10)]);
    let is_closing = || store.read().unwrap().round(task, 1).unwrap().unwrap().is_closing;
    for work in [Work::Roster, Work::Sum(1), Work::Close(1)].repeat(2) {
        let held = store.lease(task, work).unwrap().unwrap();
        assert!(store.lease(task, work).unwrap().is_none() && held.confirm().is_ok());
        assert_eq!(is_closing(), work == Work::Close(1));
    }
}

#[test]
fn a_task_that_has_counted_apart_joins_its_lineage() {
    let (place, [first, renewed]) = (Place::new(), [1, 2].map(|byte| Digest([byte; 32])));
    let join = |transaction: &mut dyn Transaction| {
        for (digest, releases) in [(first, 3), (renewed, 4)] {
            let task = transaction.serve(&digest, &digest)?;
            let record =
                TaskRecord { releases, last_round: Some(releases), ..TaskRecord::default() };
            transaction.apply(task, vec![Write::Task(record)])?;
        }
        let tasks =
            [renewed, renewed, first].map(|digest| transaction.serve(&digest, &first).unwrap());
        Ok(tasks.map(|task| transaction.task(task).unwrap()))
    };
    for task in commit(&*place.open(), Scope::All, join).unwrap() {
        assert_eq!(
            (task.lineage, task.record.releases, task.record.last_round),
            (first, 7, Some(4))
        );
    }
}
