//! The source of many ops.

#[derive(Debug, Clone, Copy)]
pub enum Order {
    /// Each op before its deps.
    TopDown,
    BottomUp,
    Shuffled,
}

/// `op0` to `op<count - 1>`. Each reads up to `deps` of those just before it, and adds one.
pub fn ops(count: usize, deps: usize, order: Order) -> String {
    let mut numbers: Vec<usize> = (0..count).collect();
    match order {
        Order::TopDown => numbers.reverse(),
        Order::BottomUp => {}
        Order::Shuffled => numbers.sort_by_key(|&n| {
            (n as u64 + 1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
                .wrapping_mul(0xbf58_476d_1ce4_e5b9)
        }),
    }
    let op = |n: usize| {
        let names: Vec<String> =
            (n.saturating_sub(deps)..n).map(|dep| format!("op{dep}")).collect();
        let parameters: Vec<String> = names.iter().map(|name| format!("{name}: &u64")).collect();
        let sum: String = names.iter().map(|name| format!(".wrapping_add(*{name})")).collect();
        format!(
            "#[opweave::op(deps = [{}])]\npub async fn op{n}({}) -> u64 {{ 1u64{sum} }}\n",
            names.join(", "),
            parameters.join(", ")
        )
    };
    numbers.into_iter().map(op).collect()
}
