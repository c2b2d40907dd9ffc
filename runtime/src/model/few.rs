//! A list that most often has one element, and then costs no allocation.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Few<T> {
    One(T),
    Other(Vec<T>),
}

impl<T> Few<T> {
    pub(crate) const NONE: Few<T> = Few::Other(Vec::new());

    #[inline]
    pub(crate) fn push(&mut self, next: T) {
        match self {
            Few::Other(none) if none.is_empty() => *self = Few::One(next),
            _ => self.push_further(next),
        }
    }

    fn push_further(&mut self, next: T) {
        let mut all = match std::mem::take(self) {
            Few::One(first) => vec![first],
            Few::Other(all) => all,
        };
        all.push(next);
        *self = Few::Other(all);
    }
}

impl<T> Default for Few<T> {
    fn default() -> Few<T> {
        Few::NONE
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Few::One(one) => std::slice::from_ref(one),
            Few::Other(all) => all,
        }
    }
}

impl<T> FromIterator<T> for Few<T> {
    fn from_iter<I: IntoIterator<Item = T>>(all: I) -> Few<T> {
        let mut few = Few::NONE;
        all.into_iter().for_each(|next| few.push(next));
        few
    }
}
