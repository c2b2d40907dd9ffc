//! The README and the pages under `docs/`, so that their code is compiled and run as doctests.

macro_rules! pages {
    ($($(#[$only:meta])* $name:ident: $path:literal,)*) => {
        $(#[cfg(doctest)] $(#[$only])* #[doc = include_str!(concat!("../../", $path))] mod $name {})*

        /// The pages that are tested, from the root of the repository.
        pub const PAGES: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
}
