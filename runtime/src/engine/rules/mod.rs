//! The rules. Each file adds one concern to [`Step`].

mod attempts;
mod batches;
mod budgets;
mod children;
mod interrupts;
mod items;
mod lanes;
mod lists;
mod nodes;
mod records;
mod restart;
mod stages;
mod starts;
mod step;
mod stops;
mod streams;

pub(super) use step::Step;
