//! Fault files.

use std::time::Duration;

use opweave::FaultPlan;

#[test]
fn a_file_says_what_code_does() {
    let yaml = "
fail: {a: 2}
panic: {b: 1}
delay: {a: 1m 30s}
fail_messages: {dispatch: 3}
delay_messages: {result: 250ms}";
    let plan = FaultPlan::new()
        .fail("a", 2)
        .panic("b", 1)
        .delay("a", Duration::from_secs(90))
        .fail_messages(["dispatch"], 3)
        .delay_messages("result", Duration::from_millis(250));
    assert_eq!(FaultPlan::from_yaml(yaml).unwrap(), plan);
}

#[test]
fn the_spelling_of_pytorch_is_understood() {
    let yaml =
        "{num_fail_sends: 3, messages_to_fail: [ping, result], messages_to_delay: {ping: 1.5}}";
    let plan = FaultPlan::new()
        .fail_messages(["ping", "result"], 3)
        .delay_messages("ping", Duration::from_millis(1500));
    assert_eq!(FaultPlan::from_yaml(yaml).unwrap(), plan);
}

#[test]
fn mistakes_have_places() {
    let yaml = "fial: {a: 1}\npanic: {a: -1}\ndelay: {a: -2}\nmessages_to_fail: dispach\nfail: a";
    let error = FaultPlan::from_yaml(yaml).unwrap_err();
    let expected = [
        ("1:1", "did you mean `fail`?"),
        ("2:12", "expected a whole number from 0"),
        ("3:12", "expected a duration"),
        ("4:19", "did you mean `dispatch`?"),
        ("5:7", "expected a map like `{node: 2}`"),
    ];
    assert_eq!(error.problems().len(), expected.len(), "{error}");
    for (problem, (place, cause)) in error.problems().iter().map(ToString::to_string).zip(expected)
    {
        assert!(
            problem.starts_with(&format!("<faults>:{place}: ")) && problem.contains(cause),
            "{problem}"
        );
    }
}
