//! The rules. Each file adds one concern to [`Step`].

mod attempts;
mod batches;
mod budgets;
mod interrupts;
mod items;
mod lanes;
mod lists;
mod nodes;
mod restart;
mod stages;
mod starts;
mod step;
mod stops;
mod streams;

pub(super) use step::Step;
