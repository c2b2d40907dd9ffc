//! The `pools` of a pipeline file.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::reader::{At, Reader};
use crate::encoding::tree::{Pair, Tree};
use crate::model::pool::{Costs, PoolLimits, Rate, UnitRate};
use crate::model::text::Name;

const KEYS: [&str; 9] =
    ["size", "adaptive", "rate", "per", "paced", "rates", "budget", "per_key", "give_up_after"];
/// Those that apply to a key as they do to a pool.
const KEYS_OF_A_KEY: &[&str] = KEYS.split_at(6).0;

pub(super) fn read(pools: &Pair, reader: &mut Reader) -> BTreeMap<String, At<PoolLimits>> {
    reader.map(pools, "{llm: 8}").iter().filter_map(|pool| read_pool(pool, reader)).collect()
}

fn read_pool(pool: &Pair, reader: &mut Reader) -> Option<(String, At<PoolLimits>)> {
    let name = reader.key(pool)?;
    let limits = PoolReader { name: &name.value, reader }.limits(pool, &KEYS);
    let variables = Vec::from_iter(pool.value.variables());
    let unexpanded = (!variables.is_empty()).then(|| variables.join(", "));
    Some((name.value, At { value: limits, place: name.place, unexpanded }))
}

struct PoolReader<'a> {
    name: &'a str,
    reader: &'a mut Reader,
}

impl PoolReader<'_> {
    fn needs(&mut self, pair: &Pair, lack: &str) {
        let message = format_args!("the pool `{}` needs {lack}", self.name);
        self.reader.problem(pair.key.place(), message);
    }

    fn value<T: serde::Deserialize<'static>>(&mut self, pair: &Pair) -> Option<T> {
        self.reader.value(pair).map(|given| given.value)
    }

    fn count(&mut self, pair: &Pair) -> Option<usize> {
        self.value(pair).map(NonZeroUsize::get)
    }

    fn amount(&mut self, pair: &Pair) -> Option<f64> {
        let amount = self.value(pair)?;
        if !Costs::is_limit(amount) {
            self.reader.mismatch(pair, "a number above zero");
        }
        Some(amount)
    }

    /// `8`, or `{size: 8, rate: 100, per: 1m}`.
    fn limits(&mut self, pool: &Pair, keys: &[&str]) -> PoolLimits {
        let mut limits = PoolLimits::default();
        let Some(pairs) = pool.value.entries() else {
            return PoolLimits { size: self.count(pool), ..limits };
        };
        let problems_before = self.reader.problems.len();
        let (mut starts, mut per) = (None, None);
        for pair in pairs {
            match pair.name() {
                key if !keys.contains(&key) => self.reader.unknown_key(pair, keys),
                "size" => limits.size = self.count(pair),
                "adaptive" => limits.adaptive = self.value(pair).unwrap_or_default(),
                "rate" => starts = self.count(pair),
                "per" => per = self.value(pair),
                "paced" => limits.paced = self.value(pair).unwrap_or_default(),
                "rates" => self.unit_rates(pair, &mut limits),
                "budget" => limits.budget = self.budget(pair),
                "per_key" => limits.per_key = Some(Box::new(self.limits(pair, KEYS_OF_A_KEY))),
                _ => limits.give_up_after = self.value(pair),
            }
        }
        limits.rate = starts.zip(per).map(|(starts, per)| Rate { starts, per });
        let lack = match (starts, per) {
            _ if self.reader.problems.len() > problems_before => return limits,
            (Some(_), None) | (None, Some(_)) => {
                "`rate` and `per` together, like `rate: 100, per: 1m`"
            }
            (_, Some(Duration::ZERO)) => "a `per` above zero",
            (None, None) if limits.paced => "a `rate` for `paced` to spread",
            _ if limits == PoolLimits::default() => "a `size`, or a `rate` with its `per`",
            _ => return limits,
        };
        self.needs(pool, lack);
        limits
    }

    /// `{tokens: {limit: 200000, per: 1m}}`, or a list of those for one unit.
    fn unit_rates(&mut self, rates: &Pair, limits: &mut PoolLimits) {
        for pair in self.reader.map(rates, "{tokens: {limit: 200000, per: 1m}}") {
            let Some(unit) = self.reader.key(pair) else { continue };
            let listed = pair.value.items().filter(|rates| !rates.is_empty());
            for rate in listed.unwrap_or(std::slice::from_ref(&pair.value)) {
                if let Some((limit, per)) = self.unit_rate(pair, rate) {
                    limits.rates.push(UnitRate { unit: unit.value.clone().into(), limit, per });
                }
            }
        }
    }

    fn unit_rate(&mut self, unit: &Pair, rate: &Tree) -> Option<(f64, Duration)> {
        let problems_before = self.reader.problems.len();
        let (mut limit, mut per) = (None, None);
        for pair in rate.entries().unwrap_or_default() {
            match pair.name() {
                "limit" => limit = self.amount(pair),
                "per" => per = self.value::<Duration>(pair),
                _ => self.reader.unknown_key(pair, &["limit", "per"]),
            }
        }
        let rate = limit.zip(per.filter(|per| !per.is_zero()));
        if rate.is_none() && self.reader.problems.len() == problems_before {
            let lack = format!(
                "a `limit` and a `per` above zero for `{}`, like `{{limit: 200000, per: 1m}}`",
                Name(unit.name())
            );
            self.needs(unit, &lack);
        }
        rate
    }

    fn budget(&mut self, budget: &Pair) -> Costs {
        let mut limits = Costs::default();
        for pair in self.reader.map(budget, "{usd: 20}") {
            if let Some((unit, limit)) = self.reader.key(pair).zip(self.amount(pair)) {
                limits.set(&unit.value.into(), limit);
            }
        }
        limits
    }
}
