//! The controller.

mod scripted;
mod table;
