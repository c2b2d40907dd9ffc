//! Trying a few, looking ahead, redoing a step, ageing, and a nightly job, over whole lists.

use opweave::journal::{Journal, JournalErrorKind, RunStatus};
use opweave::{FaultPlan, Origin, RerunKind, Verdict, Workflow, op};

use super::{Calls, Desk, Dice};

#[op]
async fn topics(#[params] topics: &Vec<u32>) -> Vec<u32> {
    topics.clone()
}

#[op(deps = [topics as topic], each = topic, cache = "24h", uses = [], cost(tokens = topic * 10))]
async fn essay(topic: u32, #[params] style: &u32, #[resource] calls: &Calls) -> u32 {
    calls.note(format!("essay{topic}"));
    topic + style
}

#[op(deps = [essay], each = essay)]
async fn grade(essay: u32, #[resource] calls: &Calls) -> u32 {
    calls.note(format!("grade{essay}"));
    essay % 2
}

#[op(deps = [grade])]
async fn any_passed(grade: &[u32]) -> bool {
    grade.contains(&1)
}

#[op(deps = [grade], when = any_passed)]
async fn prize(grade: &[u32], #[resource] calls: &Calls) -> usize {
    calls.note("prize");
    grade.len()
}

fn class(list: &[u32]) -> Workflow {
    Workflow::of::<prize>().params::<topics>(list.to_vec())
}

#[tokio::test]
async fn a_limited_run_is_partial_and_a_resume_builds_on_it() {
    let desk = Desk::new();
    let (report, calls) = desk.run(class(&[1, 2, 3]).limit(2)).await;
    assert_eq!(
        (report.output::<prize>().unwrap(), &*calls),
        (&2, "essay1 essay2 grade1 grade2 prize")
    );
    let journal = Journal::open(desk.path()).unwrap();
    assert_eq!(journal.run(report.run_id()).unwrap().status, RunStatus::Partial);

    let before = std::fs::read(desk.path()).unwrap();
    let dry_run = desk.set_up(class(&[1, 2, 3]).resume_latest()).dry_run().await.unwrap();
    let node = dry_run.node("essay").unwrap();
    assert_eq!(
        (node.verdict(), node.items_to_run(), node.cost("tokens")),
        (Verdict::Runs, Some(1), 30.0)
    );
    assert!(
        std::fs::read(desk.path()).unwrap() == before
            && std::fs::read_dir(&desk.folder).unwrap().count() == 1
    );

    let (report, calls) = desk.resume(class(&[1, 2, 3])).await;
    assert_eq!(calls, "essay3 grade3 prize");
    assert_eq!(journal.run(report.run_id()).unwrap().status, RunStatus::Succeeded);
    assert_eq!(journal.output::<essay>(report.run_id()).unwrap(), [1, 2, 3]);
    assert_eq!(journal.output::<prize>(report.run_id()).unwrap(), 3);
    assert_eq!(
        journal.output::<nightly_fetch>(report.run_id()).unwrap_err().kind(),
        JournalErrorKind::UnknownNode
    );
}

#[tokio::test]
async fn a_rerun_spares_dependants_whose_input_is_the_same_and_loses_nothing_if_it_fails() {
    let desk = Desk::new();
    desk.run(class(&[1, 2])).await;
    let (report, calls) = desk.resume(class(&[1, 2]).rerun(["essay"])).await;
    assert_eq!(calls, "essay1 essay2");
    assert_eq!(report.node("essay").unwrap().rerun_reason().unwrap().kind(), RerunKind::Asked);

    desk.fail_at("prize", class(&[1, 2]).rerun(["prize"]).resume_latest()).await;
    assert_eq!(Journal::open(desk.path()).unwrap().output::<prize>(report.run_id()).unwrap(), 2);
    assert_eq!(desk.resume(class(&[1, 2])).await.1, "");
    let error = desk.set_up(class(&[]).rerun(["esay"])).check().unwrap_err();
    assert!(
        error.to_string().contains("no node `esay` to rerun; did you mean `essay`?"),
        "{error}"
    );
}

#[tokio::test]
async fn a_list_is_as_old_as_its_oldest_item() {
    let desk = Desk::new();
    let pass = |hours: i64| {
        let text = format!(
            "UPDATE items SET made = made - {0}; UPDATE results SET made = made - {0}",
            hours * 3_600_000
        );
        desk.sql().execute_batch(&text).unwrap();
    };
    let essays = async |list: &[u32]| desk.run(class(list).targets(["essay"])).await.1;
    assert_eq!(essays(&[1]).await, "essay1");
    pass(20);
    assert_eq!(essays(&[1, 2]).await, "essay2");
    assert_eq!(essays(&[1, 2]).await, "");
    pass(5);
    assert_eq!(essays(&[1, 2]).await, "essay1");
}

#[op]
async fn nightly_fetch() -> u32 {
    1
}

#[op(deps = [nightly_fetch])]
async fn nightly_load() {}

#[tokio::test]
async fn a_nightly_job_resumes_an_unfinished_run_and_otherwise_starts_one() {
    let desk = Desk::new();
    let night = |faults| {
        desk.set_up(Workflow::of::<nightly_load>().resume_or_start().faults(faults)).start()
    };
    let first = night(FaultPlan::new().fail("nightly_load", 1));
    let id = first.id().to_owned();
    first.await.unwrap_err();
    let second = night(FaultPlan::new());
    assert_eq!(second.id(), id);
    assert_eq!(
        second.await.unwrap().report().node("nightly_fetch").unwrap().origin(),
        Some(Origin::Reused)
    );
    let third = night(FaultPlan::new()).await.unwrap();
    assert_ne!(third.report().run_id(), id);
    assert_eq!(third.report().node("nightly_fetch").unwrap().origin(), Some(Origin::Computed));
}

#[tokio::test]
async fn a_dry_run_and_the_run_after_it_agree() {
    let mut verdicts = std::collections::HashSet::new();
    for seed in 0..40 {
        let (desk, mut dice, mut id) = (Desk::new(), Dice(seed), None::<String>);
        let (mut list, mut style) = (vec![2, 4], 0);
        for _ in 0..6 {
            match dice.below(5) {
                0 => list.insert(dice.below(list.len()), dice.below(5) as u32),
                1 => style = dice.below(2) as u32,
                2 => id = None,
                _ => {}
            }
            let workflow = id.iter().fold(class(&list).params::<essay>(style), Workflow::resume);
            let workflow = match dice.below(6) {
                0 => workflow.limit(1),
                1 => workflow.rerun([["essay", "grade", "prize"][dice.below(3)]]),
                _ => workflow,
            };
            let dry_run = desk.set_up(workflow.clone()).dry_run().await.unwrap();
            let (report, _) = desk.run(workflow).await;
            id = Some(report.run_id().to_owned());
            for (node, said) in report.nodes().iter().zip(dry_run.nodes()) {
                let agrees = match said.verdict() {
                    Verdict::Reused => node.attempts() == 0 && node.failure().is_none(),
                    Verdict::Skipped => node.failure().is_some(),
                    Verdict::Runs => said.items_to_run().map_or(node.attempts() > 0, |items| {
                        items == node.attempts() as usize
                            && said.cost("tokens") == node.spent("tokens")
                    }),
                    _ => dry_run.nodes().iter().any(|said| said.verdict() == Verdict::Runs),
                };
                assert!(agrees, "seed {seed}, `{}`\n{dry_run}\n{report}", node.id());
                verdicts.insert(said.verdict());
            }
        }
    }
    assert_eq!(verdicts.len(), 4);
}
