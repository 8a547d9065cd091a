//! Deleting the rows of dropped rounds, a page at a time.

use super::database::Database;
use crate::store::Result;

/// The tables whose rows go when a round ends, and the one whose rows stay until it is cleared.
pub const AT_END: [&str; 3] = ["bodies", "segments", "verdicts"];
pub const AT_CLEARING: [&str; 1] = ["reports"];

const PAGE: i64 = 10_000;
const PAGES_IN_A_SWEEP: usize = 50;

pub fn rows(database: &Database) -> Result<()> {
    if database.query("SELECT FROM litter LIMIT 1", &[])?.is_empty() {
        return Ok(());
    }
    for table in AT_END.iter().chain(&AT_CLEARING) {
        let sql = format!(
            "WITH chosen AS MATERIALIZED (
                 SELECT task, round FROM litter WHERE place = '{table}' LIMIT 1 FOR UPDATE SKIP LOCKED
             ), deleted AS (
                 DELETE FROM {table} WHERE ctid = ANY (ARRAY(
                     SELECT ctid FROM {table} WHERE (task, round) = (SELECT * FROM chosen) LIMIT {PAGE}
                 )) RETURNING 1
             ), finished AS (
                 DELETE FROM litter WHERE (task, round) = (SELECT * FROM chosen) AND place = '{table}'
                 AND (SELECT count(*) FROM deleted) < {PAGE}
             ) SELECT FROM chosen"
        );
        for _ in 0..PAGES_IN_A_SWEEP {
            if database.query(&sql, &[])?.is_empty() {
                break;
            }
        }
    }
    Ok(())
}
