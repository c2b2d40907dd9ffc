//! Draws a diagram as SVG, with plain attributes only, so that it looks the same in a browser, on
//! GitHub and in a converter.

use std::fmt;

use super::diagram::{Diagram, DrawnNode, Edge, EdgeLook, Escaped, Line};
use super::layout::{Layout, Room, SvgError, lay_out};

const MARGIN: f64 = 12.0;
const BOX_HEIGHT: f64 = 42.0;
const ROOM: Room = Room { node: BOX_HEIGHT + 22.0, edge: 14.0 };
/// Font sizes. The font is monospaced, so that a text's width is known without measuring.
const ID_SIZE: f64 = 13.0;
const NOTE_SIZE: f64 = 10.5;
/// Longer text is cut short. The tooltip has the whole id.
const MAX_CHARS: usize = 48;
const ARROW: f64 = 8.0;
const HIGHLIGHT: &str = "#fcd34d";

impl Diagram {
    /// An SVG image, laid out without Graphviz. The same graph always gives the same bytes.
    ///
    /// # Errors
    /// If the graph is too large; see [`SvgError`]. Mermaid and DOT have no limit.
    pub fn svg(&self) -> Result<String, SvgError> {
        let ends: Vec<_> = self.edges.iter().map(|edge| (edge.from, edge.to)).collect();
        let drawing = Drawing::new(self, lay_out(self.nodes.len(), &ends, ROOM)?);
        Ok(drawing.to_string())
    }
}

struct Drawing<'a> {
    diagram: &'a Diagram,
    layout: Layout,
    /// The left and right side of each column. Its boxes are all that wide.
    columns: Vec<(f64, f64)>,
    /// The height at which each edge arrives.
    ports: Vec<f64>,
}

impl<'a> Drawing<'a> {
    fn new(diagram: &'a Diagram, layout: Layout) -> Self {
        let count = layout.nodes.iter().map(|place| place.column + 1).max().unwrap_or(0);
        let (mut widths, mut gaps) = (vec![0.0_f64; count], vec![0.0_f64; count]);
        for (node, place) in diagram.nodes.iter().zip(&layout.nodes) {
            let text = width(&node.id, ID_SIZE).max(width(&node.note, NOTE_SIZE));
            widths[place.column] = widths[place.column].max(text.ceil() + 24.0);
        }
        let mut arrivals = vec![Vec::new(); diagram.nodes.len()];
        for (index, (edge, route)) in diagram.edges.iter().zip(&layout.routes).enumerate() {
            let (from, to) = (layout.nodes[edge.from], layout.nodes[edge.to]);
            // A gap makes room for labels, and widens where edges are steep.
            for pair in [&[from], &route[..], &[to]].concat().windows(2) {
                let steep = ((pair[0].y - pair[1].y).abs() / 4.0).clamp(0.0, 120.0).round();
                gaps[pair[1].column] = gaps[pair[1].column].max(36.0 + steep);
            }
            let label = edge.look().label.map_or(0.0, |label| width(label, NOTE_SIZE));
            gaps[to.column] = gaps[to.column].max(label.ceil() + 40.0);
            arrivals[edge.to].push((route.last().unwrap_or(&from).y, index));
        }

        let mut ports = vec![0.0; diagram.edges.len()];
        for (mut edges, place) in arrivals.into_iter().zip(&layout.nodes) {
            edges.sort_by(|a, b| a.0.total_cmp(&b.0));
            let count = edges.len() as f64;
            let step = ((BOX_HEIGHT - 6.0) / count).min(14.0);
            for (at, (_, edge)) in edges.into_iter().enumerate() {
                ports[edge] = place.y + step * (at as f64 - (count - 1.0) / 2.0);
            }
        }
        let mut right = 0.0;
        let sides = |(gap, width): (f64, f64)| {
            right += gap + width;
            (right - width, right)
        };
        let columns = gaps.into_iter().zip(widths).map(sides).collect();
        Self { diagram, layout, columns, ports }
    }

    /// The points at which an edge leaves one column and enters the next.
    fn hops(&self, index: usize, edge: &Edge) -> Vec<[(f64, f64); 2]> {
        let (from, mut to) = (self.layout.nodes[edge.from], self.layout.nodes[edge.to]);
        to.y = self.ports[index];
        let places = [&[from], &self.layout.routes[index][..], &[to]].concat();
        let hops = places.windows(2).map(|pair| {
            let short = if pair[1].column == to.column { ARROW } else { 0.0 };
            let (left, right) = (self.columns[pair[0].column].1, self.columns[pair[1].column].0);
            [(left, pair[0].y), (right - short, pair[1].y)]
        });
        hops.collect()
    }

    fn edge(&self, f: &mut fmt::Formatter<'_>, index: usize, edge: &Edge) -> fmt::Result {
        let hops = self.hops(index, edge);
        let path = fmt::from_fn(|f| {
            hops.iter().enumerate().try_for_each(|(at, [(x0, y0), (x1, y1)])| {
                let (start, x) = (if at == 0 { 'M' } else { 'L' }, f64::midpoint(*x0, *x1));
                write!(f, "{start}{x0} {y0:.1}C{x} {y0:.1} {x} {y1:.1} {x1} {y1:.1}")
            })
        });
        let EdgeLook { line, colour, .. } = edge.look();
        let stroke = match line {
            Line::Solid => r#"stroke-width="1.3""#,
            Line::Bold => r#"stroke-width="3""#,
            Line::Flowing => r#"stroke-width="3" stroke-dasharray="9 3""#,
            Line::Dashed => r#"stroke-width="1.5" stroke-dasharray="6 3""#,
            Line::Dotted => r#"stroke-width="1.5" stroke-dasharray="1.5 3""#,
        };
        if edge.critical {
            writeln!(f, r#"<path d="{path}" fill="none" stroke="{HIGHLIGHT}" stroke-width="8"/>"#)?;
        }
        writeln!(f, r#"<path d="{path}" fill="none" stroke="{colour}" {stroke}/>"#)
    }

    /// The arrow's head and the label, which lie on top of all lines and boxes.
    fn marks(&self, f: &mut fmt::Formatter<'_>, index: usize, edge: &Edge) -> fmt::Result {
        let EdgeLook { label, colour, .. } = edge.look();
        let (x, y) = (self.columns[self.layout.nodes[edge.to].column].0, self.ports[index]);
        writeln!(f, r#"<path d="M{x} {y:.1}l-{ARROW} -4v8z" fill="{colour}"/>"#)?;
        let Some(label) = label else { return Ok(()) };
        let Some([(x0, y0), (x1, y1)]) = self.hops(index, edge).pop() else { return Ok(()) };
        let (x, y) = (f64::midpoint(x0, x1), f64::midpoint(y0, y1));
        let wide = width(label, NOTE_SIZE).ceil() + 4.0;
        let corner = format_args!(r#"x="{}" y="{:.1}""#, x - wide / 2.0, y - 6.5);
        writeln!(f, r##"<rect {corner} width="{wide}" height="13" rx="3" fill="#fff"/>"##)?;
        text(f, label, (x, y + 3.5), NOTE_SIZE, colour)
    }

    fn node(&self, f: &mut fmt::Formatter<'_>, index: usize, node: &DrawnNode) -> fmt::Result {
        let place = self.layout.nodes[index];
        let ((left, right), (fill, border)) = (self.columns[place.column], node.colours());
        writeln!(f, r#"<g data-node="{index}"><title>{}</title>"#, Escaped(&node.id, markup))?;
        let mut frame = |shift: f64, paint: fmt::Arguments<'_>| {
            let (x, y) = (left + shift, place.y - BOX_HEIGHT / 2.0 - shift);
            let size = format_args!(r#"width="{}" height="{BOX_HEIGHT}""#, right - left);
            writeln!(f, r#"<rect x="{x}" y="{y:.1}" {size} rx="7" {paint}/>"#)
        };
        let shifts: &[f64] = if node.fans_out { &[7.0, 3.5, 0.0] } else { &[0.0] };
        for &shift in shifts.iter().filter(|_| node.critical) {
            frame(shift, format_args!(r#"fill="none" stroke="{HIGHLIGHT}" stroke-width="6""#))?;
        }
        for &shift in shifts {
            frame(shift, format_args!(r#"fill="{fill}" stroke="{border}" stroke-width="1.2""#))?;
        }
        let x = f64::midpoint(left, right);
        if node.note.is_empty() {
            text(f, &node.id, (x, place.y + 4.5), ID_SIZE, "#0f172a")?;
        } else {
            text(f, &node.id, (x, place.y - 2.5), ID_SIZE, "#0f172a")?;
            text(f, &node.note, (x, place.y + 12.5), NOTE_SIZE, "#475569")?;
        }
        writeln!(f, "</g>")
    }
}

impl fmt::Display for Drawing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.columns.last().map_or(0.0, |sides| sides.1) + 2.0 * MARGIN;
        let height = self.layout.height.ceil() + MARGIN;
        let size = format_args!(r#"width="{width}" height="{height}""#);
        let fonts = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
        write!(f, r#"<svg xmlns="http://www.w3.org/2000/svg" {size} "#)?;
        writeln!(
            f,
            r#"viewBox="0 0 {width} {height}" font-family="{fonts}" text-anchor="middle">"#
        )?;
        writeln!(f, r##"<rect {size} rx="8" fill="#fff"/>"##)?;
        writeln!(f, r#"<g transform="translate({MARGIN} {})">"#, MARGIN / 2.0)?;
        let edges = self.diagram.edges.iter().enumerate();
        edges.clone().try_for_each(|(index, edge)| self.edge(f, index, edge))?;
        let mut nodes = self.diagram.nodes.iter().enumerate();
        nodes.try_for_each(|(index, node)| self.node(f, index, node))?;
        edges.clone().try_for_each(|(index, edge)| self.marks(f, index, edge))?;
        writeln!(f, "</g></svg>")
    }
}

fn text(
    f: &mut fmt::Formatter<'_>,
    text: &str,
    (x, y): (f64, f64),
    size: f64,
    colour: &str,
) -> fmt::Result {
    let (shown, dots) = match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => (&text[..end], "…"),
        None => (text, ""),
    };
    let shown = Escaped(shown, markup);
    writeln!(
        f,
        r#"<text x="{x}" y="{y:.1}" font-size="{size}" fill="{colour}">{shown}{dots}</text>"#
    )
}

/// From U+2E80 on come the East Asian scripts and emoji, whose characters are square.
fn width(text: &str, size: f64) -> f64 {
    let ems = text.chars().take(MAX_CHARS + 1).map(|c| if c < '\u{2e80}' { 0.61 } else { 1.1 });
    ems.sum::<f64>() * size
}

/// The escapes for text between the tags of XML or HTML.
fn markup(c: char) -> Option<String> {
    matches!(c, '<' | '>' | '&' | '"' | '\'').then(|| format!("&#{};", u32::from(c)))
}
