//! Random edits, kills and resumes: a run that gets through always gives what a fresh one would.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use opweave::journal::Journal;
use opweave::{Workflow, op};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Dice;

/// Copies the journal's files in the middle of some op, as a kill would leave them.
struct Killer {
    calls_left: AtomicUsize,
    from: PathBuf,
    to: PathBuf,
}

impl Killer {
    fn tick(&self) {
        if self.calls_left.fetch_sub(1, SeqCst) == 1 {
            for name in ["runs.db", "runs.db-wal"] {
                fs::copy(self.from.join(name), self.to.join(name)).unwrap();
            }
        }
    }
}

struct Model(usize);

#[derive(Clone, Serialize, Deserialize)]
struct Style {
    suffix: usize,
    template: PathBuf,
}

#[op]
async fn documents(#[params] folder: &PathBuf, #[resource] killer: &Killer) -> Vec<PathBuf> {
    killer.tick();
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    files.sort();
    files
}

#[op(deps = [documents], each = documents, cache, uses = [])]
async fn texts(documents: &Path, #[resource] killer: &Killer) -> String {
    killer.tick();
    fs::read_to_string(documents).unwrap()
}

/// Each module stands for one build of the program.
macro_rules! build {
    ($module:ident, $separator:literal) => {
        mod $module {
            use super::*;

            #[op(deps = [texts], each = texts, concurrency = 1, uses = [model.0])]
            pub(super) async fn styled(
                texts: &str,
                #[params] style: &Style,
                #[resource] model: &Model,
                #[resource] killer: &Killer,
            ) -> String {
                // Gives the items before it time to be saved.
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                killer.tick();
                let template = fs::read_to_string(&style.template).unwrap();
                [&template, texts, &model.0.to_string(), &style.suffix.to_string()].join($separator)
            }

            #[op(deps = [styled], uses = [])]
            pub(super) async fn bound(
                styled: &[String],
                #[params] to: &PathBuf,
                #[resource] killer: &Killer,
            ) {
                killer.tick();
                fs::write(to, styled.join("\n")).unwrap();
            }

            pub(super) fn workflow(style: Style, to: &Path) -> Workflow {
                Workflow::of::<bound>().params::<styled>(style).params::<bound>(to.to_owned())
            }
        }
    };
}

build!(dashed, "-");
build!(dotted, ".");

#[tokio::test(start_paused = true)]
async fn a_run_after_random_edits_and_kills_gives_what_a_fresh_one_does() {
    let (mut kills, mut reused) = (0, 0);
    for seed in 0..12 {
        let (mut dice, world, mut home) =
            (Dice(seed), TempDir::new().unwrap(), TempDir::new().unwrap());
        let [docs, template, book, fresh] =
            ["docs", "template", "book", "fresh"].map(|name| world.path().join(name));
        fs::create_dir(&docs).unwrap();
        fs::write(&template, "t").unwrap();
        (0..3).for_each(|doc| fs::write(docs.join(doc.to_string()), "x").unwrap());
        let [mut suffix, mut model, mut build] = [0; 3];
        for round in 0..12 {
            for _ in 0..dice.below(3) {
                let (doc, text) =
                    (docs.join(dice.below(5).to_string()), ["x", "y", "zz"][dice.below(3)]);
                match dice.below(8) {
                    0 | 1 => fs::write(doc, text).unwrap(),
                    2 => _ = fs::remove_file(doc),
                    3 => fs::write(&template, text).unwrap(),
                    4 => _ = fs::remove_file(&book),
                    5 => suffix = dice.below(2),
                    6 => model = dice.below(2),
                    _ => build = dice.below(2),
                }
            }
            let (journal, next_home) = (home.path().join("runs.db"), TempDir::new().unwrap());
            let workflow = |to: &Path, calls_left: usize| {
                let (from, to_home) = (home.path().to_owned(), next_home.path().to_owned());
                [dashed::workflow, dotted::workflow][build](
                    Style { suffix, template: template.clone() },
                    to,
                )
                .params::<documents>(docs.clone())
                .resource(Model(model))
                .resource(Killer {
                    calls_left: calls_left.into(),
                    from,
                    to: to_home,
                })
            };
            let mut journalled = workflow(&book, 1 + dice.below(10)).journal(&journal);
            let runs =
                Journal::open(&journal).and_then(|journal| journal.runs()).unwrap_or_default();
            if let Some(run) = runs.get(dice.below(runs.len() + 1)) {
                journalled = journalled.resume(&run.id);
            }
            let run = journalled.run().await.unwrap();
            reused += run.report().node("styled").unwrap().items().map_or(0, |items| items.reused);
            workflow(&fresh, usize::MAX).run().await.unwrap();
            let [got, wanted] = [&book, &fresh].map(|path| fs::read_to_string(path).unwrap());
            assert_eq!(got, wanted, "seed {seed}, round {round}");
            if next_home.path().join("runs.db").exists() {
                (home, kills) = (next_home, kills + 1);
            }
        }
    }
    assert!(kills > 20 && reused > 20, "{kills} kills, {reused} items reused");
}
