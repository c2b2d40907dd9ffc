//! A list that most often has one element, and then costs no allocation.

use std::ops::{Deref, DerefMut};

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
            Few::Other(none) if none.capacity() == 0 => *self = Few::One(next),
            Few::Other(all) => all.push(next),
            Few::One(_) => self.push_second(next),
        }
    }

    /// Keeps the room that it has.
    #[inline]
    pub(crate) fn clear(&mut self) {
        match self {
            Few::One(_) => *self = Few::NONE,
            Few::Other(all) => all.clear(),
        }
    }

    fn push_second(&mut self, second: T) {
        if let Few::One(first) = std::mem::take(self) {
            *self = Few::Other(vec![first, second]);
        }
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

impl<T> DerefMut for Few<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Few::One(one) => std::slice::from_mut(one),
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
