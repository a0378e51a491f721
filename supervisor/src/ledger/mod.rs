//! The SQLite ledger: the truth about delegations and their letters. The daemon writes; anyone may read.

mod queries;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use kelpie_agents::Millis;
use kelpie_agents::team::Team;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde_json::to_string;

/// SQLite's `user_version` counts the migrations that a ledger has had.
const MIGRATIONS: &[&str] = &[include_str!("001.sql")];

pub struct Ledger {
    db: Connection,
    /// The rows that queries have skipped. They stay in the ledger.
    unreadable_rows: RefCell<BTreeSet<String>>,
}

/// Says what to do about a ledger that cannot be used, since Kelpie will not repair it by deleting.
pub fn trouble(path: &Path) -> String {
    format!(
        "Kelpie cannot use its ledger {} and has deleted nothing. If the disk is full, free some space; if the file \
         is damaged, move it aside (workers' sessions and branches are not in it). The cause",
        path.display()
    )
}

/// The records of `new` that are not the very same ones in `old`.
pub fn changed<'a, T>(old: &[Arc<T>], new: &'a [Arc<T>]) -> Vec<&'a Arc<T>> {
    let same = old.iter().zip(new).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
    let kept: HashSet<_> = old[same..].iter().map(Arc::as_ptr).collect();
    new[same..].iter().filter(|record| !kept.contains(&Arc::as_ptr(record))).collect()
}

fn get_schema_version(db: &Connection) -> Result<usize> {
    let version = db.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0))? as usize;
    anyhow::ensure!(version <= MIGRATIONS.len(), "a newer Kelpie has written it");
    Ok(version)
}

fn apply_migrations(db: &mut Connection) -> Result<()> {
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(get_schema_version(db)?) {
        let transaction = db.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", index as u32 + 1)?;
        transaction.commit()?;
    }
    Ok(())
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // SQLite gives its side files the mode of this one.
            OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
            let mut db = Connection::open(path)?;
            // A commit survives the death of any process. A power cut may lose the last few, never the file.
            db.execute_batch(
                "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; \
                 PRAGMA cache_size = -512",
            )?;
            apply_migrations(&mut db)?;
            anyhow::Ok(Self { db, unreadable_rows: RefCell::default() })
        };
        open().with_context(|| trouble(path))
    }

    /// For reading beside the daemon. Where there is no ledger yet, an empty one stands in.
    pub fn read(path: &Path) -> Result<Self> {
        let open = || {
            if path.exists() {
                let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
                if get_schema_version(&db)? > 0 {
                    return Ok(Self { db, unreadable_rows: RefCell::default() });
                }
            }
            let mut db = Connection::open_in_memory()?;
            apply_migrations(&mut db)?;
            anyhow::Ok(Self { db, unreadable_rows: RefCell::default() })
        };
        open().with_context(|| trouble(path))
    }

    fn column(&self, sql: &str, params: impl rusqlite::Params) -> Result<Vec<String>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    fn records<T: DeserializeOwned>(&self, sql: &str, team_id: &str) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for json in self.db.prepare_cached(sql)?.query_map([team_id], |row| Ok(row.get::<_, String>(0)))? {
            match json?.map_err(anyhow::Error::from).and_then(|json| Ok(serde_json::from_str(&json)?)) {
                Ok(record) => records.push(record),
                Err(error) => {
                    let warning = format!("a record of session {team_id} cannot be read and is skipped: {error}");
                    tracing::warn!("{warning}");
                    self.unreadable_rows.borrow_mut().insert(warning);
                }
            }
        }
        Ok(records)
    }

    pub fn take_warnings(&self) -> BTreeSet<String> {
        self.unreadable_rows.take()
    }

    /// The team of a worker's session. Any other session heads a team of its own.
    pub fn team_of(&self, session: &str) -> Result<Option<String>> {
        let mut query = self.db.prepare_cached("SELECT team FROM workers WHERE id = ?")?;
        Ok(query.query_row([session], |row| row.get(0)).optional()?)
    }

    pub fn load(&self, id: &str) -> Result<Team> {
        let _one_view = self.db.unchecked_transaction()?;
        Ok(Team {
            id: id.into(),
            head: self.records("SELECT data FROM teams WHERE id = ?", id)?.pop().unwrap_or_default(),
            workers: self.records("SELECT data FROM workers WHERE team = ? ORDER BY rowid", id)?,
            letters: self.records("SELECT data FROM letters WHERE team = ? ORDER BY place, rowid", id)?,
            monitors: self.records("SELECT data FROM monitors WHERE team = ? ORDER BY rowid", id)?,
        })
    }

    /// Writes the difference between two snapshots, all or nothing.
    pub fn save(&mut self, old: &Team, new: &Team, now: Millis) -> Result<()> {
        let db = self.db.transaction()?;
        let run = |sql: &str, params: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(params);
        let team = &new.id;
        run(
            "INSERT INTO teams VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET updated = ?2, data = ?3",
            params![team, now as i64, to_string(&new.head)?],
        )?;
        for worker in changed(&old.workers, &new.workers) {
            let open = worker.phase.ending().is_none() || worker.worktree().is_some();
            run(
                "INSERT INTO workers VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET open = ?6, data = ?7",
                params![worker.id, team, worker.parent, worker.call, worker.name, open, to_string(worker)?],
            )?;
        }
        for letter in changed(&new.letters, &old.letters) {
            run("DELETE FROM letters WHERE team = ? AND id = ?", params![team, letter.id])?;
        }
        for letter in changed(&old.letters, &new.letters) {
            // A brief is put in front of letters that are older.
            let jumped = new.letters.len() > 1 && Arc::ptr_eq(letter, &new.letters[0]);
            let place = if jumped { -(now as i64) } else { 0 };
            let row = params![team, letter.id, letter.is_notice() && letter.to == *team, place, to_string(letter)?];
            run("INSERT OR REPLACE INTO letters VALUES (?, ?, ?, ?, ?)", row)?;
        }
        for monitor in changed(&new.monitors, &old.monitors).into_iter().filter(|old| new.monitor(&old.id).is_none()) {
            run("DELETE FROM monitors WHERE team = ? AND id = ?", params![team, monitor.id])?;
        }
        for monitor in changed(&old.monitors, &new.monitors) {
            let row = params![team, monitor.id, to_string(monitor)?];
            run("INSERT INTO monitors VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = ?3", row)?;
        }
        let spent = new.cost() - old.cost();
        if spent > 0.0 {
            let sql =
                "INSERT INTO spending VALUES (date('now', 'localtime'), ?1) ON CONFLICT DO UPDATE SET usd = usd + ?1";
            run(sql, params![spent])?;
        }
        Ok(db.commit()?)
    }

    /// Forgets teams untouched since `before`, unless they hold unfinished or unlanded work or undelivered
    /// results. Returns their IDs.
    pub fn expire(&mut self, before: Millis, spared: &[String]) -> Result<Vec<String>> {
        let sql = "DELETE FROM teams WHERE id IN (
            SELECT id FROM teams WHERE updated < ?1 AND id NOT IN (SELECT value FROM json_each(?2))
                AND NOT EXISTS (SELECT 1 FROM workers WHERE team = teams.id AND open)
                AND NOT EXISTS (SELECT 1 FROM letters WHERE team = teams.id AND notice)
            LIMIT 100) RETURNING id";
        self.column(sql, params![before as i64, to_string(spared)?])
    }
}
