//! What the three macros share.

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let allowed = word.chars().count().max(3) / 3 + 1;
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(word, candidate), candidate))
        .filter(|&(distance, _)| distance <= allowed)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Joins errors, so that independent mistakes are reported together.
pub(crate) fn combine(errors: impl IntoIterator<Item = syn::Error>) -> syn::Result<()> {
    let joined = errors.into_iter().reduce(|mut all, error| {
        all.combine(error);
        all
    });
    joined.map_or(Ok(()), Err)
}

/// The names that `text` would capture as a format string: the `a` and `w` of `{a:>w$}`.
pub(crate) fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    let insides = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let names = insides.flat_map(move |inside| {
        let (name, format) = inside.split_once(':').unwrap_or((inside, ""));
        let counts = format.split_inclusive('$').filter_map(|part| part.strip_suffix('$'));
        let counts = counts.filter_map(move |part| part.rsplit(|c| !is_word(c)).next());
        counts.map(|count| count.trim_start_matches('0')).chain([name.trim_end()])
    });
    names.filter(move |name| !name.is_empty() && name.chars().all(is_word))
}

/// The name by which a parameter and a dep find each other: without `r#` or leading underscores.
pub(crate) fn plain_name(ident: &syn::Ident) -> String {
    syn::ext::IdentExt::unraw(ident).to_string().trim_start_matches('_').to_owned()
}

/// Points at the user's tokens, and is still known to lints as generated.
pub(crate) fn at(span: proc_macro2::Span) -> proc_macro2::Span {
    proc_macro2::Span::call_site().located_at(span)
}
