use opweave::{Failure, Workflow, op};

use super::{AWKWARD, after, recorded, sample};

#[op]
fn drawn_list() -> Vec<u8> {
    Vec::new()
}

#[op(deps = [drawn_list])]
fn drawn_gate(drawn_list: &[u8]) -> bool {
    drawn_list.is_empty()
}

#[op(deps = [drawn_list], each = drawn_list, unless = drawn_gate, retries = 2)]
fn drawn_fan(_drawn_list: &u8) {}

#[op(deps = [drawn_list, drawn_gate], when = drawn_gate)]
fn drawn_branch(_drawn_gate: bool) {}

#[op(deps = [drawn_fan, drawn_branch])]
fn drawn_join(_drawn_fan: Result<&Vec<()>, &Failure>, _drawn_branch: Option<&()>) {}

/// The edges of a Mermaid chart, with labels in place of `n0`, `n1` and so on.
fn edges(mermaid: &str) -> Vec<String> {
    let labels: Vec<_> = mermaid.lines().filter_map(|line| line.split(['"', '<']).nth(1)).collect();
    let label = |node: &str| labels[node[1..].parse::<usize>().unwrap()].replace("drawn_", "");
    let lines = mermaid.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let edges = lines.filter(|words| words.len() == 3 && !words[0].contains('"'));
    let mut edges: Vec<_> =
        edges.map(|e| format!("{} {} {}", label(e[0]), e[1], label(e[2]))).collect();
    edges.sort();
    edges
}

#[test]
fn each_kind_of_edge_looks_different() {
    let diagram = Workflow::of::<drawn_join>().diagram().unwrap();
    let mermaid = diagram.mermaid();
    let expected = [
        "branch -->|optional| join",
        "fan -->|outcome| join",
        "gate -.->|unless| fan",
        "gate -.->|when| branch",
        "list --> gate",
        "list -.-o|after| branch",
        "list ==>|each| fan",
    ];
    assert_eq!(edges(&mermaid), expected);
    assert!(mermaid.contains(r#"[["drawn_fan<br>retries 2"]]"#), "{mermaid}");
    let (dot, svg) = (diagram.dot(), diagram.svg().unwrap());
    for label in ["optional", "outcome", "unless", "when", "after", "each"] {
        assert_eq!(dot.matches(&format!("label={label},")).count(), 1, "{dot}");
        assert_eq!(svg.matches(&format!(">{label}</text>")).count(), 1, "{svg}");
    }
}

#[test]
fn only_the_selected_nodes_are_drawn_and_only_if_they_are_valid() {
    let narrowed = Workflow::of::<drawn_join>().targets(["drawn_gate"]);
    assert_eq!(edges(&narrowed.diagram().unwrap().mermaid()), ["list --> gate"]);
    assert!(narrowed.targets(["missing"]).diagram().is_err());
}

#[test]
fn an_id_stays_text() {
    let mut graph = Workflow::builder();
    graph.node(AWKWARD, (), |()| after(0, ()));
    let diagram = graph.build().diagram().unwrap();
    let mermaid = diagram.mermaid();
    let label = mermaid.split_once("(\"").unwrap().1.strip_suffix("\")\n").unwrap();
    assert!(label.starts_with("#60;/script#62;") && !label.contains(['"', '<', '%', '{']));
    assert!(diagram.dot().contains(r#"onerror=\"document.title='broken'\"> &amp; \\ {{}}"#));
    let svg = diagram.svg().unwrap();
    assert!(svg.contains("&#60;/script&#62;") && !svg.contains("<img") && !svg.contains("& "));
}

#[test]
fn mermaid_finds_no_statement_and_no_markdown_in_an_id() {
    for (id, label) in [
        ("wind direction TB", "wind direction#32;TB"),
        ("redirection\u{a0} LR", "redirection#160; LR"),
        ("__init__", "#95;#95;init#95;#95;"),
        ("1. load", "1#46; load"),
        ("- load", "#45; load"),
        ("    code", "#32;   code"),
        ("www.a.org", "www#46;a.org"),
        ("\u{fb02}°lt¶ß", "#64258;#176;lt#182;ß"),
        ("read_v1.2-长江, a/b", "read_v1.2-长江, a/b"),
    ] {
        let mut graph = Workflow::builder();
        graph.node(id, (), |()| after(0, ()));
        let mermaid = graph.build().diagram().unwrap().mermaid();
        assert_eq!(mermaid, format!("flowchart LR\n    n0(\"{label}\")\n"));
    }
}

#[test]
fn a_huge_graph_has_source_text_but_no_picture() {
    let mut graph = Workflow::builder();
    for node in 0..2_001 {
        graph.node(node, (), |()| after(0, ()));
    }
    let diagram = graph.build().diagram().unwrap();
    assert_eq!(diagram.mermaid().lines().count(), 2_002);
    assert!(diagram.svg().unwrap_err().to_string().contains("2001 nodes"));
}

#[tokio::test(start_paused = true)]
async fn a_run_is_drawn_with_its_outcomes_in_words() {
    let dot = recorded(sample(4)).await.0.diagram().dot();
    for label in [r"call\n200ms, 4 items", r"broken\nfailed", r"blocked\nupstream failed"] {
        assert!(dot.contains(label), "{dot}");
    }
}
