//! A diagram as source text for Mermaid and for Graphviz. Nodes are `n0`, `n1` and so on, so that
//! an id appears only inside a label, where it cannot be taken for syntax.

use std::fmt;

use super::diagram::{Diagram, EdgeLook, Escaped, Line};

impl Diagram {
    /// A Mermaid flowchart, which GitHub draws inside a `mermaid` code block.
    #[must_use]
    pub fn mermaid(&self) -> String {
        fmt::from_fn(|f| self.write_mermaid(f)).to_string()
    }

    /// A graph in Graphviz's DOT language.
    #[must_use]
    pub fn dot(&self) -> String {
        fmt::from_fn(|f| self.write_dot(f)).to_string()
    }

    fn write_mermaid(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "flowchart LR")?;
        for (index, node) in self.nodes.iter().enumerate() {
            let (open, close) = if node.fans_out { ("[[", "]]") } else { ("(", ")") };
            write!(f, "    n{index}{open}\"{}", mermaid_text(&node.id))?;
            if !node.note.is_empty() {
                write!(f, "<br>{}", mermaid_text(&node.note))?;
            }
            writeln!(f, "\"{close}")?;
            if node.state.is_some() {
                let (fill, border) = node.colours();
                writeln!(f, "    style n{index} fill:{fill},stroke:{border},color:#0f172a")?;
            }
        }
        for (index, edge) in self.edges.iter().enumerate() {
            let EdgeLook { label, line, colour } = edge.look();
            let arrow = match line {
                Line::Solid => "-->",
                Line::Bold => "==>",
                Line::Dashed => "-.->",
                Line::Flowing => "==>",
                Line::Dotted => "-.-o",
            };
            let label = label.map(|label| format!("|{label}|")).unwrap_or_default();
            writeln!(f, "    n{} {arrow}{label} n{}", edge.from, edge.to)?;
            if line == Line::Flowing {
                writeln!(f, "    linkStyle {index} stroke:{colour},stroke-dasharray:9 3")?;
            }
        }
        Ok(())
    }

    fn write_dot(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |c: char| match c {
            '"' | '\\' => Some(format!("\\{c}")),
            '&' => Some("&amp;".to_owned()),
            _ => None,
        };
        writeln!(f, "digraph workflow {{\n    rankdir=LR;")?;
        writeln!(f, "    node [shape=box, style=\"rounded,filled\", fontname=Helvetica];")?;
        writeln!(f, "    edge [fontname=Helvetica, fontsize=10];")?;
        for (index, node) in self.nodes.iter().enumerate() {
            write!(f, "    n{index} [label=\"{}", Escaped(&node.id, escape))?;
            if !node.note.is_empty() {
                write!(f, "\\n{}", Escaped(&node.note, escape))?;
            }
            let (fill, border) = node.colours();
            let stack = if node.fans_out { ", peripheries=2" } else { "" };
            writeln!(f, "\", fillcolor=\"{fill}\", color=\"{border}\"{stack}];")?;
        }
        for edge in &self.edges {
            let EdgeLook { label, line, colour } = edge.look();
            let style = match line {
                Line::Solid => "solid",
                Line::Bold => "bold",
                Line::Dashed => "dashed",
                Line::Flowing => "\"bold,dashed\"",
                Line::Dotted => "dotted",
            };
            write!(f, "    n{} -> n{} [style={style}, color=\"{colour}\"", edge.from, edge.to)?;
            if let Some(label) = label {
                let quote = if label.contains(' ') { "\"" } else { "" };
                write!(f, ", label={quote}{label}{quote}, fontcolor=\"{colour}\"")?;
            }
            writeln!(f, "];")?;
        }
        writeln!(f, "}}")
    }
}

/// Even between quotes Mermaid reads HTML, Markdown, icons, directives and the statement
/// `direction TB`. So a character is written as its number unless it is known to mean nothing there.
fn mermaid_text(text: &str) -> String {
    // An empty label is a syntax error.
    let text = Escaped(if text.is_empty() { " " } else { text }, |_| None).to_string();
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_in_word =
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let is_plain = match c {
            ' ' => !before.is_empty() && !before.ends_with("direction"),
            // At the edge of a word they make emphasis, lists and rules.
            '_' | '-' | '=' => is_in_word,
            '.' => is_in_word && !before.ends_with("www"),
            ',' | '/' => true,
            // Mermaid's own placeholder for an escape begins with this ligature.
            '\u{fb02}' => false,
            _ => c.is_alphanumeric(),
        };
        if is_plain {
            escaped.push(c);
        } else {
            escaped += &format!("#{};", u32::from(c));
        }
    }
    escaped
}
