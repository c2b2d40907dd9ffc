//! Turns what the engine wants of a store into questions for the run's journal, if it has one.

use std::time::Duration;

use super::asking::Awaited;
use super::spec::time_at;
use super::state::Driver;
use crate::engine::{Found, Input, ItemOutput, Known, Made, Opened, Task, TaskId};
use crate::model::name::NodeIndex;
use crate::model::pool::{Charge, Costs, Key};
use crate::model::record::Stop;
use crate::op::Use;
use crate::store::seam::identity_of_batch;
use crate::temporal::blob::Blob;
use crate::temporal::dispatcher::Arrival;
use crate::temporal::questions::{Answer, Answers, Notice, Question, Questions, Sought, Token};
use crate::temporal::wire::{Format, ItemDone, Ticket};

/// The client holds the items that it has looked up. After so many bytes of them it is told which it may forget.
const FORGET_EVERY: u64 = 64 << 20;
/// What an item counts for besides its elements.
const ITEM: u64 = 16 << 10;

impl Driver {
    pub(in crate::temporal) fn questions(&self, from: u64) -> Questions {
        let questions = self.journal.as_ref().map(|journal| journal.questions(from));
        Questions {
            format: Format,
            execution: self.spec.run.execution,
            questions: questions.unwrap_or_default(),
        }
    }

    pub(in crate::temporal) fn hear(&mut self, answers: Answers, now: Duration) {
        match &mut self.journal {
            Some(journal) if answers.execution == self.spec.run.execution => {
                journal.hear(answers, now)
            }
            Some(journal) => journal.give_up(),
            None => {}
        }
    }

    pub(super) fn tell(&mut self, notice: Notice) {
        self.journal.iter_mut().zip([notice]).for_each(|(journal, it)| journal.tell(it, self.now));
    }

    fn ask(&mut self, question: Question, node: NodeIndex, awaited: Awaited) {
        let journal = self.journal.as_mut().expect("only a run with a journal asks");
        journal.ask(question, node, awaited, self.now);
    }

    pub(super) fn recall(&mut self, node: NodeIndex) {
        if self.journal.is_none() {
            self.open(node, false);
        } else if self.engine.is_opening(node) {
            self.ask(Question::Recall(node, self.inputs(node)), node, Awaited::Recall);
        }
    }

    pub(super) fn look_up(&mut self, node: NodeIndex) {
        let sought = self.engine.looking_up(node).iter().map(|&item| {
            Sought(
                self.engine.position(item),
                self.engine.lineage(item).into(),
                self.elements(node, &[item]),
            )
        });
        let page = Vec::from_iter(sought);
        let elements = page.iter().flat_map(|Sought(.., elements)| elements);
        let bytes: u64 = elements.filter_map(|(_, element)| element.blob()).map(Blob::length).sum();
        let length = page.len();
        self.ask(Question::LookUp(node, page), node, Awaited::LookUp(length, Vec::new()));
        let Some(journal) = &mut self.journal else { return };
        journal.looked_up += bytes + ITEM * length as u64;
        if journal.looked_up >= FORGET_EVERY {
            let held = self.engine.keys().map(|key| Token::of(key).key.0);
            let kept = held.chain(journal.open_look_ups()).collect();
            journal.looked_up = 0;
            self.tell(Notice::KeepOnly(kept));
        }
    }

    pub(super) fn save(&mut self, node: NodeIndex) {
        let records = self.engine.take_unsaved(node).into_iter();
        let records = records.map(|record| record.map(|blob| Token::of(&blob))).collect();
        self.ask(Question::Save(node, records), node, Awaited::Save);
    }

    /// Closes a node with this output, after the journal has it.
    pub(super) fn commit(&mut self, node: NodeIndex, known: Known<Blob>) {
        if !self.journal.as_mut().is_some_and(|journal| journal.uncommitted.remove(&node)) {
            return self.handle(Input::Closed(node, Some(known), Ok(())));
        }
        let (output, shape) = (known.value.clone(), known.shape.clone());
        let (item_count, took) = (self.engine.item_count(node), self.engine.running_for(node));
        self.ask(
            Question::Commit { node, output, shape, item_count, took },
            node,
            Awaited::Commit(known),
        );
    }

    /// Those of the items of a running attempt.
    pub(super) fn tokens(&self, Task { id, attempt }: Task) -> Vec<Option<Token>> {
        let is_known = self.journal.is_some() && self.engine.is_running(id);
        let Some(plan) = self.engine.stage(attempt.node).filter(|_| is_known) else {
            return Vec::new();
        };
        self.engine
            .job(id)
            .0
            .iter()
            .map(|&item| self.engine.key(plan, item).map(Token::of))
            .collect()
    }

    pub(super) fn identity(&self, task: Task) -> Option<u128> {
        match task.attempt.item {
            None => self.journal.as_ref()?.identities.get(&task.attempt.node).copied(),
            Some(_) => identity_of_batch(
                self.tokens(task).into_iter().map(|it| it?.identity.map(u128::from)),
            ),
        }
    }

    pub(super) fn note_uses(&mut self, node: NodeIndex, uses: Vec<Use>) {
        for what in uses {
            if self.journal.as_mut().is_some_and(|journal| journal.uses.insert((node, what))) {
                self.tell(Notice::Used(node, what));
            }
        }
    }

    fn charge_pools(&mut self, node: NodeIndex, charge: &Charge) {
        for pool in self.engine.topology().rules(node).pools.clone() {
            self.tell(Notice::Charge(pool, charge.clone()));
        }
    }

    /// Whether the start of this attempt has to be in the journal before its code runs.
    pub(super) fn is_reserved(&self, Task { id, attempt }: Task) -> bool {
        self.journal.is_some()
            && !self.engine.topology().rules(attempt.node).pools.is_empty()
            && (self.spec.nodes[attempt.node.index()].is_rationed
                || !self.engine.estimate(id).1.is_empty())
    }

    pub(super) fn reserve(&mut self, Task { id, attempt }: Task, job: Ticket) {
        let (key, costs) = self.engine.estimate(id);
        let charge = Charge { key, is_start: true, costs: costs.clone(), pause: Duration::ZERO };
        self.charge_pools(attempt.node, &charge);
        self.ask(Question::CommitCharges(attempt.node), attempt.node, Awaited::Charges(job));
    }

    /// Says by how much the estimate of a running attempt was off.
    pub(super) fn correct(&mut self, id: TaskId, node: NodeIndex, spent: &Costs) {
        let ((key, estimate), mut costs) = (self.engine.estimate(id), Costs::default());
        for (unit, amount) in spent.iter().filter(|&(unit, amount)| amount != estimate.of(unit)) {
            costs.add(unit, amount - estimate.of(unit));
        }
        if !costs.is_empty() {
            self.charge_pools(node, &Charge { key, costs, ..Charge::default() });
        }
    }

    /// For an attempt that has been throttled.
    pub(super) fn note_pause(&mut self, node: NodeIndex, key: Key) {
        for pool in self.engine.topology().rules(node).pools.clone() {
            let pause = self.engine.pools()[pool].paused_until(key).since(time_at(self.now));
            self.tell(Notice::Charge(pool, Charge { key, pause, ..Charge::default() }));
        }
    }

    /// When a client that stays silent is given up.
    pub(super) fn journal_deadline(&self) -> Option<Duration> {
        Some(self.journal.as_ref()?.silent_since()?.saturating_add(self.spec.run.patience))
    }

    pub(super) fn take_answers(&mut self) {
        if self.journal_deadline().is_some_and(|deadline| deadline <= self.now) {
            self.journal.iter_mut().for_each(|journal| journal.give_up());
        }
        while let Some((node, awaited, answer)) =
            self.journal.as_mut().and_then(|it| it.poll_answer())
        {
            self.answered(node, awaited, answer);
            self.obey();
        }
    }

    fn answered(&mut self, node: NodeIndex, awaited: Awaited, answer: Answer) {
        // A cleanup goes on without the journal.
        let is_cleanup = self.engine.topology().rules(node).policy.always;
        let (done, stops) = match &answer {
            Answer::Failed { failure, is_final } if !is_cleanup => {
                (Err(failure.0.clone()), *is_final)
            }
            _ => (Ok(()), false),
        };
        match (awaited, answer, done) {
            (Awaited::Recall, _, Err(failure)) => self.handle(Input::Opened(node, Err(failure))),
            (Awaited::Recall, Answer::Reused(known), _) => {
                self.handle(Input::Opened(node, Ok(Opened::Reused(known))))
            }
            (Awaited::Recall, Answer::Run { looks_up, identity }, _) => {
                self.journal
                    .iter_mut()
                    .for_each(|it| it.identities.extend(identity.map(|own| (node, own.into()))));
                self.open(node, looks_up);
            }
            (Awaited::Recall, ..) => {
                self.journal.iter_mut().for_each(|journal| journal.is_incomplete = true);
                self.open(node, false);
            }
            (Awaited::LookUp(length, mut found), _, done) => {
                found.resize(length, Found { key: None, result: None, awaits_position: false });
                self.handle(Input::LookedUp(node, done.map(|()| found)));
            }
            (Awaited::Save, _, done) => self.handle(Input::Saved(node, done)),
            (Awaited::Commit(known), _, done) => {
                self.handle(Input::Closed(node, Some(known), done))
            }
            (Awaited::Charges(job), _, Ok(())) => self.dispatcher.release(job, self.now),
            (Awaited::Charges(job), _, Err(failure)) => {
                self.dispatcher.finish(job, Arrival::Undeliverable(format!("{failure:#}")));
                if self.engine.stage(node).is_some_and(|plan| plan.fans_out()) {
                    self.handle(Input::ItemsLost(node, failure));
                }
                // The node fails before the run stops, or it would only be cancelled.
                self.take_arrivals(self.now);
            }
        }
        if stops {
            self.handle(Input::Stop(Stop::Store));
        }
    }
}

/// What an item has made, with what is to be saved of it.
pub(super) fn item_output(
    ItemDone { made, whole }: ItemDone,
    token: Option<Token>,
) -> ItemOutput<Blob> {
    let record = token.map(|token| {
        let result = if let Made::One(result) = &made { Some(result.clone()) } else { whole };
        Token { result, ..token }.blob()
    });
    ItemOutput { made, record }
}
