//! Why a kernel gave no answer. Python puts it into words.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The first bad value of an argument.
    Fault {
        column: &'static str,
        kind: &'static str,
        row: usize,
    },
    OutOfMemory,
    Interrupted,
    /// Two passes over the input disagreed, so another thread is writing to it.
    InputChanged,
    /// The caller broke the kernel's contract, which the Python layer never does.
    Misuse(&'static str),
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::OutOfMemory
    }
}
