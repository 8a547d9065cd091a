//! Opening a store, and its files.

use hushsum_core::wire::Digest;

use super::*;
use crate::store::{Blob, Damage, Staged};

fn long(store: &Sqlite) -> Staged {
    let mut spool = store.spool();
    (0..3).for_each(|byte| spool.push(&[byte; 40_000]).unwrap());
    spool.finish().unwrap()
}

#[test]
fn an_older_schema_is_migrated_whole_and_a_newer_one_is_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let store = Sqlite::open(folder.path()).unwrap();
    let mut transaction = store.write(0, Scope::All).unwrap();
    let task = transaction.serve(&Digest([1; 32]), &Digest([1; 32])).unwrap();
    transaction.commit().unwrap();
    drop(store);

    let later =
        |migration| Sqlite::open_with(folder.path(), &[&MIGRATIONS[..], &[migration]].concat());
    assert!(later("DELETE FROM tasks; SELECT nonsense").is_err());
    let store = later("ALTER TABLE tasks ADD COLUMN more INTEGER").unwrap();
    assert_eq!(store.read().unwrap().tasks().unwrap(), [task]);
    drop(store);

    let bytes = || fs::read(folder.path().join("hushsum.sqlite")).unwrap();
    let before = bytes();
    assert!(
        matches!(Sqlite::open(folder.path()), Err(Error::Newer(version)) if version as usize > MIGRATIONS.len())
    );
    assert!(bytes() == before);
}

#[test]
fn a_store_has_one_server() {
    let folder = tempfile::tempdir().unwrap();
    let _store = Sqlite::open(folder.path()).unwrap();
    assert!(matches!(Sqlite::open(folder.path()), Err(Error::InUse)));
}

#[test]
fn a_file_outlasts_only_a_commit() {
    let folder = tempfile::tempdir().unwrap();
    let files = || folder.path().join("blobs").read_dir().unwrap().count();
    let store = Sqlite::open(folder.path()).unwrap();
    for commits in [false, true] {
        let mut transaction = store.write(0, Scope::All).unwrap();
        let task = transaction.serve(&Digest([1; 32]), &Digest([1; 32])).unwrap();
        transaction.attach(task, 1, Blob::Model, long(&store)).unwrap();
        commits.then(|| transaction.commit().unwrap());
        assert_eq!(files(), usize::from(commits));
    }
    // As a crash would leave it.
    std::mem::forget(long(&store));
    drop(store);
    let store = Sqlite::open(folder.path()).unwrap();
    assert_eq!(files(), 1);
    let records = store.read().unwrap();
    let model = records.blob(records.tasks().unwrap()[0], 1, Blob::Model).unwrap().unwrap();
    assert!(
        model.into_bytes(Damage::Sum).unwrap() == [[0; 40_000], [1; 40_000], [2; 40_000]].concat()
    );
}
