use opweave::{Context, op};

struct Client;

#[op(uses = [client])]
fn not_serialize(#[resource] client: &Client) {
    let _ = client;
}

#[op(uses = [cx.attempt()])]
fn context(#[context] cx: &Context) {
    let _ = cx;
}

#[op(uses = model)]
fn no_list() {}

fn main() {}
