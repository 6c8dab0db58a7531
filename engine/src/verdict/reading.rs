//! What a symptom can say of a run.

#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    /// It shows the symptom.
    Shown,
    /// It is right.
    Clean,
    /// It does not fail as the bad end does, but prints another result than the good end.
    OtherResult,
    /// It is right, and this is its measurement. Whether that is good or bad depends on the other revisions'.
    Measured(f64),
    /// It is right, but gives no measurement.
    Unmeasured(MetricError),
    /// It is wrong in some other way.
    Other,
    /// It did not get as far as the repro, or said that it cannot test.
    CannotTest,
}

impl Reading {
    pub fn is_right(&self) -> bool {
        matches!(self, Reading::Clean | Reading::OtherResult | Reading::Measured(_) | Reading::Unmeasured(_))
    }

    pub fn value(&self) -> Option<f64> {
        match self {
            Reading::Measured(value) => Some(*value),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum MetricError {
    #[error("prints nothing that `check.metric` matches")]
    Missing,
    #[error("prints {0} matches of `check.metric`; say which counts with `check.pick`, as pick = \"last\"")]
    Several(usize),
    #[error("prints `{0}` for `check.metric`, which is not a plain number; have the first group match one")]
    NotANumber(String),
    #[error("prints `check.metric` in units that cannot be compared")]
    MixedUnits,
    /// Its unit cannot be converted to the ends'.
    #[error("prints `check.metric` in units that cannot be compared")]
    OtherUnit,
}
