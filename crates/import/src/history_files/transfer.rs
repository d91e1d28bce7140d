//! Sends samples from the command that reads a file to the process that owns the store.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Sample, Time, Value};
use tagbridge_history::{History, Imported};
use tagbridge_model::{Model, Tag};

use super::read::Outcome;
use super::rows::Entry;

const FRAME_BYTES: usize = 64 << 10;
/// This allows for a frame of the usual size plus the longest row that a file may have.
const MAX_FRAME_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
enum Item {
    /// Gives a tag the next number, by which later items refer to it. The command and the service load the model
    /// separately, so the service checks that it has the same kind and scale for the tag.
    Tag {
        asset_id: String,
        name: String,
        kind_and_scale: String,
    },
    Sample(u32, Sample, Option<Time>),
    /// A good `f64` sample, as its tag's number, its time in milliseconds and its value. Most samples are of this kind,
    /// and this form is the fastest to write and read.
    Double(u32, i64, f64),
    /// No value holds past this time.
    LoggingStop(Time),
    /// The whole file was read, and may be stored.
    End {
        logging_interval: Duration,
    },
}

fn kind_and_scale(tag: &Tag) -> String {
    format!("{} {:?}", tag.kind.name(), tag.scale)
}

pub struct Sender<W> {
    output: W,
    frame: Vec<u8>,
    numbers: Vec<Option<u32>>,
    announced: u32,
}

impl<W: Write> Sender<W> {
    pub fn new(output: W, model: &Model) -> Sender<W> {
        Sender { output, frame: Vec::new(), numbers: vec![None; model.tags().len()], announced: 0 }
    }

    #[inline]
    pub fn send(&mut self, Entry { tag, sample, until }: Entry) -> Result<()> {
        let number = match self.numbers[tag.ix.index()] {
            Some(number) => number,
            None => self.announce(tag)?,
        };
        self.put(&match (&sample, until) {
            (
                Sample { time, value: Some(Value::F64(x)), status: tagbridge_core::series::Status::GOOD },
                None,
            ) => Item::Double(number, time.millis(), *x),
            _ => Item::Sample(number, sample, until),
        })
    }

    pub fn finish(mut self, outcome: &Outcome) -> Result<()> {
        outcome.logging_stops.iter().try_for_each(|time| self.put(&Item::LoggingStop(*time)))?;
        self.put(&Item::End { logging_interval: outcome.logging_interval })?;
        Ok(self.flush()?)
    }

    fn announce(&mut self, tag: &Tag) -> Result<u32> {
        let (asset_id, name) = (tag.asset_id.to_string(), tag.name.to_string());
        self.put(&Item::Tag { asset_id, name, kind_and_scale: kind_and_scale(tag) })?;
        self.announced += 1;
        Ok(*self.numbers[tag.ix.index()].insert(self.announced - 1))
    }

    #[inline]
    fn put(&mut self, item: &Item) -> Result<()> {
        if self.frame.len() >= FRAME_BYTES {
            self.flush()?;
        }
        postcard::to_io(item, &mut self.frame)?;
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.write_all(&(self.frame.len() as u32).to_le_bytes())?;
        self.output.write_all(&self.frame)?;
        self.frame.clear();
        Ok(())
    }
}

/// Stores all that a [`Sender`] sent, or nothing if it did not finish.
pub fn receive(
    input: &mut dyn Read,
    model: &Model,
    history: &History,
    file: String,
    max_gap: Duration,
) -> Result<Imported> {
    const CUT_SHORT: &str = "the file did not arrive whole";
    let mut import = history.import();
    import.file = file;
    let (mut tags, mut frame) = (Vec::<&Tag>::new(), Vec::new());
    loop {
        let mut length = [0; 4];
        input.read_exact(&mut length).context(CUT_SHORT)?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= MAX_FRAME_BYTES, CUT_SHORT);
        frame.resize(length, 0);
        input.read_exact(&mut frame).context(CUT_SHORT)?;
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            let item;
            (item, rest) = postcard::take_from_bytes(rest).context(CUT_SHORT)?;
            let tag = |number: u32| tags.get(number as usize).copied().context(CUT_SHORT);
            match item {
                Item::Double(number, time, x) => {
                    import.push(tag(number)?, Sample::good(Time::from_millis(time), Value::F64(x)))?
                }
                Item::Sample(number, sample, None) => import.push(tag(number)?, sample)?,
                Item::Sample(number, sample, Some(until)) => {
                    import.push_until(tag(number)?, sample, until)?
                }
                Item::Tag { asset_id, name, kind_and_scale: sent } => {
                    let same = model.lookup(&asset_id, &name).filter(|tag| kind_and_scale(tag) == sent);
                    tags.push(same.with_context(|| {
                        format!(
                            "the running service has not loaded {asset_id} {name} as the model files now define \
                             it; reload the service (SIGHUP), then import again"
                        )
                    })?);
                }
                Item::LoggingStop(time) => import.logging_stops.push(time),
                Item::End { logging_interval } => {
                    import.logging_interval = logging_interval;
                    return Ok(import.commit(max_gap)?);
                }
            }
        }
    }
}
