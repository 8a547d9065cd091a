-- Schema 1 knew no lineages, so task $1 may have counted apart from the lineage $2 that it renews.
UPDATE tasks SET lineage = $2, last_round = joined.last_round, releases = joined.releases,
    abandoned = joined.abandoned, reveals = joined.reveals
FROM (
    SELECT max(last_round) AS last_round, sum(releases) AS releases, sum(abandoned) AS abandoned,
        sum(reveals) AS reveals
    FROM (
        SELECT max(last_round) AS last_round, max(releases) AS releases, max(abandoned) AS abandoned,
            max(reveals) AS reveals
        FROM tasks WHERE lineage IN ($1, $2) GROUP BY lineage
    ) AS apart
) AS joined
WHERE lineage IN ($1, $2) AND $1 != $2 AND EXISTS (SELECT 1 FROM tasks WHERE lineage = $1)
