//! Opening the SQLite file. Nothing is written to it until it is known to be a journal, or empty.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use super::error::{Cause, Result};
use crate::model::duration::since_1970;

pub(super) const FORMAT_VERSION: i64 = 1;

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"OPWV") as i64;

/// How long another writer may keep the file locked.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Create,
}

/// An open journal.
pub(super) struct Database {
    pub(super) sql: Connection,
    /// With links resolved, so that all processes look for claims in the same place.
    pub(super) real_path: PathBuf,
}

impl Database {
    pub(super) fn open(path: &Path, access: Access) -> Result<Self> {
        // An absolute path is never one of SQLite's special names, such as `:memory:`.
        let path = std::path::absolute(path)?;
        inspect(&path, access)?;
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, access == Access::Create);
        let sql = Connection::open_with_flags(&path, flags)?;
        sql.busy_timeout(PATIENCE)?;
        let database = Self { sql, real_path: fs::canonicalize(&path)? };

        if database.is_blank()? {
            match access {
                Access::Create => database.create()?,
                _ => return Err(Cause::NotAJournal),
            }
        }
        if access != Access::Read {
            database.use_write_ahead_log()?;
        }
        Ok(database)
    }

    /// Begins a transaction that holds the write lock from the start, and so can wait for it.
    pub(super) fn write(&self) -> Result<Transaction<'_>> {
        Ok(Transaction::new_unchecked(&self.sql, TransactionBehavior::Immediate)?)
    }

    /// Whether the database is empty. It is an error if it is neither that nor a journal.
    fn is_blank(&self) -> Result<bool> {
        let marks: (i64, i64, i64) = self.sql.query_row(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| row.try_into(),
        )?;
        match marks {
            (0, 0, 0) => Ok(true),
            (APPLICATION_ID, FORMAT_VERSION, _) => Ok(false),
            (APPLICATION_ID, newer @ FORMAT_VERSION.., _) => Err(Cause::NewerFormat(newer)),
            _ => Err(Cause::NotAJournal),
        }
    }

    fn create(&self) -> Result<()> {
        self.sql.pragma_update(None, "auto_vacuum", "incremental")?;
        let transaction = self.write()?;
        // Another process may have been quicker.
        if self.is_blank()? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
        }
        Ok(transaction.commit()?)
    }

    /// With the log, readers never block the run, and a commit survives the death of the process
    /// without waiting for the disk.
    fn use_write_ahead_log(&self) -> Result<()> {
        let began = Instant::now();
        // SQLite does not wait for the lock that this switch needs.
        while let Err(error) = self.sql.pragma_update(None, "journal_mode", "wal") {
            let busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
            if !busy || began.elapsed() > PATIENCE {
                return Err(error.into());
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(self.sql.pragma_update(None, "synchronous", "normal")?)
    }
}

/// Looks at the file without opening it: closing any descriptor of it would drop the locks that
/// this process's other connections hold.
fn inspect(path: &Path, access: Access) -> Result<()> {
    let cause = match fs::metadata(path) {
        // SQLite takes a file of one byte for an empty database, and would overwrite it.
        Ok(file) if !file.is_file() || file.len() == 1 => Cause::NotAJournal,
        Ok(file) if access != Access::Read && file.permissions().readonly() => Cause::ReadOnly,
        Ok(_) => return Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        Err(_) if access != Access::Create => Cause::Missing,
        Err(_) if path.parent().is_some_and(Path::is_dir) => return Ok(()),
        Err(_) => Cause::NoFolder,
    };
    Err(cause)
}

/// The present, as the file keeps times.
pub(super) fn now() -> i64 {
    since_1970(SystemTime::now()).as_millis().try_into().unwrap_or(i64::MAX)
}

/// A time of the file's, within the years that can be written with four digits.
pub(super) fn time(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::from_millis(millis.clamp(0, 253_402_300_799_000).cast_unsigned())
}
