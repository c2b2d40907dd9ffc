use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::CString;
use std::fmt::Debug;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU8;

use indexmap::{IndexMap, IndexSet};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::format::{MAX_DEPTH, VERSION};
use super::*;

#[track_caller]
fn comes_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    let bytes = encode(&value).unwrap();
    assert_eq!(decode::<T>(&bytes).unwrap(), value);
    Content::of(&bytes).unwrap();
}

fn hash(value: &impl Serialize) -> Content {
    Content::of(&encode(value).unwrap()).unwrap()
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Shape {
    Dot,
    Circle(u8),
    Line(u8, u8),
    Rect { wide: i16, label: Option<Option<String>> },
}

fn shapes() -> Vec<Shape> {
    let rect = Shape::Rect { wide: -3, label: Some(None) };
    vec![Shape::Dot, Shape::Circle(200), Shape::Line(1, 2), rect]
}

#[test]
fn scalars_come_back() {
    comes_back((u8::MAX, u16::MAX, u32::MAX, u64::MAX, u128::MAX, 0u128));
    comes_back((i8::MIN, i16::MIN, i32::MIN, i64::MIN, i128::MIN, i128::MAX, -1));
    comes_back((true, false, (), char::MAX, "größe\0".to_owned()));
    comes_back(CString::new("bytes").unwrap());
}

#[test]
fn floats_keep_their_bits() {
    for bits in [f64::NAN.to_bits() | 0xbeef, (-0.0f64).to_bits(), f64::INFINITY.to_bits(), 1] {
        let back: f64 = decode(&encode(&f64::from_bits(bits)).unwrap()).unwrap();
        assert_eq!(back.to_bits(), bits);
    }
    let back: f32 = decode(&encode(&f32::from_bits(0xffc0_0001)).unwrap()).unwrap();
    assert_eq!(back.to_bits(), 0xffc0_0001);
}

#[test]
fn nested_options_stay_apart() {
    comes_back(vec![None, Some(None), Some(Some(None)), Some(Some(Some(())))]);
}

#[test]
fn maps_take_any_keys() {
    comes_back(shapes().into_iter().zip(0..).collect::<BTreeMap<_, u8>>());
    comes_back(HashMap::from([((1, Some(true)), 'a'), ((1, None), 'b')]));
    comes_back(BTreeMap::from([(4u8, 4u8)]));
}

#[test]
fn every_enum_representation_comes_back() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Address(IpAddr),
        Number(i64),
        Shapes(Vec<Shape>),
        Table { rows: BTreeMap<u32, Option<Option<u8>>> },
        Nothing,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Internal {
        Empty,
        Full { shapes: Vec<Shape>, raw: Vec<u8> },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind", content = "body")]
    enum Adjacent {
        Empty,
        Pair(u8, u128),
    }
    comes_back(shapes());
    comes_back(vec![
        Untagged::Address([10, 0, 0, 1].into()),
        Untagged::Number(-7),
        Untagged::Shapes(shapes()),
        Untagged::Table { rows: [(1, None), (2, Some(None))].into() },
        Untagged::Nothing,
    ]);
    comes_back([Internal::Empty, Internal::Full { shapes: shapes(), raw: vec![0, 255] }]);
    comes_back([Adjacent::Empty, Adjacent::Pair(1, u128::MAX)]);
}

#[test]
fn flattened_and_omitted_fields_come_back() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Id(u8);
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        ids: Vec<Id>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(flatten)]
        rest: HashMap<String, Shape>,
    }
    let rest = shapes().into_iter().map(|shape| (format!("{shape:?}"), shape)).collect();
    comes_back(Row { ids: vec![Id(1), Id(2)], note: None, rest });
}

#[test]
fn a_byte_vector_takes_a_byte_each() {
    let bytes: Vec<u8> = (0..=255).collect();
    assert_eq!(encode(&bytes).unwrap().len(), 256 + 4);
    comes_back((bytes, [7u8; 3], Vec::<u8>::new(), (1u8, 2u16)));
}

#[test]
fn a_borrowing_type_encodes_and_does_not_decode() {
    assert!(matches!(decode::<&'static str>(&encode("a").unwrap()), Err(CodecError::Refused(_))));
}

#[test]
fn the_hash_ignores_the_order_of_hash_maps_and_sets() {
    let build =
        || -> HashMap<u32, HashSet<u32>> { (0..50).map(|key| (key, (0..key).collect())).collect() };
    assert_ne!(encode(&build()), encode(&build()));
    assert_eq!(hash(&build()), hash(&build()));
    assert_ne!(hash(&vec![1, 2]), hash(&vec![2, 1]));
    assert_ne!(hash(&HashMap::from([(1, 2), (3, 4)])), hash(&HashMap::from([(1, 4), (3, 2)])));
}

#[test]
fn an_ordered_map_keeps_its_order_and_hashes_by_it() {
    let (forward, backward) =
        (IndexMap::from([('a', 1u32), ('b', 2)]), IndexMap::from([('b', 2u32), ('a', 1)]));
    assert_eq!(encode(&backward).unwrap(), [1, 25, 16, b'b', 6, 2, 16, b'a', 6, 1, 0]);
    assert_ne!(hash(&backward), hash(&forward));
    assert_ne!(hash(&IndexSet::from([1, 2])), hash(&IndexSet::from([2, 1])));
    let back: IndexMap<char, u32> = decode(&encode(&backward).unwrap()).unwrap();
    assert!(back.keys().eq(backward.keys()));
}

/// Writes its entries one by one, as `serde_json`'s map does.
struct Entries(IndexMap<u32, u32>);

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}

#[test]
fn the_order_of_an_unknown_map_counts_but_not_for_its_key() {
    let forward = hash(&Entries([(1, 2), (3, 4)].into()));
    let backward = hash(&Entries([(3, 4), (1, 2)].into()));
    assert_ne!(forward, backward);
    let unordered = hash(&HashMap::from([(1u32, 2u32), (3, 4)]));
    assert_eq!([forward.hash, backward.hash], [unordered.hash; 2]);
}

#[test]
fn a_long_list_is_hashed_in_pieces_to_the_same_content() {
    #[track_caller]
    fn check(list: &impl Serialize, most_held: usize) {
        let mut held = 0;
        let content = Survey::new(Paths::Ignored)
            .hash(|survey| encode_for(list, Some(survey)).inspect(|rest| held = rest.len()))
            .unwrap();
        assert_eq!(content, hash(list));
        assert!(held <= most_held, "{held}");
    }
    check(&Vec::from_iter((0..50_000).map(|n| format!("number {n}"))), 70_000);
    let map_at = |n| (n == 90_000).then(|| Entries([(2, n), (1, n)].into()));
    check(&Vec::from_iter((0..200_000).map(map_at)), 70_000);
    check(&("x".repeat(70_000), 1u8, 2u8), 10);
    check(&vec![7u8; 100_000], 100_010);
    check(&shapes(), 100);
    check(&("nothing to sort", Some(1.5), vec![vec![7u8; 3]], Ok::<_, ()>('c')), 100);
}

#[test]
fn a_survey_finds_paths_and_what_can_change_at_any_depth() {
    #[derive(Serialize)]
    #[serde(transparent)]
    struct Wrapped(PathBuf);
    let value = (
        BTreeMap::from([(Path::new("key"), Some(Box::<Path>::from(Path::new("boxed"))))]),
        "text",
        vec![Wrapped("wrapped".into())],
    );
    let found = |paths| {
        let mut survey = Survey::new(paths);
        encode_for(&value, Some(&mut survey)).unwrap();
        assert_eq!(survey.mutable, None);
        survey.paths
    };
    assert_eq!(found(Paths::Named), ["key", "boxed"].map(Path::new));
    assert_eq!(found(Paths::AlsoWrapped), ["key", "boxed", "wrapped"].map(Path::new));

    fn mutable(value: &impl Serialize) -> Option<&'static str> {
        let mut survey = Survey::new(Paths::Ignored);
        encode_for(value, Some(&mut survey)).unwrap();
        survey.mutable
    }
    assert_eq!(mutable(&IndexMap::from([(1, Box::new(Mutex::new(1)))])), Some("Mutex"));
    assert!(mutable(&[Some(AtomicU8::new(0))]).unwrap().starts_with("Atomic"));
}

#[test]
fn depth_is_bounded_alike_on_both_sides() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    struct Tree(Vec<Tree>);
    let tree = |depth| (1..depth).fold(Tree(vec![]), |tree, _| Tree(vec![tree]));
    comes_back(tree(MAX_DEPTH));
    assert_eq!(encode(&tree(MAX_DEPTH + 1)), Err(CodecError::TooDeep));

    let mut bottomless = vec![format::Tag::Seq as u8; 100_000];
    bottomless[0] = VERSION;
    assert_eq!(decode::<Tree>(&bottomless), Err(CodecError::TooDeep));
    assert_eq!(Content::of(&bottomless), Err(CodecError::TooDeep));
}

#[test]
fn damaged_input_is_an_error() {
    let bytes = encode(&(shapes(), u128::MAX, 1.5, "text")).unwrap();
    for length in 0..bytes.len() {
        assert!(decode::<IgnoredAny>(&bytes[..length]).is_err());
        assert!(Content::of(&bytes[..length]).is_err());
    }
    assert_eq!(decode::<()>(&[VERSION, 1, 1]), Err(CodecError::Damaged));
    assert_eq!(decode::<()>(&[9, 1]), Err(CodecError::Version(9)));
    let endless_text = [&[VERSION, 17][..], &[0xff; 8], &[0x7f]].concat();
    assert_eq!(decode::<String>(&endless_text), Err(CodecError::Damaged));
    assert_eq!(decode::<(i32,)>(&encode(&(1, 2)).unwrap()), Err(CodecError::Surplus));
}
