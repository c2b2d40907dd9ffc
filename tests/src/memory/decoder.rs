//! The decoder of `#[messages]` against damaged input: no panic, and no large allocation.

use std::collections::HashMap;

use opweave::message::Message;
use opweave::profiler::{Control, ProfilerStart, ProfilerStop};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// The inputs stay under 300 bytes. serde alone would reserve 1 MiB for a list that claims to be long.
const MAX_BYTES: u64 = 16 << 10;

#[opweave::messages]
enum Bulk {
    Rows { rows: Vec<Vec<u64>>, index: HashMap<String, Vec<String>>, any: serde_json::Value },
}

#[derive(Debug, Clone)]
enum Damage {
    Replace(u8),
    Insert(u8),
    /// A string, binary, extension, list or map that claims this length.
    Claim(u8, u32),
    Remove,
    Truncate,
}

fn damage() -> impl Strategy<Value = Damage> {
    let long_markers = select(vec![0xdb, 0xc6, 0xc9, 0xdd, 0xdf]);
    prop_oneof![
        3 => any::<u8>().prop_map(Damage::Replace),
        1 => any::<u8>().prop_map(Damage::Insert),
        3 => (long_markers, any::<u32>()).prop_map(|(marker, length)| Damage::Claim(marker, length)),
        1 => Just(Damage::Remove),
        1 => Just(Damage::Truncate),
    ]
}

fn originals() -> Vec<Vec<u8>> {
    let rows = Rows {
        rows: vec![vec![1, 70_000], vec![], vec![u64::MAX]],
        index: [("a".into(), vec!["b".into(), "c".into()])].into(),
        any: serde_json::json!({ "k": [1.5, null, { "deep": [[true]] }] }),
    };
    vec![
        Bulk::from(rows).encode(),
        Control::from(ProfilerStart::new("r1").event_dir("events").ops(["a", "b"])).encode(),
        Control::from(ProfilerStop::new("r1")).encode(),
    ]
}

fn peak_of_decoding<M: Message>(bytes: &[u8]) -> u64 {
    allocation_counter::measure(|| drop(M::decode(bytes).map_err(|error| error.to_string())))
        .bytes_max
}

#[test]
fn the_measure_sees_the_decoders_allocations() {
    let bytes = Control::from(ProfilerStop::new("x".repeat(100_000))).encode();
    assert!(peak_of_decoding::<Control>(&bytes) >= 100_000);
}

proptest! {
    #![proptest_config(Config {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn damaged_messages_cost_little_memory(
        mut bytes in select(originals()),
        damages in prop::collection::vec((any::<Index>(), damage()), 1..4),
    ) {
        for (at, damage) in damages {
            let at = at.index(bytes.len());
            match damage {
                Damage::Replace(byte) => bytes[at] = byte,
                Damage::Insert(byte) => bytes.insert(at, byte),
                Damage::Claim(marker, length) => {
                    bytes.splice(at..=at, [marker].into_iter().chain(length.to_be_bytes()));
                }
                Damage::Remove if bytes.len() > 1 => drop(bytes.remove(at)),
                Damage::Remove | Damage::Truncate => bytes.truncate(at + 1),
            }
        }
        prop_assert!(peak_of_decoding::<Control>(&bytes) < MAX_BYTES);
        prop_assert!(peak_of_decoding::<Bulk>(&bytes) < MAX_BYTES);
    }
}
