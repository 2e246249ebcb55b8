//! The kernels against sums over a design matrix that is built in full.

use std::iter::repeat_with;

use super::*;
use crate::workers::on_all_workers;

const FIELDS: usize = 2;
const VALUES_PER_FIELD: u32 = 4;
/// The last value has no coefficient.
const COLUMNS: usize = 5 + FIELDS * VALUES_PER_FIELD as usize - 1;
const CENTRES: [f64; 4] = [0.5, 0.0, -1.0, 0.25];
const SCALES: [f64; 4] = [2.0, 1.0, 0.5, 4.0];

struct Log {
    wide: Vec<f64>,
    narrow: Vec<f32>,
    codes: Vec<u32>,
    clicks: Vec<u8>,
    weights: Vec<f64>,
    coefficients: Vec<f64>,
}

impl Log {
    fn new(rows: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(rows as u64);
        let first_code = |cell| (cell % FIELDS) as u32 * VALUES_PER_FIELD;
        Self {
            wide: repeat_with(|| random.f64()).take(3 * rows).collect(),
            narrow: repeat_with(|| random.f32()).take(rows).collect(),
            codes: (0..FIELDS * rows)
                .map(|cell| first_code(cell) + random.u32(..VALUES_PER_FIELD))
                .collect(),
            clicks: repeat_with(|| random.u8(..2)).take(rows).collect(),
            weights: repeat_with(|| random.f64()).take(rows).collect(),
            coefficients: repeat_with(|| random.f64() - 0.5).take(COLUMNS).collect(),
        }
    }

    fn design(&self) -> Design<'_> {
        let panels = vec![
            Panel { values: PanelValues::F64(&self.wide), width: 3 },
            Panel { values: PanelValues::F32(&self.narrow), width: 1 },
        ];
        Design::new(self.clicks.len(), panels, &CENTRES, &SCALES, &self.codes).unwrap()
    }

    fn row(&self, row: usize) -> Vec<f64> {
        let numbers = self.wide[3 * row..][..3].iter().copied().chain([self.narrow[row].into()]);
        let scaled = numbers.enumerate().map(|(at, x)| (x - CENTRES[at]) * SCALES[at]);
        let codes = &self.codes[FIELDS * row..][..FIELDS];
        let indicators = (0..).map(|code| f64::from(codes.contains(&code)));
        [1.0].into_iter().chain(scaled).chain(indicators).take(COLUMNS).collect()
    }

    fn run(&self, workers: &Workers) -> (Vec<f64>, Derivatives, Vec<f64>) {
        let (design, at) = (self.design(), &self.coefficients);
        let labels = Labels { clicks: &self.clicks, weights: Some(&self.weights) };
        let mut curvatures = vec![0.0; design.rows()];
        let head = Some(COLUMNS - design.dense_width());
        (
            margins(workers, &design, at).unwrap(),
            derivatives(workers, &design, labels, at, head, Some(&mut curvatures)).unwrap(),
            hessian_product(workers, &design, &curvatures, at).unwrap(),
        )
    }
}

fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= 1e-10 * (1.0 + expected.abs()), "{found} {expected}");
    }
}

fn inner(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

#[test]
fn they_match_the_textbook_sums() {
    for rows in [1, 3, BLOCK, BLOCK + 1, 20_003] {
        let log = Log::new(rows);
        let (mut logits, mut loss) = (Vec::new(), 0.0);
        let (mut gradient, mut hessian) = ([0.0; COLUMNS], [[0.0; COLUMNS]; COLUMNS]);
        for row in 0..rows {
            let (x, y, weight) = (log.row(row), f64::from(log.clicks[row]), log.weights[row]);
            logits.push(inner(&x, &log.coefficients));
            let p = 1.0 / (1.0 + (-logits[row]).exp());
            loss -= weight * (y * p.ln() + (1.0 - y) * (1.0 - p).ln());
            for down in 0..COLUMNS {
                gradient[down] += weight * (p - y) * x[down];
                for across in 0..COLUMNS {
                    hessian[down][across] += weight * p * (1.0 - p) * x[down] * x[across];
                }
            }
        }

        let (margins, found, product) = log.run(&Workers::serial(fearless_simd::Level::new()));
        assert_close(&margins, &logits);
        assert_close(&[found.loss], &[loss]);
        assert_close(&found.gradient, &gradient);
        assert_close(&product, &hessian.map(|row| inner(&row, &log.coefficients)));
        let diagonal: Vec<_> = (5..COLUMNS).map(|at| hessian[at][at]).collect();
        assert_close(&found.value_curvatures, &diagonal);
        let (side, matrix) = found.hessian.unwrap();
        for (found, expected) in matrix.chunks(side).zip(&hessian) {
            assert_close(&found[..COLUMNS], expected);
        }
    }
}

#[test]
fn threads_change_no_bit() {
    let log = Log::new(100_001);
    on_all_workers(|workers| assert!(log.run(workers) == log.run(&Workers::serial(workers.level))));
}

#[test]
fn a_nan_reaches_the_loss() {
    let mut log = Log::new(200);
    log.wide[77] = f64::NAN;
    on_all_workers(|workers| assert!(log.run(workers).1.loss.is_nan()));
}

#[test]
fn parts_that_differ_in_shape_are_refused() {
    let panel = Panel { values: PanelValues::F64(&[0.0; 3]), width: 1 };
    assert!(Design::new(4, vec![panel], &[0.0], &[1.0], &[]).is_err());
    assert!(Design::new(3, vec![panel], &[], &[], &[]).is_err());
    assert!(Design::new(3, vec![panel], &[0.0], &[1.0], &[0; 4]).is_err());
}
