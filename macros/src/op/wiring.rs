//! Matches parameters, `each` and guards to deps.

use proc_macro2::Span;
use syn::{Error, Result};

use super::options::{Dep, Options, spelled};
use super::signature::{Form, Parameter};
use crate::common::{combine, nearest};

/// Numbers are positions in `deps`.
#[derive(Default)]
pub(super) struct Wiring {
    /// As declared, then the guards that were not.
    pub(super) deps: Vec<Dep>,
    pub(super) each: Option<usize>,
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

    let each = options.each.as_ref().map(|each| {
        let path = spelled(each);
        let found = paths
            .iter()
            .position(|known| *known == path)
            .or_else(|| names.iter().position(|name| *name == path));
        found.ok_or_else(|| {
            let hint = match nearest(&path, names.iter().map(String::as_str)) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("add it: `deps = [{path}]`"),
            };
            Error::new_spanned(
                each,
                format!("`each` names one of the op's `deps`, and `{path}` is none; {hint}"),
            )
        })
    });
    let each = each.transpose()?;

    let (mut sources, mut errors) = (Vec::new(), Vec::new());
    for parameter in parameters {
        let Parameter::Dep { name, span, form } = parameter else { continue };
        match source(name, *span, form, &names, &paths) {
            Ok(dep)
                if Some(dep) == each && matches!(form, Form::Optional(_) | Form::Outcome(_)) =>
            {
                errors.push(Error::new(
                    *span,
                    format!("under `each`, `{name}` is one element of the list; take it as `&T`"),
                ));
            }
            Ok(dep) if Some(dep) == each && sources.contains(&dep) => {
                errors.push(Error::new(
                    *span,
                    format!("another parameter already takes the element of `{name}`"),
                ));
            }
            Ok(dep) => sources.push(dep),
            Err(error) => errors.push(error),
        }
    }
    combine(errors)?;
    Ok(Wiring { deps, each, guards, sources })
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
