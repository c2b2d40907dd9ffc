//! `--set` changes the key that it names to what was typed, and nothing else.

use std::collections::{BTreeMap, HashSet};

use opweave::{Op, Workflow, op};
use serde::{Deserialize, Serialize, Serializer};

/// Declares an op that gives back its params.
macro_rules! echo {
    ($name:ident: $params:ty) => {
        #[op]
        async fn $name(#[params] params: &$params) -> $params {
            params.clone()
        }
    };
}

/// The params that `O` sees with these flags, or why it was refused.
async fn seen<O: Op<Output: Clone>>(
    workflow: Workflow,
    flags: &[&str],
) -> Result<O::Output, String> {
    let set = |workflow: Workflow, flag: &&str| {
        let (path, value) = flag.split_once('=').unwrap();
        workflow.set_param(path, value)
    };
    match flags.iter().fold(workflow, set).run().await {
        Ok(run) => Ok(run.output::<O>().unwrap().clone()),
        Err(error) => Err(error.to_string()),
    }
}

async fn over_code<O: Op<Output: Clone>>(
    params: O::Params,
    flags: &[&str],
) -> Result<O::Output, String> {
    seen::<O>(Workflow::of::<O>().params::<O>(params), flags).await
}

fn stars<T, S: Serializer>(_: &T, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str("***")
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Filter {
    #[serde(skip_serializing_if = "Option::is_none", alias = "max")]
    limit: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    prefix: String,
    #[serde(skip_serializing_if = "is_zero")]
    offset: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
}

const BLANK: Filter =
    Filter { limit: None, exclude: Vec::new(), prefix: String::new(), offset: 0, strict: false };

impl Default for Filter {
    fn default() -> Self {
        Self {
            limit: Some(100),
            exclude: vec!["old".into()],
            prefix: "p".into(),
            offset: 5,
            strict: true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Query {
    #[serde(alias = "n", alias = "size")]
    batch: u32,
    #[serde(alias = "where")]
    filter: Filter,
    more: Vec<Filter>,
    tags: HashSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<u8>,
    #[serde(flatten)]
    flat: Filter,
}

echo!(set_query: Query);

fn blank() -> Query {
    let tags = ["a", "b", "c", "d"].map(String::from).into();
    Query {
        filter: BLANK,
        more: vec![BLANK, Filter::default()],
        flat: BLANK,
        tags,
        ..Query::default()
    }
}

#[tokio::test]
async fn what_serde_leaves_out_stays_at_any_depth() {
    let seen = over_code::<set_query>(blank(), &["set_query.batch=8"]).await;
    assert_eq!(seen, Ok(Query { batch: 8, ..blank() }));
    let seen = over_code::<set_query>(blank(), &["set_query.filter.offset=2"]).await;
    assert_eq!(seen, Ok(Query { filter: Filter { offset: 2, ..BLANK }, ..blank() }));
}

#[tokio::test]
async fn any_alias_changes_the_key_and_the_last_flag_wins() {
    let flags = ["set_query.n=1", "set_query.batch=2", "set_query.size=3"];
    let more = ["set_query.where.max=4", "set_query.max=5"];
    let (filter, flat) = (Filter { limit: Some(4), ..BLANK }, Filter { limit: Some(5), ..BLANK });
    let changed = over_code::<set_query>(blank(), &[&flags[..], &more].concat()).await;
    assert_eq!(changed, Ok(Query { batch: 3, filter, flat, ..blank() }));
    let changed = seen::<set_query>(Workflow::of::<set_query>(), &flags[..2]).await;
    assert_eq!(changed, Ok(Query { batch: 2, ..Query::default() }));

    let file = |keys: &str| {
        let params = format!("{{{keys}, where: {{max: 1}}, more: [], tags: [], required: []}}");
        Workflow::from_yaml(format!("pipeline: [{{name: set_query, params: {params}}}]"))
    };
    let flags = ["set_query.batch=7", "set_query.filter.limit=9"];
    let changed = seen::<set_query>(file("n: 1").unwrap(), &flags).await.unwrap();
    assert_eq!((changed.batch, changed.filter.limit), (7, Some(9)));
    let twice = file("n: 1, size: 2").unwrap_err().to_string();
    assert!(twice.ends_with("`n` and `size` are two names of one key; keep one"), "{twice}");
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Export {
    batch: u32,
    #[serde(serialize_with = "stars")]
    account: String,
    #[serde(serialize_with = "stars")]
    pin: u32,
    #[serde(skip)]
    dry_run: bool,
}

impl Default for Export {
    fn default() -> Self {
        Self { batch: 1, account: "guest".into(), pin: 1234, dry_run: true }
    }
}

echo!(set_export: Export);

#[tokio::test]
async fn masked_and_skipped_fields_of_the_default_stay() {
    let seen = seen::<set_export>(Workflow::of::<set_export>(), &["set_export.batch=8"]).await;
    assert_eq!(seen, Ok(Export { batch: 8, ..Export::default() }));
}

#[tokio::test]
async fn a_field_that_would_be_lost_is_named_and_its_value_is_not() {
    for (given, field) in [
        (Export { account: "team".into(), ..Export::default() }, "`account`"),
        (Export { pin: 9876, ..Export::default() }, "`pin`"),
        (Export { dry_run: false, ..Export::default() }, "`dry_run`"),
    ] {
        let refusal = over_code::<set_export>(given, &["set_export.batch=8"]).await.unwrap_err();
        assert!(refusal.contains("without losing") && refusal.contains(field), "{refusal}");
        assert!(!refusal.contains("team") && !refusal.contains("9876"), "{refusal}");
    }
}

#[tokio::test]
async fn params_from_code_keep_the_hidden_fields_that_debug_shows_to_be_the_default() {
    let seen = over_code::<set_export>(Export::default(), &["set_export.batch=8"]).await;
    assert_eq!(seen, Ok(Export { batch: 8, ..Export::default() }));

    let given = Export { account: "team".into(), pin: 1, ..Export::default() };
    let flags = ["set_export.account=guest", "set_export.pin=2"];
    let seen = over_code::<set_export>(given, &flags).await;
    assert_eq!(seen, Ok(Export { pin: 2, ..Export::default() }));
}

#[derive(Clone, Serialize, Deserialize)]
struct Unprintable {
    port: u16,
    #[serde(skip_serializing, default, alias = "key")]
    token: String,
}

echo!(set_unprintable: Unprintable);

#[tokio::test]
async fn a_field_that_is_only_read_is_found_without_debug() {
    let given = || Unprintable { port: 1, token: "t".into() };
    let refused = over_code::<set_unprintable>(given(), &["set_unprintable.port=2"]).await;
    assert!(refused.is_err_and(|refusal| refusal.contains("`token`")));
    for flag in ["set_unprintable.token=u", "set_unprintable.key=u"] {
        assert_eq!(over_code::<set_unprintable>(given(), &[flag]).await.unwrap().token, "u");
    }
}

/// It masks itself by hand, which no attribute gives away.
#[derive(Clone, PartialEq, Deserialize)]
struct Secret(String);

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("****{}", &self.0[self.0.len() - 2..]))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Login {
    user: String,
    password: Secret,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Servers {
    port: u16,
    main: Login,
    spare: Vec<Login>,
}

echo!(set_servers: Servers);

#[tokio::test]
async fn a_mask_is_found_at_any_depth_and_a_masked_field_can_be_set() {
    let login = |password: &str| Login { user: "u".into(), password: Secret(password.into()) };
    let given = Servers { port: 1, main: login("hunter2"), spare: vec![login("hunter3")] };
    let refusal =
        over_code::<set_servers>(given.clone(), &["set_servers.port=2"]).await.unwrap_err();
    assert!(refusal.contains("losing `main.password`, `spare[0].password`,"), "{refusal}");

    let flags = ["set_servers.main.password=other", "set_servers.spare=[]"];
    let seen = over_code::<set_servers>(given, &flags).await;
    assert_eq!(seen, Ok(Servers { port: 1, main: login("other"), spare: Vec::new() }));
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Glue {
    text: String,
    maybe: Option<String>,
    numbers: Vec<u32>,
    #[serde(flatten)]
    rest: BTreeMap<String, String>,
}

echo!(set_glue: Glue);

#[tokio::test]
async fn text_arrives_as_typed() {
    let glue = async |flag: &str| seen::<set_glue>(Workflow::of::<set_glue>(), &[flag]).await;
    let texts = [
        "|",
        ">",
        " ",
        "\t",
        "\n",
        " / ",
        " a ",
        "-",
        "- a",
        "?",
        ":",
        "a: b",
        "[a]",
        "{a}",
        "[",
        "*",
        "&a b",
        "!",
        "!!str a",
        "#fff",
        "a #b",
        "---",
        "%",
        "@",
        "`",
        "'",
        "\"",
        "'a' b",
        "it's",
        "a\n b",
        "|\n a",
        "0644",
        " 1",
        "1.10",
        "true",
        "${env:HOME}",
        "a=b",
        "\u{feff}a",
    ];
    for text in texts {
        assert_eq!(glue(&format!("set_glue.text={text}")).await.unwrap().text, text);
        assert_eq!(glue(&format!("set_glue.maybe={text}")).await.unwrap().maybe.unwrap(), text);
        assert_eq!(glue(&format!("set_glue.other={text}")).await.unwrap().rest["other"], text);
    }
    for text in ["", "null", "~"] {
        assert_eq!(glue(&format!("set_glue.text={text}")).await.unwrap().text, text);
        assert_eq!(glue(&format!("set_glue.maybe={text}")).await.unwrap().maybe, None);
    }
    assert_eq!(glue("set_glue.maybe=\"null\"").await.unwrap().maybe.unwrap(), "null");
    assert_eq!(glue("set_glue.numbers= [1, 2] ").await.unwrap().numbers, [1, 2]);
    let refusal = glue("set_glue.numbers=[1,").await.unwrap_err();
    assert!(refusal.contains("expected a list, found `[1,`, which is not valid YAML"), "{refusal}");
}
