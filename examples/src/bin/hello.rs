//! A diamond.

fn main() {}
