//! How a session keeps what its run takes from pools.

use std::sync::Arc;

use super::error::JournalError;
use super::session::Session;
use super::sql::charges;
use crate::model::name::NodeIndex;
use crate::store::seam::{Charged, PoolCharge};

impl Session {
    /// Does not block.
    pub(super) fn charge(&self, charge: PoolCharge) {
        let run = self.run;
        self.writer.queue(move |sql| charges::add(sql, run, &charge));
    }

    pub(super) async fn commit_charges(
        self: &Arc<Self>,
        node: NodeIndex,
    ) -> Result<(), JournalError> {
        self.work_for(node, || (), |session, wait| session.writer.flush(wait)).await
    }

    pub(super) async fn take_charges(
        self: &Arc<Self>,
        pool: String,
        taker: u64,
    ) -> Result<Charged, JournalError> {
        self.work(move |Session { writer, run, .. }, wait| {
            writer.transact(wait, |sql| {
                Ok((charges::total(sql, *run, &pool)?, charges::take(sql, *run, &pool, taker)?))
            })
        })
        .await
    }
}
