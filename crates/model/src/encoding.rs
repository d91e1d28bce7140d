//! Turns the files that people edit into text, with the libraries that browsers use.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tagbridge_core::files::{open_plain_file, read_all};

/// The detector is slow, so it is given only this much from the first byte that is not ASCII.
const SAMPLE_BYTES: usize = 256 << 10;

pub fn detect(file: &mut File) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut reader, mut sampled) = (BufReader::with_capacity(64 << 10, &*file), 0);
    while sampled < SAMPLE_BYTES {
        let block = reader.fill_buf()?;
        let length = block.len();
        sampled += if detector.feed(block, length == 0) { length } else { 0 };
        reader.consume(length);
        if length == 0 {
            break;
        }
    }
    file.rewind()?;
    // Unless it is told to expect Western Europe, the detector takes the `³` of `m³/h` for a Polish `ł`.
    Ok(detector.guess(Some(b"de"), Utf8Detection::Allow))
}

/// Converts `bytes` from `encoding` to UTF-8. A byte-order mark takes precedence over `encoding`.
pub fn decoder<R: Read>(bytes: R, encoding: &'static Encoding) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new()
        .encoding((encoding != encoding_rs::UTF_8).then_some(encoding))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// A text file as UTF-8, however it was saved.
pub fn decoded(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<impl Read + use<>> {
    decoder_of(File::open(path)?, encoding)
}

fn decoder_of(mut file: File, encoding: Option<&'static Encoding>) -> io::Result<impl Read + use<>> {
    let encoding = encoding.map_or_else(|| detect(&mut file), Ok)?;
    Ok(decoder(file, encoding))
}

/// Reads a whole text file that people edit, in whatever encoding it was saved.
pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<String> {
    // One byte of a code page can become up to three bytes of UTF-8.
    read_all(decoder_of(open_plain_file(path, max_bytes)?, None)?.take(3 * max_bytes))
}
