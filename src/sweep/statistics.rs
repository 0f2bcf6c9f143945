//! Sample means with confidence intervals.

use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

/// The sample mean of a metric over several runs.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub mean: f64,
    /// The half-width of the 95% confidence interval, by Student's t. `None` for a single sample.
    pub margin: Option<f64>,
}

impl Estimate {
    pub fn from_samples(samples: &[f64]) -> Option<Self> {
        let sample_count = samples.len() as f64;
        let t_distribution = StudentsT::new(0.0, 1.0, sample_count - 1.0).ok();
        let margin = t_distribution
            .map(|t_distribution| t_distribution.inverse_cdf(0.975) * samples.std_dev() / sample_count.sqrt());
        (!samples.is_empty()).then(|| Self { mean: samples.mean(), margin })
    }
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    #[test]
    fn confidence_interval_matches_t_table() {
        // The standard deviation is 1, and t for two degrees of freedom is 4.303.
        let Estimate { mean, margin } = Estimate::from_samples(&[1.0, 2.0, 3.0]).unwrap();
        assert!(mean == 2.0 && (margin.unwrap() - 4.303 / 3f64.sqrt()).abs() < 1e-3);
        assert_eq!(Estimate::from_samples(&[5.0]).unwrap().margin, None);
        assert!(Estimate::from_samples(&[]).is_none());
    }
}
