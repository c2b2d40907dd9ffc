//! The output of a fan-out in which items may fail.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::failure::{Failure, FailureKind};

/// The output of a fan-out with `max_failed_items`: one outcome per element of its list, in order.
///
/// ```
/// use opweave::{Failure, Items};
///
/// let items: Items<u32> = [Ok(1), Err(Failure::new("no answer")), Ok(3)].into_iter().collect();
/// assert_eq!(items.ok().sum::<u32>(), 4);
/// assert_eq!(items.failed().map(|(index, _)| index).collect::<Vec<_>>(), [1]);
/// ```
///
/// Through serde a failure keeps its kind and its message, and loses its type.
#[derive(Debug, Clone)]
pub struct Items<T>(Vec<Result<T, Failure>>);

impl<T> Items<T> {
    /// The number of outcomes, which is the length of the list.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the list was empty.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The outcome for the element at `index`.
    pub fn get(&self, index: usize) -> Option<Result<&T, &Failure>> {
        self.0.get(index).map(Result::as_ref)
    }

    /// Every outcome, in the order of the list.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self.0.iter())
    }

    /// The successes, in order.
    pub fn ok(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.iter().flatten()
    }

    /// The failures, each with its index.
    pub fn failed(&self) -> impl Iterator<Item = (usize, &Failure)> {
        self.iter().enumerate().filter_map(|(index, outcome)| Some((index, outcome.err()?)))
    }
}

impl<T> FromIterator<Result<T, Failure>> for Items<T> {
    fn from_iter<I: IntoIterator<Item = Result<T, Failure>>>(outcomes: I) -> Items<T> {
        Items(outcomes.into_iter().collect())
    }
}

impl<T> Default for Items<T> {
    fn default() -> Items<T> {
        Items(Vec::new())
    }
}

/// The outcomes of an [`Items`], by value.
#[derive(Debug, Clone)]
pub struct IntoIter<T>(std::vec::IntoIter<Result<T, Failure>>);

/// The outcomes of an [`Items`], by reference.
#[derive(Debug)]
pub struct Iter<'a, T>(std::slice::Iter<'a, Result<T, Failure>>);

macro_rules! outcomes {
    ($iterator:ty, $item:ty, $convert:expr) => {
        impl<'a, T> Iterator for $iterator {
            type Item = $item;

            fn next(&mut self) -> Option<$item> {
                self.0.next().map($convert)
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                self.0.size_hint()
            }
        }

        impl<'a, T> DoubleEndedIterator for $iterator {
            fn next_back(&mut self) -> Option<$item> {
                self.0.next_back().map($convert)
            }
        }

        impl<'a, T> ExactSizeIterator for $iterator {}
    };
}

outcomes!(IntoIter<T>, Result<T, Failure>, std::convert::identity);
outcomes!(Iter<'a, T>, Result<&'a T, &'a Failure>, Result::as_ref);

impl<T> IntoIterator for Items<T> {
    type Item = Result<T, Failure>;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self.0.into_iter())
    }
}

impl<'a, T> IntoIterator for &'a Items<T> {
    type Item = Result<&'a T, &'a Failure>;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T: Serialize> Serialize for Items<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let as_text = |failure: &Failure| (failure.kind().as_str(), format!("{failure:#}"));
        serializer.collect_seq(self.iter().map(|outcome| outcome.map_err(as_text)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Items<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Items<T>, D::Error> {
        let outcomes = Vec::<Result<T, (String, String)>>::deserialize(deserializer)?;
        let read = |outcome: Result<T, (String, String)>| match outcome {
            Ok(value) => Ok(Ok(value)),
            Err((name, message)) => FailureKind::ALL
                .into_iter()
                .find(|kind| kind.as_str() == name)
                .map(|kind| Err(Failure::with_kind(kind, message)))
                .ok_or_else(|| D::Error::custom(format_args!("unknown kind of failure `{name}`"))),
        };
        outcomes.into_iter().map(read).collect()
    }
}
