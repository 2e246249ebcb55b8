//! The engine against a plain sort, on keys that strain the splitter and the index.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use fearless_simd::Level;

use super::bitmap_index::BitmapIndex;
use super::scale::{Samples, Scale};
use super::*;
use crate::column::Column;
use crate::key::Key;
use crate::rows::{BLOCK, CHUNK, sample_rows};
use crate::workers::{on_all_workers, ranges};

const SHAPES: [fn(&mut Rng) -> i64; 7] = [
    |random| random.i64(..),
    |random| random.i64(-1000..1000),
    |random| random.i64(..) >> random.u32(..64),
    |random| [i64::MIN, i64::MIN + 1, 0, i64::MAX][random.usize(..4)],
    |random| (random.i64(-4..4) << 60) + random.i64(0..50_000),
    |random| if random.bool() { 7 << 40 } else { random.i64(0..1 << 44) },
    |_| 3,
];
const SIZES: [usize; 7] = [0, 1, 40, 700, 5000, 1 << 14, 20_000];

fn on_all_inputs(check: impl Fn(&Workers, &Rows, &[[u64; 2]])) {
    let mut random = Rng::with_seed(2);
    for (shape, size) in SHAPES.iter().flat_map(|shape| SIZES.map(|size| (shape, size))) {
        let rate = [0.002, 0.2, 0.9][random.usize(..3)];
        let labels: Vec<u8> = (0..size).map(|_| u8::from(random.f64() < rate)).collect();
        let wide: Vec<i64> = (0..size).map(|_| shape(&mut random)).collect();
        let narrow: Vec<i32> = wide.iter().map(|score| (score >> 32) as i32).collect();
        for (scores, shift) in [(Column::from(&wide[..]), 0), (Column::from(&narrow[..]), 32)] {
            let mut steps = BTreeMap::<i64, [u64; 2]>::new();
            for (score, &label) in wide.iter().zip(&labels) {
                steps.entry(score >> shift).or_default()[usize::from(label)] += 1;
            }
            let steps: Vec<_> = steps.into_values().rev().collect();
            let rows = Rows::new(labels[..].into(), scores, None).unwrap();
            on_all_workers(|workers| check(workers, &rows, &steps));
        }
    }
}

fn outcome_of(steps: &[[u64; 2]]) -> Outcome {
    Outcome::Counted(Pairs::chain(steps.iter().map(|step| Pairs::tied(step.map(u128::from)))))
}

fn doubled_wins(steps: &[[u64; 2]]) -> u128 {
    let mut clicks_above = 0;
    let wins = steps.iter().map(|[negatives, clicks]| {
        clicks_above += clicks;
        u128::from(negatives * (2 * clicks_above - clicks))
    });
    wins.sum()
}

#[test]
fn pairs_are_counted_exactly() {
    on_all_inputs(|workers, rows, steps| {
        let Ok(Outcome::Counted(pairs)) = count_pairs(workers, rows) else { panic!("no counts") };
        assert_eq!(pairs.won, doubled_wins(steps));
        assert_eq!(pairs.won + pairs.lost, 2 * pairs.totals[0] * pairs.totals[1]);
    });
}

#[test]
fn buckets_count_the_same_pairs() {
    on_all_inputs(|workers, rows, steps| {
        let pairs = with_key!(rows.scores, K => counting::by_bucket::<K>(workers, rows));
        assert_eq!(pairs.unwrap().won, doubled_wins(steps));
    });
}

#[test]
fn few_scores_count_the_same_pairs() {
    let counted = Cell::new([0; 2]);
    on_all_inputs(|workers, rows, steps| {
        if rows.len() > groups::max_rows(rows) {
            let found =
                with_key!(rows.scores, K => few_sweep::count_pairs::<K>(workers, rows)).unwrap();
            counted.update(|[no, yes]| if found.is_some() { [no, yes + 1] } else { [no + 1, yes] });
            assert!(found.is_none_or(|outcome| outcome == outcome_of(steps)));
        }
    });
    assert!(!counted.get().contains(&0), "some inputs have few scores, and some have many");
}

#[test]
fn the_limit_on_distinct_scores_holds_for_all_threads_together() {
    let (len, mut random) = (600_000, Rng::with_seed(3));
    let common: Vec<i64> = (0..100).map(|_| random.i64(..)).collect();
    let (labels, mut scores) = (vec![0_u8; len], common.repeat(len / common.len()));
    // The sample and the first task miss the rare scores, so only counting them all shows them.
    let sampled: BTreeSet<usize> = sample_rows(len, BLOCK).collect();
    let mut unseen = (CHUNK..len).step_by(10).filter(|row| !sampled.contains(row));
    let mut distinct = common.len();
    for (wanted, is_counted) in
        [(few_scores::MAX_SCORES, true), (few_scores::MAX_SCORES + 2, false)]
    {
        unseen.by_ref().take(wanted - distinct).for_each(|row| scores[row] = random.i64(..));
        distinct = wanted;
        let rows = Rows::new(labels[..].into(), scores[..].into(), None).unwrap();
        on_all_workers(|workers| {
            let found = few_scores::count::<i64>(workers, &rows).unwrap();
            assert_eq!(found.map(|scores| scores.len()), is_counted.then_some(wanted));
        });
    }
}

#[test]
fn a_bitmap_ranks_as_a_search_does_on_any_scale() {
    let mut random = Rng::with_seed(5);
    for (shape, cells) in SHAPES.iter().flat_map(|shape| [2, 700, 200_000].map(|n| (shape, n))) {
        let wide: Vec<i64> = (0..3001).map(|_| shape(&mut random)).collect();
        let narrow: Vec<i32> = wide.iter().map(|score| (score >> 32) as i32).collect();
        let shares: Vec<f32> =
            wide.iter().map(|&score| (score as f32 / 2e17).tanh().abs()).collect();
        let floats: Vec<f64> =
            wide.iter().map(|&bits| f64::from_bits(bits as u64).max(-0.0)).collect();
        let columns: [Column; 4] =
            [wide[..].into(), narrow[..].into(), shares[..].into(), floats[..].into()];
        for scores in columns {
            with_key!(scores, K => assert_bitmap_ranks::<K>(scores, cells));
        }
    }
}

/// Every third score is a pivot.
fn assert_bitmap_ranks<K: Key>(scores: Column, cells: usize) {
    let keys: Vec<K> = (0..scores.len()).map(|row| scores.key(row)).collect();
    let pivots: Vec<K> = keys.iter().copied().step_by(3).collect();
    let mut sorted = pivots.clone();
    sorted.sort();
    let rank = |key| sorted.partition_point(|p| p < key) + sorted.partition_point(|p| p <= key);
    let expected: Vec<u32> = keys.iter().map(|key| rank(key) as u32).collect();
    let samples = Samples { pivots: sorted.clone(), rows: sorted.clone() };
    let (scale, _) = Scale::fit(Level::new(), scores, &samples, pivots.len(), cells)
        .unwrap_or_else(|| {
            // Equal scores give no scale of their own, but any scale has to rank them.
            let other = Samples { pivots: vec![K::default()], rows: vec![K::truncate(9); 2] };
            Scale::fit(Level::new(), scores, &other, 1, cells).unwrap()
        });
    let rows = Rows::new(scores, scores, None).unwrap();
    on_all_workers(|workers| {
        let index = BitmapIndex::new(workers, scale, scores, &pivots).unwrap();
        let (mut ranker, mut reader) =
            (index.ranker(workers.level, scores), rows.reader(workers.level));
        for block in ranges(0..keys.len(), BLOCK) {
            assert_eq!(ranker.rank_keys(&keys[block.clone()]), &expected[block.clone()]);
            assert_eq!(ranker.rank_rows(&mut reader, block.clone()), &expected[block]);
        }
    });
}

#[test]
fn rare_clicks_are_indexed_unless_their_scores_are_clustered() {
    let mut random = Rng::with_seed(8);
    let normal: Vec<f64> =
        (0..400_000).map(|_| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0).collect();
    let mut is_indexed = |rate: f64, score: fn(f64) -> f64| {
        let is_click = |&z: &f64| u8::from(random.f64() < rate * (z - 0.5).exp());
        let labels: Vec<u8> = normal.iter().map(is_click).collect();
        let wide: Vec<f64> = normal.iter().map(|&z| score(z)).collect();
        let narrow: Vec<f32> = wide.iter().map(|&score| score as f32).collect();
        [Column::from(&wide[..]), Column::from(&narrow[..])].map(|scores| {
            let rows = Rows::new(labels[..].into(), scores, None).unwrap();
            let workers = Workers::serial(Level::new());
            with_key!(scores, K => counting::among_rare_class::<K>(&workers, &rows))
                .unwrap()
                .is_some()
        })
    };
    let probability = |z: f64| 1.0 / (1.0 + (5.0 - z).exp());
    assert_eq!(is_indexed(0.02, probability), [true; 2]);
    assert_eq!(is_indexed(0.17, probability), [false; 2]);
    assert_eq!(is_indexed(0.004, |z| z - 2.0), [true; 2], "logits");
    assert_eq!(is_indexed(0.004, |z| 1.0 / (1.0 + (-12.0 * z).exp())), [true; 2], "saturated");
    assert_eq!(is_indexed(0.02, |z| z.round() + z / 1e9), [false; 2], "clusters");
}

#[test]
fn a_sample_finds_ties_only_where_most_rows_have_them() {
    let mut random = Rng::with_seed(9);
    let (labels, pivots) = (vec![0_u8; 1_000_000], 20_000);
    let mut has_many_ties = |distinct: u32, tied_share: f64| {
        let mut score = || match random.f64() < tied_share {
            true => f64::from(random.u32(..distinct)),
            false => random.f64(),
        };
        let scores: Vec<f64> = labels.iter().map(|_| score()).collect();
        let rows = Rows::new(labels[..].into(), scores[..].into(), None).unwrap();
        with_key!(rows.scores, K => super::rare_class::has_many_ties::<K>(&rows, pivots)).unwrap()
    };
    assert!(has_many_ties(4_000, 1.0), "each row ties with five pivots");
    assert!(has_many_ties(1, 0.6));
    assert!(!has_many_ties(200_000, 1.0), "one row in ten ties with a pivot");
    assert!(!has_many_ties(100, 0.2));
    assert!(!has_many_ties(1, 0.0));
}

#[test]
fn weights_of_one_weigh_the_same_pairs() {
    on_all_inputs(|workers, rows, steps| {
        let ones = vec![1_u8; rows.len()];
        let rows = Rows { weights: Some(ones[..].into()), ..*rows };
        let found = with_key!(rows.scores, K => weighing::weigh_pairs::<K>(workers, &rows));
        let ((auc, totals), expected) = (found.unwrap().to_floats(), outcome_of(steps).to_floats());
        assert_eq!(totals, expected.1);
        assert!((auc - expected.0).abs() < 1e-13 || (auc.is_nan() && expected.0.is_nan()));
    });
}

#[test]
fn the_order_is_that_of_a_stable_sort() {
    on_all_inputs(|workers, rows, _| {
        let mut expected: Vec<u32> = (0..rows.len() as u32).collect();
        expected.sort_by_key(|&row| !rows.scores.key::<i64>(row as usize));
        assert_eq!(order(workers, rows.scores), Ok(expected));
    });
}

#[test]
fn a_sweep_finds_every_step() {
    let wanted = Wanted { pairs: true, resolution: Some(f64::INFINITY), ..Wanted::default() };
    on_all_inputs(|workers, rows, steps| {
        let ranking = rank(workers, rows, wanted, &mut []).unwrap();
        assert_eq!(ranking.outcome, outcome_of(steps));
        for (class, found) in [&ranking.steps[2], &ranking.steps[1]].into_iter().enumerate() {
            let expected = steps.iter().scan(0, |sum, step| {
                *sum += step[class];
                Some(*sum as f64)
            });
            assert!(expected.eq(found.iter().copied()));
        }
    });
}

#[test]
fn each_class_has_the_auc_as_its_mean_placement() {
    on_all_inputs(|workers, rows, steps| {
        let (auc, totals) = outcome_of(steps).to_floats();
        let mut words = vec![0; rows.len()];
        rank(workers, rows, Wanted::default(), &mut words).unwrap();
        let mut means = [0.0; 2];
        for (row, (placement, _)) in words.into_iter().map(placement::unpack).enumerate() {
            let class = rows.labels.value(row) as usize;
            means[class] += placement / totals[class];
        }
        assert!(auc.is_nan() || means.iter().all(|mean| (mean - auc).abs() < 1e-10));
    });
}
