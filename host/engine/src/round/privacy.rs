//! The accountant: between noise and epsilon, by way of zero-concentrated differential privacy.

/// A promise of differential privacy for each device, over all of a task's rounds together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the field's own names")]
pub struct Privacy {
    pub epsilon: f64,
    pub delta: f64,
}

impl Privacy {
    /// With the usual delta of 1e-5, or for a fleet of over 1,000 `devices` a hundredth of one in so many.
    /// A delta near one in so many would allow a device to be given away outright.
    pub fn for_fleet(epsilon: f64, devices: u32) -> Self {
        Self { epsilon, delta: 1.0 / (100.0 * f64::from(devices.max(1000))) }
    }

    /// What `releases` sums give away, if each has noise of `multiplier` times the norm bound.
    pub fn after(releases: u32, multiplier: f64, delta: f64) -> Self {
        // Replacing one update moves a sum by up to twice the bound.
        Self::of_rho(2.0 * f64::from(releases) / (multiplier * multiplier), delta)
    }

    /// What `rho`-zCDP comes to at `delta`.
    pub fn of_rho(rho: f64, delta: f64) -> Self {
        // This is the bound of Canonne, Kamath and Steinke (2020) for the Renyi order 1 + x. Any x
        // gives a true one, and the least lies where its slope is 0.
        let x = threshold(|x| rho * x * x + x.ln_1p() + delta.ln() >= 0.0);
        let epsilon = (1.0 + x) * rho - (1.0 / x).ln_1p() - (delta.ln() + x.ln_1p()) / x;
        Self { epsilon: if rho == 0.0 { 0.0 } else { epsilon.max(0.0) }, delta }
    }

    /// The least noise, in norm bounds, that keeps this promise over `releases` sums.
    pub fn multiplier(self, releases: u32) -> f64 {
        threshold(|multiplier| {
            Self::after(releases, multiplier, self.delta).epsilon <= self.epsilon
        })
    }
}

/// The least number from 2^-300 to 2^300 of those for which `holds`, which are all above some point.
fn threshold(holds: impl Fn(f64) -> bool) -> f64 {
    // As integers, positive floats keep their order.
    let [mut low, mut high] = [-300, 300].map(|power| 2f64.powi(power).to_bits());
    while low < high {
        match low.midpoint(high) {
            middle if holds(f64::from_bits(middle)) => high = middle,
            middle => low = middle + 1,
        }
    }
    f64::from_bits(high)
}
