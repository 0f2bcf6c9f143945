//! Errors for invalid input. The enums' messages name fields, and the command line rewrites them with option names.

mod directory;
mod feasibility;
mod scenario;

pub use directory::DirectoryError;
pub use feasibility::{FeasibilityError, MemoryConsumer};
pub use scenario::{ScenarioError, SizeField};

/// Invalid input, with a final message that names the value and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);

/// Keeps the field names in the message, for a scenario that was read from a file.
impl From<ScenarioError> for InputError {
    fn from(error: ScenarioError) -> Self {
        Self(error.to_string())
    }
}
