//! From YAML text to a tree: aliases and merge keys resolved, duplicates and excess refused.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use super::{Entry, Place, Style, Tree, TreeError, Value};

/// The most bytes in a file, and in its text once aliases are expanded.
pub(super) const MAX_BYTES: usize = 32 << 20;
/// The most keys and values, once aliases are expanded.
const MAX_NODES: usize = 500_000;
/// The deepest nesting, once aliases are expanded. It bounds every recursion over a parsed tree.
const MAX_DEPTH: usize = 64;

impl Tree {
    /// Parses one YAML or JSON document; an empty one is null. `name` is for places.
    ///
    /// Mistakes that leave the rest readable, such as a duplicate key, are added to `problems`.
    pub(crate) fn parse(
        text: &str,
        name: &str,
        problems: &mut Vec<TreeError>,
    ) -> Result<Tree, TreeError> {
        Builder::new(Place::whole_file(name), problems).build(text)
    }

    /// The nested map that `--set node.a.b=value` stands for, where `key_path` is `a.b`.
    pub(crate) fn from_setting(
        key_path: &str,
        yaml_value: &str,
        flag: &str,
    ) -> Result<Tree, TreeError> {
        let place = Place::Flag(flag.into());
        if key_path.split('.').any(str::is_empty) {
            return Err(TreeError::new(&place, "a key is empty; write `node.key=value`"));
        }
        if key_path.split('.').count() > MAX_DEPTH {
            return Err(too_deep(&place));
        }
        let mut problems = Vec::new();
        let parsed = Builder::new(place.clone(), &mut problems).build(yaml_value);
        let mut tree = problems.into_iter().next().map_or(parsed, Err).map_err(|mut error| {
            error.message += " (to pass text, quote it twice: `key='\"text\"'`)";
            error
        })?;
        // Nobody writes a comment or a document marker in a flag: `#fff` and `---` are meant as text.
        if matches!(&tree.value, Value::Scalar(text, Style::Plain) if **text != *yaml_value.trim())
        {
            tree = Tree::scalar(place.clone(), yaml_value, Style::Plain);
        }
        Ok(key_path.rsplit('.').fold(tree, |value, key| {
            let key = Tree::scalar(place.clone(), key, Style::Plain);
            Tree::map(place.clone(), [Entry { key, value }])
        }))
    }
}

pub(super) fn check_size(bytes: usize, place: &Place) -> Result<(), TreeError> {
    if bytes <= MAX_BYTES {
        return Ok(());
    }
    let limit = MAX_BYTES >> 20;
    let fix = "keep large data in files of its own, and pass their paths";
    Err(TreeError::new(place, format_args!("more than {limit} MiB of text; {fix}")))
}

/// The end of a syntax error's message. The parser names the rule that was broken, which is often
/// far from the slip that broke it, in that line or the one before.
fn likely_fix(text: &str, error: &ScanError) -> &'static str {
    let near: Vec<&str> =
        text.lines().skip(error.marker().line().saturating_sub(2)).take(2).collect();
    let starts = |prefix| near.iter().any(|line| line.trim_start_matches(' ').starts_with(prefix));
    match error.kind() {
        _ if near.iter().any(|line| line.contains(['\u{a0}', '\u{3000}'])) => {
            "; a no-break or wide space is in this line or the one before, so retype their spaces"
        }
        _ if starts("\t") => "; indent with spaces, not tabs",
        _ if starts("```") => "; remove the lines of backticks around the text",
        _ if starts("//") || starts("/*") || text.starts_with("//") => {
            "; a comment starts with `#`"
        }
        ErrorKind::MappingValueNotAllowed => {
            "; check the indentation, and put text that holds `: ` in quotes"
        }
        ErrorKind::UnknownQuotedScalarEscape => "; put text that holds `\\` in single quotes",
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry => {
            "; check the indentation"
        }
        _ => "",
    }
}

fn too_deep(place: &Place) -> TreeError {
    TreeError::new(place, format_args!("nested more than {MAX_DEPTH} levels deep; flatten it"))
}

/// How large a value would be if every alias in it were written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    place: Place,
    anchor: usize,
    /// For a map, keys and values in turn.
    children: Vec<Tree>,
    extent: Extent,
}

struct Builder<'a> {
    source: Place,
    problems: &'a mut Vec<TreeError>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Tree, Extent)>,
    total: Extent,
    root: Option<Tree>,
}

impl<'a> Builder<'a> {
    fn new(source: Place, problems: &'a mut Vec<TreeError>) -> Self {
        let (open, anchors, total) = Default::default();
        Self { source, problems, open, anchors, total, root: None }
    }

    fn build(mut self, text: &str) -> Result<Tree, TreeError> {
        check_size(text.len(), &self.source)?;
        // Ctrl-Z is how some Windows tools end a file.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
        let options = granit_parser::options! { emit_unresolved_aliases: true };
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| {
                let message =
                    format!("not valid YAML: {}{}", error.info(), likely_fix(text, &error));
                TreeError::new(&self.place(error.marker()), message)
            })?;
            self.handle(event, self.place(&span.start))?;
        }
        Ok(self.root.unwrap_or_else(|| Tree::scalar(self.source, "", Style::Plain)))
    }

    fn place(&self, marker: &Marker) -> Place {
        match &self.source {
            // The limit on size keeps both within `u32`.
            Place::File { name, .. } => Place::File {
                name: name.clone(),
                line: marker.line() as u32,
                column: marker.col() as u32 + 1,
            },
            other => other.clone(),
        }
    }

    fn handle(&mut self, event: Event<'_>, place: Place) -> Result<(), TreeError> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), &place);
                let is_text = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                // The parser spells an absent value `~`.
                let is_absent = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                let value = if is_absent { "" } else { &value };
                let extent = Extent { nodes: 1, bytes: value.len(), depth: 0 };
                self.spend(extent, &place)?;
                let style = if is_text { Style::Text } else { Style::Plain };
                self.add(Tree::scalar(place, value, style), extent, anchor_id)
            }
            Event::SequenceStart { anchor_id, tag, .. }
            | Event::MappingStart { anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), &place);
                let extent = Extent { nodes: 1, bytes: 0, depth: 1 };
                self.spend(extent, &place)?;
                self.open.push(Open { place, anchor: anchor_id, children: Vec::new(), extent });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(()) };
                let tree = match event {
                    Event::SequenceEnd { .. } => Tree::list(open.place, open.children),
                    _ => Tree::map(open.place, self.entries(open.children)),
                };
                self.add(tree, open.extent, open.anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let Some((tree, extent)) = self.anchors.get(&anchor_id).cloned() else {
                    let message = "this alias is inside the value that it refers to; move it out";
                    return Err(TreeError::new(&place, message));
                };
                self.spend(extent, &place)?;
                self.add(Tree { place, ..tree }, extent, 0)
            }
            Event::UnresolvedAlias { name, .. } => Err(TreeError::new(
                &place,
                format_args!(
                    "no anchor `&{name}` comes before `*{name}`; add one, or quote the text"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Counts a value against the limits before it is built.
    fn spend(&mut self, extent: Extent, place: &Place) -> Result<(), TreeError> {
        self.total.nodes += extent.nodes;
        self.total.bytes += extent.bytes;
        if self.total.nodes > MAX_NODES {
            let message = format_args!(
                "more than {MAX_NODES} keys and values, counting each use of an alias; \
                 use fewer aliases, or keep large data in files of its own"
            );
            return Err(TreeError::new(place, message));
        }
        if self.open.len() + extent.depth > MAX_DEPTH {
            return Err(too_deep(place));
        }
        check_size(self.total.bytes, place)
    }

    fn add(&mut self, tree: Tree, extent: Extent, anchor: usize) -> Result<(), TreeError> {
        if anchor != 0 {
            self.anchors.insert(anchor, (tree.clone(), extent));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.extent.nodes += extent.nodes;
                parent.extent.bytes += extent.bytes;
                parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
                parent.children.push(tree);
            }
            // A stray `---` makes an empty document, which does no harm.
            None if tree.is_null() => {}
            None if self.root.is_none() => self.root = Some(tree),
            None => {
                let message = "a second document starts here; remove the `---` before it";
                return Err(TreeError::new(&tree.place, message));
            }
        }
        Ok(())
    }

    /// Pairs up a map's children. Its own keys win over merged ones, and earlier merges over later.
    fn entries(&mut self, children: Vec<Tree>) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(children.len() / 2);
        let mut merged = Vec::new();
        let mut seen = HashMap::new();
        for [key, value] in children.as_chunks().0 {
            match &key.value {
                Value::Scalar(name, Style::Plain) if &**name == "<<" => {
                    for source in value.items().unwrap_or(std::slice::from_ref(value)) {
                        match source.entries() {
                            Some(entries) => merged.push(entries),
                            None => self.problem(source, "`<<` merges maps; write `<<: *anchor`"),
                        }
                    }
                }
                Value::Scalar(name, _) => match seen.get(&**name) {
                    Some(first) => self.problem(
                        key,
                        format_args!("duplicate key `{name}`, first given at {first}; keep one"),
                    ),
                    None => {
                        seen.insert(&**name, &key.place);
                        entries.push(Entry { key: key.clone(), value: value.clone() });
                    }
                },
                _ => self.problem(key, "a key is a list or a map; if it is text, put it in quotes"),
            }
        }
        if !merged.is_empty() {
            let mut names: HashSet<&str> = seen.into_keys().collect();
            let inherited = merged.into_iter().flatten().filter(|entry| names.insert(entry.name()));
            entries.splice(0..0, inherited.cloned());
        }
        entries
    }

    /// Ignoring `!include` or `!env` would pass its argument off as the value.
    fn check_tag(&mut self, tag: Option<&Tag>, place: &Place) {
        const KNOWN: [&str; 7] = ["str", "int", "float", "bool", "null", "seq", "map"];
        if let Some(tag) = tag
            && !KNOWN.iter().any(|known| tag.is_yaml_core_schema_tag(known))
        {
            let tag = tag.original();
            let message =
                format_args!("the tag `{tag}` is not supported; remove it, or quote the text");
            self.problems.push(TreeError::new(place, message));
        }
    }

    fn problem(&mut self, at: &Tree, message: impl Display) {
        self.problems.push(TreeError::new(&at.place, message));
    }
}
