//! Making the tables, and migrating them.

use super::database::Database;
use super::missing_row;
use crate::store::{Error, Result};

/// Schema `n` is made by the first `n` of these. One that has been released never changes.
pub const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];

/// Replicas that start together take turns. Returns the version.
pub fn migrate(database: &Database, migrations: &[&str]) -> Result<i32> {
    let connection = database.begin(true)?;
    let first = |sql| connection.query(sql, &[])?.pop().ok_or_else(missing_row);
    let found = first(
        "SELECT to_regnamespace('hushsum') IS NOT NULL, to_regclass('hushsum.server') IS NOT NULL",
    )?;
    let version: i32 = match (found.try_get(0)?, found.try_get(1)?) {
        (_, true) => first("SELECT version FROM server")?.try_get(0)?,
        (true, false) => 0,
        (false, false) => connection.script("CREATE SCHEMA hushsum").map(|()| 0)?,
    };
    let pending =
        migrations.get(version as usize..).ok_or(Error::Newer(version.cast_unsigned()))?;
    for migration in pending {
        connection.script(migration)?;
        connection.script("UPDATE server SET version = version + 1")?;
    }
    connection.commit().map(|()| migrations.len() as i32)
}
