//! Reads what is inside `#[op(..)]`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Expr, Ident, LitBool, LitStr, Path, Result, Token, parse_quote, token};

use super::values;
use crate::common::{nearest, plain_name};

/// Each option, and how it is written.
const OPTIONS: [(&str, &str); 29] = [
    ("deps", "deps = [a, b]"),
    ("name", "name = \"id\""),
    ("each", "each = a"),
    ("gather", "gather = b"),
    ("flatten", "flatten"),
    ("batch", "batch = 32"),
    ("batch_wait", "batch_wait = \"1s\""),
    ("stream", "stream"),
    ("window", "window = 500"),
    ("unordered", "unordered"),
    ("concurrency", "concurrency = 8"),
    ("max_failed_items", "max_failed_items = 3"),
    ("when", "when = guard"),
    ("unless", "unless = guard"),
    ("always", "always"),
    ("retries", "retries = 3"),
    ("min_backoff", "min_backoff = \"1s\""),
    ("max_backoff", "max_backoff = \"60s\""),
    ("jitter", "jitter"),
    ("retry_if", "retry_if = is_transient"),
    ("timeout", "timeout = \"30s\""),
    ("pool", "pool = \"llm\""),
    ("cost", "cost(tokens = text.len() / 4)"),
    ("key", "key = url.host"),
    ("cache", "cache"),
    ("version", "version = \"2\""),
    ("uses", "uses = [llm.model()]"),
    ("store", "store = false"),
    ("crate", "crate = ::opweave"),
];

/// The options that may stand alone.
const FLAGS: [&str; 7] = ["always", "cache", "flatten", "jitter", "store", "stream", "unordered"];

pub(super) struct Options {
    pub(super) library: Path,
    pub(super) name: Option<LitStr>,
    pub(super) deps: Vec<Dep>,
    /// Where a cycle is reported.
    pub(super) deps_span: Option<Span>,
    pub(super) each: Vec<Path>,
    pub(super) gather: Vec<Path>,
    pub(super) flatten: bool,
    pub(super) stream: bool,
    /// Each unit, and its estimate.
    pub(super) cost: Vec<(Ident, Expr)>,
    pub(super) pool_key: Option<Expr>,
    /// `When` or `Unless`, and the op.
    pub(super) guards: Vec<(Ident, Dep)>,
    pub(super) always: bool,
    pub(super) retry_if: Option<Expr>,
    pub(super) uses: Option<Vec<Expr>>,
    /// The options that are given, by their keys.
    pub(super) keys: Vec<Ident>,
    /// Calls of the descriptor's setters, without the receiver.
    pub(super) setters: Vec<TokenStream>,
}

#[derive(Clone)]
pub(super) struct Dep {
    pub(super) path: Path,
    pub(super) alias: Option<Ident>,
}

impl Dep {
    /// The name of the parameter that reads it.
    pub(super) fn name(&self) -> String {
        let last = self.path.segments.last().map(|segment| &segment.ident);
        self.alias.as_ref().or(last).map(plain_name).unwrap_or_default()
    }
}

/// A path as text, to compare and to show.
pub(super) fn spelled(path: &Path) -> String {
    let segments: Vec<String> =
        path.segments.iter().map(|segment| segment.ident.unraw().to_string()).collect();
    segments.join("::")
}

impl Parse for Dep {
    fn parse(input: ParseStream) -> Result<Dep> {
        let path = op_path(input)?;
        let alias = input.parse::<Option<Token![as]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Dep { path, alias })
    }
}

/// `a`, `m::a`, or either in quotes.
fn op_path(input: ParseStream) -> Result<Path> {
    let expected =
        |span| Error::new(span, "expected the path of an op, such as `fetch` or `db::fetch`");
    let span = input.span();
    if input.peek(LitStr) {
        return input
            .parse::<LitStr>()?
            .parse_with(Path::parse_mod_style)
            .map_err(|_| expected(span));
    }
    // A `$dep:path`, `$dep:ty` or `$dep:expr` from `macro_rules!` parses as a path too.
    input.parse().map_err(|_| expected(span))
}

/// One op, or several in brackets.
fn op_paths(input: ParseStream, key: &Ident) -> Result<Vec<Path>> {
    if !input.peek(token::Bracket) {
        return Ok(vec![op_path(input)?]);
    }
    let list;
    let brackets = syn::bracketed!(list in input);
    let read = list.parse_terminated(op_path, Token![,]);
    list.parse::<TokenStream>()?;
    let message = || format!("`{key}` names at least one dep, as in `{key} = a`");
    Some(Vec::from_iter(read?))
        .filter(|paths| !paths.is_empty())
        .ok_or_else(|| Error::new(brackets.span.join(), message()))
}

/// As many of the options as can be read, and what could not.
pub(super) fn read(attribute: TokenStream) -> (Options, Vec<Error>) {
    let mut options = Options {
        library: parse_quote!(::opweave),
        name: None,
        deps: Vec::new(),
        deps_span: None,
        each: Vec::new(),
        gather: Vec::new(),
        flatten: false,
        stream: false,
        cost: Vec::new(),
        pool_key: None,
        guards: Vec::new(),
        always: false,
        retry_if: None,
        uses: None,
        keys: Vec::new(),
        setters: Vec::new(),
    };
    let mut errors = Vec::new();
    let all = |input: ParseStream| {
        while !input.is_empty() {
            let read = options.read_one(input).and_then(|()| {
                if input.is_empty() || input.peek(Token![,]) {
                    Ok(())
                } else {
                    Err(input.error("expected `,` between options"))
                }
            });
            if let Err(error) = read {
                errors.push(error);
                skip_option(input)?;
            }
            input.parse::<Option<Token![,]>>()?;
        }
        Ok(())
    };
    let unread = all.parse2(attribute).err();
    if errors.is_empty() {
        errors.extend(unread.or_else(|| options.check().err()));
    }
    (options, errors)
}

/// Goes on to the next comma that is followed by a known option, so that one mistake is one error.
fn skip_option(input: ParseStream) -> Result<()> {
    let is_at_option = || {
        let next = input.cursor().token_tree().and_then(|(_, rest)| rest.ident());
        input.peek(Token![,])
            && next.is_some_and(|(key, _)| OPTIONS.iter().any(|(name, _)| key == name))
    };
    while !input.is_empty() && !is_at_option() {
        input.parse::<TokenTree>()?;
    }
    Ok(())
}

impl Options {
    pub(super) fn key(&self, name: &str) -> Option<&Ident> {
        self.keys.iter().find(|key| *key == name)
    }

    /// Whether its output is a list of items' results.
    pub(super) fn has_items(&self) -> bool {
        self.stream || !self.each.is_empty()
    }

    /// The expressions of `cost` and `key`.
    pub(super) fn estimates(&self) -> impl Iterator<Item = &Expr> {
        self.cost.iter().map(|(_, amount)| amount).chain(&self.pool_key)
    }

    fn read_one(&mut self, input: ParseStream) -> Result<()> {
        let key = Ident::parse_any(input).map_err(|error| {
            Error::new(error.span(), "expected an option, such as `deps = [a, b]`")
        })?;
        let name = key.to_string();
        let Some((_, example)) = OPTIONS.iter().find(|(option, _)| *option == name) else {
            return Err(unknown(&key));
        };
        if self.key(&name).is_some() {
            return Err(Error::new(key.span(), format!("`{name}` is given twice; keep one")));
        }
        self.keys.push(key.clone());
        let misspelt = || Error::new(key.span(), format!("write `{name}` as in `{example}`"));
        if name == "cost" {
            self.cost = values::cost(input)?.ok_or_else(misspelt)?;
            return Ok(());
        }
        let has_value = input.parse::<Option<Token![=]>>()?.is_some();
        let ends = input.is_empty() || input.peek(Token![,]);
        if if has_value { ends } else { !FLAGS.contains(&name.as_str()) || !ends } {
            return Err(misspelt());
        }
        let flag = || if has_value { values::flag(input, &name) } else { Ok(true) };
        match name.as_str() {
            "crate" => self.library = op_path(input)?,
            "deps" => self.read_deps(input)?,
            "name" => self.name = Some(values::name(input)?),
            "each" => self.each = op_paths(input, &key)?,
            "gather" => self.gather = op_paths(input, &key)?,
            "flatten" => self.flatten = flag()?,
            "stream" => self.stream = flag()?,
            "key" => self.pool_key = Some(values::ungrouped(input.parse()?)),
            "when" => self.guards.push((Ident::new("When", Span::call_site()), input.parse()?)),
            "unless" => self.guards.push((Ident::new("Unless", Span::call_site()), input.parse()?)),
            "always" => self.always = flag()?,
            "retry_if" => self.retry_if = Some(values::ungrouped(input.parse()?)),
            "uses" => self.uses = Some(values::uses(input)?),
            "cache" if has_value && !input.peek(LitBool) => {
                self.set(&Ident::new("max_age", key.span()), values::duration(input, &name)?);
            }
            "cache" | "store" | "unordered" => self.set(&key, flag()?.to_token_stream()),
            "retries" => self.set(&key, values::count::<u32>(input, &name, 0)?),
            "concurrency" | "window" | "batch" => {
                self.set(&key, values::count::<usize>(input, &name, 1)?)
            }
            "max_failed_items" => self.setters.push(values::tolerance(input)?),
            "jitter" => {
                self.set(&key, if has_value { values::jitter(input)? } else { quote!(__o::JITTER) })
            }
            "version" => self.set(&key, values::version(input)?),
            "pool" => values::pools(input)?.into_iter().for_each(|pool| self.set(&key, pool)),
            _ => self.set(&key, values::duration(input, &name)?),
        }
        Ok(())
    }

    fn set(&mut self, key: &Ident, value: TokenStream) {
        self.setters.push(quote_spanned!(Span::call_site().located_at(key.span())=> #key(#value)));
    }

    fn read_deps(&mut self, input: ParseStream) -> Result<()> {
        if !input.peek(token::Bracket) {
            let example =
                input.fork().call(op_path).map_or("a, b".to_owned(), |path| spelled(&path));
            return Err(
                input.error(format!("`deps` is a list in brackets; write `deps = [{example}]`"))
            );
        }
        let list;
        self.deps_span = Some(syn::bracketed!(list in input).span.join());
        let read = list.parse_terminated(Dep::parse, Token![,]);
        list.parse::<TokenStream>()?;
        self.deps = read?.into_iter().collect();
        Ok(())
    }

    /// Options that make no sense together.
    fn check(&self) -> Result<()> {
        let (fans_out, has) = (!self.each.is_empty(), |name| self.key(name).is_some());
        let fan_out = "applies to a fan-out; add `each = <dep>`";
        let rules = [
            (
                "stream",
                !(self.stream && fans_out),
                "makes a source, which has no `each`; leave it out, since a fan-out over a stream is a stream already",
            ),
            ("concurrency", fans_out, fan_out),
            (
                "max_failed_items",
                fans_out || self.stream,
                "applies to a fan-out or a source; add `each = <dep>`, or `stream`",
            ),
            ("flatten", fans_out, fan_out),
            ("batch", fans_out, fan_out),
            (
                "gather",
                fans_out,
                "collects what was made from each element of another list; name that one with `each = <dep>`",
            ),
            (
                "batch",
                !has("gather"),
                "cannot go with `gather`; gather in one op, and take its results in batches in the next",
            ),
            ("batch_wait", has("batch"), "is how long a short batch waits; add `batch = 32`"),
            (
                "window",
                self.stream,
                "applies to a source; add `stream`, or move it to the op that has that",
            ),
            (
                "always",
                !self.always || self.each.len() + self.gather.len() < 2,
                "releases the elements of one list; write a cleanup for each of them",
            ),
        ];
        for (name, holds, complaint) in rules {
            if let (Some(key), false) = (self.key(name), holds) {
                return Err(Error::new(key.span(), format!("`{name}` {complaint}")));
            }
        }
        if let [(_, first), (_, second)] = &self.guards[..]
            && spelled(&first.path) == spelled(&second.path)
        {
            let message =
                "`when` and `unless` name the same guard, so this op could never run; keep one";
            return Err(Error::new(second.path.span(), message));
        }
        Ok(())
    }
}

fn unknown(key: &Ident) -> Error {
    let name = key.to_string();
    let known = OPTIONS.iter().map(|&(option, _)| option);
    let meant = match name.as_str() {
        "after" | "depends" | "depends_on" | "dependencies" | "needs" => Some("deps"),
        "retry" | "max_retries" | "attempts" => Some("retries"),
        "backoff" => Some("min_backoff"),
        "for_each" | "foreach" | "map" => Some("each"),
        "flat_map" | "filter" | "filter_map" => Some("flatten"),
        "batch_size" | "chunks" => Some("batch"),
        "buffer" => Some("window"),
        "ttl" | "max_age" => Some("cache"),
        "if" => Some("when"),
        _ => nearest(&name, known.clone()),
    };
    let hint = match meant {
        _ if name.starts_with("rate") => {
            "write `pool = \"name\"`, and call `.rate_limit(\"name\", ..)` on the workflow"
                .to_owned()
        }
        Some(option) => format!("did you mean `{option}`?"),
        None => format!("the options are {}", known.collect::<Vec<_>>().join(", ")),
    };
    Error::new(key.span(), format!("unknown option `{name}`; {hint}"))
}
