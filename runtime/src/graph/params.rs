//! Works out the params of each node, from code, the pipeline file and overrides.

use super::overrides::Overrides;
use super::{Graph, Settings};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::value::Value;
use crate::op::{OpDef, ParamsType};

/// The sources of params, prepared once for all nodes.
pub(super) struct Sources<'a> {
    settings: &'a Settings,
    overrides: Overrides<'a>,
}

impl<'a> Sources<'a> {
    /// `whole` is the graph before targets narrowed it: an override may name any of its nodes.
    pub(super) fn new(
        whole: &Graph,
        settings: &'a Settings,
        problems: &mut Vec<Problem>,
    ) -> Sources<'a> {
        Sources { settings, overrides: Overrides::new(whole, settings, problems) }
    }

    /// The params of `node`, if its op takes any.
    pub(super) fn params(
        &self,
        graph: &Graph,
        node: NodeIndex,
        op: &OpDef,
    ) -> Result<Option<Value>, Vec<Problem>> {
        let complain =
            |complaint: String| vec![graph.problem(node, ProblemKind::Params, &complaint)];
        let mut given = self.settings.params.iter().rev();
        let from_code = given.find(|(link, _)| *link == op.link).map(|(_, value)| value.clone());
        let bind = || {
            if let Some(read) = self.overrides.read(graph, node, op, from_code.as_ref()) {
                return read.map(Some);
            }
            let params = op.params.map(|ty| from_code.map_or_else(|| fallback(op, ty), Ok));
            params.transpose().map_err(complain)
        };
        // `Default` and `Deserialize` are the user's code.
        Failure::catch(bind)
            .unwrap_or_else(|panic| Err(complain(format!("has params that {panic}"))))
    }
}

/// The params of a node that was given none.
fn fallback(op: &OpDef, ty: ParamsType) -> Result<Value, String> {
    let cause = match (ty.default, ty.read) {
        (Some(default), _) => return Ok(default()),
        (None, Some(read)) => match (read.empty_map)() {
            Ok(params) => return Ok(params),
            Err(error) => format!(" ({error})"),
        },
        (None, None) => String::new(),
    };
    let (ty, name) = (ty.value.ty, op.link.name);
    Err(format!(
        "needs params of type `{ty}`, which has no default{cause}; give them with \
         `.params::<{name}>(..)`, in a pipeline file or with `--set`"
    ))
}
