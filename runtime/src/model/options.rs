//! The table of options: all that `#[op]`, the builder and a pipeline file can set on a node.
//!
//! [`Policy`](super::policy::Policy), the setters of ops and of the builder, the keys of a stage, the
//! rows of `check` and the validator's test of where an option applies all follow from it. A new option
//! is a row here, a key of the macro, and the rule that uses it.

/// Calls the macro `$then` with the table. A row is a key, its type, its default, and the nodes that
/// it [applies](Applies) to. A `plain` one also has the parameter of its setters; the setters of the
/// others change a type, or exist only for ops.
macro_rules! with_options {
    ($then:ident) => {
        $then! {
            plain {
                /// How many tries may follow the first. The default is none.
                retries(retries: u32): u32 = 0, Always;
                /// The wait before the first retry, which doubles with each further one. The default is a second.
                min_backoff(wait: Duration): Duration = Duration::from_secs(1), Always;
                /// The longest wait before a retry. The default is a minute.
                max_backoff(wait: Duration): Option<Duration> = None, Always;
                /// Takes up to this share, from 0 to 1, off each wait, by chance.
                jitter(share: f64): f64 = 0.0, Always;
                /// The time allowed for each attempt.
                timeout(limit: Duration): Option<Duration> = None, Always;
                /// For a fan-out: how many attempts may run at once.
                concurrency(attempts: usize): Option<usize> = None, ToFanOuts;
                /// For a source: how many of its items may be under way, with all that was made from them.
                window(items: usize): Option<usize> = None, ToSources;
                /// How long a short batch waits for more items. The default is a second.
                batch_wait(wait: Duration): Option<Duration> = None, ToBatches;
            }
            other {
                pool: Vec<String> = Vec::new(), Always;
                max_failed_items: Option<Tolerance> = None, ToItems;
                always: bool = false, Always;
                stream: bool = false, ToLists;
                batch: Option<usize> = None, ToBatches;
                unordered: bool = false, ToReaders;
                cache: Caching = Caching::Off, Always;
                version: Option<String> = None, Always;
                store: Storing = Storing::IfFaithful, Always;
            }
        }
    };
}
pub(crate) use with_options;

/// The nodes on which an option means something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Applies {
    Always,
    ToFanOuts,
    ToSources,
    /// To fan-outs and sources.
    ToItems,
    /// To those that return a list, and do not fan out.
    ToLists,
    ToBatches,
    ToReaders,
}
