//! The binding of the logistic regression kernels.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Array, slice};
use super::call::call;
use crate::buffer::zeroed;
use crate::error::Error;
use crate::logistic::{self, Design, Labels, Panel, PanelValues};

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// The panels, centres, scales and codes.
#[derive(FromPyObject)]
struct DesignArrays<'py>(Vec<Array<'py>>, Array<'py>, Array<'py>, Array<'py>);

impl DesignArrays<'_> {
    fn borrow(&self) -> PyResult<Design<'_>> {
        let Self(panels, centres, scales, codes) = self;
        let panels = panels.iter().map(panel).collect::<PyResult<_>>()?;
        Ok(Design::new(shape(codes)?[0], panels, slice(centres)?, slice(scales)?, slice(codes)?)?)
    }
}

fn shape(matrix: &Array) -> PyResult<[usize; 2]> {
    Ok(matrix.shape().try_into().map_err(|_| Error::Misuse("panels and codes are matrices"))?)
}

fn panel<'a>(matrix: &'a Array) -> PyResult<Panel<'a>> {
    let values =
        slice(matrix).map(PanelValues::F64).or_else(|_| slice(matrix).map(PanelValues::F32))?;
    Ok(Panel { values, width: shape(matrix)?[1] })
}

fn entries(design: &Design) -> usize {
    design.rows() * design.entries_per_row()
}

#[pyfunction]
fn margins<'py>(
    py: Python<'py>,
    design: DesignArrays,
    coefficients: Array,
) -> PyResult<Vector<'py>> {
    let (design, coefficients) = (design.borrow()?, slice(&coefficients)?);
    let margins =
        call(py, entries(&design), |workers| logistic::margins(workers, &design, coefficients))?;
    Ok(margins.into_pyarray(py))
}

#[pyfunction]
#[allow(clippy::type_complexity)]
fn logistic_derivatives<'py>(
    py: Python<'py>,
    design: DesignArrays,
    clicks: Array,
    weights: Option<Array>,
    coefficients: Array,
    head: Option<usize>,
    by_row: bool,
) -> PyResult<(f64, Vector<'py>, Vector<'py>, Option<Matrix<'py>>, Option<Vector<'py>>)> {
    let (design, coefficients) = (design.borrow()?, slice(&coefficients)?);
    let weights = weights.as_ref().map(slice).transpose()?;
    let labels = Labels { clicks: slice(&clicks)?, weights };
    let mut curvatures = by_row.then(|| zeroed(design.rows())).transpose()?;
    let found = call(py, entries(&design), |workers| {
        let curvatures = curvatures.as_deref_mut();
        logistic::derivatives(workers, &design, labels, coefficients, head, curvatures)
    })?;
    let square = |(side, entries): (usize, Vec<f64>)| entries.into_pyarray(py).reshape([side; 2]);
    Ok((
        found.loss,
        found.gradient.into_pyarray(py),
        found.value_curvatures.into_pyarray(py),
        found.hessian.map(square).transpose()?,
        curvatures.map(|curvatures| curvatures.into_pyarray(py)),
    ))
}

#[pyfunction]
fn hessian_product<'py>(
    py: Python<'py>,
    design: DesignArrays,
    curvatures: Array,
    vector: Array,
) -> PyResult<Vector<'py>> {
    let (design, curvatures, vector) = (design.borrow()?, slice(&curvatures)?, slice(&vector)?);
    let product = call(py, entries(&design), |workers| {
        logistic::hessian_product(workers, &design, curvatures, vector)
    })?;
    Ok(product.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(margins, module)?)?;
    module.add_function(wrap_pyfunction!(logistic_derivatives, module)?)?;
    module.add_function(wrap_pyfunction!(hessian_product, module)?)
}
