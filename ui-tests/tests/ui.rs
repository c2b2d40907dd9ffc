//! Every file under `cases/` must fail to compile with the output in the `.stderr` file beside it.
//! `TRYBUILD=overwrite cargo test -p opweave-ui-tests` rewrites those files.

#[test]
fn mistakes_are_explained() {
    trybuild::TestCases::new().compile_fail("cases/*/*.rs");
}
