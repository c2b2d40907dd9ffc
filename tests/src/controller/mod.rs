//! The controller.

mod local;
mod scripted;
mod table;
