use crate::support::Example;

#[test]
fn both_sides_of_the_diamond_meet() {
    let finished = Example::new(env!("CARGO_BIN_EXE_hello")).call(&[]);
    assert_eq!(finished.stdout, "5 words, 27 letters\n");
}
