//! A run's open questions to its journal, and whether the client that keeps it is still there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::{Found, Known};
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::op::Use;
use crate::temporal::blob::Blob;
use crate::temporal::questions::{Answer, Answers, Notice, Question};
use crate::temporal::wire::{MAX_REPLY, Ticket, size_of};

/// While the client has been silent for this long nothing starts, since its result might not be kept.
const SILENCE: Duration = Duration::from_secs(2);

/// What an answer is for.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Awaited {
    Recall,
    /// With the number of its items, and what has been found so far.
    LookUp(usize, Vec<Found<Blob>>),
    Save,
    Commit(Known<Blob>),
    /// The job that is held until then.
    Charges(Ticket),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Asking {
    /// Those that the client does not have yet, with their numbers and sizes.
    questions: VecDeque<(u64, usize, Question)>,
    next: u64,
    awaited: BTreeMap<u64, (NodeIndex, Awaited)>,
    answers: VecDeque<(u64, Answer)>,
    silent_since: Duration,
    is_lost: bool,
    /// The journal may lack what a cleanup has done.
    pub(super) is_incomplete: bool,
    /// What stands for a node that is no fan-out in its idempotency key.
    pub(super) identities: BTreeMap<NodeIndex, u128>,
    /// The nodes whose outputs are being put together, and are then to be committed.
    pub(super) uncommitted: BTreeSet<NodeIndex>,
    /// What the client has been told of.
    pub(super) uses: BTreeSet<(NodeIndex, Use)>,
    /// The weight of the items that have been looked up since the client was last told which to remember.
    pub(super) looked_up: u64,
}

fn lost() -> Answer {
    let failure = Portable::error("the client that kept the run's journal is gone");
    Answer::Failed { failure, is_final: true }
}

impl Asking {
    pub(super) fn is_idle(&self) -> bool {
        self.questions.is_empty() && self.awaited.is_empty()
    }

    pub(super) fn tell(&mut self, notice: Notice, now: Duration) {
        self.send(Question::Notice(notice), now);
    }

    pub(super) fn ask(
        &mut self,
        question: Question,
        node: NodeIndex,
        awaited: Awaited,
        now: Duration,
    ) {
        self.send(question, now);
        self.awaited.insert(self.next - 1, (node, awaited));
    }

    fn send(&mut self, question: Question, now: Duration) {
        if self.is_idle() {
            self.silent_since = now;
        }
        for part in question.into_parts() {
            self.questions.push_back((self.next, size_of(&part) + 24, part));
            self.next += 1;
        }
        if self.is_lost {
            self.questions.clear();
            self.answers.push_back((self.next - 1, lost()));
        }
    }

    /// As many as fit into a message.
    pub(super) fn questions(&self, from: u64) -> Vec<(u64, Question)> {
        let (start, mut total) = (self.questions.partition_point(|(number, ..)| *number < from), 0);
        let page = self.questions.range(start..).take_while(|(_, size, _)| {
            total += size;
            total <= MAX_REPLY
        });
        page.map(|(number, _, question)| (*number, question.clone())).collect()
    }

    /// The look-ups that have not been answered in full.
    pub(super) fn open_look_ups(&self) -> impl Iterator<Item = u64> {
        let open = self.awaited.iter().filter(|(_, (_, it))| matches!(it, Awaited::LookUp(..)));
        open.map(|(&number, _)| number)
    }

    pub(super) fn hear(&mut self, Answers { taken, answers, .. }: Answers, now: Duration) {
        self.silent_since = now;
        self.questions.drain(..self.questions.partition_point(|(number, ..)| *number < taken));
        self.answers.extend(answers);
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }

    /// The next answer that is whole. One that has come before is dropped.
    pub(super) fn poll_answer(&mut self) -> Option<(NodeIndex, Awaited, Answer)> {
        loop {
            let (number, mut answer) = self.answers.pop_front()?;
            let Some((_, awaited)) = self.awaited.get_mut(&number) else { continue };
            if let (Awaited::LookUp(length, found), Answer::Found(from, more)) =
                (awaited, &mut answer)
            {
                if *from == found.len() {
                    found.append(more);
                }
                if found.len() < *length {
                    continue;
                }
            }
            let (node, awaited) = self.awaited.remove(&number)?;
            return Some((node, awaited, answer));
        }
    }

    /// Since when the client has owed the run something without a word.
    pub(super) fn silent_since(&self) -> Option<Duration> {
        (!self.is_idle() && !self.is_lost).then_some(self.silent_since)
    }

    pub(super) fn is_behind(&self, now: Duration) -> bool {
        self.silent_since().is_some_and(|since| now.saturating_sub(since) > SILENCE)
    }

    /// Fails all questions, from now on.
    pub(super) fn give_up(&mut self) {
        (self.is_lost, self.is_incomplete) = (true, true);
        self.questions.clear();
        self.answers.extend(self.awaited.keys().map(|&number| (number, lost())));
    }
}
