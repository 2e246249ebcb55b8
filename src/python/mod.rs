//! The extension module. Each function converts its arguments, calls one kernel, and converts back.

mod arrays;
mod call;
mod grouping;
mod join;
mod json_lines;
mod logistic;
mod moments;
mod probability;
mod ranking;
mod sketch;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    arrays::prepare(module.py())?;
    call::register(module)?;
    grouping::register(module)?;
    join::register(module)?;
    json_lines::register(module)?;
    probability::register(module)?;
    ranking::register(module)?;
    logistic::register(module)?;
    moments::register(module)?;
    sketch::register(module)?;
    Ok(())
}
