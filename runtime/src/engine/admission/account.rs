//! A budget as a run and its children share it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::model::pool::{Unit, exceeds};
use crate::model::serial;
use crate::model::sync::lock;

/// Where a budget stands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Budget {
    pub(crate) pool: usize,
    pub(crate) unit: Unit,
    pub(crate) limit: f64,
    /// By the attempts that have ended, also before a resume or a restart.
    pub(crate) spent: f64,
    /// The estimate that did not fit, and so ended the run.
    pub(crate) refused: Option<f64>,
}

/// Clones are one budget. Spent plus reserved never passes its limit, as far as estimates are true.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Account {
    /// Its position among the pools of the run that has this clone.
    pub(crate) pool: usize,
    pub(crate) unit: Unit,
    #[serde(with = "serial::shared")]
    balance: Arc<Mutex<Balance>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Balance {
    limit: f64,
    spent: f64,
    /// The estimates that may yet be settled for less, and their number.
    reserved: f64,
    reservations: usize,
    refused: Option<f64>,
    /// The runs that wait for one of those.
    waiting: BTreeSet<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Reserved,
    /// It may fit once an estimate is settled.
    Later,
    Never,
}

impl Account {
    pub(crate) fn new(pool: usize, unit: Unit, limit: f64) -> Account {
        Account {
            pool,
            unit,
            balance: Arc::new(Mutex::new(Balance { limit, ..Balance::default() })),
        }
    }

    /// The same budget, for a run that has its pool at another position.
    pub(crate) fn for_pool(&self, pool: usize) -> Account {
        Account { pool, ..self.clone() }
    }

    pub(crate) fn budget(&self) -> Budget {
        let Balance { limit, spent, refused, .. } = *lock(&self.balance);
        Budget { pool: self.pool, unit: self.unit.clone(), limit, spent, refused }
    }

    /// Counts what was spent before a resume.
    pub(crate) fn recall(&self, spent: f64) {
        lock(&self.balance).spent = spent;
    }

    /// With `insists`, it is reserved whether it fits or not.
    pub(crate) fn reserve(&self, amount: f64, run: u64, insists: bool) -> Fit {
        let balance = &mut *lock(&self.balance);
        if insists || !exceeds(balance.spent + balance.reserved + amount, balance.limit) {
            balance.reserved += amount;
            balance.reservations += usize::from(amount > 0.0);
            Fit::Reserved
        } else if balance.reservations > 0 {
            balance.waiting.insert(run);
            Fit::Later
        } else {
            balance.refused = Some(amount);
            Fit::Never
        }
    }

    /// Replaces a reservation by what was spent, and gives the runs that should ask again.
    pub(crate) fn settle(&self, reserved: f64, spent: f64) -> BTreeSet<u64> {
        let balance = &mut *lock(&self.balance);
        balance.spent += spent;
        balance.reservations -= usize::from(reserved > 0.0);
        // Sums of floats do not come back to zero by themselves.
        balance.reserved =
            if balance.reservations == 0 { 0.0 } else { balance.reserved - reserved };
        std::mem::take(&mut balance.waiting)
    }
}
