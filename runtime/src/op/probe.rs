//! Finds out what a concrete type can do, without asking the user to say so.
//!
//! An inherent constant of [`Probe`] exists only where its bound holds, and then shadows the
//! constant of the same name in [`Fallback`]. Serde is probed for `Deserialize<'static>`, because
//! asking for every lifetime is a hard error on a type that holds a `&'static str`.

use std::error::Error;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::value::MapDeserializer;

use super::list::AsSource;
use super::value_type::{Codec, ParamsReader, ParamsWriter};
use crate::model::failure::Failure;
use crate::model::items::Items;
use crate::model::value::{Value, wired};

/// See the module.
pub struct Probe<T>(PhantomData<T>);

/// The answers for a type that cannot do what is asked.
pub trait Fallback<T> {
    /// `T` is a `Result`.
    const IS_RESULT: bool = false;
    /// `T` is an `Items`.
    const IS_ITEMS: bool = false;
    /// `T` is a `Vec` or an `Option`.
    const HOLDS: bool = false;
    /// `T` is a `Vec`.
    const AS_SOURCE: Option<AsSource> = None;
    /// `T` is `Clone`.
    const CLONE: Option<fn(&T) -> T> = None;
    /// The same, for a value whose type is erased.
    const COPY: Option<fn(&Value) -> Value> = None;
    /// `T` is a wrapper around an error, such as `anyhow::Error`.
    const HOLD: Option<fn(T) -> Failure> = None;
    /// `T` has a default.
    const DEFAULT: Option<fn() -> Value> = None;
    /// `T` can be read as params.
    const READ: Option<ParamsReader> = None;
    /// `T` can be written as params.
    const WRITE: Option<ParamsWriter> = None;
    /// `T` can be shown with `{:#?}`, which sees the fields that serde does not.
    const DEBUG: Option<fn(&Value) -> String> = None;
    /// `T` can be stored.
    const CODEC: Option<Codec> = None;
    /// `T` is a `Vec` whose elements can be sent one by one.
    const ELEMENT_CODEC: Option<Codec> = None;
}

impl<T> Fallback<T> for Probe<T> {}

impl<T, E> Probe<Result<T, E>> {
    /// See [`Fallback`].
    pub const IS_RESULT: bool = true;
}

impl<T> Probe<Items<T>> {
    /// See [`Fallback`].
    pub const IS_ITEMS: bool = true;
}

impl<T> Probe<Vec<T>> {
    /// See [`Fallback`].
    pub const HOLDS: bool = true;
}

impl<T: Send + Sync + 'static> Probe<Vec<T>> {
    /// See [`Fallback`].
    pub const AS_SOURCE: Option<AsSource> = Some(AsSource::of::<T>());
}

impl<T> Probe<Option<T>> {
    /// See [`Fallback`].
    pub const HOLDS: bool = true;
}

impl<T: Clone + Send + Sync + 'static> Probe<T> {
    /// See [`Fallback`].
    pub const CLONE: Option<fn(&T) -> T> = Some(T::clone);
    /// See [`Fallback`].
    pub const COPY: Option<fn(&Value) -> Value> =
        Some(|value| erased(wired(value.downcast_ref::<T>()).clone()));
}

impl<E: AsRef<dyn Error + Send + Sync> + Send + Sync + 'static> Probe<E> {
    /// See [`Fallback`].
    pub const HOLD: Option<fn(E) -> Failure> = Some(Failure::holding);
}

impl<T: Default + Send + Sync + 'static> Probe<T> {
    /// See [`Fallback`].
    pub const DEFAULT: Option<fn() -> Value> = Some(|| Arc::new(T::default()));
}

fn erased<T: Send + Sync + 'static>(value: T) -> Value {
    Arc::new(value)
}

impl<T: Deserialize<'static> + Send + Sync + 'static> Probe<T> {
    /// See [`Fallback`].
    pub const READ: Option<ParamsReader> = Some(ParamsReader {
        empty_map: || {
            T::deserialize(MapDeserializer::new(std::iter::empty::<((), ())>())).map(erased)
        },
        #[cfg(feature = "yaml")]
        tree: |tree| crate::encoding::tree::from_tree::<T>(tree).map(erased),
    });
}

#[cfg(feature = "yaml")]
impl<T: serde::Serialize + 'static> Probe<T> {
    /// See [`Fallback`].
    pub const WRITE: Option<ParamsWriter> = Some(ParamsWriter {
        tree: |value| crate::encoding::tree::to_tree(wired(value.downcast_ref::<T>())),
    });
}

#[cfg(feature = "yaml")]
impl<T: std::fmt::Debug + 'static> Probe<T> {
    /// See [`Fallback`].
    pub const DEBUG: Option<fn(&Value) -> String> =
        Some(|value| format!("{:#?}", wired(value.downcast_ref::<T>())));
}

#[cfg(any(feature = "journal", feature = "temporal"))]
impl<T: serde::Serialize + Deserialize<'static> + Send + Sync + 'static> Probe<T> {
    /// See [`Fallback`].
    pub const CODEC: Option<Codec> = Some(Codec {
        encode: |value, survey| {
            crate::encoding::codec::encode_for(wired(value.downcast_ref::<T>()), survey)
        },
        decode: |bytes| crate::encoding::codec::decode::<T>(bytes).map(erased),
    });
}

#[cfg(feature = "temporal")]
impl<T: serde::Serialize + Deserialize<'static> + Send + Sync + 'static> Probe<Vec<T>> {
    /// See [`Fallback`].
    pub const ELEMENT_CODEC: Option<Codec> = Probe::<T>::CODEC;
}
