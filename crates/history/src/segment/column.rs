//! A column of numbers of one type, compressed without loss.

use pco::data_types::Number;
use pco::{ChunkConfig, DeltaSpec, ModeSpec};
use serde::{Deserialize, Serialize};

use super::grid::{Float, Grid};
use super::rice::Rice;
use crate::encoding::{self, Corrupt};

/// Fewer numbers than this take less room as they are than in Rice coding.
const MIN_FOR_RICE: usize = 8;
/// Fewer numbers than this take less room without pco's tables.
const MIN_FOR_PCO: usize = 24;
/// With more numbers than this, pco's output is used without comparing it with the plain size.
const ALWAYS_PCO_ABOVE: usize = 200;
/// On recorded sensor data, this level takes half the time of pco's default and gives 1% more bytes.
const PCO_LEVEL: usize = 6;

#[derive(Serialize, Deserialize)]
pub enum Column<T> {
    Plain(Vec<T>),
    Pco(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Floats only.
    OnGrid(Box<OnGrid>),
    /// Integers only.
    Rice(Rice),
    /// Floats only: a shorter form of `OnGrid` for values that all have at most this many decimals.
    Decimals {
        decimals: u8,
        offset: i64,
        steps: Box<Column<i32>>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct OnGrid {
    grid: Grid,
    steps: Column<i32>,
    /// For each value, its distance from its grid step in units in the last place (ULPs). It is empty if all are 0.
    ulp_errors: Column<i64>,
}

pub trait Integer: Number + Serialize + Into<i64> {
    fn truncated(number: i64) -> Self;
}

impl Integer for i32 {
    fn truncated(number: i64) -> i32 {
        number as i32
    }
}

impl Integer for i64 {
    fn truncated(number: i64) -> i64 {
        number
    }
}

fn config() -> ChunkConfig {
    ChunkConfig::default().with_compression_level(PCO_LEVEL)
}

impl<T: Number + Serialize> Column<T> {
    fn plain_or_pco(numbers: Vec<T>, config: &ChunkConfig) -> Column<T> {
        if numbers.len() < MIN_FOR_PCO {
            return Column::Plain(numbers);
        }
        let packed = pco::standalone::simple_compress(&numbers, config).ok();
        let is_smaller = |bytes: &Vec<u8>| {
            numbers.len() > ALWAYS_PCO_ABOVE || bytes.len() < encoding::bytes_of(&numbers).len()
        };
        packed.filter(is_smaller).map_or(Column::Plain(numbers), Column::Pco)
    }

    fn read_plain_or_pco(self) -> Result<Vec<T>, Corrupt> {
        match self {
            Column::Plain(numbers) => Ok(numbers),
            Column::Pco(bytes) => pco::standalone::simple_decompress(&bytes).map_err(|_| Corrupt),
            _ => Err(Corrupt),
        }
    }
}

impl<T: Integer> Column<T> {
    pub fn new(numbers: Vec<T>) -> Column<T> {
        Column::of_integers(numbers, &config())
    }

    /// Compresses numbers that cannot be predicted from their neighbours. This saves pco the search for a pattern.
    pub fn unrelated(numbers: Vec<T>) -> Column<T> {
        Column::of_integers(
            numbers,
            &config().with_mode_spec(ModeSpec::Classic).with_delta_spec(DeltaSpec::NoOp),
        )
    }

    fn of_integers(numbers: Vec<T>, config: &ChunkConfig) -> Column<T> {
        let rice = (numbers.len() >= MIN_FOR_RICE).then(|| Rice::of(&numbers)).flatten();
        rice.map_or_else(|| Column::plain_or_pco(numbers, config), Column::Rice)
    }

    pub fn numbers(self) -> Result<Vec<T>, Corrupt> {
        match self {
            Column::Rice(rice) => rice.numbers(T::truncated),
            other => other.read_plain_or_pco(),
        }
    }
}

impl<T: Float + Serialize> Column<T> {
    pub fn of_floats(floats: Vec<T>) -> Column<T> {
        let Some(grid) = (floats.len() >= MIN_FOR_PCO).then(|| Grid::of(&floats)).flatten() else {
            return Column::plain_or_pco(floats, &config());
        };
        let (steps, mut ulp_errors): (Vec<_>, Vec<_>) = floats.iter().map(|x| grid.split(*x)).unzip();
        let steps = Column::new(steps);
        if ulp_errors.iter().all(|error| *error == 0) {
            if let Some((decimals, offset)) = grid.as_decimals() {
                return Column::Decimals { decimals, offset, steps: Box::new(steps) };
            }
            ulp_errors.clear();
        }
        Column::OnGrid(Box::new(OnGrid { grid, steps, ulp_errors: Column::unrelated(ulp_errors) }))
    }

    pub fn floats(self) -> Result<Vec<T>, Corrupt> {
        let (grid, steps, ulp_errors) = match self {
            Column::OnGrid(column) => (column.grid, column.steps.numbers()?, column.ulp_errors.numbers()?),
            Column::Decimals { decimals, offset, steps } => {
                (Grid::of_decimals(decimals, offset).ok_or(Corrupt)?, steps.numbers()?, Vec::new())
            }
            other => return other.read_plain_or_pco(),
        };
        Ok(match ulp_errors.is_empty() {
            true => steps.iter().map(|step| grid.at(*step)).collect(),
            false => steps.iter().zip(ulp_errors).map(|(step, error)| grid.join(*step, error)).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use serde::de::DeserializeOwned;

    use super::*;

    /// The stored size in bits per value. It also checks that every bit comes back.
    fn stored<T: Float + Serialize + DeserializeOwned>(floats: &[T]) -> f64 {
        let bytes = encoding::bytes_of(&Column::of_floats(floats.to_vec()));
        let back = encoding::take::<Column<T>>(&mut &bytes[..]).unwrap().floats().unwrap();
        assert!(back.iter().map(|x| x.to_integer()).eq(floats.iter().map(|x| x.to_integer())), "{floats:?}");
        8.0 * bytes.len() as f64 / floats.len() as f64
    }

    /// A quarter hour of readings that hold 8 bits of noise each.
    fn counts(around: i32) -> impl Iterator<Item = f64> {
        let mut random = StdRng::seed_from_u64(1);
        (0..900).map(move |_| f64::from(around + random.random_range(0..256)))
    }

    #[test]
    fn a_sensors_floats_take_little_more_than_its_noise() {
        for around in [14_000, 27_000, -128] {
            let sizes = [
                stored(&Vec::from_iter(counts(around).map(|n| n / 1000.0))),
                stored(&Vec::from_iter(counts(around).map(|n| (n / 100.0) as f32))),
                stored(&Vec::from_iter(counts(around).map(|n| (n / 27_648.0 * 16.0) as f32))),
                stored(&Vec::from_iter(counts(around).map(|n| (n / 27_648.0 * 250.0 - 50.0) as f32))),
            ];
            assert!(sizes.iter().all(|bits| *bits < 10.0), "around {around}: {sizes:?}");
        }
    }

    #[test]
    fn a_few_values_off_the_grid_do_not_spoil_it() {
        let mut floats = Vec::from_iter(counts(14_000).map(|n| n / 1000.0));
        (floats[5], floats[400], floats[401], floats[700]) = (f64::NAN, -0.0, 1e300, std::f64::consts::PI);
        assert!(stored(&floats) < 11.0, "{}", stored(&floats));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_floats_come_back_to_the_bit(
            (step, zero) in (prop_oneof![Just(0.001), 1e-9..1e3, any::<f64>()], prop_oneof![Just(0.0), any::<f64>()]),
            counts in prop::collection::vec(prop_oneof![9 => -40..40, 1 => any::<i32>()], 1..200),
            strays in prop::collection::vec((0..200usize, any::<u64>()), 0..6),
        ) {
            let mut doubles = Vec::from_iter(counts.iter().map(|n| zero + step * f64::from(*n)));
            let mut singles = Vec::from_iter(doubles.iter().map(|x| *x as f32));
            for (at, bits) in strays {
                doubles[at % counts.len()] = f64::from_bits(bits | ((bits & 1) * (0x7ff << 52)));
                singles[at % counts.len()] = f32::from_bits((bits | ((bits & 1) * (0xff << 23))) as u32);
            }
            stored(&doubles);
            stored(&singles);
        }
    }
}
