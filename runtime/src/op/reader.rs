//! Taking a list element by element.

use std::fmt::{self, Debug};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::port::Port;
use crate::model::failure::Failure;
use crate::model::items::Items;
use crate::model::race::block_on;
use crate::model::value::{Type, Value};

/// The elements of a list as they come, for a parameter `a: Reader<T>`.
///
/// They come in order, unless the op says `unordered`. Items that failed and were tolerated are left
/// out. If the stream fails or is cancelled, the reader gets an error and never a clean end, and its op
/// does not succeed, whatever it returns. An op that returns early stops what only it needed.
///
/// Asking for the next element says that the op is through with the one before. If that was a lease, it
/// may be released then.
///
/// ```
/// use opweave::{Failure, Reader};
///
/// async fn total(mut numbers: Reader<u32>) -> Result<u32, Failure> {
///     let mut total = 0;
///     while let Some(number) = numbers.next().await? {
///         total += *number;
///     }
///     Ok(total)
/// }
///
/// # #[tokio::main] async fn main() {
/// assert_eq!(total(Reader::from(vec![20, 22])).await.unwrap(), 42);
/// # }
/// ```
pub struct Reader<T>(Source<T>);

enum Source<T> {
    Stream(Arc<dyn Port>),
    /// A whole list, before its first element is asked for.
    Whole {
        list: Value,
        port: Arc<dyn Port>,
        copy: Option<fn(&T) -> T>,
    },
    Shared {
        list: Value,
        next: usize,
        copy: fn(&T) -> T,
    },
    Own(std::vec::IntoIter<T>),
    Failed(Failure),
}

impl<T: Send + Sync + 'static> Reader<T> {
    pub(super) fn new(list: &Value, port: &Arc<dyn Port>, copy: Option<fn(&T) -> T>) -> Reader<T> {
        let port = Arc::clone(port);
        Reader(if port.streams_in() {
            Source::Stream(port)
        } else {
            Source::Whole { list: Arc::clone(list), port, copy }
        })
    }

    /// The next element, or `None` after the last. Dropping the future loses no element.
    ///
    /// # Errors
    ///
    /// If the stream has failed, or the run has stopped.
    pub async fn next(&mut self) -> Result<Option<Arc<T>>, Failure> {
        poll_fn(|cx| self.poll_in_turn(cx)).await
    }

    /// [`Reader::next`] for a plain `fn`. It blocks the thread.
    ///
    /// # Errors
    ///
    /// As for [`Reader::next`].
    pub fn blocking_next(&mut self) -> Result<Option<Arc<T>>, Failure> {
        block_on(|cx| self.poll(cx))
    }

    /// The elements as a `Stream`, which ends after an error.
    pub fn into_stream(self) -> ReaderStream<T> {
        ReaderStream(Some(self))
    }

    /// Lets other tasks have the thread now and then, though elements are ready.
    fn poll_in_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Arc<T>>, Failure>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let next = ready!(self.poll(cx));
        budget.made_progress();
        Poll::Ready(next)
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Arc<T>>, Failure>> {
        if matches!(self.0, Source::Whole { .. }) {
            self.0 = std::mem::replace(&mut self.0, Source::Own(Vec::new().into_iter())).opened();
        }
        Poll::Ready(match &mut self.0 {
            Source::Stream(port) => ready!(port.poll_read(cx)).map(|value| {
                value.map(|value| {
                    value.downcast().expect("the validator has checked the stream's type")
                })
            }),
            Source::Shared { list, next, copy } => {
                Ok(next_of(list, next).map(|it| Arc::new(copy(it))))
            }
            Source::Own(elements) => Ok(elements.next().map(Arc::new)),
            Source::Failed(failure) => Err(failure.clone()),
            Source::Whole { .. } => unreachable!("it has just been opened"),
        })
    }
}

impl<T: Send + Sync + 'static> Source<T> {
    /// An `Arc` cannot point into a list, so the list is taken apart if nobody else has it.
    fn opened(self) -> Source<T> {
        let Source::Whole { list, port, copy } = self else { return self };
        drop(port.take_list());
        let owned = match list.downcast::<Vec<T>>() {
            Ok(list) => Arc::try_unwrap(list).map_err(|list| list as Value),
            Err(list) => list.downcast::<Items<T>>().and_then(|list| {
                Ok(Arc::try_unwrap(list)
                    .map_err(|list| list as Value)?
                    .into_iter()
                    .flatten()
                    .collect())
            }),
        };
        match (owned, copy) {
            (Ok(elements), _) => Source::Own(elements.into_iter()),
            (Err(list), Some(copy)) => Source::Shared { list, next: 0, copy },
            (Err(_), None) => Source::Failed(Failure::new(format!(
                "its list is also held whole, so a `Reader` needs copies; derive `Clone` for `{}`",
                Type::of::<T>()
            ))),
        }
    }
}

fn next_of<'a, T: 'static>(list: &'a Value, next: &mut usize) -> Option<&'a T> {
    loop {
        *next += 1;
        let outcome = match list.downcast_ref::<Items<T>>() {
            Some(items) => items.get(*next - 1)?,
            None => Ok(list.downcast_ref::<Vec<T>>()?.get(*next - 1)?),
        };
        if let Ok(element) = outcome {
            return Some(element);
        }
    }
}

/// For unit tests.
impl<T> From<Vec<T>> for Reader<T> {
    fn from(elements: Vec<T>) -> Reader<T> {
        Reader(Source::Own(elements.into_iter()))
    }
}

impl<T> Debug for Reader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

/// It blocks, so it is for a plain `fn`.
impl<T: Send + Sync + 'static> IntoIterator for Reader<T> {
    type Item = Result<Arc<T>, Failure>;
    type IntoIter = ReaderIter<T>;

    fn into_iter(self) -> ReaderIter<T> {
        ReaderIter(Some(self))
    }
}

/// A [`Reader`] as an iterator, which ends after an error.
#[derive(Debug)]
pub struct ReaderIter<T>(Option<Reader<T>>);

/// A [`Reader`] as a `Stream`, which ends after an error.
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is polled"]
pub struct ReaderStream<T>(Option<Reader<T>>);

/// It never pins an element.
impl<T> Unpin for ReaderStream<T> {}

fn fused<T>(
    reader: &mut Option<Reader<T>>,
    next: Result<Option<Arc<T>>, Failure>,
) -> Option<Result<Arc<T>, Failure>> {
    reader.take_if(|_| !matches!(next, Ok(Some(_))));
    next.transpose()
}

impl<T: Send + Sync + 'static> Iterator for ReaderIter<T> {
    type Item = Result<Arc<T>, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.0.as_mut()?.blocking_next();
        fused(&mut self.0, next)
    }
}

impl<T: Send + Sync + 'static> Stream for ReaderStream<T> {
    type Item = Result<Arc<T>, Failure>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(reader) = &mut self.0 else { return Poll::Ready(None) };
        let next = ready!(reader.poll_in_turn(cx));
        Poll::Ready(fused(&mut self.0, next))
    }
}
