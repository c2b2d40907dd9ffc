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
    numbers.into_iter().map(|n| op(n, n.saturating_sub(deps)..n)).collect()
}

/// Each op reads the one above it and the one to its left.
#[allow(dead_code, reason = "the build script uses it")]
pub fn grid(side: usize) -> String {
    let deps =
        |n: usize| n.checked_sub(side).into_iter().chain((!n.is_multiple_of(side)).then(|| n - 1));
    (0..side * side).map(|n| op(n, deps(n))).collect()
}

fn op(n: usize, deps: impl Iterator<Item = usize>) -> String {
    let names: Vec<String> = deps.map(|dep| format!("op{dep}")).collect();
    let parameters: Vec<String> = names.iter().map(|name| format!("{name}: &u64")).collect();
    let sum: String = names.iter().map(|name| format!(".wrapping_add(*{name})")).collect();
    format!(
        "#[opweave::op(deps = [{}])]\npub async fn op{n}({}) -> u64 {{ 1u64{sum} }}\n",
        names.join(", "),
        parameters.join(", ")
    )
}

/// A crate of about so many lines. It is the worst case for the hash of code: each op reaches all of it.
pub fn large_crate(lines: usize, ops: usize) -> String {
    let module = |n: usize| {
        let before = n.saturating_sub(1);
        format!(
            r#"pub mod part{n} {{
    use std::collections::BTreeMap;

    const LIMIT: usize = {n};

    /// Counts words.
    #[derive(Debug, Default)]
    pub struct Counts {{
        words: BTreeMap<String, usize>,
    }}

    impl Counts {{
        fn add(&mut self, text: &str) {{
            for word in text.split_whitespace().filter(|word| word.len() > LIMIT) {{
                *self.words.entry(word.to_lowercase()).or_default() += 1;
            }}
        }}

        fn summary(&self) -> String {{
            match self.words.iter().max_by_key(|(_, count)| **count) {{
                Some((word, count)) => format!("{{word}}: {{count}} of {{LIMIT}}"),
                None => String::new(),
            }}
        }}
    }}

    pub fn run(text: &str) -> String {{
        let mut counts = Counts::default();
        counts.add(text);
        if text.is_empty() {{
            return counts.summary();
        }}
        crate::part{before}::run(&counts.summary())
    }}
}}
"#
        )
    };
    let last = lines / module(0).lines().count();
    let op = |n: usize| {
        format!("#[opweave::op]\npub fn op{n}() -> String {{ part{last}::run(\"{n}\") }}\n")
    };
    (0..=last).map(module).chain((0..ops).map(op)).collect()
}
