//! `#[messages]`, as a user's crate sees it, and the bytes of the profiler's messages.

#![deny(warnings, missing_docs, clippy::pedantic)]

use std::collections::BTreeMap;

use opweave::message::{DecodeError, Message};
use opweave::profiler::{Control, ProfilerStart, ProfilerStop};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Point {
    x: i32,
    y: i32,
}

type Note = Option<String>;

#[opweave::messages]
enum Robot {
    Move {
        to: Point,
        #[message(default = 2.5)]
        speed: f64,
        #[message(default = "walk", rename = "how")]
        gait: String,
        note: Note,
    },
    #[message(rename = "bye")]
    Stop {
        #[message(omit_none)]
        reason: Option<String>,
        #[message(default)]
        r#loop: BTreeMap<u8, Vec<u8>>,
    },
    Error,
}

fn hex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

/// A map of short keys and ready-made values.
fn map(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0x80 | u8::try_from(entries.len()).unwrap()];
    for (key, value) in entries {
        bytes.extend(text(key).iter().chain(*value));
    }
    bytes
}

fn text(short: &str) -> Vec<u8> {
    [&[0xa0 | u8::try_from(short.len()).unwrap()], short.as_bytes()].concat()
}

const NIL: &[u8] = &[0xc0];

#[test]
fn the_profilers_messages_have_pythons_bytes() {
    let stop = "82a474797065ad70726f66696c65725f73746f70a672756e5f6964c0";
    let start = "85a474797065ae70726f66696c65725f7374617274a672756e5f6964a27231b374726163655f706174685f\
                 74656d706c617465a174a96576656e745f646972c0ac656e61626c655f746f726368c3";
    let messages: [(Control, _); 2] = [
        (ProfilerStop::any().into(), stop),
        (ProfilerStart::new("r1").trace_path_template("t").into(), start),
    ];
    for (message, bytes) in messages {
        assert_eq!(message.encode(), hex(bytes));
        assert_eq!(Control::decode(&hex(bytes)), Ok(message));
    }
}

#[test]
fn nil_is_none_or_the_declared_default_or_an_error() {
    #[opweave::messages]
    enum Tank {
        Fill {
            litres: u64,
            #[message(default = true)]
            slowly: bool,
            #[message(default = Some(3))]
            limit: Option<u8>,
            #[message(default = 1, nil = 2)]
            valve: u8,
        },
    }
    let kind = text("fill");
    let decode =
        |entries: &[(&str, &[u8])]| Tank::decode(&map(&[&[("type", &*kind)], entries].concat()));
    let nils = decode(&[("litres", &[7]), ("slowly", NIL), ("limit", NIL), ("valve", NIL)]);
    assert_eq!(nils, Ok(Fill { litres: 7, slowly: true, limit: None, valve: 2 }.into()));
    let missing = decode(&[("litres", &[7])]);
    assert_eq!(missing, Ok(Fill { litres: 7, slowly: true, limit: Some(3), valve: 1 }.into()));
    let required = decode(&[("litres", NIL)]).unwrap_err();
    assert!(matches!(required, DecodeError::InvalidValue { key: "litres", .. }));
    assert!(required.to_string().ends_with("nil, but the field is no option and has no default"));
}

#[test]
fn a_missing_key_takes_its_default() {
    let start = |extra: &[(&str, &[u8])]| {
        let (kind, id) = (text("profiler_start"), text("r"));
        let required = [("run_id", &*id), ("trace_path_template", &id), ("type", &kind)];
        ProfilerStart::try_from(Control::decode(&map(&[extra, &required].concat())).unwrap())
            .unwrap()
    };
    assert_eq!(start(&[]), ProfilerStart::new("r").trace_path_template("r"));
    assert!(!start(&[("enable_torch", NIL)]).enable_trace);
    assert_eq!(start(&[("later", &[0x92, 0x01, 0x81, 0x02, 0xd4, 0x05, 0x00])]), start(&[]));
    assert_eq!(start(&[("config", &map(&[("with_stack", &[0xc3])]))]).config.unwrap().ops, None);
    let stop = Control::decode(&map(&[("type", &text("profiler_stop"))]));
    assert_eq!(stop, Ok(ProfilerStop::any().into()));

    let to = map(&[("x", &[1]), ("y", &[0xff])]);
    let moved = Move { to: Point { x: 1, y: -1 }, speed: 2.5, gait: "walk".into(), note: None };
    assert_eq!(Robot::decode(&map(&[("type", &text("move")), ("to", &to)])), Ok(moved.into()));
    let without_default = Robot::decode(&map(&[("type", &text("move")), ("to", NIL)]));
    assert!(matches!(without_default, Err(DecodeError::InvalidValue { key: "to", .. })));
}

#[test]
fn bytes_are_bin_and_a_kind_is_its_name() {
    #[derive(opweave::States)]
    enum Job {
        #[state(initial, to = [TimedOut])]
        Queued,
        #[state(terminal)]
        TimedOut,
    }
    #[opweave::messages]
    enum Upload {
        Part { data: Vec<u8>, more: Option<Vec<u8>>, list: Vec<Vec<u8>>, job: JobKind },
    }
    let mut job = Job::Queued;
    job.transition(Job::TimedOut).unwrap();
    let part = Upload::from(Part {
        data: vec![1, 200],
        more: Some(vec![]),
        list: vec![vec![3]],
        job: job.kind(),
    });
    let wire = |data: &[u8], job| {
        map(&[
            ("type", &text("part")),
            ("data", data),
            ("more", &[0xc4, 0]),
            ("list", &[0x91, 0xc4, 1, 3]),
            ("job", &text(job)),
        ])
    };
    assert_eq!(part.encode(), wire(&[0xc4, 2, 1, 200], "TIMED_OUT"));
    assert_eq!(Upload::decode(&part.encode()).as_ref(), Ok(&part));
    assert_eq!(Upload::decode(&wire(&[0x92, 1, 0xcc, 200], "TIMED_OUT")), Ok(part));
    let unknown = Upload::decode(&wire(&[0x90], "TIMEDOUT")).unwrap_err();
    assert!(unknown.to_string().contains("unknown state `TIMEDOUT`"), "{unknown}");
}

#[tokio::test]
async fn a_handler_may_be_async_and_reply_with_a_message_of_the_same_name()
-> Result<(), tokio::task::JoinError> {
    #[opweave::messages(async, reply = Answer, prefix)]
    enum Ask {
        Count { step: u8 },
        Reset,
    }
    #[opweave::messages(reply = bool)]
    enum Answer {
        Count { total: u8 },
        Ok,
    }
    struct Counter(u8);
    impl AskHandler for Counter {
        async fn count(&mut self, message: AskCount) -> Answer {
            tokio::task::yield_now().await;
            Count { total: self.0 + message.step }.into()
        }
        async fn reset(&mut self, _: AskReset) -> Answer {
            Ok {}.into()
        }
    }
    impl AnswerHandler for Counter {
        fn count(&mut self, message: Count) -> bool {
            message.total == self.0
        }
        fn ok(&mut self, _: Ok) -> bool {
            false
        }
    }
    let asked = async { Ask::from(AskCount { step: 2 }).dispatch(&mut Counter(1)).await };
    assert!(tokio::spawn(asked).await?.dispatch(&mut Counter(3)));
    assert_eq!(Ask::from(AskReset).dispatch(&mut Counter(1)).await.kind(), AnswerKind::Ok);
    Ok(())
}

#[test]
fn renames_and_omitted_options_show_on_the_wire() {
    let stop = |reason: Option<&str>| {
        Robot::from(Stop { reason: reason.map(Into::into), r#loop: BTreeMap::new() }).encode()
    };
    assert_eq!(stop(None), map(&[("type", &text("bye")), ("loop", &[0x80])]));
    assert_eq!(
        stop(Some("x")),
        map(&[("type", &text("bye")), ("reason", &text("x")), ("loop", &[0x80])])
    );
    assert_eq!(RobotKind::ALL.map(RobotKind::name), ["move", "bye", "error"]);
    assert_eq!("bye".parse(), Ok(RobotKind::Stop));
}

#[test]
fn dispatch_calls_the_method_of_the_message() {
    struct Log(Vec<String>);
    impl RobotHandler for Log {
        fn r#move(&mut self, message: Move) {
            self.0.push(message.gait);
        }
        fn stop(&mut self, message: Stop) {
            self.0.extend(message.reason);
        }
        fn error(&mut self, _: Error) {
            self.0.push("error".into());
        }
    }
    let mut log = Log(Vec::new());
    for message in samples() {
        message.dispatch(&mut log as &mut dyn RobotHandler);
    }
    assert_eq!(log.0, ["hop", "tired", "error"]);
    assert_eq!(Stop::try_from(Robot::from(Error)), Err(Robot::Error(Error)));
}

fn samples() -> [Robot; 3] {
    let note = Some("é".repeat(200));
    [
        Move { to: Point { x: i32::MIN, y: 300 }, speed: 0.1, gait: "hop".into(), note }.into(),
        Stop { reason: Some("tired".into()), r#loop: [(1, vec![7; 20])].into() }.into(),
        Error.into(),
    ]
}

#[test]
fn bad_bytes_get_an_error_that_says_what_is_wrong() {
    let error = |bytes: &[u8]| Control::decode(bytes).unwrap_err().to_string();
    let stop = text("profiler_stop");
    let nested = |depth| [vec![0x91; depth], vec![0]].concat();
    let cases = [
        (vec![], "a message must be a MessagePack map"),
        (map(&[]), "the message lacks the key `type`"),
        (
            map(&[("type", &text("profiler_sotp"))]),
            "unknown message kind `profiler_sotp`; did you mean `profiler_stop`?",
        ),
        (map(&[("type", &text("profiler_start"))]), "the message lacks the key `run_id`"),
        (map(&[("type", &stop), ("type", &stop)]), "the message has the key `type` twice"),
        (
            map(&[("type", &stop), ("run_id", &[7])]),
            "the message's `run_id` is invalid: invalid type: integer `7`, expected a string",
        ),
        (
            map(&[("type", &stop), ("x", &hex("ddffffffff"))]),
            "the message is cut short, or is not MessagePack",
        ),
        (map(&[("type", &stop), ("x", &nested(128))]), "the message is nested more than 128 deep"),
        (
            [map(&[("type", &stop)]), vec![0; 2]].concat(),
            "the message is followed by 2 more bytes; send one message at a time",
        ),
    ];
    for (bytes, expected) in cases {
        assert_eq!(error(&bytes), expected);
    }
    assert!(Control::decode(&map(&[("type", &stop), ("x", &nested(127))])).is_ok());
}

#[cfg(unix)]
#[test]
fn a_field_that_cannot_be_serialized_is_an_error() {
    use std::os::unix::ffi::OsStringExt;

    #[opweave::messages(crate = opweave)]
    #[derive(Debug)]
    enum Files {
        Open { path: std::path::PathBuf },
    }
    let open = Files::from(Open { path: std::ffi::OsString::from_vec(vec![0xff]).into() });
    let error = open.try_encode().unwrap_err().to_string();
    assert!(error.starts_with("cannot encode `path` of the message `open`: "), "{error}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn messages_come_back_as_they_were_sent(
        (x, y) in any::<(i32, i32)>(),
        gait in ".{0,300}",
        reason in any::<Option<String>>(),
        r#loop in any::<BTreeMap<u8, Vec<u8>>>(),
    ) {
        let moved = Move { to: Point { x, y }, speed: x.into(), gait, note: reason.clone() };
        for message in [Robot::from(moved), Stop { reason, r#loop }.into()] {
            prop_assert_eq!(Robot::decode(&message.encode()), Ok(message));
        }
    }
}
