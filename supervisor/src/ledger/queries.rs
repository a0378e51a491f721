//! What the command line asks of the ledger. Answers about workers come from an index, however large the ledger is.

use anyhow::Result;
use kelpie_agents::Millis;
use kelpie_agents::team::Team;
use rusqlite::params;

use super::Ledger;

const RECENT_TEAMS: u32 = 20;

impl Ledger {
    fn teams(&self, sql: &str, params: impl rusqlite::Params) -> Result<Vec<Team>> {
        let teams = self.column(sql, params)?.into_iter().map(|id| self.load(&id));
        teams.filter(|team| team.as_ref().map_or(true, |team| !team.workers.is_empty())).collect()
    }

    /// Teams with unfinished or unlanded work, and the latest of those active after `since`. Newest first.
    pub fn current(&self, since: Millis) -> Result<Vec<Team>> {
        let sql = "SELECT id FROM teams WHERE id IN (
            SELECT team FROM workers INDEXED BY open_workers WHERE open
            UNION SELECT id FROM (SELECT id FROM teams WHERE updated >= ? ORDER BY updated DESC LIMIT ?))
            ORDER BY updated DESC";
        self.teams(sql, params![since as i64, RECENT_TEAMS])
    }

    pub fn all(&self) -> Result<Vec<Team>> {
        self.teams("SELECT id FROM teams ORDER BY updated DESC", [])
    }

    /// The latest teams that have a worker with this name, or with an ID that starts so.
    pub fn having(&self, handle: &str) -> Result<Vec<Team>> {
        let sql = "SELECT id FROM teams WHERE id IN (
            SELECT team FROM (SELECT team FROM workers WHERE name = ?1 ORDER BY rowid DESC LIMIT ?2)
            UNION SELECT team FROM workers INDEXED BY open_workers WHERE open AND name = ?1
            UNION SELECT team FROM workers WHERE length(?1) >= 6 AND id >= ?1 AND id < ?1 || 'g')
            ORDER BY updated DESC";
        self.teams(sql, params![handle, RECENT_TEAMS])
    }

    /// The teams that have a monitor running.
    pub fn monitoring(&self) -> Result<Vec<Team>> {
        let teams = self
            .column("SELECT DISTINCT team FROM monitors WHERE iif(json_valid(data), data ->> 'end' IS NULL, 0)", [])?;
        teams.iter().map(|id| self.load(id)).collect()
    }

    pub fn spent_today(&self) -> Result<f64> {
        let sql = "SELECT total(usd) FROM spending WHERE day = date('now', 'localtime')";
        Ok(self.db.query_row(sql, [], |row| row.get(0))?)
    }

    /// Changes whenever another connection has written.
    pub fn version(&self) -> Result<i64> {
        Ok(self.db.query_row("PRAGMA data_version", [], |row| row.get(0))?)
    }

    pub fn check(&self) -> Result<()> {
        let findings = self.column("PRAGMA quick_check(1)", [])?;
        anyhow::ensure!(findings == ["ok"], "{}", findings.join("; "));
        Ok(())
    }
}
