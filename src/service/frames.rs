//! Byte streams with an explicit end marker, so that a reader can tell a peer that finished from one that died.

use std::io::{self, Read, Write};

/// Writes frames that each begin with their length. A length of zero ends the stream.
pub(super) struct FrameWriter<W>(pub W);

impl<W: Write> FrameWriter<W> {
    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(&0_u32.to_le_bytes())?;
        self.0.flush()
    }
}

impl<W: Write> Write for FrameWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(1 << 20)];
        if !part.is_empty() {
            self.0.write_all(&(part.len() as u32).to_le_bytes())?;
            self.0.write_all(part)?;
        }
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) struct FrameReader<R> {
    source: R,
    /// The number of bytes left in the current frame, or `None` once the stream has ended.
    left: Option<usize>,
}

impl<R: Read> FrameReader<R> {
    pub fn new(source: R) -> Self {
        FrameReader { source, left: Some(0) }
    }
}

impl<R: Read> Read for FrameReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        // The error is not `UnexpectedEof`, because some readers treat that as an ordinary end.
        let aborted = |_| io::Error::new(io::ErrorKind::ConnectionAborted, "the other end stopped part way");
        if self.left == Some(0) {
            let mut length = [0; 4];
            self.source.read_exact(&mut length).map_err(aborted)?;
            self.left = Some(u32::from_le_bytes(length) as usize).filter(|&length| length > 0);
        }
        let Some(left) = &mut self.left else { return Ok(0) };
        let count = into.len().min(*left);
        self.source.read_exact(&mut into[..count]).map_err(aborted)?;
        *left -= count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_reads_back_whole_and_any_cut_is_an_error() {
        let mut wire = Vec::new();
        let mut writer = FrameWriter(&mut wire);
        for part in ["time,", "", "value\n"] {
            writer.write_all(part.as_bytes()).unwrap();
        }
        writer.finish().unwrap();
        assert_eq!(io::read_to_string(FrameReader::new(&wire[..])).unwrap(), "time,value\n");
        for cut in 0..wire.len() {
            assert!(io::read_to_string(FrameReader::new(&wire[..cut])).is_err(), "cut at {cut}");
        }
    }
}
