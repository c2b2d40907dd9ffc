//! A table of numbers with a class for each row, and its division into folds.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use opweave_examples::{Row, Table};
use serde::{Deserialize, Serialize};
use tracing::warn;

/// With fewer, some class could be missing from the test rows.
const MIN_ROWS_PER_CLASS: usize = 5;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dataset {
    /// Sorted by name, so that the order of the file's columns does not matter.
    pub(crate) features: Vec<String>,
    pub(crate) classes: Vec<String>,
    /// Sorted by class, so that taking every n-th gives each fold its share of each class.
    pub(crate) samples: Vec<Sample>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) values: Vec<f64>,
    pub(crate) class: usize,
}

impl Dataset {
    pub(crate) fn parse(text: &str, target: &str, ignore: &[String]) -> Result<Self> {
        let Table { columns, key, rows } = Table::parse(text, target)?;
        ensure!(!rows.is_empty(), "there are no rows below the header");
        let ignore: Vec<String> = ignore.iter().map(|name| name.trim().to_lowercase()).collect();
        for name in &ignore {
            ensure!(columns.contains(name), "`ignore` names `{name}`, which is no column");
        }
        let mut used: Vec<usize> = (0..columns.len()).collect();
        used.retain(|&at| at != key && !ignore.contains(&columns[at]));
        let cells = |at: usize| rows.iter().map(move |row| &row.cells[at]);
        for at in used.extract_if(.., |at| !cells(*at).any(|c| c.contains(char::is_numeric))) {
            warn!("the column {:?} holds no numbers, and is left out", columns[at]);
        }
        // `1,234` may be a thousand or one. Only a cell like `1,25` settles it for its column.
        let is_decimal = |cell: &String| cell.split_once(',').is_some_and(|(_, f)| f.len() < 3);
        let decimal_comma: Vec<bool> = (0..columns.len())
            .map(|at| cells(at).any(is_decimal) && !cells(at).any(|cell| cell.contains('.')))
            .collect();
        used.sort_by_key(|&at| &columns[at]);
        ensure!(!used.is_empty(), "there is no column of numbers beside `{target}`");

        let classes: BTreeSet<&String> = rows.iter().map(|row| &row.cells[key]).collect();
        let classes: Vec<String> = classes.into_iter().cloned().collect();
        let mut samples = Vec::new();
        for Row { line, cells } in &rows {
            let value = |&at: &usize| {
                let (cell, column) = (&cells[at], &columns[at]);
                let plain = if decimal_comma[at] { &cell.replace(',', ".") } else { cell };
                plain.parse().ok().filter(|value: &f64| value.abs() < 1e100).with_context(|| {
                    format!(
                        "line {line}: {cell:?} in column `{column}` is not a number; \
                         write it like 1234.5, or list the column under `ignore`"
                    )
                })
            };
            let values = used.iter().map(value).collect::<Result<_>>()?;
            ensure!(!cells[key].is_empty(), "line {line} has no `{target}`");
            samples.push(Sample { values, class: classes.partition_point(|c| *c < cells[key]) });
        }
        samples.sort_by_key(|sample| sample.class);

        ensure!(classes.len() >= 2, "`{target}` needs two classes, and has {}", classes.len());
        for of_class in samples.chunk_by(|a, b| a.class == b.class) {
            ensure!(
                of_class.len() >= MIN_ROWS_PER_CLASS,
                "each class needs {MIN_ROWS_PER_CLASS} rows, and {:?} in `{target}` has {}",
                classes[of_class[0].class],
                of_class.len()
            );
        }
        let features = used.iter().map(|&at| columns[at].clone()).collect();
        Ok(Self { features, classes, samples })
    }

    pub(crate) fn len(&self) -> usize {
        self.samples.len()
    }

    /// The rows outside of a fold, and those inside.
    pub(crate) fn hold_out(&self, fold: usize, folds: usize) -> (Self, Self) {
        let part = |inside: bool| Self {
            features: self.features.clone(),
            classes: self.classes.clone(),
            samples: (self.samples.iter().enumerate())
                .filter(|(at, _)| (at % folds == fold) == inside)
                .map(|(_, sample)| sample.clone())
                .collect(),
        };
        (part(false), part(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_are_disjoint_and_have_every_class_in_its_share() {
        let all = Dataset::parse(include_str!("pumps.csv"), "label", &[]).unwrap();
        for fold in 0..5 {
            let (outside, inside) = all.hold_out(fold, 5);
            assert!(inside.samples.iter().all(|sample| !outside.samples.contains(sample)));
            assert_eq!((outside.len(), inside.len()), (120, 30));
            assert_eq!(inside.samples.iter().filter(|sample| sample.class == 1).count(), 10);
        }
    }

    #[test]
    fn decimal_commas_and_a_column_of_remarks_change_nothing() {
        let read = |header: &str, rows: &str| {
            Dataset::parse(&format!("{header}\n{}", rows.repeat(5)), "label", &[]).unwrap()
        };
        let plain = read("x,label", "1.5,a\n2.125,b\n");
        assert_eq!(read("Label;note;X", "a;fine;1,5\nb;;2,125\n"), plain);
    }

    #[test]
    fn a_doubtful_number_is_refused_with_its_place() {
        for cell in ["1,500", "NaN", "inf", "n/a", ""] {
            let error = Dataset::parse(&format!("x;label\n1;a\n{cell};b"), "label", &[]);
            let expected = format!("line 3: {cell:?} in column `x` is not a number");
            assert!(error.unwrap_err().to_string().starts_with(&expected));
        }
    }
}
