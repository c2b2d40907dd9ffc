//! Places a graph in columns from left to right, by Sugiyama's method: rank the nodes, give each
//! long edge a slot in the columns that it passes, order each column, and then settle the heights.
//!
//! rust-sugiyama does not give out those slots, so edges drawn from it would run through boxes.

const MAX_NODES: usize = 2_000;
/// An edge counts once for each gap between columns that it spans.
const MAX_SEGMENTS: usize = 100_000;
const SWEEPS: usize = 12;

/// Why there is no SVG. The graph is too large for a picture: it has over 2,000 nodes, or its edges span over 100,000
/// columns in all.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a graph of {nodes} nodes and {edges} edges is too large to draw (the limits are {MAX_NODES} \
     nodes, and edges that span {MAX_SEGMENTS} columns in all); choose targets, or write DOT"
)]
pub struct SvgError {
    nodes: usize,
    edges: usize,
}

/// Where a node is, or where an edge passes a column.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub(super) column: usize,
    /// Of its centre. The top of the layout is 0.
    pub(super) y: f64,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) nodes: Vec<Place>,
    /// For each edge, its places between its two ends.
    pub(super) routes: Vec<Vec<Place>>,
    pub(super) height: f64,
}

/// The room that a node and a passing edge take up in a column, gaps included.
#[derive(Debug, Clone, Copy)]
pub(super) struct Room {
    pub(super) node: f64,
    pub(super) edge: f64,
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The graph with only edges between neighbouring columns. Its first slots are the nodes.
struct Grid {
    columns: Vec<Vec<usize>>,
    slots: Vec<Slot>,
}

struct Slot {
    place: Place,
    room: f64,
    neighbours: [Vec<usize>; 2],
}

/// `edges` must form no cycle.
pub(super) fn lay_out(
    nodes: usize,
    edges: &[(usize, usize)],
    room: Room,
) -> Result<Layout, SvgError> {
    let too_large = SvgError { nodes, edges: edges.len() };
    if nodes > MAX_NODES {
        return Err(too_large);
    }
    let ranks = ranks(nodes, edges);
    if edges.iter().map(|&(from, to)| ranks[to] - ranks[from]).sum::<usize>() > MAX_SEGMENTS {
        return Err(too_large);
    }

    let mut grid = Grid { columns: Vec::new(), slots: Vec::new() };
    for &rank in &ranks {
        grid.add(rank, room.node);
    }
    let mut routes = Vec::new();
    for &(from, to) in edges {
        let route: Vec<_> =
            (ranks[from] + 1..ranks[to]).map(|at| grid.add(at, room.edge)).collect();
        for pair in [&[from], &route[..], &[to]].concat().windows(2) {
            grid.slots[pair[0]].neighbours[RIGHT].push(pair[1]);
            grid.slots[pair[1]].neighbours[LEFT].push(pair[0]);
        }
        routes.push(route);
    }
    grid.order();
    let height = grid.settle();
    let place = |slot: usize| grid.slots[slot].place;
    Ok(Layout {
        nodes: (0..nodes).map(place).collect(),
        routes: routes.into_iter().map(|route| route.into_iter().map(place).collect()).collect(),
        height,
    })
}

/// Each node goes as far left as its deps allow, then right again where that shortens more edges
/// than it stretches.
fn ranks(nodes: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let (mut after, mut deps) = (vec![Vec::new(); nodes], vec![0; nodes]);
    for &(from, to) in edges {
        after[from].push(to);
        deps[to] += 1;
    }
    let (mut ranks, mut open) = (vec![0; nodes], deps.clone());
    let mut sorted: Vec<usize> = (0..nodes).filter(|&node| deps[node] == 0).collect();
    let mut done = 0;
    while let Some(&node) = sorted.get(done) {
        done += 1;
        for &next in &after[node] {
            ranks[next] = ranks[next].max(ranks[node] + 1);
            open[next] -= 1;
            if open[next] == 0 {
                sorted.push(next);
            }
        }
    }
    for &node in sorted.iter().rev().filter(|&&node| after[node].len() > deps[node]) {
        ranks[node] = after[node].iter().map(|&next| ranks[next] - 1).min().unwrap_or(0);
    }
    ranks
}

impl Grid {
    fn add(&mut self, column: usize, room: f64) -> usize {
        if self.columns.len() <= column {
            self.columns.resize(column + 1, Vec::new());
        }
        let place = Place { column, y: 0.0 };
        self.columns[column].push(self.slots.len());
        self.slots.push(Slot { place, room, neighbours: Default::default() });
        self.slots.len() - 1
    }

    /// The columns in the order of a sweep that looks towards `side`.
    fn sweep(&self, side: usize) -> impl Iterator<Item = usize> + use<> {
        let count = self.columns.len();
        (0..count).map(move |at| if side == LEFT { at } else { count - 1 - at })
    }

    /// The median height of a slot's neighbours on the given sides, else its own.
    fn pull(&self, slot: usize, sides: &[usize]) -> f64 {
        let neighbours = sides.iter().flat_map(|&side| &self.slots[slot].neighbours[side]);
        let mut heights: Vec<f64> = neighbours.map(|&other| self.slots[other].place.y).collect();
        heights.sort_by(f64::total_cmp);
        match heights.len() {
            0 => self.slots[slot].place.y,
            count => f64::midpoint(heights[(count - 1) / 2], heights[count / 2]),
        }
    }

    /// Sorts the columns by their neighbours, back and forth, and keeps the best order seen.
    fn order(&mut self) {
        self.sweep(LEFT).for_each(|column| self.stack(column, &[]));
        let mut best = (self.crossings(), self.columns.clone());
        for side in [LEFT, RIGHT].repeat(SWEEPS) {
            for column in self.sweep(side) {
                let slots = self.columns[column].iter();
                let mut pulls: Vec<_> = slots.map(|&at| (self.pull(at, &[side]), at)).collect();
                pulls.sort_by(|a, b| a.0.total_cmp(&b.0));
                self.columns[column] = pulls.into_iter().map(|(_, slot)| slot).collect();
                self.stack(column, &[side]);
            }
            let crossings = self.crossings();
            if crossings < best.0 {
                best = (crossings, self.columns.clone());
            }
        }
        self.columns = best.1;
    }

    fn crossings(&self) -> usize {
        let mut total = 0;
        for column in &self.columns {
            // The right ends of the edges that start further up, sorted.
            let mut above: Vec<f64> = Vec::new();
            for &slot in column {
                let ends = self.slots[slot].neighbours[RIGHT].iter();
                let ends = ends.map(|&other| self.slots[other].place.y);
                let position = |above: &[f64], end: f64| above.partition_point(|&y| y <= end);
                total += ends.clone().map(|end| above.len() - position(&above, end)).sum::<usize>();
                ends.for_each(|end| above.insert(position(&above, end), end));
            }
        }
        total
    }

    /// Straightens the edges without changing the order, and gives the height of the whole.
    fn settle(&mut self) -> f64 {
        self.slots.iter_mut().for_each(|slot| slot.place.y = 0.0);
        self.sweep(LEFT).for_each(|column| self.stack(column, &[]));
        for side in [RIGHT, LEFT].repeat(SWEEPS) {
            self.sweep(side).for_each(|column| self.stack(column, &[LEFT, RIGHT]));
        }
        self.sweep(LEFT).for_each(|column| self.stack(column, &[LEFT]));
        let tops = self.slots.iter().map(|slot| slot.place.y - slot.room / 2.0);
        let top = tops.fold(f64::INFINITY, f64::min);
        self.slots.iter_mut().for_each(|slot| slot.place.y -= top);
        self.slots.iter().map(|slot| slot.place.y + slot.room / 2.0).fold(0.0, f64::max)
    }

    /// Moves a column's slots as near to their pulls as their order and room allow. Slots that
    /// would overlap merge into a block, which moves by the mean of their wishes.
    fn stack(&mut self, column: usize, sides: &[usize]) {
        let (mut offsets, mut filled) = (Vec::new(), 0.0);
        let mut blocks: Vec<(f64, usize)> = Vec::new();
        for &slot in &self.columns[column] {
            let offset = filled + self.slots[slot].room / 2.0;
            filled += self.slots[slot].room;
            offsets.push(offset);
            let (mut shift, mut count) = (self.pull(slot, sides) - offset, 1);
            while let Some((above, more)) = blocks.pop_if(|block| block.0 > shift) {
                shift += (above - shift) * more as f64 / (count + more) as f64;
                count += more;
            }
            blocks.push((shift, count));
        }
        let shifts =
            blocks.into_iter().flat_map(|(shift, count)| std::iter::repeat_n(shift, count));
        for ((&slot, offset), shift) in self.columns[column].iter().zip(offsets).zip(shifts) {
            self.slots[slot].place.y = offset + shift;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: Room = Room { node: 50.0, edge: 10.0 };

    #[test]
    fn edges_run_rightwards_and_nothing_overlaps() {
        let pairs = (0..100).flat_map(|to| (0..to).map(move |from| (from, to)));
        let edges: Vec<_> =
            pairs.filter(|(from, to)| (from * 31 + to * to * 17) % 29 == 0).collect();
        let layout = lay_out(100, &edges, ROOM).unwrap();
        for (&(from, to), route) in edges.iter().zip(&layout.routes) {
            assert_eq!(layout.nodes[from].column + route.len() + 1, layout.nodes[to].column);
        }
        let nodes = layout.nodes.iter().map(|place| (place, ROOM.node));
        let all: Vec<_> =
            nodes.chain(layout.routes.iter().flatten().map(|p| (p, ROOM.edge))).collect();
        for (at, (a, room)) in all.iter().enumerate() {
            assert!(a.y > 0.0 && a.y < layout.height);
            for (b, other) in all[..at].iter().filter(|(b, _)| b.column == a.column) {
                assert!((a.y - b.y).abs() > (room + other) / 2.0 - 1e-6);
            }
        }
    }

    #[test]
    fn crossed_chains_come_out_straight() {
        let layout = lay_out(6, &[(0, 3), (1, 2), (3, 4), (2, 5)], ROOM).unwrap();
        let y = |node: usize| layout.nodes[node].y;
        assert_eq!([y(0), y(0), y(1), y(1)], [y(3), y(4), y(2), y(5)]);
    }

    #[test]
    fn the_limits_hold() {
        let chain = (1..MAX_NODES).map(|node| (node - 1, node));
        assert!(lay_out(MAX_NODES, &chain.clone().collect::<Vec<_>>(), ROOM).is_ok());
        assert!(lay_out(MAX_NODES + 1, &[], ROOM).is_err());
        let long: Vec<_> = chain.chain((2..MAX_NODES).map(|node| (0, node))).collect();
        assert!(lay_out(MAX_NODES, &long, ROOM).is_err());
    }
}
