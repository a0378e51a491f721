-- Records are JSON in `data`. The other columns exist to find them.
CREATE TABLE teams (id TEXT PRIMARY KEY, updated INTEGER NOT NULL, data TEXT NOT NULL);
CREATE INDEX teams_by_age ON teams (updated);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    parent TEXT NOT NULL,
    call TEXT NOT NULL,
    name TEXT NOT NULL COLLATE NOCASE,
    -- It is unfinished, or has a worktree.
    open INTEGER NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (parent, call)
);
CREATE INDEX workers_by_team ON workers (team);
CREATE INDEX workers_by_name ON workers (name);
CREATE INDEX open_workers ON workers (team) WHERE open;

CREATE TABLE letters (
    team TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    id TEXT NOT NULL,
    notice INTEGER NOT NULL,
    place INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (team, id)
);

CREATE TABLE monitors (
    team TEXT NOT NULL REFERENCES teams ON DELETE CASCADE,
    id TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (team, id)
);

CREATE TABLE spending (day TEXT PRIMARY KEY, usd REAL NOT NULL);
