//! Verifies the hash chain from end to end, and compares it with a head that was kept elsewhere.

use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::record::{Entry, Head, KnownHead};
use super::segment;
use super::writer::EXPIRY;

const MAX_PROBLEMS: usize = 50;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Verification {
    pub records: u64,
    /// The number of the oldest record that is kept.
    pub first: u64,
    /// `SEQ:HASH` of the newest.
    pub head: String,
    /// Empty if the log is intact.
    pub problems: Vec<String>,
    pub problems_left_out: u64,
}

struct Verifier<'a> {
    /// The head before the oldest file, according to that file's header.
    start: Option<Head>,
    head: Head,
    /// The heads up to which `audit_expired` records say that records were removed.
    expired: Vec<Head>,
    expiry: Finder<'static>,
    known: Option<&'a KnownHead>,
    has_found_known: bool,
    report: Verification,
}

pub(super) fn verify(
    files: &[PathBuf],
    written: &Head,
    known: Option<&KnownHead>,
) -> io::Result<Verification> {
    let mut verifier = Verifier {
        start: None,
        head: Head::of_empty_log(),
        expired: Vec::new(),
        expiry: Finder::new(&format!(r#","agent":"service","user":null,"tool":"{EXPIRY}","#)).into_owned(),
        known,
        has_found_known: false,
        report: Verification::default(),
    };
    files.iter().try_for_each(|path| verifier.file(path))?;
    Ok(verifier.finish(written))
}

fn missing(first: u64, last: u64) -> String {
    if first == last {
        format!("record {first} is missing")
    } else {
        format!("records {first} to {last} are missing")
    }
}

impl Verifier<'_> {
    fn problem(&mut self, problem: String) {
        if self.report.problems.len() < MAX_PROBLEMS {
            self.report.problems.push(problem);
        } else {
            self.report.problems_left_out += 1;
        }
    }

    fn advance_to(&mut self, head: Head) {
        let is = |known: &KnownHead| known.hash == head.hash && known.seq.is_none_or(|seq| seq == head.seq);
        self.has_found_known |= self.known.is_some_and(is);
        self.head = head;
    }

    fn file(&mut self, path: &Path) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().display();
        match segment::header(path)? {
            Some(header) if self.start.is_none() => self.advance_to(header.after),
            Some(_) => {}
            None => self.problem(format!("{name}: the header line is damaged")),
        }
        self.start.get_or_insert_with(|| self.head.clone());
        segment::each_line(path, |number, line| {
            if let Some(problem) = self.line(line) {
                self.problem(format!("{name}, line {number}: {problem}"));
            }
            Ok(())
        })
    }

    /// Continues from the hash that the line states, so that one edit is reported once and later ones are still found.
    fn line(&mut self, line: &[u8]) -> Option<String> {
        let Some((claimed, covered)) = Head::claimed_by(line) else {
            return Some("this is not a record".into());
        };
        let (seq, expected) = (claimed.seq, self.head.seq.saturating_add(1));
        let problem = if seq > expected {
            Some(missing(expected, seq - 1))
        } else if seq < expected {
            Some(format!("record {seq} is repeated or out of order"))
        } else {
            (self.head.hash_after(covered) != claimed.hash).then(|| format!("record {seq} was changed"))
        };
        if self.expiry.find(line).is_some()
            && let Ok(Entry { facts, .. }) = serde_json::from_slice(line)
            && (facts.agent.as_str(), facts.tool.as_str()) == ("service", EXPIRY)
        {
            self.expired.extend(Head::deserialize(&facts.arguments["through"]).ok());
        }
        self.report.records += 1;
        self.advance_to(claimed);
        problem
    }

    fn finish(mut self, written: &Head) -> Verification {
        let start = self.start.take().unwrap_or_else(Head::of_empty_log);
        let expired = self.expired.iter().map(|head| head.seq).max().unwrap_or(0);
        if start.seq > expired {
            self.problem(format!("{}, and retention did not remove them", missing(expired + 1, start.seq)));
        }
        if self.head.seq < written.seq {
            self.problem(format!("{} from the end", missing(self.head.seq + 1, written.seq)));
        }
        if let Some(known) = self.known.filter(|_| !self.has_found_known) {
            let last = self.head.seq;
            self.problem(match known.seq {
                Some(seq) if seq > last => {
                    format!("the log was shortened: it ends at record {last}, before {seq}")
                }
                Some(seq) if seq < start.seq => {
                    format!("record {seq} is no longer kept, so its head proves nothing; use a later head")
                }
                Some(seq) => format!("the log was rewritten: record {seq} does not have the given hash"),
                None => "no record has the given hash: the log was rewritten or shortened, or it has expired"
                    .into(),
            });
        }
        Verification { first: start.seq.saturating_add(1), head: self.head.to_string(), ..self.report }
    }
}
