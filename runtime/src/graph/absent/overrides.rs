//! Without the feature `yaml`, params and inputs come from code alone.

use super::{Graph, Settings};
use crate::model::name::NodeIndex;
use crate::model::problem::Problem;
use crate::model::value::Value;
use crate::op::OpDef;

pub(super) struct Overrides<'a>(std::marker::PhantomData<&'a Settings>);

impl<'a> Overrides<'a> {
    pub(super) fn new(_: &Graph, _: &'a Settings, _: &mut Vec<Problem>) -> Self {
        Overrides(std::marker::PhantomData)
    }

    pub(super) fn read(
        &self,
        _: &Graph,
        _: NodeIndex,
        _: &OpDef,
        _: Option<&Value>,
    ) -> Option<Result<Value, Vec<Problem>>> {
        None
    }
}

pub(super) fn inputs(_: &Graph, _: &Settings, _: &mut Vec<Problem>) -> Vec<(NodeIndex, Value)> {
    Vec::new()
}
