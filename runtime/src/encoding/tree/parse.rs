//! From YAML text to a tree: aliases and merge keys resolved, duplicates and excess refused.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use super::error::{Place, TreeError};
use super::scalar::{self, Integer};
use super::value::{Content, Pair, Style, Tree};
use super::variables::VariableError;
use crate::model::text::Name;

/// The most bytes in a file, and in its text once aliases are expanded.
pub(super) const MAX_BYTES: usize = 32 << 20;
/// The most keys and values, once aliases are expanded.
const MAX_VALUES: usize = 500_000;
/// The deepest nesting, once aliases are expanded. It bounds every recursion over a parsed tree.
pub(super) const MAX_DEPTH: usize = 64;

impl Tree {
    /// Parses one YAML or JSON document; an empty one is null. `name` is for places. Environment
    /// variables in its values are expanded.
    ///
    /// Mistakes that leave the rest readable, such as a duplicate key, are added to `problems`.
    pub(crate) fn parse(
        text: &str,
        name: &str,
        problems: &mut Vec<TreeError>,
    ) -> Result<Tree, TreeError> {
        parse(text, Place::whole_file(name), problems)
    }
}

/// `source` is a whole file or a flag.
pub(super) fn parse(
    text: &str,
    source: Place,
    problems: &mut Vec<TreeError>,
) -> Result<Tree, TreeError> {
    let (unexpanded, open, anchors, total) = Default::default();
    Builder { source, problems, unexpanded, open, anchors, total, root: None }.build(text)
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
        _ if near.iter().any(|line| line.contains("${env:")) => {
            "; inside `{..}` or `[..]`, put `${env:NAME}` in quotes"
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

pub(super) fn too_deep(place: &Place) -> TreeError {
    TreeError::new(place, format_args!("nested more than {MAX_DEPTH} levels deep; flatten it"))
}

/// How large a value would be if every alias in it were written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    place: Place,
    anchor: usize,
    is_map: bool,
    /// For a map, keys and values in turn.
    children: Vec<Tree>,
    extent: Extent,
}

struct Builder<'a> {
    source: Place,
    problems: &'a mut Vec<TreeError>,
    /// The variables that could not be expanded.
    unexpanded: Vec<TreeError>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Tree, Extent)>,
    total: Extent,
    root: Option<Tree>,
}

impl Builder<'_> {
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
        // To go on without their values would only find mistakes that are not there.
        if let Some(last) = self.unexpanded.pop() {
            self.problems.append(&mut self.unexpanded);
            return Err(last);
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
                // The parser spells an absent value `~`.
                let is_absent = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                let value = if is_absent { "" } else { &value };
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let style = if is_plain { Style::Plain } else { Style::Text };
                let mut tree = Tree::scalar(place, value, style);
                self.expand(&mut tree)?;
                if let Some(tag) = tag {
                    self.apply_tag(&tag, &mut tree);
                }
                let extent = Extent { values: 1, bytes: tree.text().map_or(0, str::len), depth: 0 };
                self.spend(extent, &tree.place)?;
                self.add(tree, extent, anchor_id)
            }
            Event::SequenceStart { anchor_id, ref tag, .. }
            | Event::MappingStart { anchor_id, ref tag, .. } => {
                let is_map = matches!(event, Event::MappingStart { .. });
                let own = if is_map { "map" } else { "seq" };
                if let Some(tag) = tag.as_deref().filter(|tag| !tag.is_yaml_core_schema_tag(own)) {
                    self.refuse_tag(tag, &place);
                }
                let extent = Extent { values: 1, bytes: 0, depth: 1 };
                self.spend(extent, &place)?;
                self.open.push(Open {
                    place,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                    extent,
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(()) };
                let tree = match event {
                    Event::SequenceEnd { .. } => Tree::list(open.place, open.children),
                    _ => Tree::map(open.place, self.pairs(open.children)),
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
                    "no anchor `&{0}` comes before `*{0}`; add one, or quote the text",
                    Name(name),
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Counts a value against the limits before it is built.
    fn spend(&mut self, extent: Extent, place: &Place) -> Result<(), TreeError> {
        self.total.values += extent.values;
        self.total.bytes += extent.bytes;
        if self.total.values > MAX_VALUES {
            let message = format_args!(
                "more than {MAX_VALUES} keys and values, counting each use of an alias; \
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
                parent.extent.values += extent.values;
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
    fn pairs(&mut self, children: Vec<Tree>) -> Vec<Pair> {
        let mut pairs = Vec::with_capacity(children.len() / 2);
        let mut merged = Vec::new();
        let mut seen = HashMap::new();
        let mut first_merge = None;
        for [key, value] in children.as_chunks().0 {
            match &key.content {
                Content::Scalar(name, Style::Plain) if &**name == "<<" => {
                    // Parsers disagree on which of two such keys wins.
                    if let Some(first) = first_merge.replace(&key.place) {
                        let fix = "write one, like `<<: [*a, *b]`, where the earlier map wins";
                        self.problem(key, format_args!("`<<` is also given at {first}; {fix}"));
                    }
                    for source in value.items().unwrap_or(std::slice::from_ref(value)) {
                        match source.entries() {
                            Some(pairs) => merged.push(pairs),
                            None => self.problem(source, "`<<` merges maps; write `<<: *anchor`"),
                        }
                    }
                }
                Content::Scalar(name, _) => match seen.get(&**name) {
                    Some(first) => self.problem(
                        key,
                        format_args!(
                            "duplicate key `{}`, first given at {first}; keep one",
                            Name(name)
                        ),
                    ),
                    None => {
                        seen.insert(&**name, &key.place);
                        pairs.push(Pair { key: key.clone(), value: value.clone() });
                    }
                },
                _ => self.problem(key, "a key is a list or a map; if it is text, put it in quotes"),
            }
        }
        if !merged.is_empty() {
            let mut names: HashSet<&str> = seen.into_keys().collect();
            let inherited = merged.into_iter().flatten().filter(|pair| names.insert(pair.name()));
            pairs.splice(0..0, inherited.cloned());
        }
        pairs
    }

    /// Expands the variables in a value of a file. The shell has done that for a flag.
    fn expand(&mut self, scalar: &mut Tree) -> Result<(), TreeError> {
        let is_key =
            self.open.last().is_some_and(|open| open.is_map && open.children.len() % 2 == 0);
        if !matches!(self.source, Place::File { .. }) {
            return Ok(());
        } else if is_key && scalar.text().is_some_and(|key| key.contains("${env:")) {
            self.problem(scalar, "a key cannot hold an environment variable; write it out");
        } else if let Err(error) = scalar.expand(MAX_BYTES - self.total.bytes) {
            let is_fatal = matches!(error, VariableError::TooLong);
            let error = TreeError::new(&scalar.place, error);
            if is_fatal {
                return Err(error);
            }
            self.unexpanded.push(error);
        }
        Ok(())
    }

    /// A core tag decides a scalar's type, whatever its quotes say.
    fn apply_tag(&mut self, tag: &Tag, tree: &mut Tree) {
        let text = tree.text().unwrap_or_default();
        let is = |name| tag.is_yaml_core_schema_tag(name);
        let plain = match () {
            () if is("str") => Some(text.to_owned()),
            () if is("null") => scalar::is_null(text).then(|| "null".to_owned()),
            () if is("bool") => scalar::boolean(text).map(|truth| truth.to_string()),
            () if is("int") => scalar::integer(text).map(|number| match number {
                Integer::Unsigned(number) => number.to_string(),
                Integer::Negative(number) => number.to_string(),
            }),
            () if is("float") => scalar::float(text).map(|number| match number.is_finite() {
                true => format!("{number:?}"),
                false => text.to_owned(),
            }),
            () => None,
        };
        let style = if is("str") { Style::Text } else { Style::Plain };
        match plain {
            Some(text) => tree.content = Content::Scalar(text.into(), style),
            None => self.refuse_tag(tag, &tree.place),
        }
    }

    /// Ignoring `!include` or `!env` would pass its argument off as the value.
    fn refuse_tag(&mut self, tag: &Tag, place: &Place) {
        const CORE: [&str; 7] = ["str", "int", "float", "bool", "null", "seq", "map"];
        let cause = match CORE.iter().any(|core| tag.is_yaml_core_schema_tag(core)) {
            true => "does not fit this value; remove it",
            false => "is not supported; remove it, or quote the text",
        };
        let message = format_args!("the tag `{}` {cause}", Name(tag.original()));
        self.problems.push(TreeError::new(place, message));
    }

    fn problem(&mut self, at: &Tree, message: impl Display) {
        self.problems.push(TreeError::new(&at.place, message));
    }
}
