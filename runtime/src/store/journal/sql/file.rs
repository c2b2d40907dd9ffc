//! Opening the SQLite file. Nothing is written to it until it is known to be a journal, or empty.

use std::fmt::Write;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::claim::beside;
use super::migrate;
use super::wait::Wait;
use crate::store::files::Stat;
use crate::store::journal::error::{Cause, FORMAT_VERSION, Result};

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"OPWV") as i64;

/// Of a new file. Twice SQLite's default halves the system calls for many items; a small commit writes more.
const PAGE_BYTES: i64 = 8 << 10;

/// So much of the log is copied into the file at a time, as SQLite does with its own size of pages.
const LOG_BYTES: i64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Create,
}

/// The path with its links resolved, so that all processes look for claims in the same place. It is
/// absolute, and so never one of SQLite's special names, such as `:memory:`.
///
/// It does not open a file that exists: closing any descriptor of it would drop the locks that this
/// process's connections hold.
pub(crate) fn locate(path: &Path, access: Access) -> Result<PathBuf> {
    match fs::metadata(path) {
        // SQLite takes a file of one byte for an empty database, and would overwrite it.
        Ok(file) if !file.is_file() || file.len() == 1 => return Err(Cause::NotAJournal),
        Ok(file) if access != Access::Read && file.permissions().readonly() => {
            return Err(Cause::ReadOnly);
        }
        Ok(_) => {}
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        Err(_) if access != Access::Create => return Err(Cause::Missing),
        Err(_) => match create_private(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Cause::NoFolder),
            created => created?,
        },
    }
    Ok(fs::canonicalize(path)?)
}

/// A journal holds users' data. SQLite gives the files beside it the same permissions.
fn create_private(path: &Path) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path).map(drop)
}

/// Opens the file for writing, in today's format.
pub(crate) fn open(path: &Path, access: Access) -> Result<Connection> {
    let sql = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    match version(&sql)? {
        None if access == Access::Create => {
            sql.pragma_update(None, "page_size", PAGE_BYTES)?;
            sql.pragma_update(None, "auto_vacuum", "incremental")?;
            upgrade(&sql, path)?;
        }
        None => return Err(Cause::NotAJournal),
        Some(FORMAT_VERSION) => {}
        Some(_) => upgrade(&sql, path)?.iter().for_each(|lock| _ = fs::remove_file(lock)),
    }
    // With the log, readers never block the run, and a commit survives the death of the process
    // without waiting for the disk.
    sql.pragma_update(None, "journal_mode", "wal")?;
    sql.pragma_update(None, "synchronous", "normal")?;
    let page_bytes: i64 = sql.pragma_query_value(None, "page_size", |row| row.get(0))?;
    sql.pragma_update(None, "wal_autocheckpoint", LOG_BYTES / page_bytes)?;
    Ok(sql)
}

/// Looks at one state of the file, whose format version `query` is told, and leaves no trace.
pub(crate) fn look<T>(path: &Path, query: impl Fn(&Connection, i64) -> Result<T>) -> Result<T> {
    let has = |suffix| beside(path, suffix).exists();
    Wait::default().retry(path, || {
        let before = Stat::at(path);
        // Left to itself, SQLite would make these files, and they would be ours, not the owner's.
        let (options, is_locking) = match (has("-wal"), has("-shm")) {
            (false, _) => ("immutable=1", false),
            (true, false) if cfg!(unix) => ("vfs=unix-none", false),
            (true, _) => ("mode=ro", true),
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let answer = connect(Path::new(&uri(path, options)), flags).and_then(|sql| {
            if !is_locking {
                // This keeps the log's index in memory.
                sql.pragma_update(None, "locking_mode", "exclusive")?;
            }
            let snapshot = sql.unchecked_transaction()?;
            query(&snapshot, version(&snapshot)?.ok_or(Cause::NotAJournal)?)
        });
        // Without locks, a run that began meanwhile may have written under our eyes.
        if is_locking || Stat::at(path) == before { answer } else { Err(Cause::Locked) }
    })
}

/// A private copy of the file in today's format, which is empty if `path` is `None`. SQLite keeps it in
/// an unnamed temporary file.
pub(crate) fn copy(path: Option<&Path>) -> Result<Connection> {
    let blank = || {
        connect(Path::new(""), OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
    };
    let copy = match path {
        None => blank()?,
        Some(path) => look(path, |sql, _| {
            let mut copy = blank()?;
            let step = Backup::new(sql, &mut copy)?.step(-1)?;
            if step == StepResult::Done { Ok(copy) } else { Err(Cause::Locked) }
        })?,
    };
    upgrade(&copy, path.unwrap_or(Path::new("")))?;
    Ok(copy)
}

/// A journal in today's format, to look at without a trace.
pub(crate) enum Readable {
    File(PathBuf),
    /// Of a file in an older format.
    Copy(Connection),
}

impl Readable {
    pub(crate) fn open(path: &Path) -> Result<Readable> {
        let path = locate(path, Access::Read)?;
        match look(&path, |_, version| Ok(version))? {
            FORMAT_VERSION => Ok(Readable::File(path)),
            _ => copy(Some(&path)).map(Readable::Copy),
        }
    }

    /// Each query sees one state of the file, and holds up no run in between.
    pub(crate) fn ask<T>(&self, query: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        match self {
            Readable::File(path) => look(path, |sql, _| query(sql)),
            Readable::Copy(sql) => query(sql),
        }
    }
}

fn uri(path: &Path, options: &str) -> String {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    let escaped = bytes.fold(String::new(), |mut text, byte| {
        _ = write!(text, "%{byte:02x}");
        text
    });
    format!("file:{escaped}?{options}")
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let sql = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    sql.busy_timeout(Duration::ZERO)?;
    sql.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement with `LIMIT ?` is compiled anew each time that it runs.
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(sql)
}

/// Makes all of `work`'s changes or none. It holds the write lock from the start.
pub(super) fn transact<T>(sql: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let transaction = Transaction::new_unchecked(sql, TransactionBehavior::Immediate)?;
    let done = work()?;
    transaction.commit()?;
    Ok(done)
}

/// For many queries in a row, each of which would otherwise lock and unlock the file.
pub(crate) fn read_together<T>(sql: &Connection, queries: impl FnOnce() -> Result<T>) -> Result<T> {
    let _transaction = Transaction::new_unchecked(sql, TransactionBehavior::Deferred)?;
    queries()
}

/// `None` for an empty database. It is an error if it is neither that nor a journal that we can read.
fn version(sql: &Connection) -> Result<Option<i64>> {
    let marks: (i64, i64, i64) = sql.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match marks {
        (0, 0, 0) => Ok(None),
        (APPLICATION_ID, version @ 1..=FORMAT_VERSION, _) => Ok(Some(version)),
        (APPLICATION_ID, newer @ 1.., _) if newer > FORMAT_VERSION => {
            Err(Cause::NewerFormat(newer))
        }
        _ => Err(Cause::NotAJournal),
    }
}

/// In one transaction, so that a kill leaves the file as it was. Gives the lock files that are of no use any more.
fn upgrade(sql: &Connection, path: &Path) -> Result<Vec<PathBuf>> {
    const SCHEMA: &str = include_str!("schema.sql");
    transact(sql, || {
        let stale_locks = match version(sql)? {
            // Another process was quicker.
            Some(FORMAT_VERSION) => return Ok(Vec::new()),
            Some(_) => migrate::from_format1(sql, path, SCHEMA)?,
            None => sql.execute_batch(SCHEMA).map(|()| Vec::new())?,
        };
        sql.pragma_update(None, "application_id", APPLICATION_ID)?;
        sql.pragma_update(None, "user_version", FORMAT_VERSION)?;
        Ok(stale_locks)
    })
}
