//! A diamond: `words` and `letters` both read `greeting`, and run at the same time.

use opweave::{Workflow, op};

#[op]
async fn greeting() -> String {
    "hello from four small functions".to_owned()
}

#[op(deps = [greeting])]
fn words(greeting: &str) -> usize {
    greeting.split_whitespace().count()
}

#[op(deps = [greeting])]
fn letters(greeting: &str) -> usize {
    greeting.chars().filter(|c| c.is_alphabetic()).count()
}

#[op(deps = [words, letters])]
fn summary(words: usize, letters: usize) -> String {
    format!("{words} words, {letters} letters")
}

#[tokio::main]
async fn main() -> Result<(), opweave::Error> {
    let run = Workflow::of::<summary>().run().await?;
    println!("{}", run.output::<summary>()?);
    Ok(())
}
