//! The extension module. Each function converts its arguments, calls one kernel, and converts back.

mod arrays;
mod call;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    call::register(module)?;
    Ok(())
}
