//! Softmax regression on powers of the standardised features, fitted by gradient descent.

use std::fmt::{self, Display};
use std::iter;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::data::Dataset;

/// One point of the grid.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Setting {
    degree: u8,
    penalty: f64,
    epochs: u32,
}

impl Setting {
    pub(crate) fn new(degree: u8, penalty: f64, epochs: u32) -> Result<Self> {
        ensure!((1..=5).contains(&degree), "a degree must be from 1 to 5, not {degree}");
        ensure!((0.0..=1e6).contains(&penalty), "a penalty must be from 0 to 1e6, not {penalty}");
        ensure!(epochs > 0, "`epochs` must be at least 1");
        Ok(Self { degree, penalty, epochs })
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "degree {}, penalty {}", self.degree, self.penalty)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Score {
    pub(crate) accuracy: f64,
    /// Mean log loss.
    pub(crate) loss: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Model {
    setting: Setting,
    features: Vec<Feature>,
    classes: Vec<String>,
    /// For each class: the bias, then a weight for each power of each feature.
    weights: Vec<Vec<f64>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Feature {
    name: String,
    mean: f64,
    deviation: f64,
}

impl Model {
    pub(crate) fn fit(data: &Dataset, setting: Setting) -> Self {
        let rows = data.len() as f64;
        let features = data.features.iter().enumerate().map(|(at, name)| {
            let values = data.samples.iter().map(|sample| sample.values[at]);
            let mean = values.clone().sum::<f64>() / rows;
            let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / rows;
            let deviation = if variance > 0.0 { variance.sqrt() } else { 1.0 };
            Feature { name: name.clone(), mean, deviation }
        });
        let width = 1 + data.features.len() * usize::from(setting.degree);
        let zeros = vec![vec![0.0; width]; data.classes.len()];
        let classes = data.classes.clone();
        let mut model =
            Self { setting, features: features.collect(), classes, weights: zeros.clone() };

        let inputs: Vec<_> = data.samples.iter().map(|s| model.expand(&s.values)).collect();
        // The loss curves by no more than this, so a step of its inverse cannot diverge.
        let curvature =
            inputs.iter().map(|x| dot(x, x)).sum::<f64>() / rows / 2.0 + setting.penalty;
        for _ in 0..setting.epochs {
            let mut gradient = zeros.clone();
            for (input, sample) in inputs.iter().zip(&data.samples) {
                for (class, probability) in model.probabilities(input).into_iter().enumerate() {
                    let error = probability - f64::from(class == sample.class);
                    iter::zip(&mut gradient[class], input).for_each(|(sum, x)| *sum += error * x);
                }
            }
            for (weights, sums) in iter::zip(&mut model.weights, gradient) {
                for (at, (weight, sum)) in iter::zip(weights, sums).enumerate() {
                    let shrink = if at == 0 { 0.0 } else { setting.penalty * *weight };
                    *weight -= (sum / rows + shrink) / curvature;
                }
            }
        }
        model
    }

    pub(crate) fn score(&self, data: &Dataset) -> Score {
        let (mut right, mut loss) = (0.0, 0.0);
        for sample in &data.samples {
            let all = self.probabilities(&self.expand(&sample.values));
            let guess = (0..all.len()).max_by(|&a, &b| all[a].total_cmp(&all[b]));
            right += f64::from(guess == Some(sample.class));
            loss -= all[sample.class].max(f64::MIN_POSITIVE).ln();
        }
        Score { accuracy: right / data.len() as f64, loss: loss / data.len() as f64 }
    }

    fn expand(&self, values: &[f64]) -> Vec<f64> {
        let powers = iter::zip(values, &self.features).flat_map(|(value, feature)| {
            let standard = (value - feature.mean) / feature.deviation;
            (1..=self.setting.degree).map(move |power| standard.powi(power.into()))
        });
        iter::once(1.0).chain(powers).collect()
    }

    fn probabilities(&self, input: &[f64]) -> Vec<f64> {
        let mut odds: Vec<f64> = self.weights.iter().map(|weights| dot(weights, input)).collect();
        let largest = odds.iter().copied().fold(f64::MIN, f64::max);
        odds.iter_mut().for_each(|odd| *odd = (*odd - largest).exp());
        let total: f64 = odds.iter().sum();
        odds.iter_mut().for_each(|odd| *odd /= total);
        odds
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    iter::zip(a, b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_squares_separate_the_middle_from_both_ends() {
        let label = |x: i32| if x.abs() < 10 { "middle" } else { "end" };
        let rows: String = (-20..20).map(|x| format!("{x},7,{}\n", label(x))).collect();
        let data = Dataset::parse(&format!("x,constant,label\n{rows}"), "label", &[]).unwrap();
        let score =
            |degree| Model::fit(&data, Setting::new(degree, 0.0, 500).unwrap()).score(&data);
        assert!(score(1).accuracy < 0.8);
        assert!(score(2).accuracy > 0.94);
    }
}
