//! The source around the ops of one compilation, read once for all of them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{ItemFn, Type};

use super::build::Build;
use super::index::{Index, OWN};
use super::lex::{File, name};
use super::owners::Owners;
use super::walk::Graph;
use super::{load, shape};
use crate::facts::Facts;

pub(super) struct Project {
    index: Index,
    owners: Owners,
    graph: Graph,
}

/// An op, and where its name is written.
pub(super) struct Query<'a> {
    pub(super) function: &'a ItemFn,
    /// `None` unless results are stored.
    pub(super) returns: Option<&'a Type>,
    pub(super) params: Option<&'a Type>,
    pub(super) file: PathBuf,
    pub(super) line: usize,
}

/// What the source says about an op.
pub(crate) fn facts(function: &ItemFn, returns: &Type, params: Option<&Type>) -> Facts {
    /// With whether the process is the compiler's, which ends before the source can be built again.
    static KEPT: Mutex<Option<(Project, bool)>> = Mutex::new(None);

    let returns = cfg!(feature = "reach").then_some(returns);
    if returns.or(params).is_none() {
        return Facts::default();
    }
    let span = function.sig.ident.span().unwrap();
    let query = Query {
        function,
        returns,
        params,
        file: span.local_file().unwrap_or_default(),
        line: span.line(),
    };
    // It is taken out, so that a panic leaves nothing half done behind.
    let kept = KEPT.lock().ok().and_then(|mut kept| kept.take());
    let (mut project, is_compiler) = match kept {
        Some((project, true)) => (project, true),
        kept => {
            let mut build = Build::current();
            let is_compiler = build.root.is_some();
            let is_source = query.file.extension().is_some_and(|extension| extension == "rs");
            build.root = build.root.or_else(|| is_source.then(|| query.file.clone()));
            (Project::current(kept.map(|(project, _)| project), build), is_compiler)
        }
    };
    let facts = project.facts(&query);
    if let Ok(mut kept) = KEPT.lock() {
        *kept = Some((project, is_compiler));
    }
    facts
}

impl Project {
    /// `kept`, unless it is of another build or its files have changed.
    pub(super) fn current(kept: Option<Project>, build: Build) -> Project {
        let kept = kept.filter(|kept| kept.index.build == build && !kept.index.disk.has_changed());
        kept.unwrap_or_else(|| {
            let mut index = load::load(build);
            index.guess_names();
            index.resolve_globs(0..index.modules.len());
            Project { owners: Owners::of(&index), graph: Graph::new(&index), index }
        })
    }

    pub(super) fn facts(&mut self, query: &Query) -> Facts {
        let Project { index, owners, graph } = self;
        let (function, ident) = (query.function, query.function.sig.ident.to_string());
        let mut scopes = index.modules_of(name(&ident), &query.file, query.line);
        if scopes.is_empty() {
            scopes.extend((0..index.written).filter(|&module| index.modules[module].krate == OWN));
        }
        let lex = |tokens: TokenStream| {
            let mut text = String::new();
            spell(tokens, &mut text);
            File::new(query.file.clone(), text)
        };
        let shape = |ty: Option<&Type>, may_fail| {
            let found = ty
                .map(|ty| shape::of(index, owners, &scopes, &lex(ty.to_token_stream()), may_fail));
            found.unwrap_or_default()
        };
        let (output, params) = (shape(query.returns, true), shape(query.params, false));
        let reach = query.returns.map(|_| {
            let (signature, body) = (&function.sig, &function.block);
            graph.hash(index, owners, &scopes, &Arc::new(lex(quote::quote!(#signature #body))))
        });
        Facts { reach, output, params }
    }
}

/// The compiler's own printing may change between releases, and drops invisible brackets.
fn spell(tokens: TokenStream, text: &mut String) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => {
                let is_operator =
                    |token| matches!(token, TokenTree::Punct(it) if !":<>,".contains(it.as_char()));
                let [open, close] = match group.delimiter() {
                    Delimiter::None if !group.stream().into_iter().any(is_operator) => [' ', ' '],
                    Delimiter::Parenthesis | Delimiter::None => ['(', ')'],
                    Delimiter::Brace => ['{', '}'],
                    Delimiter::Bracket => ['[', ']'],
                };
                text.push(open);
                spell(group.stream(), text);
                text.push(close);
            }
            TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint => {
                text.push(punct.as_char())
            }
            other => text.extend([&other.to_string(), " "]),
        }
    }
}
