//! The extension module. Each function converts its arguments, calls one kernel, and converts back.

mod arrays;
mod arrow;
mod arrow_lists;
mod call;
mod fields;
mod grouping;
mod join;
mod json_lines;
mod logistic;
mod numeric_labels;
mod pivots;
mod probability;
mod ranking;
mod search;
mod sketch;
mod variance;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    arrays::prepare(module.py())?;
    arrow::register(module)?;
    call::register(module)?;
    fields::register(module)?;
    grouping::register(module)?;
    join::register(module)?;
    json_lines::register(module)?;
    numeric_labels::register(module)?;
    pivots::register(module)?;
    probability::register(module)?;
    ranking::register(module)?;
    logistic::register(module)?;
    variance::register(module)?;
    search::register(module)?;
    sketch::register(module)?;
    Ok(())
}
