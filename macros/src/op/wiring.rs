//! Matches parameters, `each` and guards to deps.

use proc_macro2::Span;
use syn::{Error, Result, Type};

use super::options::{Dep, Options, spelled};
use super::signature::{Form, Parameter};
use super::types::{bare, first_argument, referent, slice_of_references};
use crate::common::{combine, nearest};

/// Numbers are positions in `deps`.
#[derive(Default)]
pub(super) struct Wiring {
    /// As declared, then the guards that were not.
    pub(super) deps: Vec<Dep>,
    pub(super) each: Vec<usize>,
    pub(super) gather: Vec<usize>,
    /// One per guard of the options.
    pub(super) guards: Vec<usize>,
    /// One per parameter that reads a dep.
    pub(super) sources: Vec<usize>,
}

pub(super) fn wire(options: &Options, parameters: &[Parameter]) -> Result<Wiring> {
    let mut deps = options.deps.clone();
    let mut paths: Vec<String> = deps.iter().map(|dep| spelled(&dep.path)).collect();
    let mut seen = std::collections::BTreeSet::new();
    let repeated = deps.iter().zip(&paths).filter(|&(_, path)| !seen.insert(path));
    combine(repeated.map(|(dep, path)| {
        Error::new_spanned(&dep.path, format!("`{path}` is listed twice in `deps`; keep one"))
    }))?;

    let mut guards = Vec::new();
    for (_, guard) in &options.guards {
        let path = spelled(&guard.path);
        let aliased = |dep: &Dep| dep.alias.is_some() && dep.name() == path;
        let known =
            paths.iter().position(|known| *known == path).or_else(|| deps.iter().position(aliased));
        guards.push(known.unwrap_or_else(|| {
            deps.push(guard.clone());
            paths.push(path);
            deps.len() - 1
        }));
    }
    let names: Vec<String> = deps.iter().map(Dep::name).collect();

    let mut lists = Vec::new();
    let named = options.each.iter().map(|list| ("each", list));
    for (option, list) in named.chain(options.gather.iter().map(|list| ("gather", list))) {
        let path = spelled(list);
        let found = paths
            .iter()
            .position(|known| *known == path)
            .or_else(|| names.iter().position(|name| *name == path));
        let message = match found {
            Some(dep) if !lists.contains(&dep) => {
                lists.push(dep);
                continue;
            }
            Some(_) => format!("`{path}` is named twice in `each` and `gather`; keep one"),
            None => {
                let hint = match nearest(&path, names.iter().map(String::as_str)) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => format!("add it: `deps = [{path}]`"),
                };
                format!("`{option}` names one of the op's `deps`, and `{path}` is none; {hint}")
            }
        };
        return Err(Error::new_spanned(list, message));
    }
    let gather = lists.split_off(options.each.len());
    let mut wiring = Wiring { deps, each: lists, gather, guards, sources: Vec::new() };

    let (mut errors, mut reader) = (Vec::new(), None);
    for parameter in parameters {
        let Parameter::Dep { name, span, ty, form } = parameter else { continue };
        let checked = source(name, *span, form, &names, &paths).and_then(|dep| {
            wiring
                .check_list(options, dep, (name, *span), ty, form)
                .map(|()| wiring.sources.push(dep))
        });
        errors.extend(checked.err());
        if matches!(form, Form::Reader(_)) {
            errors.extend(check_reader(options, reader.replace(name), ty).err());
        }
    }
    if let (Some(key), None) = (options.key("unordered"), reader) {
        let message = "`unordered` applies to an op with a `Reader`; take a list as `Reader<T>`, or leave it out";
        errors.push(Error::new(key.span(), message));
    }
    combine(errors)?;
    Ok(wiring)
}

impl Wiring {
    /// Whether each item gets a part of this dep.
    pub(super) fn is_list(&self, dep: usize) -> bool {
        self.each.contains(&dep) || self.gather.contains(&dep)
    }

    /// Checks the form of a parameter that takes a part of a list.
    fn check_list(
        &self,
        options: &Options,
        dep: usize,
        (name, span): (&str, Span),
        ty: &Type,
        form: &Form,
    ) -> Result<()> {
        let several = match options.key("batch") {
            _ if !self.is_list(dep) || matches!(form, Form::Reader(_)) => return Ok(()),
            _ if self.gather.contains(&dep) => {
                Some(("gather", "all that was made from one element"))
            }
            batch => batch.map(|_| ("batch", "several elements at once")),
        };
        let is_slice = matches!(form, Form::Lent(inner) if slice_of_references(inner).is_some());
        let message = match several {
            _ if self.sources.contains(&dep) => {
                format!("another parameter already takes the element of `{name}`")
            }
            Some((option, what)) if !is_slice => {
                let inner = form.inner();
                let element = match bare(inner) {
                    Type::Slice(slice) => &slice.elem,
                    other => first_argument(other, "Vec").unwrap_or(inner),
                };
                let element = referent(element).unwrap_or_else(|| element.clone());
                let element = word(&element).unwrap_or_else(|| "T".to_owned());
                let message =
                    format!("under `{option}`, `{name}` is {what}; take it as `&[&{element}]`");
                return Err(Error::new_spanned(ty, message));
            }
            None if matches!(form, Form::Optional(_) | Form::Outcome(_)) => {
                format!("under `each`, `{name}` is one element of the list; take it as `&T`")
            }
            _ => return Ok(()),
        };
        Err(Error::new(span, message))
    }
}

/// A type that is a single word.
fn word(ty: &Type) -> Option<String> {
    let Type::Path(ty) = ty else { return None };
    ty.path.get_ident().map(ToString::to_string)
}

fn check_reader(options: &Options, earlier: Option<&String>, ty: &Type) -> Result<()> {
    let message = match earlier {
        Some(first) => format!(
            "an op has at most one `Reader`, and `{first}` is one; take this list whole, as `&[T]`, \
             or pair the two in an op with `each = [a, b]`"
        ),
        None if !options.each.is_empty() => {
            "a `Reader` reads a list once, so it cannot go with `each`; take one element as `&T`, \
             or a whole list as `&[T]`"
                .to_owned()
        }
        None => return Ok(()),
    };
    Err(Error::new_spanned(ty, message))
}

/// The one dep that a parameter is named like.
fn source(
    name: &str,
    span: Span,
    form: &Form,
    names: &[String],
    paths: &[String],
) -> Result<usize> {
    let mut alike = (0..names.len()).filter(|&dep| names[dep] == name);
    let hint = match (alike.next(), alike.next()) {
        (Some(dep), None) => return Ok(dep),
        (Some(first), Some(second)) => {
            let (first, second) = (&paths[first], &paths[second]);
            let message = format!(
                "`{name}` could be `{first}` or `{second}`; give one an alias in `deps`: `{second} as other`"
            );
            return Err(Error::new(span, message));
        }
        _ if is_context(form) => "mark it `#[context]`".to_owned(),
        _ => match nearest(name, names.iter().map(String::as_str)).filter(|_| name.len() > 2) {
            Some(dep) => format!("did you mean `{dep}`, or is that dep misspelt?"),
            None if names.is_empty() => {
                format!("add `deps = [{name}]`, or mark it `#[params]` or `#[resource]`")
            }
            None => format!(
                "name it like one of them ({}), add `{name}` to `deps`, or mark it `#[params]` or `#[resource]`",
                names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
            ),
        },
    };
    Err(Error::new(span, format!("the parameter `{name}` matches no dep; {hint}")))
}

fn is_context(form: &Form) -> bool {
    matches!(form, Form::Lent(syn::Type::Path(ty)) if ty.path.segments.last().is_some_and(|last| last.ident == "Context"))
}
