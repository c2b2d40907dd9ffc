//! Reads the values of options. A literal is checked here; a constant is left to the compiler.

use std::str::FromStr;
use std::time::Duration;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Error, Expr, Ident, Lit, LitStr, Result, Token, UnOp, token};

/// Without the invisible brackets that `macro_rules!` puts around an `$x:expr`.
pub(super) fn ungrouped(mut expr: Expr) -> Expr {
    while let Expr::Group(group) = expr {
        expr = *group.expr;
    }
    expr
}

enum Value {
    Literal(Lit),
    /// A negative number, which no option takes.
    Negative(Expr),
    Other(Expr),
}

impl Value {
    fn read(input: ParseStream) -> Result<Value> {
        Ok(match ungrouped(input.parse()?) {
            Expr::Lit(literal) => Value::Literal(literal.lit),
            expr if matches!(&expr, Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_))) => {
                Value::Negative(expr)
            }
            other => Value::Other(other),
        })
    }

    fn refuse<T>(&self, message: impl std::fmt::Display) -> Result<T> {
        Err(match self {
            Value::Literal(literal) => Error::new(literal.span(), message),
            Value::Negative(expr) | Value::Other(expr) => Error::new_spanned(expr, message),
        })
    }

    fn number(&self) -> Option<f64> {
        match self {
            Value::Literal(Lit::Int(number)) if number.suffix().is_empty() => {
                number.base10_parse().ok()
            }
            Value::Literal(Lit::Float(number)) if number.suffix().is_empty() => {
                number.base10_parse().ok()
            }
            _ => None,
        }
    }
}

pub(super) fn flag(input: ParseStream, option: &str) -> Result<bool> {
    match Value::read(input)? {
        Value::Literal(Lit::Bool(flag)) => Ok(flag.value),
        other => other.refuse(format!("`{option}` is `true` or `false`")),
    }
}

pub(super) fn name(input: ParseStream) -> Result<LitStr> {
    match Value::read(input)? {
        Value::Literal(Lit::Str(name)) if !name.value().trim().is_empty() => Ok(name),
        other => other.refuse("`name` is the node's id in quotes, as in `name = \"fetch\"`"),
    }
}

pub(super) fn version(input: ParseStream) -> Result<TokenStream> {
    match Value::read(input)? {
        Value::Literal(Lit::Str(version)) => Ok(version.to_token_stream()),
        Value::Literal(Lit::Int(version)) => Ok(version.base10_digits().to_token_stream()),
        Value::Other(expr) => Ok(expr.to_token_stream()),
        other => other.refuse("`version` is text, as in `version = \"2\"`"),
    }
}

pub(super) fn count<N: FromStr + PartialOrd + std::fmt::Display>(
    input: ParseStream,
    option: &str,
    least: N,
) -> Result<TokenStream>
where
    N::Err: std::fmt::Display,
{
    match Value::read(input)? {
        Value::Literal(Lit::Int(count))
            if count.base10_parse::<N>().is_ok_and(|count| count >= least) =>
        {
            Ok(count.to_token_stream())
        }
        Value::Other(expr) => Ok(expr.to_token_stream()),
        other => other.refuse(format!("`{option}` is a whole number from {least}, without quotes")),
    }
}

/// The whole call of the setter, since there are two.
pub(super) fn tolerance(input: ParseStream) -> Result<TokenStream> {
    let value = Value::read(input)?;
    let percent = |text: String| text.strip_suffix('%')?.trim().parse::<f64>().ok();
    let setter = match &value {
        Value::Literal(Lit::Int(count)) => {
            count.base10_parse::<usize>().ok().map(|_| quote!(max_failed_items(#count)))
        }
        Value::Literal(Lit::Str(text)) => percent(text.value())
            .filter(|percent| (0.0..=100.0).contains(percent))
            .map(|percent| quote!(max_failed_percent(#percent))),
        Value::Other(expr) => Some(quote!(max_failed_items(#expr))),
        _ => None,
    };
    setter.map_or_else(
        || {
            value.refuse(
                "`max_failed_items` is a count such as `3`, or a share from \"0%\" to \"100%\"",
            )
        },
        Ok,
    )
}

pub(super) fn jitter(input: ParseStream) -> Result<TokenStream> {
    let value = Value::read(input)?;
    let share = match (&value, value.number()) {
        (Value::Literal(Lit::Bool(flag)), _) if flag.value => quote!(__o::JITTER),
        (Value::Literal(Lit::Bool(_)), _) => quote!(0.0),
        (_, Some(share @ 0.0..=1.0)) => quote!(#share),
        (Value::Other(expr), _) => quote!(#expr),
        _ => return value.refuse(
            "`jitter` stands alone, or is the share of a wait that it may take off, from 0 to 1",
        ),
    };
    Ok(share)
}

pub(super) fn uses(input: ParseStream) -> Result<Vec<Expr>> {
    match ungrouped(input.parse()?) {
        Expr::Array(list) => Ok(list.elems.into_iter().collect()),
        other => Err(Error::new_spanned(
            other,
            "`uses` is a list in brackets, as in `uses = [llm.model()]`",
        )),
    }
}

/// `(unit = amount, ..)`. `None` if there is no such list.
pub(super) fn cost(input: ParseStream) -> Result<Option<Vec<(Ident, Expr)>>> {
    if !input.peek(token::Paren) {
        return Ok(None);
    }
    let unit = |input: ParseStream| {
        let unit =
            Ident::parse_any(input).and_then(|unit| input.parse::<Token![=]>().map(|_| unit));
        let message = "a `cost` names its unit, as in `cost(tokens = text.len() / 4)`";
        Ok((
            unit.map_err(|error| Error::new(error.span(), message))?.unraw(),
            ungrouped(input.parse()?),
        ))
    };
    let list;
    syn::parenthesized!(list in input);
    let read = list.parse_terminated(unit, Token![,]);
    list.parse::<TokenStream>()?;
    let units = Vec::from_iter(read?);
    for (at, (unit, _)) in units.iter().enumerate() {
        if units[..at].iter().any(|(earlier, _)| earlier == unit) {
            return Err(Error::new(
                unit.span(),
                format!("the unit `{unit}` is given twice; keep one"),
            ));
        }
    }
    Ok(Some(units).filter(|units| !units.is_empty()))
}

pub(super) fn pools(input: ParseStream) -> Result<Vec<TokenStream>> {
    let names = match ungrouped(input.parse()?) {
        Expr::Array(list) => list.elems.into_iter().map(ungrouped).collect(),
        one => vec![one],
    };
    let read = |name: Expr| match &name {
        Expr::Lit(literal) if !matches!(&literal.lit, Lit::Str(name) if !name.value().is_empty()) => {
            Err(Error::new_spanned(
                name,
                "`pool` is a name in quotes, or a list: `pool = [\"llm\", \"db\"]`",
            ))
        }
        _ => Ok(name.to_token_stream()),
    };
    names.into_iter().map(read).collect()
}

/// `"1m 30s"`, a number of seconds, or an expression of type `Duration`.
pub(super) fn duration(input: ParseStream, option: &str) -> Result<TokenStream> {
    const EXAMPLES: &str = "write one like \"30s\", \"500ms\" or \"1m 30s\"";
    let value = Value::read(input)?;
    let seconds = |seconds| Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string());
    let read = match (&value, value.number()) {
        (Value::Other(expr), _) => return Ok(expr.to_token_stream()),
        (_, Some(number)) => seconds(number),
        (Value::Literal(Lit::Str(text)), _) => match text.value().trim().parse() {
            Ok(number) => seconds(number),
            Err(_) => humantime::parse_duration(text.value().trim()).map_err(|error| match error {
                humantime::DurationError::UnknownUnit { unit, .. } if !unit.is_empty() => {
                    format!("unknown unit `{unit}`")
                }
                other => other.to_string(),
            }),
        },
        _ => return value.refuse(format!("`{option}` is a duration in quotes; {EXAMPLES}")),
    };
    match read {
        Err(cause) => value.refuse(format!("`{option}` is not a duration ({cause}); {EXAMPLES}")),
        Ok(Duration::ZERO) if option == "timeout" => value
            .refuse("a `timeout` of zero leaves no time; give it some, or leave the option out"),
        Ok(Duration::ZERO) if option == "cache" => value
            .refuse("a `cache` of zero keeps nothing; give it some time, or leave the option out"),
        Ok(duration) => {
            let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
            Ok(quote!(::core::time::Duration::new(#seconds, #nanos)))
        }
    }
}
