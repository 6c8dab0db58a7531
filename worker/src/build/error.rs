//! The two ways in which a build can come to nothing.

pub enum BuildError {
    /// The revision is at fault. This is a fact for the engine, with the reason.
    Unbuildable(String),
    /// The machine is at fault, so the task is tried again.
    Fault(anyhow::Error),
}

pub type BuildResult<T> = Result<T, BuildError>;

pub fn unbuildable<T>(why: impl Into<String>) -> BuildResult<T> {
    Err(BuildError::Unbuildable(why.into()))
}

impl<E: Into<anyhow::Error>> From<E> for BuildError {
    fn from(error: E) -> Self {
        BuildError::Fault(error.into())
    }
}
