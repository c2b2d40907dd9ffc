use serde_json::Value;

use crate::support::Example;

fn crossval() -> Example {
    Example::new(env!("CARGO_BIN_EXE_crossval"))
}

#[test]
fn the_best_setting_is_published_the_same_with_any_number_of_workers() {
    let crossval = crossval();
    let finished = crossval.run("--workers 1", 0);
    assert_eq!(finished.node("fit")["attempts"], 30);
    assert_eq!(finished.node("reject")["state"], "skipped");
    let model = crossval.take("model.json").unwrap();
    // A blocked pump's pressure is too high or too low, which no straight line tells apart.
    assert_eq!(serde_json::from_str::<Value>(&model).unwrap()["model"]["setting"]["degree"], 2);
    crossval.run("--workers 8", 0);
    assert_eq!(crossval.take("model.json").unwrap(), model);
}

#[test]
fn a_weak_model_is_rejected() {
    let crossval = crossval();
    let finished = crossval.run("--set plan.degrees=[1] --set plan.penalties=[1]", 0);
    assert_eq!(finished.says("rejected").node("publish")["state"], "skipped");
    assert_eq!(crossval.take("model.json"), None);
}

#[test]
fn a_resumed_run_fits_nothing_again_and_writes_the_model() {
    let crossval = crossval();
    crossval.write("faults.yaml", "fail: { publish: 1 }");
    crossval.run("--faults faults.yaml", 1);
    assert_eq!(crossval.run("--resume", 0).node("fit")["attempts"], 0);
    assert!(crossval.take("model.json").is_some());
}
