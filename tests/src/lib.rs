//! The README and the pages under `docs/`, so that their code is compiled and run as doctests.

macro_rules! pages {
    ($($(#[$only:meta])* $name:ident: $path:literal,)*) => {
        $(#[cfg(doctest)] $(#[$only])* #[doc = include_str!(concat!("../../", $path))] mod $name {})*

        /// The pages that are tested, from the root of the repository.
        pub const PAGES: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    code_hash: "docs/code-hash.md",
    command_line: "docs/command-line.md",
    composing: "docs/composing.md",
    controller: "docs/controller.md",
    examples: "docs/examples.md",
    failures: "docs/failures.md",
    journal: "docs/journal.md",
    journal_reference: "docs/journal-reference.md",
    macros: "docs/macros.md",
    ops: "docs/ops.md",
    performance: "docs/performance.md",
    pipeline_files: "docs/pipeline-files.md",
    pools: "docs/pools.md",
    pools_reference: "docs/pools-reference.md",
    profiling: "docs/profiling.md",
    recipes: "docs/recipes.md",
    report: "docs/report.md",
    second_day: "docs/second-day.md",
    streams: "docs/streams.md",
    streams_reference: "docs/streams-reference.md",
    #[cfg(feature = "temporal")]
    temporal: "docs/temporal.md",
    temporal_reference: "docs/temporal-reference.md",
    tutorial: "docs/tutorial.md",
}
