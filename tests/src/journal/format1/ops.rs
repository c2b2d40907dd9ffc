//! The ops whose results the fixtures hold. Their tokens are hashed, so they must stay as they are.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use opweave::{Context, Items, Workflow, op};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::journal::Calls;

/// What goes wrong while a fixture is written.
#[derive(Clone, Copy, PartialEq)]
#[expect(dead_code, reason = "only the release of format 1 could write the fixtures")]
pub(super) enum Trouble {
    None,
    Kill,
    BadItems,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) yarns: String,
    pub(super) pattern: PathBuf,
}

pub(super) struct Shuttle(usize);

#[op]
pub(super) async fn yarns(#[params] order: &Order, #[resource] calls: &Calls) -> Vec<String> {
    calls.note("yarns");
    order.yarns.split(' ').map(str::to_owned).collect()
}

#[op]
async fn recipe(#[resource] calls: &Calls) -> (Value, BTreeMap<u16, bool>) {
    calls.note("recipe");
    (json!({ "mordant": "alum", "bath": [1, 2.5] }), [(300, true), (2, false)].into())
}

#[op]
async fn shuttle(#[resource] calls: &Calls) -> Shuttle {
    calls.note("shuttle");
    Shuttle(3)
}

#[op(deps = [shuttle, yarns])]
async fn width(shuttle: &Shuttle, yarns: &[String], #[resource] calls: &Calls) -> usize {
    calls.note("width");
    shuttle.0 * yarns.len()
}

#[op(deps = [recipe, width], cache, uses = [])]
async fn price(
    recipe: &(Value, BTreeMap<u16, bool>),
    width: usize,
    #[resource] calls: &Calls,
) -> usize {
    calls.note("price");
    recipe.1.len() + width
}

#[op(deps = [yarns, recipe], each = yarns, cache, uses = [])]
async fn dyed(
    yarns: &str,
    recipe: &(Value, BTreeMap<u16, bool>),
    #[resource] calls: &Calls,
) -> Value {
    calls.note(format!("dyed:{yarns}"));
    json!({ "yarn": yarns, "with": recipe.0["mordant"] })
}

#[op(deps = [dyed], cache, uses = [])]
async fn rinsed(#[resource] calls: &Calls) {
    calls.note("rinsed");
}

#[op(deps = [dyed, rinsed, price], each = dyed)]
async fn wound(dyed: &Value, #[resource] calls: &Calls) -> String {
    calls.note("wound");
    dyed["yarn"].as_str().unwrap().to_uppercase()
}

#[op(deps = [wound], each = wound, concurrency = 1, max_failed_items = 2)]
async fn woven(
    wound: &str,
    #[resource] trouble: &Trouble,
    #[resource] calls: &Calls,
    #[context] cx: &Context,
) -> Result<String, String> {
    calls.note(format!("woven:{wound}"));
    match (trouble, wound) {
        (Trouble::Kill, "SILK") => {
            tokio::time::sleep(Duration::from_millis(200)).await;
            std::process::abort()
        }
        (Trouble::BadItems, "FLAX" | "SILK") => Err("it snapped".to_owned()),
        _ => Ok(format!("{wound}{}", cx.item().unwrap())),
    }
}

#[op(deps = [woven, price])]
pub(super) async fn bolt(woven: &Items<String>, price: usize, #[resource] calls: &Calls) -> String {
    calls.note("bolt");
    format!("{} for {price}", Vec::from_iter(woven.ok().cloned()).join(" "))
}

pub(super) fn workflow(text: &str, trouble: Trouble) -> Workflow {
    let order = Order { yarns: text.to_owned(), pattern: "no/such/pattern".into() };
    Workflow::of::<bolt>().params::<yarns>(order).resource(trouble)
}
