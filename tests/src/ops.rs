//! `#[op]`: every form of parameter and return type, and every place where it may stand.
//!
//! The strict lints here show that generated code raises none of them.
#![deny(clippy::pedantic, missing_debug_implementations, unused_qualifications)]
#![forbid(unsafe_code)]

use std::sync::Arc;

use opweave::{Context, Failure, FailureKind, NodeState, Workflow, op};

use crate::support::{ids, state};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("no route to {0}")]
struct NoRoute(&'static str);

#[tokio::test]
async fn a_dep_is_read_in_the_form_that_is_spelled() {
    /// Has no `Clone`, `Debug` or serde.
    struct Opaque(usize);
    #[op]
    fn words() -> Vec<String> {
        vec!["warp".into(), "weft".into()]
    }
    #[op]
    async fn title() -> String {
        "loom".into()
    }
    #[op]
    fn label() -> &'static str {
        "ab"
    }
    #[op]
    fn opaque() -> Arc<Opaque> {
        Arc::new(Opaque(3))
    }
    #[op(deps = [words, "title", label, opaque])]
    fn lent(words: &[String], title: &str, label: &str, opaque: &Opaque) -> usize {
        words.len() + title.len() + label.len() + opaque.0
    }
    #[op(deps = [words, title as heading, label, opaque])]
    async fn given(
        words: Arc<Vec<String>>,
        mut heading: String,
        label: &'static str,
        opaque: Arc<Opaque>,
    ) -> Opaque {
        heading.push('!');
        Opaque(words.len() + heading.len() + label.len() + opaque.0)
    }

    let run = Workflow::of::<(lent, given)>().run().await.unwrap();
    assert_eq!(run.output::<lent>().unwrap(), &11);
    assert_eq!(run.output::<given>().unwrap().0, 12);
    assert_eq!(lent(&[], "a", "", &Opaque(0)), 1, "it is still a function");
}

#[tokio::test]
async fn a_result_is_known_under_any_alias_and_its_error_by_downcast() {
    type Answer = Result<u32, NoRoute>;
    #[op]
    fn aliased() -> Answer {
        "7".parse().map_err(|_| NoRoute("7"))
    }
    #[op]
    fn typed() -> Answer {
        Err(NoRoute("typed"))
    }
    #[op]
    async fn wrapped() -> anyhow::Result<()> {
        Err(anyhow::Error::new(NoRoute("wrapped")).context("while dialling"))
    }
    #[op]
    fn bare() -> anyhow::Result<()> {
        Err(NoRoute("bare").into())
    }
    #[op]
    fn boxed() -> Result<(), opweave::BoxError> {
        Err(NoRoute("boxed").into())
    }
    #[op]
    fn worded() -> Result<(), &'static str> {
        Err("in words")
    }

    let error =
        Workflow::of::<(aliased, typed, wrapped, bare, boxed, worded)>().run().await.unwrap_err();
    assert_eq!(error.output::<aliased>().unwrap(), &7);
    let failure = |id| error.report().unwrap().node(id).unwrap().failure().unwrap();
    for id in ["typed", "wrapped", "bare", "boxed"] {
        assert_eq!(failure(id).downcast_ref(), Some(&NoRoute(id)));
    }
    assert_eq!(format!("{:#}", failure("wrapped")), "while dialling: no route to wrapped");
    assert_eq!(failure("worded").to_string(), "in words");
    assert_eq!(error.downcast_ref(), Some(&NoRoute("typed")));
}

mod north {
    /// Has the same name as an op of `south`.
    #[opweave::op(name = "north_rows")]
    pub(super) fn rows() -> u32 {
        1
    }
}

mod south {
    use opweave as renamed;

    #[renamed::op(crate = renamed, name = "south_rows")]
    pub(super) fn rows() -> u32 {
        20
    }
}

#[tokio::test]
async fn ops_work_across_modules_under_cfg_with_raw_names_and_in_macros() {
    #[op]
    #[cfg(any())]
    fn r#type() -> NoSuchType {}
    #[op]
    #[cfg(test)]
    fn r#type() -> u32 {
        300
    }
    macro_rules! adder {
        ($name:ident, $dep:path, $ty:ty, $retries:expr, $timeout:literal) => {
            #[op(deps = [$dep as input], retries = $retries, timeout = $timeout)]
            async fn $name(input: $ty) -> u32 {
                input + 4000
            }
        };
    }
    const RETRIES: u32 = 2;
    adder!(first, r#type, &u32, 1, "1m 30s");
    adder!(second, first, u32, RETRIES, 90);
    #[op(deps = [north::rows, south::rows as other, r#type, second])]
    fn total(rows: u32, other: u32, r#type: u32, _second: &u32) -> u32 {
        rows + other + r#type
    }

    let run = Workflow::of::<(total, second)>().run().await.unwrap();
    assert_eq!((run.output::<total>().unwrap(), run.output::<second>().unwrap()), (&321, &8300));
    assert_eq!(ids(run.report()), ["first", "north_rows", "second", "south_rows", "total", "type"]);
}

#[tokio::test]
async fn serde_is_probed_without_breaking_types_that_hold_static_text() {
    type Label = &'static str;
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Tagged {
        tag: &'static str,
    }
    #[op]
    fn labels() -> Vec<Label> {
        vec!["a"]
    }
    #[op(deps = [labels], each = labels)]
    fn tagged(labels: Label) -> Tagged {
        Tagged { tag: labels }
    }
    assert_eq!(
        Workflow::of::<tagged>().run().await.unwrap().output::<tagged>().unwrap()[0].tag,
        "a"
    );
}

#[tokio::test]
async fn a_function_that_never_returns_is_an_op() {
    #[op]
    fn doomed() -> ! {
        panic!("as planned")
    }
    let error = Workflow::of::<doomed>().run().await.unwrap_err();
    let failure = error.report().unwrap().node("doomed").unwrap().failure().unwrap();
    assert_eq!(
        (failure.kind(), failure.to_string().as_str()),
        (FailureKind::Panic, "panicked: as planned")
    );
}

#[tokio::test]
async fn outcomes_tell_every_ending_apart() {
    #[op]
    fn no() -> bool {
        false
    }
    #[op]
    fn errs() -> Result<u32, NoRoute> {
        Err(NoRoute("x"))
    }
    #[op(when = no)]
    fn guarded() -> u32 {
        1
    }
    #[op(deps = [errs])]
    fn blocked() -> u32 {
        1
    }
    #[op(deps = [errs, guarded, blocked, no])]
    fn kinds(
        errs: Result<&u32, &Failure>,
        guarded: Result<&u32, &Failure>,
        blocked: Result<&u32, &Failure>,
        no: Result<&bool, &Failure>,
    ) -> Vec<FailureKind> {
        assert_eq!(no.ok(), Some(&false));
        assert_eq!(blocked.unwrap_err().downcast_ref(), Some(&NoRoute("x")));
        [errs, guarded, blocked].into_iter().map(|outcome| outcome.unwrap_err().kind()).collect()
    }

    let error =
        Workflow::of::<kinds>().run().await.expect_err("a handled failure still fails the run");
    assert_eq!(
        error.output::<kinds>().unwrap(),
        &[FailureKind::Error, FailureKind::Skipped, FailureKind::Upstream]
    );
    assert_eq!(state(error.report().unwrap(), "blocked"), NodeState::UpstreamFailed);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_context_names_the_attempt_and_shares_a_map() {
    #[op]
    fn numbers() -> Vec<u64> {
        (0..500).collect()
    }
    #[op(deps = [numbers], each = numbers, retries = 1, min_backoff = "0s")]
    fn count(numbers: u64, #[context] cx: &Context) -> Result<String, &'static str> {
        assert_eq!((cx.node_id(), cx.item()), ("count", usize::try_from(numbers).ok()));
        let first_key = format!("key{numbers}");
        if cx.attempt() == 1 {
            cx.set(&first_key, cx.idempotency_key());
            return Err("once");
        }
        assert_eq!(*cx.get::<String>(&first_key).unwrap(), cx.idempotency_key());
        // An update may use the map itself.
        cx.update("sum", |sum: Option<&u64>| {
            cx.set("run", cx.run_id().to_owned());
            sum.unwrap() + *cx.get::<u64>("step").unwrap()
        });
        Ok(cx.idempotency_key())
    }

    let workflow = Workflow::of::<count>().share("sum", 7u64).share("step", 2u64);
    for _ in 0..2 {
        let run = workflow.run().await.unwrap();
        assert_eq!(
            run.shared::<u64>("sum").as_deref(),
            Some(&1007),
            "each run has a map of its own"
        );
        assert_eq!(run.shared::<u32>("sum"), None);
        assert_eq!(*run.shared::<String>("run").unwrap(), run.id());
        assert_eq!(
            run.output::<count>().unwrap().iter().collect::<std::collections::BTreeSet<_>>().len(),
            500
        );
    }
}

#[test]
fn an_op_with_a_context_can_be_called_in_a_unit_test() {
    #[op]
    fn greet(#[context] cx: &Context) -> String {
        format!("{} {}", cx.node_id(), cx.attempt())
    }
    assert_eq!(greet(&Context::detached("greet")), "greet 1");
}
